//! Findings on nodes, devices and rails. Several bad parts of one node are blamed together, as the node.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::name::NodeName;
use fleetramp_model::result::CulpritKind;

use super::summary::RetestSummary;
use crate::evidence::{Evidence, Findings};
use crate::fleet::{DeviceId, Fleet, RailId};
use crate::retest::{Part, Ruling};
use crate::trial_result::FailureKind;

/// The parts of one node that were not cleared.
#[derive(Default)]
struct OfNode {
    rails: Vec<(RailId, RetestSummary)>,
    /// The trials of a rail may have used other ports.
    plugin_picks_ports: bool,
    devices: Vec<(DeviceId, RetestSummary)>,
    /// These are too near the margin, or too seldom slow, to be blamed by themselves.
    unconfirmed: Vec<(Part, RetestSummary)>,
}

/// The rulings of one search on parts inside nodes. They wait here until all of a node's are known.
#[derive(Default)]
pub(super) struct NodeVerdicts(BTreeMap<NodeName, OfNode>);

impl NodeVerdicts {
    /// Takes a part that was not cleared. One that is short of blame is reported only if it `is_new`.
    pub(super) fn add(
        &mut self,
        fleet: &Fleet,
        evidence: &mut Evidence,
        part: &Part,
        summary: RetestSummary,
        is_new: bool,
    ) {
        let (name, node) = (part.name(fleet), &part.nodes()[0]);
        let (message, of_node) =
            (format!("{name} {}.", summary.what), self.0.entry(node.clone()).or_default());
        let stayed_bad = summary.ruling.is_confirmed() || summary.ruling == Ruling::MerelySlow;
        if matches!(part, Part::Port(..)) && stayed_bad && !summary.is_software_error() {
            super::rdma_ports::report(&mut evidence.findings, name, node, &summary);
        } else if matches!(part, Part::Figure(..)) && stayed_bad && !summary.is_software_error() {
            super::node_figures::report(&mut evidence.findings, node, &summary);
        } else if !summary.ruling.is_confirmed() {
            match summary.ruling {
                _ if !is_new => {}
                Ruling::MerelySlow => warn_of_shared_cores(fleet, &mut evidence.findings, part, &summary),
                _ => of_node.unconfirmed.push((part.clone(), summary)),
            }
        } else if matches!(part, Part::Nvlink(_)) && (summary.is_of_imex || !summary.is_software_error()) {
            blame_nvlink(&mut evidence.findings, node, &summary);
        } else if summary.is_software_error() {
            // The node is not blamed for what may be its software, but the others are measured without it.
            evidence.findings.mark_broken(node);
            if evidence.attendance.mark_unusable(node) {
                evidence.findings.note(Status::Inconclusive, Code::TrialError, &message, vec![node.clone()]);
            }
        } else if let Part::Rail(_, rail) = part {
            of_node.plugin_picks_ports = evidence.net_plugin.picks_the_ports_of(node);
            of_node.rails.push((*rail, summary));
        } else if let Part::Device(device) = part {
            match summary.failure {
                Some(FailureKind::Wrong) if evidence.wrong_products.is_wrong_like_most(device) => {}
                Some(_) => blame_device(fleet, &mut evidence.findings, device, &summary),
                None => of_node.devices.push((device.clone(), summary)),
            }
        } else {
            evidence.findings.blame(summary.culprit(CulpritKind::Node, name, node, Code::SlowNode, &message));
        }
    }

    pub(super) fn report(self, fleet: &Fleet, findings: &mut Findings) {
        for (node, of_node) in self.0 {
            let is_blamed_whole = of_node.blame_rails(fleet, findings, &node);
            of_node.blame_devices(fleet, findings, &node, is_blamed_whole);
            if !findings.is_blamed(&node) {
                of_node.leave_unresolved(fleet, findings, &node);
            }
        }
    }
}

