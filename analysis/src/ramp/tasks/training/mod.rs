//! The training step between pairs of nodes, which finds what is slow only when compute and traffic run together.
//!
//! In one large job every rank goes at the pace of the slowest, so its step time blames nobody. In pairs, each
//! device's compute and each pair's traffic can be set beside its peers'.

pub(super) mod stragglers;

use std::collections::BTreeMap;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::inventory::DeviceKind;
use fleetramp_model::measurement::{BUSBW, Bottleneck};
use fleetramp_model::name::NodeName;
use fleetramp_model::result::Stage;
use fleetramp_model::workload::Training;

use super::pair_suspects::PairTest;
use super::retests::retest;
use crate::fleet::{Class, ClassId};
use crate::links::bottleneck_between_nodes;
use crate::locate::pairing;
use crate::ramp::state::RampState;
use crate::ramp::task::{FollowUps, Task};
use crate::retest::{Part, Suspect};
use crate::schedule::{RoundQueue, Sharing};
use crate::trial_result::TrialResult;
use crate::trials::{self, ends, first_node, is_inside_one_node};

/// If this many suspects are on one leaf and they are most of it, its switch is as likely a cause as they are.
const LEAST_SUSPECTS_OF_A_LEAF: usize = 3;

#[derive(Debug)]
pub(crate) struct TrainingScreen {
    pub class: ClassId,
    pub training: Training,
}

impl Task for TrainingScreen {
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        let (fleet, class) = (&state.fleet, state.fleet.class(self.class));
        let nodes = state.nodes_for(self.class, Stage::Fleet);
        let sets: Vec<Vec<NodeName>> = if class.rail_count > 0 && nodes.len() > 1 {
            let pairs = pairing::screen(&nodes, |a, b| fleet.leaf_group(a) == fleet.leaf_group(b));
            pairs.into_iter().map(Vec::from).collect()
        } else {
            nodes.chunks(1).filter(|_| class.can_train_inside_a_node()).map(Vec::from).collect()
        };
        let what =
            if sets.first().is_some_and(|set| set.len() > 1) { "in pairs" } else { "inside each node" };
        let groups =
            sets.iter().map(|set| vec![trials::training(fleet, class, &self.training, set)]).collect();
        RoundQueue::of(
            fleet,
            &format!("training {what}"),
            fleet.plan.phases.solo,
            Sharing::OtherMachines,
            groups,
        )
    }

    /// The devices are retested first, since a slow one may hold its node's traffic back too.
    fn finish(self: Box<Self>, done: RoundQueue, state: &mut RampState) -> FollowUps {
        let results: Vec<_> = done.results().iter().flatten().collect();
        self.report_gaps(state, &results);
        let links = self.suspect_links(state, &results);
        let window = state.fleet.plan.phases.solo;
        let links = without_whole_leaves(state, self.class, links);
        vec![
            retest(self.class, stragglers::find(&state.fleet, &results), window),
            retest(self.class, links, window),
        ]
    }
}

impl TrainingScreen {
    fn suspect_links(&self, state: &RampState, results: &[&TrialResult]) -> Vec<Suspect> {
        let (fleet, class) = (&state.fleet, state.fleet.class(self.class));
        // A fault of the fabric that is known already explains the pairs behind it.
        let is_telling = |result: &&&TrialResult| {
            !is_inside_one_node(&result.trial)
                && !ends(&result.trial).iter().any(|node| state.evidence.fabric.is_behind_a_culprit(node))
        };
        let pairs: Vec<_> = results.iter().filter(is_telling).copied().collect();
        let test = PairTest {
            metric: &BUSBW,
            bottleneck: bottleneck(state, class, &pairs),
            suspects_failures: true,
            part_of: &|node| Part::Rail(node.clone(), class.main_rail()),
            trial_of: &|pair| trials::training(fleet, class, &self.training, &pair.map(NodeName::clone)),
        };
        test.suspects(fleet, &pairs)
    }

    /// A node that has had no training trial with a result must not pass as if it had.
    fn report_gaps(&self, state: &mut RampState, results: &[&TrialResult]) {
        let mut untested = state.nodes_for(self.class, Stage::Fleet);
        let tested =
            results.iter().filter(|result| !result.has_no_result()).flat_map(|result| result.trial.nodes());
        let tested: std::collections::HashSet<_> = tested.collect();
        untested.retain(|node| !tested.contains(node) && !state.evidence.is_settled(node));
        let is_named = state.fleet.plan.names_workload(fleetramp_model::workload::WorkloadName::Training);
        let (status, what) = match (results.is_empty(), is_named) {
            (true, true) => (Status::Inconclusive, "training did not run, since a rank would have no peer."),
            (true, false) => (Status::Pass, "training did not run, since a rank would have no peer."),
            (false, _) => (Status::Inconclusive, "the training step gave no result."),
        };
        state.evidence.findings.note_about(untested, status, Code::NotMeasured, what);
    }
}

/// On CPUs the products take the cores that the traffic needs.
fn bottleneck(state: &RampState, class: &Class, pairs: &[&TrialResult]) -> Bottleneck {
    let node = pairs.first().map(|pair| state.fleet.inventory(first_node(&pair.trial)));
    if node.is_some_and(|node| node.devices[0].kind == DeviceKind::Cpu) {
        Bottleneck::CpuBoundLink
    } else {
        bottleneck_between_nodes(&state.fleet, class, class.main_rail(), pairs)
    }
}

/// Takes out the suspects that make up most of a leaf, and lists them as unresolved.
fn without_whole_leaves(state: &mut RampState, class: ClassId, suspects: Vec<Suspect>) -> Vec<Suspect> {
    let fleet = &state.fleet;
    let mut by_leaf: BTreeMap<_, Vec<Suspect>> = BTreeMap::new();
    for suspect in suspects {
        by_leaf.entry(fleet.leaf_group(&suspect.part.nodes()[0])).or_default().push(suspect);
    }
    let mut kept = Vec::new();
    for (leaf, suspects) in by_leaf {
        let on_leaf = fleet.class(class).nodes.iter().filter(|node| fleet.leaf_group(node) == leaf).count();
        if suspects.len() < LEAST_SUSPECTS_OF_A_LEAF || 2 * suspects.len() <= on_leaf {
            kept.extend(suspects);
            continue;
        }
        let nodes: Vec<_> = suspects.iter().map(|suspect| suspect.part.nodes()[0].clone()).collect();
        let message = format!(
            "In training, the traffic of {} was slow or failed. They are most of their leaf, so look at its switch \
             before the nodes.",
            fleetramp_model::hostlist::fold(&nodes)
        );
        state.evidence.findings.note_unresolved(
            Status::Inconclusive,
            Code::SuspectUnresolved,
            &message,
            &nodes,
        );
    }
    kept
}
