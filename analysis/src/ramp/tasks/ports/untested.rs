//! The findings on ports that could not be tested, for a reason that need not be the hardware's.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::name::NodeName;
use fleetramp_model::workload::WorkloadName;

use crate::published::Table;
use crate::ramp::state::RampState;
use crate::trial_result::{FailureKind, TrialResult};
use crate::trials::{first_node, first_port, loopback_target};

/// Findings that differ only in their node's name become one.
#[derive(Default)]
struct Notes(BTreeMap<(Status, String), Vec<NodeName>>);

impl Notes {
    fn add(&mut self, node: &NodeName, status: Status, what: &str) {
        let what = format!("{}.", what.replace(&format!("{node}/"), "").trim_end_matches('.'));
        self.0.entry((status, what)).or_default().push(node.clone());
    }

    fn report(self, state: &mut RampState) {
        for ((status, what), nodes) in self.0 {
            state.evidence.findings.note_about(nodes, status, Code::PortUntested, &what);
        }
    }
}

/// Returns why the trial could not run, if that is so.
fn why_not_run<'a>(state: &RampState, result: &'a TrialResult) -> Option<&'a str> {
    let is_explained = || result.trial.nodes().any(|node| state.evidence.is_settled(node));
    match result.failure() {
        Some(failure) if failure.kind == FailureKind::Error => Some(&failure.detail),
        Some(failure) if failure.kind == FailureKind::Stalled && result.trial.ranks.len() > 1 => {
            Some(&failure.detail)
        }
        None if result.has_no_result() && !is_explained() => Some("it gave no result"),
        Some(_) | None => None,
    }
}

/// Gives each node one finding for all its ports. It is inconclusive if the user asked for the workload by name.
fn report(
    state: &mut RampState,
    (workload, label): (WorkloadName, &str),
    results: &[&TrialResult],
    usual_status: impl Fn(&RampState, &NodeName) -> Status,
) {
    let mut by_node: BTreeMap<&NodeName, (BTreeSet<&str>, &str)> = BTreeMap::new();
    for result in results {
        let Some(why) = why_not_run(state, result) else { continue };
        for node in result.trial.nodes() {
            by_node.entry(node).or_insert((BTreeSet::new(), why)).0.insert(first_port(&result.trial));
        }
    }
    let mut notes = Notes::default();
    for (node, (ports, why)) in by_node {
        let is_named = state.fleet.plan.names_workload(workload);
        let status = if is_named { Status::Inconclusive } else { usual_status(state, node) };
        notes.add(
            node,
            status,
            &format!("{label} did not run on {}: {why}", Vec::from_iter(ports).join(", ")),
        );
    }
    notes.report(state);
}

/// A port whose first loopback could not run is left out of all later tests.
pub(super) fn report_own_ports(state: &mut RampState, label: &str, results: &[&TrialResult]) {
    report(state, (WorkloadName::Loopback, label), results, |_, _| Status::Warn);
    for result in results {
        if why_not_run(state, result).is_some() {
            state.evidence.ports.leave_out(first_node(&result.trial), first_port(&result.trial));
        }
    }
}

/// A site may do without GPUDirect. Its lack is a warning where other ports have it, or the GPUs have NVLink.
pub(super) fn report_gpudirect(state: &mut RampState, label: &str, results: &[&TrialResult]) {
    let works_elsewhere = results.iter().any(|result| result.is_measured());
    report(state, (WorkloadName::Loopback, label), results, |state, node| {
        let mut devices = state.fleet.inventory(node).devices.iter();
        let has_nvlink = devices.all(|device| Table::of(&state.fleet.plan, &device.model).has_nvlink());
        if works_elsewhere || has_nvlink { Status::Warn } else { Status::Pass }
    });
}

/// A node that has had a good pair on a port is not the reason why another pair could not run.
pub(super) fn report_latency(state: &mut RampState, results: &[&TrialResult]) {
    let ends = |result: &&TrialResult| {
        result
            .nodes()
            .into_iter()
            .map(|node| (node, first_port(&result.trial).to_owned()))
            .collect::<Vec<_>>()
    };
    let measured: BTreeSet<_> = results.iter().filter(|result| result.is_measured()).flat_map(ends).collect();
    let lacking = results.iter().filter(|result| ends(result).iter().any(|end| !measured.contains(end)));
    report(state, (WorkloadName::Latency, "latency"), &lacking.copied().collect::<Vec<_>>(), |_, _| {
        Status::Warn
    });
}

/// Notes the nodes on which no port reached another. That is a warning only where like nodes' ports do.
pub(super) fn report_separate_rails(state: &mut RampState, results: &[&TrialResult]) {
    let has_reached = |result: &&&TrialResult| result.is_measured() || result.may_have_failed_in_hardware();
    let joined: BTreeSet<_> =
        results.iter().filter(has_reached).map(|result| first_node(&result.trial)).collect();
    let (status, why) = match joined.len() {
        0 => (Status::Pass, "as is usual where the rails are separate networks"),
        _ => (Status::Warn, "although those of like nodes do"),
    };
    let mut separate = BTreeMap::new();
    for result in results.iter().filter(|result| !joined.contains(first_node(&result.trial))) {
        separate.entry(first_node(&result.trial).clone()).or_insert(why_not_run(state, result));
    }
    let Some((node, detail)) = separate.first_key_value() else { return };
    let what = format!(
        "the RDMA ports do not reach each other, {why}, so no loopback crossed their cables. On {node}: {}.",
        detail.unwrap_or("there was no result")
    );
    let nodes: Vec<_> = separate.into_keys().collect();
    state.evidence.ports.note_separate_rails(&nodes);
    state.evidence.findings.note_about(nodes, status, Code::PortUntested, &what);
}

/// A port may be on another network by design, so it is not blamed for reaching no other. It is a warning, unless
/// every like node has the same gap.
pub(super) fn report_unreached_ports(state: &mut RampState, results: &[&TrialResult]) {
    let pair = |result: &TrialResult| {
        format!("{} to {}", first_port(&result.trial), loopback_target(&result.trial).unwrap_or_default())
    };
    let reached: BTreeSet<_> =
        results.iter().filter(|result| result.is_measured()).map(|result| pair(result)).collect();
    let mut by_node: BTreeMap<&NodeName, Vec<String>> = BTreeMap::new();
    for result in results.iter().filter(|result| why_not_run(state, result).is_some()) {
        by_node.entry(first_node(&result.trial)).or_default().push(pair(result));
    }
    let (is_alone, mut notes) = (by_node.len() == 1, Notes::default());
    for (node, pairs) in by_node {
        let (status, why) = if pairs.iter().any(|pair| reached.contains(pair)) {
            (Status::Warn, "although it does on like nodes")
        } else if is_alone {
            (
                Status::Warn,
                "although other ports reach each other. If that is by design, choose the ports with --hca",
            )
        } else {
            (Status::Pass, "as on like nodes")
        };
        notes.add(node, status, &format!("nothing gets from {}, {why}", pairs.join(" or from ")));
    }
    notes.report(state);
}
