//! How the statuses of a run and of its nodes changed.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::comparison::{StatusChange, Trend};
use fleetramp_model::finding::Status;
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::RunResult;

fn statuses(run: &RunResult) -> BTreeMap<&NodeName, Status> {
    run.nodes.iter().map(|node| (&node.name, node.status)).collect()
}

/// Returns a note on the nodes that only the earlier run has, and one on those that only the later has.
pub(super) fn nodes_in_only_one_run(before: &RunResult, after: &RunResult) -> Vec<String> {
    let (old, new) = (statuses(before), statuses(after));
    let mut notes = Vec::new();
    for (which, own, other) in [("earlier", &old, &new), ("later", &new, &old)] {
        let only_here: Vec<_> = own.keys().copied().filter(|node| !other.contains_key(node)).collect();
        if !only_here.is_empty() {
            notes.push(format!("Only the {which} run has {}.", fold(only_here)));
        }
    }
    notes
}

/// Lists a run that has come to fail, and the nodes whose status changed. Nodes with the same change share an
/// entry.
pub(super) fn changes(before: &RunResult, after: &RunResult) -> Vec<StatusChange> {
    let mut changes = Vec::new();
    if after.overall_status == Status::Fail && before.overall_status != Status::Fail {
        changes.push(change("the run".into(), before.overall_status, Status::Fail));
    }
    let old = statuses(before);
    let mut by_change: BTreeMap<(Status, Status), Vec<&NodeName>> = BTreeMap::new();
    for (node, now) in statuses(after) {
        if let Some(&then) = old.get(node)
            && then != now
        {
            by_change.entry((then, now)).or_default().push(node);
        }
    }
    changes.extend(by_change.into_iter().map(|((then, now), nodes)| change(fold(nodes), then, now)));
    if after.is_of_logs() {
        changes.extend(newly_slow_in_logs(before, after, &old));
    }
    changes
}

/// Describes one change of status. A pass and a warning count as the same, since a node that has become
/// slower shows that in its figures. Only a return to one of those two counts as better.
fn change(name: String, then: Status, now: Status) -> StatusChange {
    let trend = match then.max(Status::Warn).cmp(&now.max(Status::Warn)) {
        Ordering::Less => Trend::Worse,
        Ordering::Greater if now <= Status::Warn => Trend::Better,
        Ordering::Greater | Ordering::Equal => Trend::Same,
    };
    StatusChange { name, before: then.to_string(), after: now.to_string(), trend }
}

/// Lists the nodes that are in a slow set now and were not before. Imported logs have no figures for single
/// nodes, so no other change would show that.
fn newly_slow_in_logs(
    before: &RunResult,
    after: &RunResult,
    in_earlier_run: &BTreeMap<&NodeName, Status>,
) -> Option<StatusChange> {
    let [then, now] =
        [before, after].map(|run| run.unresolved.iter().flat_map(|set| &set.nodes).collect::<BTreeSet<_>>());
    let newly_slow: Vec<_> =
        now.difference(&then).copied().filter(|node| in_earlier_run.contains_key(node)).collect();
    if newly_slow.is_empty() {
        return None;
    }
    Some(StatusChange {
        name: fold(newly_slow),
        before: "as fast as their peers".into(),
        after: "slow".into(),
        trend: Trend::Worse,
    })
}
