//! The soak: compute and traffic together on all of a class's nodes, for long enough to heat them through.

use std::ops::Range;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Soak, Stage};
use fleetramp_model::round::{Role, Trial};
use fleetramp_model::workload::Traffic;

use super::retests::follow_up;
use crate::fleet::{Class, ClassId, Fleet};
use crate::judge::Judge;
use crate::ramp::state::RampState;
use crate::ramp::steps::ComputeWindows;
use crate::ramp::task::{FollowUps, Task};
use crate::schedule::{RoundQueue, Sharing};
use crate::scores::percent;
use crate::trial_result::TrialResult;
use crate::trials::{self, TrialGroup};

/// On a single node, the traffic runs between this many of its own ranks.
const RANKS_ON_A_SINGLE_NODE: u32 = 2;
/// Traffic is taken to use at most this share of a node's cores.
const MOST_CORES_FOR_TRAFFIC: f64 = 0.5;

#[derive(Debug)]
pub(crate) struct SoakRun {
    pub class: ClassId,
}

impl Task for SoakRun {
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        let (fleet, class) = (&state.fleet, state.fleet.class(self.class));
        let nodes = state.nodes_for(self.class, Stage::Fleet);
        let turns = traffic_gpus_by_turn(class, nodes.len());
        let window = fleet.plan.phases.soak / turns.len() as u32;
        let groups = turns.into_iter().map(|traffic_gpus| turn(fleet, class, &nodes, traffic_gpus));
        RoundQueue::of(
            fleet,
            "the soak",
            window,
            Sharing::OtherNodes,
            groups.filter(|group| !group.is_empty()).collect(),
        )
    }

    fn finish(self: Box<Self>, done: RoundQueue, state: &mut RampState) -> FollowUps {
        let duration_s = state.fleet.plan.phases.soak.as_secs_f64() / done.results().len().max(1) as f64;
        for results in done.results() {
            let (traffic, compute): (Vec<_>, Vec<_>) =
                results.iter().partition(|result| result.trial.workload.is_collective());
            state.soaks.push(Soak {
                nodes: fold(results.iter().flat_map(|result| result.trial.nodes())),
                duration_s,
                compute_flops_per_s: total(&compute),
                busbw_bytes_per_s: total(&traffic),
            });
            self.report_turn(state, &compute, traffic.first().copied());
        }
        follow_up(state, self.class, done.results(), state.fleet.plan.phases.steady)
    }
}

impl SoakRun {
    /// Says if a turn of the soak lacked its traffic, and warns if its compute fell well below the last
    /// step's.
    fn report_turn(&self, state: &mut RampState, compute: &[&TrialResult], traffic: Option<&TrialResult>) {
        let share_pct = self.share_of_last_step_pct(state, compute, traffic);
        let (class, findings) = (state.fleet.class(self.class), &mut state.evidence.findings);
        if traffic.is_none()
            && let Some(backend) = class.backend()
            && backend.needs_own_gpu
            && class.device_count * class.nodes.len() > 1
        {
            let message = format!(
                "The soak had no traffic, since the nodes have too few GPUs to lend some to {}.",
                backend.name
            );
            findings.note_for_run(Status::Warn, Code::NotMeasured, &message);
        }
        if traffic.is_some_and(TrialResult::has_no_result) {
            findings.note_for_run(
                Status::Inconclusive,
                Code::NotMeasured,
                "The soak's traffic ended early, when a node dropped out.",
            );
        }
        if let Some(pct) = share_pct
            && Judge::of(&state.fleet.plan).has_sagged(pct)
        {
            let message = format!(
                "Over the soak, compute fell to {pct:.0}% of the last step's, after allowing for the \
                 traffic's cores. Look at cooling and power."
            );
            findings.note_for_run(Status::Warn, Code::SoakLoss, &message);
        }
    }