impl OfNode {
    /// Blames each bad rail. It blames the node itself, and says so, if most of its rails are low, if they were
    /// bad only all together, if its own rank hung or crashed, which no cable can cause, or if it is not known
    /// which port the traffic took.
    fn blame_rails(&self, fleet: &Fleet, findings: &mut Findings, node: &NodeName) -> bool {
        // One bad rail explains why all of them together are bad.
        let bad: Vec<_> =
            self.rails.iter().filter(|(rail, _)| self.rails.len() == 1 || *rail != RailId::All).collect();
        let low_count =
            bad.len() + self.unconfirmed.iter().filter(|(part, _)| matches!(part, Part::Rail(..))).count();
        let rail_count = fleet.rail_count(node);
        let mut is_whole = false;
        for (rail, summary) in bad {
            let (port, what) = (fleet.rail(node, *rail).map_or("", |rail| &rail.name), &summary.what);
            let own_rank_failed = matches!(summary.failure, Some(FailureKind::Hung | FailureKind::Crashed));
            let is_port_unknown = self.plugin_picks_ports && rail_count > 1 && *rail != RailId::All;
            if 2 * low_count > rail_count || *rail == RailId::All || own_rank_failed || is_port_unknown {
                let mut message = format!("{node}, on {port}, {what}.");
                if low_count > 1 {
                    message += &format!(" That holds for {low_count} of its {rail_count} rails.");
                }
                if is_port_unknown {
                    message += " NCCL's Libfabric plugin picks the ports itself, so check every port that is near \
                                the same GPU.";
                }
                findings.blame(summary.culprit(
                    CulpritKind::Node,
                    node.to_string(),
                    node,
                    Code::SlowNode,
                    &message,
                ));
                is_whole = true;
            } else {
                let name = format!("{node}/{port}");
                let message = format!("{name} {what}.");
                findings.blame(summary.culprit(CulpritKind::Rail, name, node, Code::SlowRail, &message));
            }
        }
        is_whole
    }

    /// Blames each slow device or, if most of the node's devices are low, the node itself.
    fn blame_devices(&self, fleet: &Fleet, findings: &mut Findings, node: &NodeName, is_blamed_whole: bool) {
        let Some((first, summary)) = self.devices.first() else { return };
        // A device may be slow by several metrics, and still counts once.
        let unconfirmed = self
            .unconfirmed
            .iter()
            .filter_map(|(part, _)| if let Part::Device(device) = part { Some(device) } else { None });
        let low_count =
            self.devices.iter().map(|(device, _)| device).chain(unconfirmed).collect::<BTreeSet<_>>().len();
        let device_count = fleet.inventory(node).devices.len();
        if 2 * low_count <= device_count || (low_count < 2 && !is_blamed_whole) {
            for (device, summary) in &self.devices {
                blame_device(fleet, findings, device, summary);
            }
            return;
        }
        for (device, summary) in &self.devices {
            findings.mark_device(device, Status::Fail, summary.slow_device_code);
        }
        let message = format!(
            "{node} is slow on {low_count} of its {device_count} devices. {} {}.",
            fleet.device_name(first),
            summary.what
        );
        findings.blame(summary.culprit(CulpritKind::Node, node.to_string(), node, Code::SlowNode, &message));
    }

    /// Lists the node as unresolved, with one finding for all of its parts that are neither blamed nor cleared.
    fn leave_unresolved(&self, fleet: &Fleet, findings: &mut Findings, node: &NodeName) {
        let Some((part, summary)) =
            self.unconfirmed.iter().rev().max_by_key(|(_, summary)| summary.status_without_blame())
        else {
            return;
        };
        let mut message = format!("{} {}, which is not enough to blame it.", part.name(fleet), summary.what);
        if self.unconfirmed.len() > 1 {
            message += &format!(" In all, {} parts of {node} are in doubt.", self.unconfirmed.len());
        }
        findings.note_unresolved(
            summary.status_without_blame(),
            Code::SuspectUnresolved,
            &message,
            std::slice::from_ref(node),
        );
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

/// A broken IMEX is the node's own fault where its neighbours' works, and would fail every job in the domain.
fn blame_nvlink(findings: &mut Findings, node: &NodeName, summary: &RetestSummary) {
    let message = format!("Over NVLink, {node} {}.", summary.what);
    let mut culprit =
        summary.culprit(CulpritKind::Nvlink, node.to_string(), node, Code::SlowNvlink, &message);
    if summary.is_of_imex {
        culprit.code = Code::ImexBroken;
    }
    findings.blame(culprit);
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
