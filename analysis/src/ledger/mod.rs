//! The evidence of a run, and who it is held against.
//!
//! Every fault is written down as an incident when it is seen. One that no culprit explains by the
//! end becomes a finding of its own, so a fault that never came back cannot end as a pass.

mod concerns;
mod coverage;
mod dossier;
mod environments;
mod evidence;
mod fabric;
mod health;
mod incidents;
mod ports;
mod result;
mod timeline;
mod verdicts;

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Culprit, CulpritKind, LostAttempt};
use fleetramp_model::timeline::{RoundRecord, Suspect};

use self::health::Health;
use self::incidents::Incident;
use crate::search::{Case, Part};

type Device = (NodeName, u32);

/// What is held against one device.
#[derive(Debug, Clone, Default)]
pub struct Marks {
    pub reasons: BTreeSet<(Status, Code)>,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Ledger {
    pub findings: Vec<Finding>,
    pub culprits: Vec<Culprit>,
    pub unresolved: Vec<Culprit>,
    /// Nodes that were lost for good, with the reason.
    pub gone: BTreeMap<NodeName, String>,
    /// Nodes that went while the latest round was being stopped. The same signal may have reached
    /// them, so a resumed run tries them again.
    pub gone_at_the_stop: BTreeMap<NodeName, String>,
    /// Nodes that could not hold the plan's settings, with the reason.
    pub without_knobs: BTreeMap<NodeName, String>,
    /// Nodes that someone else is using, with the reason.
    pub busy: BTreeMap<NodeName, String>,
    pub health: BTreeMap<Device, Health>,
    pub marks: BTreeMap<Device, Marks>,
    pub lost_attempts: Vec<LostAttempt>,
    /// Nodes that gave at least one figure or fault.
    pub exercised: BTreeSet<NodeName>,
    /// Leaves whose ports only seemed alike.
    pub uneven_leaves: BTreeSet<usize>,
    pub compared_pods: BTreeSet<usize>,
    pub share_across_pct: Option<f64>,
    power: crate::power::Account,
    timeline: Vec<RoundRecord>,
    suspects: Vec<Suspect>,
    incidents: Vec<Incident>,
    knob_lapses: BTreeMap<NodeName, usize>,
    node_statuses: BTreeMap<NodeName, Status>,
    concerns: BTreeMap<(Code, Status), BTreeMap<Device, String>>,
    /// Nodes with RDMA ports on which NCCL used sockets, by whether the plan chose that.
    on_sockets: BTreeMap<bool, BTreeSet<NodeName>>,
    /// Parts that a search has found against, which are not searched again.
    judged: BTreeSet<Part>,
    doubted_leaves: BTreeSet<usize>,
    /// The nodes of a switch or an uplink that is a culprit.
    behind_bad_fabric: BTreeSet<NodeName>,
    /// By node and port, the error counters that grew.
    port_errors: BTreeMap<(NodeName, String), BTreeMap<String, u64>>,
    failed: BTreeSet<NodeName>,
    /// Nodes that are more than slow, and so explain the faults of trials that they are in.
    faulty: BTreeSet<NodeName>,
    /// Nodes that cannot be loaded again, even under `--keep-failed`.
    unusable: BTreeSet<NodeName>,
}

impl Ledger {
    /// Adds a finding, and holds it against the nodes that it names.
    pub fn note(&mut self, status: Status, code: Code, message: &str, nodes: Vec<NodeName>) {
        nodes.iter().for_each(|node| self.mark_node(node, status));
        self.findings.push(Finding::new(status, code, message, nodes));
    }

    pub fn mark_node(&mut self, node: &NodeName, status: Status) {
        let worst = self.node_statuses.entry(node.clone()).or_insert(status);
        *worst = status.max(*worst);
    }

    pub fn mark_device(&mut self, node: &NodeName, device: u32, status: Status, code: Code) {
        self.marks.entry((node.clone(), device)).or_default().reasons.insert((status, code));
    }

