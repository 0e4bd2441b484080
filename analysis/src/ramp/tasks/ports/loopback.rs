//! The loopback of each node's RDMA ports, stage by stage. A port that is bad in one stage is left out of the
//! later ones, so a port that is slow in a GPU's memory is known to be fast in the host's.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::inventory::Rail;
use fleetramp_model::name::NodeName;
use fleetramp_model::round::{Rank, Role, Trial};
use fleetramp_model::workload::{Loopback, Workload, WorkloadName};

use super::{loopback_suspects, window};
use crate::fleet::{ClassId, DeviceId, Fleet, rdma_ports};
use crate::published::Table;
use crate::ramp::state::RampState;
use crate::ramp::task::{FollowUps, Task};
use crate::ramp::tasks::retests::retest;
use crate::retest::Part;
use crate::schedule::{RoundQueue, Sharing};
use crate::trial_result::{FailureKind, TrialResult};
use crate::trials::{TrialGroup, first_node, first_port};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// Each port sends to itself. They take turns, since together they would outrun the host's memory.
    OwnPort,
    /// Many fabrics keep their rails apart, and each pair of ports would take seconds to give up there. So two
    /// pairs first show whether the ports reach each other at all.
    Reach,
    OtherPorts,
    /// All ports send to themselves at once, each in the memory of its own GPU.
    GpuMemory,
}

#[derive(Debug)]
pub(crate) struct LoopbackRun {
    class: ClassId,
    stage: Stage,
}

fn trial(node: &NodeName, port: &Rail, target: Option<&Rail>, gpu: Option<u32>) -> Trial {
    let loopback = Loopback { target: target.map(|port| port.name.clone()), in_gpu_memory: gpu.is_some() };
    let rank = Rank { node: node.clone(), device: gpu, rail: Some(port.name.clone()) };
    Trial { workload: Workload::Loopback(loopback), role: Role::Measured, ranks: vec![rank] }
}

impl LoopbackRun {
    pub(crate) fn stages(class: ClassId) -> impl Iterator<Item = Self> {
        [Stage::OwnPort, Stage::Reach, Stage::OtherPorts, Stage::GpuMemory]
            .into_iter()
            .map(move |stage| Self { class, stage })
    }

    /// Returns the node's groups, each of which takes a round.
    fn groups(&self, state: &RampState, node: &NodeName) -> Vec<TrialGroup> {
        let (fleet, evidence, inventory) = (&state.fleet, &state.evidence, state.fleet.inventory(node));
        let all = rdma_ports::to_test(&fleet.plan, inventory);
        let is_good = |port: &Rail| {
            !evidence.ports.is_left_out(node, &port.name)
                && !evidence.retests.is_not_cleared(&Part::Port(node.clone(), port.name.clone()))
        };
        let good: Vec<_> = all.iter().copied().filter(|port| is_good(port)).collect();
        let between = |&[from, to]: &[&Rail; 2]| trial(node, from, Some(to), None);
        let rings = rdma_ports::rings(&good);
        match self.stage {
            Stage::OwnPort => all.iter().map(|port| vec![trial(node, port, None, None)]).collect(),
            Stage::Reach => {
                vec![rings.iter().flat_map(|ring| ring.iter().step_by(2).take(2)).map(between).collect()]
            }
            Stage::OtherPorts if evidence.ports.has_separate_rails(node) => Vec::new(),
            Stage::OtherPorts => rings.iter().flatten().map(|pair| vec![between(pair)]).collect(),
            Stage::GpuMemory => {
                let mut pairs = rdma_ports::with_their_gpus(&fleet.plan, inventory, &all);
                pairs.retain(|&(port, gpu)| {
                    is_good(port) && !evidence.findings.has_failed(&DeviceId::new(node, gpu))
                });
                vec![pairs.into_iter().map(|(port, gpu)| trial(node, port, None, Some(gpu))).collect()]
            }
        }
    }

