//! Verdicts on nodes, devices and rails. Several bad parts of one node are blamed together, as the node.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::CulpritKind;
use fleetramp_model::timeline::Verdict;

use super::summary::RetestSummary;
use crate::evidence::{Evidence, Findings};
use crate::fleet::{DeviceId, Fleet, RailId};
use crate::retest::{Decided, Part};
use crate::trial_result::FailureKind;

/// It takes this many neighbours to point at their switch, since two ports can be bad together by chance.
pub(super) const LEAST_PORTS_OF_A_SWITCH: usize = 3;

/// The confirmed rails and slow devices of one search. They wait here until all of a node's are known.
#[derive(Default)]
pub(super) struct NodeVerdicts {
    bad_rails: BTreeMap<NodeName, Vec<(RailId, RetestSummary)>>,
    slow_devices: BTreeMap<NodeName, Vec<(DeviceId, RetestSummary)>>,
}

impl NodeVerdicts {
    /// Takes the verdict on a part that was not cleared. A verdict short of blame is reported only if it
    /// `is_new`, so that a part that stays in doubt over several searches gets one finding.
    pub(super) fn add(&mut self, fleet: &Fleet, evidence: &mut Evidence, decided: &Decided, is_new: bool) {
        let part = decided.part();
        match (decided.verdict, RetestSummary::of(&decided.record)) {
            (Verdict::Confirmed, Some(summary)) => self.confirm(fleet, evidence, part, summary),
            _ if !is_new => {}
            (Verdict::MerelySlow, Some(summary)) => {
                warn_of_shared_cores(fleet, &mut evidence.findings, part, &summary)
            }
            (_, summary) => {
                let why = summary.map_or("its retests gave no answer".into(), |summary| {
                    format!("{}, which is not enough", summary.what)
                });
                let message = format!("{} is suspect, and {why}.", part.name(fleet));
                evidence.findings.note_unresolved(
                    Status::Inconclusive,
                    Code::SuspectUnresolved,
                    &message,
                    part.nodes(),
                );
            }
        }
    }

    /// Blames a confirmed part at once, or keeps it for later if the rest of its node has a bearing on the
    /// blame.
    fn confirm(&mut self, fleet: &Fleet, evidence: &mut Evidence, part: &Part, summary: RetestSummary) {
        let (name, node) = (part.name(fleet), &part.nodes()[0]);
        let message = format!("{name} {}.", summary.what);
        if summary.is_software_error() {
            // The node is not blamed for what may be its software, but the others are measured without it.
            evidence.findings.mark_broken(node);
            if evidence.attendance.mark_unusable(node) {
                evidence.findings.note(Status::Inconclusive, Code::TrialError, &message, vec![node.clone()]);
            }
        } else if let Part::Rail(_, rail) = part {
            self.bad_rails.entry(node.clone()).or_default().push((*rail, summary));
        } else if let Part::Device(device) = part {
            match summary.failure {
                Some(_) => blame_device(fleet, &mut evidence.findings, device, &summary),
                None => self.slow_devices.entry(node.clone()).or_default().push((device.clone(), summary)),
            }
        } else {
            evidence.findings.blame(summary.culprit(CulpritKind::Node, name, node, Code::SlowNode, &message));
        }
    }

    /// Blames the rails and devices that have been waiting.
    pub(super) fn report(mut self, fleet: &Fleet, findings: &mut Findings) {
        self.set_aside_bad_neighbours(fleet, findings);
        for (node, devices) in self.slow_devices {
            blame_slow_devices(fleet, findings, &node, &devices);
        }
        for (node, rails) in self.bad_rails {
            blame_rails(fleet, findings, &node, rails);
        }
    }