    pub fn node_status(&self, node: &NodeName) -> Status {
        self.node_statuses.get(node).copied().unwrap_or(Status::Pass)
    }

    pub fn has_failed(&self, node: &NodeName) -> bool {
        self.failed.contains(node)
    }

    pub fn is_faulty(&self, node: &NodeName) -> bool {
        self.faulty.contains(node)
    }

    /// Whether the node takes no further part.
    pub fn is_out(&self, node: &NodeName, keep_failed: bool) -> bool {
        self.has_dropped_out(node) || (!keep_failed && self.has_failed(node))
    }

    /// Whether it could not go on, whatever the plan says of failed nodes.
    pub fn has_dropped_out(&self, node: &NodeName) -> bool {
        [&self.gone, &self.without_knobs, &self.busy].iter().any(|nodes| nodes.contains_key(node))
            || self.unusable.contains(node)
    }

    /// Whether no more needs to be found out about it.
    pub fn is_settled(&self, node: &NodeName) -> bool {
        self.is_out(node, false) || self.is_faulty(node)
    }

    pub fn doubts_leaf(&self, leaf: usize) -> bool {
        self.doubted_leaves.contains(&leaf)
    }

    /// Whether it was measured, and nothing points to it or to its way to the others.
    pub fn is_healthy(&self, node: &NodeName) -> bool {
        self.node_status(node) <= Status::Warn
            && self.exercised.contains(node)
            && !self.behind_bad_fabric.contains(node)
            && !self.unresolved.iter().any(|set| set.nodes.contains(node))
    }

    /// Whether a search could tell anything new.
    pub fn is_open(&self, case: &Case) -> bool {
        // A link that is already in doubt explains its pairs.
        let has_judged_rail = |node: &NodeName| {
            self.judged
                .range(Part::Rail(node.clone(), 0)..=Part::Rail(node.clone(), usize::MAX))
                .next()
                .is_some()
        };
        let is_new = match &case.part {
            Part::Path(nodes) => {
                !self.judged.contains(&case.part)
                    && !nodes
                        .iter()
                        .any(|node| has_judged_rail(node) || self.behind_bad_fabric.contains(node))
            }
            part => case.is_grave || !self.judged.contains(part),
        };
        is_new && !case.part.nodes().iter().any(|node| self.is_settled(node))
    }

    /// Returns the culprit, unless it was known.
    pub fn convict(
        &mut self,
        kind: CulpritKind,
        name: String,
        node: &NodeName,
        code: Code,
        message: &str,
    ) -> Option<&mut Culprit> {
        self.failed.insert(node.clone());
        if !matches!(code, Code::SlowDevice | Code::SlowNode | Code::SlowRail | Code::BelowBaseline) {
            self.faulty.insert(node.clone());
        }
        if self.culprits.iter().any(|culprit| culprit.name == name && culprit.code == code) {
            return None;
        }
        self.note(Status::Fail, code, message, vec![node.clone()]);
        self.culprits.push(Culprit::new(kind, name, vec![node.clone()], code, message));
        self.culprits.last_mut()
    }

    /// One finding for nodes that are all culprits for the same reason.
    pub fn convict_alike(&mut self, nodes: &[NodeName], code: Code, message: &str) {
        self.failed.extend(nodes.iter().cloned());
        self.note(Status::Fail, code, message, nodes.to_vec());
        self.culprits.extend(nodes.iter().map(|node| {
            Culprit::new(CulpritKind::Node, node.to_string(), vec![node.clone()], code, message)
        }));
    }

    fn leave_unresolved(&mut self, nodes: &[NodeName], code: Code, message: &str) {
        if !self.unresolved.iter().any(|candidates| candidates.nodes == nodes) {
            self.unresolved.push(Culprit::new(CulpritKind::Node, fold(nodes), nodes.to_vec(), code, message));
        }
    }
}