    /// Returns the soak's compute as a share of the same devices' in the last step. On CPUs, each rank of the
    /// traffic may have taken a core from the compute, and that is allowed for.
    fn share_of_last_step_pct(
        &self,
        state: &RampState,
        compute: &[&TrialResult],
        traffic: Option<&TrialResult>,
    ) -> Option<f64> {
        let last_step = state.steps.of_class(self.class).rfind(|step| !step.compute.is_empty())?;
        let precision = state.fleet.class(self.class).precisions().next()?;
        let (in_soak, in_step) =
            last_step.compute.paired_sums(ComputeWindows::of(compute.iter().copied()).iter(), precision);

        let node = state.fleet.inventory(last_step.members.first()?);
        let traffic_ranks =
            traffic.and_then(|traffic| traffic.trial.ranks_by_node().next()).map_or(0, <[_]>::len);
        let cores_for_traffic =
            if node.loads_gpus() { 0.0 } else { traffic_ranks as f64 / node.core_count() as f64 };
        percent(in_soak, in_step * (1.0 - cores_for_traffic.min(MOST_CORES_FOR_TRAFFIC)))
    }
}

/// Returns the GPUs that carry the traffic in each turn of the soak, where a rank needs a GPU to itself. The
/// first GPUs carry it for half of the time and then the last, so that every GPU also computes. `None` means
/// no GPU.
fn traffic_gpus_by_turn(class: &Class, node_count: usize) -> Vec<Option<Range<u32>>> {
    let gpu_count = class.device_count as u32;
    let needed = if node_count > 1 { 1 } else { RANKS_ON_A_SINGLE_NODE };
    if !class.ranks_need_own_gpu() {
        vec![None]
    } else if class.device_workloads.is_empty() {
        vec![Some(0..gpu_count)]
    } else if gpu_count >= 2 * needed {
        vec![Some(0..needed), Some(gpu_count - needed..gpu_count)]
    } else {
        vec![None]
    }
}

/// Builds one turn: the first device workload on every device that carries no traffic, and the traffic beside
/// it.
fn turn(fleet: &Fleet, class: &Class, nodes: &[NodeName], traffic_gpus: Option<Range<u32>>) -> TrialGroup {
    let carries_traffic =
        |device: usize| traffic_gpus.as_ref().is_some_and(|gpus| gpus.contains(&(device as u32)));
    let computing = (0..class.device_count).filter(|&device| !carries_traffic(device));
    let mut group = class
        .device_workloads
        .first()
        .map(|workload| trials::on_devices(nodes, computing, workload))
        .unwrap_or_default();
    if let Some(trial) = traffic_trial(fleet, class, nodes, traffic_gpus) {
        let role = if group.is_empty() { Role::Measured } else { Role::Background };
        group.push(Trial { role, ..trial });
    }
    group
}

/// Builds the soak's collective, at the scored size only. It runs on the given GPUs of each node. A backend
/// that needs no GPU gets one rank on each node instead, which may run on any core.
fn traffic_trial(
    fleet: &Fleet,
    class: &Class,
    nodes: &[NodeName],
    gpus: Option<Range<u32>>,
) -> Option<Trial> {
    let at_scored_size = |traffic: &Traffic| Traffic {
        sizes_bytes: Vec::from_iter(traffic.sizes_bytes.last().copied()),
        ..traffic.clone()
    };
    let mut trial = match nodes {
        [] => return None,
        [node] => trials::inside_node(
            &at_scored_size(class.traffic()?),
            node,
            gpus.clone().unwrap_or(0..RANKS_ON_A_SINGLE_NODE),
        ),
        _ => trials::between_nodes(
            fleet,
            &at_scored_size(class.traffic_between_nodes()?),
            nodes,
            class.main_rail(),
        ),
    };
    if class.ranks_need_own_gpu() {
        let gpus = gpus?;
        trial.ranks.retain(|rank| rank.device.is_some_and(|device| gpus.contains(&device)));
    } else {
        for rank in &mut trial.ranks {
            rank.device = None;
        }
        if nodes.len() > 1 {
            trial.ranks.dedup();
        }
    }
    (trial.ranks.len() > 1).then_some(trial)
}

/// Sums the trials' figures. There is no sum if there are no trials, or if one of them gave no figure.
fn total(results: &[&TrialResult]) -> Option<f64> {
    if results.is_empty() { None } else { results.iter().map(|result| result.figure()).sum() }
}