    /// Leaves a run of neighbours unresolved if they are bad alike and no topology has them. They look like
    /// the ports of one switch, and draining them would then mend nothing.
    fn set_aside_bad_neighbours(&mut self, fleet: &Fleet, findings: &mut Findings) {
        let mut nodes: Vec<_> =
            self.bad_rails.keys().filter(|node| fleet.leaf_group(node).is_none()).cloned().collect();
        nodes.sort_by_key(|node| fleet.listed_position(node));
        let are_alike_neighbours = |a: &NodeName, b: &NodeName| {
            let ((rail, summary), (other_rail, other)) = (&self.bad_rails[a][0], &self.bad_rails[b][0]);
            fleet.listed_position(a) + 1 == fleet.listed_position(b)
                && rail == other_rail
                && summary.is_like(other)
        };
        let runs: Vec<_> =
            nodes.chunk_by(are_alike_neighbours).filter(|run| run.len() >= LEAST_PORTS_OF_A_SWITCH).collect();
        for run in runs {
            let message = format!(
                "{} are neighbours and bad alike, which looks like a fault of their switch and not of each \
                 node; give --topology. {} {}.",
                fold(run),
                run[0],
                self.bad_rails[&run[0]][0].1.what
            );
            findings.note_unresolved(Status::Inconclusive, Code::SuspectUnresolved, &message, run);
            for node in run {
                self.bad_rails.remove(node);
            }
        }
    }
}

/// Warns of a CPU-bound part that stayed slow, but not by enough to rule out another user of its cores.
fn warn_of_shared_cores(fleet: &Fleet, findings: &mut Findings, part: &Part, summary: &RetestSummary) {
    let mut code = Code::SlowNode;
    if let Part::Device(device) = part {
        code = summary.slow_device_code;
        findings.mark_device(device, Status::Warn, code);
    }
    let message = format!("{} {}. Something else may be using its cores.", part.name(fleet), summary.what);
    findings.note(Status::Warn, code, &message, part.nodes().to_vec());
}

fn blame_device(fleet: &Fleet, findings: &mut Findings, device: &DeviceId, summary: &RetestSummary) {
    let name = fleet.device_name(device);
    let message = format!("{name} {}.", summary.what);
    findings.mark_device(device, Status::Fail, summary.code(summary.slow_device_code));
    findings.blame(summary.culprit(
        CulpritKind::Device,
        name,
        &device.node,
        summary.slow_device_code,
        &message,
    ));
}

/// Blames each slow device of the node or, if most of its devices are slow, the node itself.
fn blame_slow_devices(
    fleet: &Fleet,
    findings: &mut Findings,
    node: &NodeName,
    slow: &[(DeviceId, RetestSummary)],
) {
    // A device may be slow by several metrics, and still counts once.
    let slow_count = slow.iter().map(|(device, _)| device).collect::<BTreeSet<_>>().len();
    let device_count = fleet.inventory(node).devices.len();
    if slow_count < 2 || 2 * slow_count <= device_count {
        for (device, summary) in slow {
            blame_device(fleet, findings, device, summary);
        }
        return;
    }
    for (device, summary) in slow {
        findings.mark_device(device, Status::Fail, summary.slow_device_code);
    }
    let (first, summary) = (fleet.device_name(&slow[0].0), &slow[0].1);
    let message =
        format!("{node} is slow on {slow_count} of its {device_count} devices. {first} {}.", summary.what);
    findings.blame(summary.culprit(CulpritKind::Node, node.to_string(), node, Code::SlowNode, &message));
}

/// Blames each bad rail of the node. It blames the node itself if most of its rails are bad, if they were bad
/// only all together, or if its own rank hung or crashed, which no cable can cause.
fn blame_rails(
    fleet: &Fleet,
    findings: &mut Findings,
    node: &NodeName,
    mut bad: Vec<(RailId, RetestSummary)>,
) {
    // One bad rail explains why all of them together are bad.
    if bad.len() > 1 {
        bad.retain(|(rail, _)| *rail != RailId::All);
    }
    let (bad_count, rail_count) = (bad.len(), fleet.rail_count(node));
    for (rail, summary) in bad {
        let (port, what) = (fleet.rail(node, rail).map_or("", |rail| &rail.name), &summary.what);
        let own_rank_failed = matches!(summary.failure, Some(FailureKind::Hung | FailureKind::Crashed));
        if 2 * bad_count > rail_count || rail == RailId::All || own_rank_failed {
            let mut message = format!("{node}, on {port}, {what}.");
            if bad_count > 1 {
                message += &format!(" That holds for {bad_count} of its {rail_count} rails.");
            }
            findings.blame(summary.culprit(
                CulpritKind::Node,
                node.to_string(),
                node,
                Code::SlowNode,
                &message,
            ));
        } else {
            let name = format!("{node}/{port}");
            let message = format!("{name} {what}.");
            findings.blame(summary.culprit(CulpritKind::Rail, name, node, Code::SlowRail, &message));
        }
    }
}