    /// Says which ports could not be tested for a reason that is software's, such as a low memlock limit.
    fn report_errors(&self, state: &mut RampState, results: &[&TrialResult]) {
        let RampState { fleet, evidence, .. } = state;
        let works_elsewhere = results.iter().any(|result| result.is_measured());
        let mut by_node: BTreeMap<&NodeName, (Vec<&str>, &str)> = BTreeMap::new();
        for result in results {
            let (node, port) = (first_node(&result.trial), first_port(&result.trial));
            let why = match result.failure() {
                Some(failure) if failure.kind == FailureKind::Error => failure.detail.as_str(),
                None if result.has_no_result() && !evidence.is_settled(node) => "it gave no result",
                Some(_) | None => continue,
            };
            by_node.entry(node).or_insert((Vec::new(), why)).0.push(port);
            if self.stage == Stage::OwnPort {
                evidence.ports.leave_out(node, port);
            }
        }
        // Nodes whose messages differ only in their own names share a finding.
        let mut alike: BTreeMap<_, Vec<NodeName>> = BTreeMap::new();
        for (node, (ports, why)) in by_node {
            let status = if fleet.plan.names_workload(WorkloadName::Loopback) {
                Status::Inconclusive
            } else if self.stage == Stage::OwnPort || works_elsewhere || is_built_for_gpudirect(fleet, node) {
                Status::Warn
            } else {
                Status::Pass
            };
            let why = why.replace(&format!("{node}/"), "");
            let what = format!(
                "{} did not run on {}: {}.",
                self.label(),
                ports.join(", "),
                why.trim_end_matches('.')
            );
            alike.entry((status, what)).or_default().push(node.clone());
        }
        for ((status, what), nodes) in alike {
            evidence.findings.note_about(nodes, status, Code::PortUntested, &what);
        }
    }

    fn label(&self) -> &'static str {
        match self.stage {
            Stage::OwnPort => "loopback",
            Stage::Reach => "a first loopback between ports",
            Stage::OtherPorts => "loopback between ports",
            Stage::GpuMemory => "loopback in GPU memory",
        }
    }
}

fn is_built_for_gpudirect(fleet: &Fleet, node: &NodeName) -> bool {
    fleet.inventory(node).devices.iter().all(|device| Table::of(&fleet.plan, &device.model).has_nvlink())
}

/// Notes the nodes on which no port reached another. That is a warning only where like nodes' ports do.
fn record_separate_rails(state: &mut RampState, results: &[&TrialResult]) {
    let has_reached =
        |result: &&&TrialResult| result.is_measured() || result.failure_kind() == Some(FailureKind::Wrong);
    let joined: BTreeSet<_> =
        results.iter().filter(has_reached).map(|result| first_node(&result.trial)).collect();
    let all: BTreeSet<_> = results.iter().map(|result| first_node(&result.trial)).collect();
    let separate: Vec<_> = all.difference(&joined).map(|&node| node.clone()).collect();
    state.evidence.ports.note_separate_rails(&separate);
    let (status, why) = match joined.len() {
        0 => (Status::Pass, "as is usual where the rails are separate networks"),
        _ => (Status::Warn, "although those of like nodes do"),
    };
    let what =
        format!("the RDMA ports do not reach each other, {why}. The loopback did not cross their cables.");
    state.evidence.findings.note_about(separate, status, Code::PortUntested, &what);
}

impl Task for LoopbackRun {
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        let (fleet, nodes) = (&state.fleet, &state.fleet.class(self.class).nodes);
        let nodes = nodes
            .iter()
            .filter(|node| !state.is_out(node) || state.evidence.has_ports_left_to_test(fleet, node));
        let groups =
            nodes.flat_map(|node| self.groups(state, node)).filter(|group| !group.is_empty()).collect();
        let window = if self.stage == Stage::Reach {
            fleetramp_model::plan::LEAST_WINDOW
        } else {
            window(&fleet.plan)
        };
        RoundQueue::of(fleet, self.label(), window, Sharing::OtherMachines, groups)
    }

    fn spares(&self, state: &RampState, trial: &Trial) -> bool {
        state.evidence.has_ports_left_to_test(&state.fleet, first_node(trial))
    }

    fn finish(self: Box<Self>, done: RoundQueue, state: &mut RampState) -> FollowUps {
        let results: Vec<_> = done.results().iter().flatten().collect();
        if self.stage == Stage::Reach {
            record_separate_rails(state, &results);
            return Vec::new();
        }
        self.report_errors(state, &results);
        let suspects = loopback_suspects::find(&state.fleet, &results, &mut state.evidence);
        vec![retest(self.class, suspects, window(&state.fleet.plan))]
    }
}
