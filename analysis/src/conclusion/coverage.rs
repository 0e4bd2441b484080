//! Which of the requested nodes were tested, and the findings for those that were not.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::Coverage;
use fleetramp_model::roster::Skipped;
use fleetramp_model::text::count;

use crate::evidence::{Absence, Attendance, Evidence, Findings};
use crate::fleet::Fleet;

/// Counts the tested nodes and makes every other node inconclusive. A finished run is inconclusive too if
/// more nodes are missing than `--allow-missing` allows.
pub(crate) fn report_coverage(fleet: &Fleet, evidence: &mut Evidence, is_complete: bool) -> Coverage {
    let Evidence { findings, attendance, .. } = evidence;
    report_absences(fleet, attendance, findings);

    let mut missing = fleet.skipped.clone();
    let mut failed_before_load = Vec::new();
    for node in fleet.nodes() {
        let skipped = |reason: &str| Skipped { name: node.clone(), reason: reason.into() };
        if let Some(why) = attendance.why_absent(node) {
            missing.push(skipped(why));
        } else if attendance.is_tested(node) {
            continue;
        } else if findings.is_blamed(node) {
            failed_before_load.push(skipped("it failed before any load"));
        } else if is_complete {
            missing.push(skipped("nothing was measured on it"));
        } else {
            missing.push(skipped("the run stopped before its turn"));
        }
    }
    for skipped in missing.iter().chain(&fleet.ineligible) {
        findings.mark_node(&skipped.name, Status::Inconclusive);
    }

    // A node that was left out on purpose, or that has failed, does not count as missing.
    let (requested, allowed) = (fleet.plan.nodes.len(), fleet.plan.allow_missing);
    let is_none_tested = missing.len() + fleet.ineligible.len() == requested;
    if fleet.ineligible.len() == requested {
        let message = "No node meets --require, so nothing was tested.";
        findings.note_for_run(Status::Inconclusive, Code::NodesUntested, message);
    } else if is_complete && (missing.len() > allowed || is_none_tested) {
        let names: Vec<_> = missing.iter().map(|skipped| skipped.name.clone()).collect();
        let message = format!(
            "{} of {} went untested ({}), and --allow-missing is {allowed}.",
            names.len(),
            count(requested, "requested node"),
            fold(&names),
        );
        findings.note(Status::Inconclusive, Code::NodesUntested, &message, names);
    }
    let skipped = [missing, fleet.ineligible.clone(), failed_before_load].concat();
    Coverage { requested, tested: requested.saturating_sub(skipped.len()), skipped }
}

/// Writes the findings that say why nodes took no part, or dropped out on the way.
fn report_absences(fleet: &Fleet, attendance: &Attendance, findings: &mut Findings) {
    let unreachable = fleet.skipped.iter().map(|node| (&node.name, &node.reason));
    let lost = attendance.absent_as(Absence::Lost).chain(attendance.lost_at_the_stop());
    let ineligible = fleet.ineligible.iter().map(|node| (&node.name, &node.reason));
    note_by_reason(findings, Status::Warn, Code::NodeUnreachable, "not tested", unreachable);
    note_by_reason(findings, Status::Warn, Code::WorkerLost, "lost in mid-run", lost);
    note_by_reason(
        findings,
        Status::Warn,
        Code::KnobFailed,
        "left out",
        attendance.absent_as(Absence::KnobFailed),
    );
    note_by_reason(findings, Status::Warn, Code::NodeBusy, "left out", attendance.absent_as(Absence::Busy));
    note_by_reason(findings, Status::Pass, Code::NotEligible, "left out", ineligible);

    let interrupted = attendance.lost_attempts().iter().flat_map(|attempt| &attempt.nodes);
    let returned: BTreeSet<_> =
        interrupted.filter(|node| !attendance.is_absent_as(node, Absence::Lost)).cloned().collect();
    let what = "the worker dropped out of a trial, and was not lost for good.";
    findings.note_about(returned.into_iter().collect(), Status::Warn, Code::WorkerLost, what);
}

/// Writes one finding for each reason, however many nodes share it.
fn note_by_reason<'a>(
    findings: &mut Findings,
    status: Status,
    code: Code,
    what: &str,
    nodes: impl Iterator<Item = (&'a NodeName, &'a String)>,
) {
    let mut by_reason: BTreeMap<&str, Vec<NodeName>> = BTreeMap::new();
    for (node, reason) in nodes {
        by_reason.entry(reason).or_default().push(node.clone());
    }
    for (reason, nodes) in by_reason {
        findings.note_about(nodes, status, code, &format!("{what}, because {reason}"));
    }
}
