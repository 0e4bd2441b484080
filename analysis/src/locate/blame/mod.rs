//! Putting the verdicts of a search into the evidence, as culprits and findings.

mod fabric;
mod nodes;
mod summary;

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;

use self::fabric::FabricVerdicts;
use self::nodes::NodeVerdicts;
use crate::evidence::{Evidence, Findings};
use crate::fleet::Fleet;
use crate::judge::Shortfall;
use crate::retest::{Decided, Part};

/// Noise does not make this many parts of one node slow twice.
const PARTS_OF_AN_INTERMITTENT_NODE: usize = 3;

/// Records every verdict of one search. The fabric goes first, since a bad switch excuses the nodes behind
/// it.
pub(crate) fn record_verdicts(fleet: &Fleet, evidence: &mut Evidence, all_decided: &[Decided]) {
    let mut on_fabric = FabricVerdicts::new(fleet, all_decided);
    let mut on_nodes = NodeVerdicts::default();
    for decided in all_decided.iter().filter(|decided| !decided.is_cleared()) {
        let is_new = evidence.retests.mark_not_cleared(decided.part());
        if !on_fabric.is_about_the_fabric(fleet, decided) {
            on_nodes.add(fleet, evidence, decided, is_new);
        } else if is_new {
            on_fabric.add(fleet, decided);
        }
    }
    on_fabric.report(fleet, evidence);
    on_nodes.report(fleet, &mut evidence.findings);
    report_cleared(all_decided, &mut evidence.findings);
    for decided in all_decided {
        evidence.retests.list(fleet, &decided.record, decided.verdict);
    }
}

/// Warns of nodes whose fault may come and go. If there are none and every suspect was cleared, it says that.
/// In a search that found a culprit the cleared suspects are only its partners, which are not worth a
/// finding.
fn report_cleared(all_decided: &[Decided], findings: &mut Findings) {
    let intermittent = intermittent_nodes(all_decided, findings);
    if !intermittent.is_empty() {
        let message = format!(
            "{}: slow on several parts at first and again in one retest, and well in the others. The fault \
             may come and go.",
            fold(&intermittent)
        );
        for node in &intermittent {
            findings.leave_unresolved(std::slice::from_ref(node), Code::SuspectUnresolved, &message);
        }
        findings.note(Status::Warn, Code::SuspectUnresolved, &message, intermittent);
    } else if all_decided.iter().all(Decided::is_cleared) {
        let cleared: BTreeSet<_> =
            all_decided.iter().flat_map(|decided| decided.part().nodes()).cloned().collect();
        if !cleared.is_empty() {
            let message = format!("{} fell under suspicion and passed the retests.", fold(&cleared));
            findings.note(Status::Pass, Code::SuspectCleared, &message, cleared.into_iter().collect());
        }
    }
}

/// Returns the nodes that are not blamed, but that have several parts which were clearly slow at first, slow
/// again in a retest, and then cleared.
fn intermittent_nodes(all_decided: &[Decided], findings: &Findings) -> Vec<NodeName> {
    let mut parts_by_node: BTreeMap<&NodeName, BTreeSet<&Part>> = BTreeMap::new();
    for decided in all_decided.iter().filter(|decided| decided.is_cleared()) {
        if !decided.record.bad().is_empty() && decided.record.suspect.first_shortfall > Shortfall::Slight {
            for node in decided.part().nodes() {
                parts_by_node.entry(node).or_default().insert(decided.part());
            }
        }
    }
    parts_by_node
        .retain(|node, parts| parts.len() >= PARTS_OF_AN_INTERMITTENT_NODE && !findings.is_blamed(node));
    parts_by_node.into_keys().cloned().collect()
}
