//! Running the collective of a knee again: as it was, to rule out noise, and without the culprits that entered
//! at its step, to show that they are the cause.

use std::collections::HashSet;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Culprit, Stage};

use crate::fleet::ClassId;
use crate::judge::Judge;
use crate::judge::confirmation::TRIALS;
use crate::links::bottleneck_between_nodes;
use crate::ramp::knee_cause::{KneeCause, is_crossed};
use crate::ramp::state::RampState;
use crate::ramp::steps::{StepId, StepRecord};
use crate::ramp::task::{FollowUps, Task};
use crate::schedule::{RoundQueue, Sharing};
use crate::trials;

/// Up to this many culprits are each tried by themselves. More are named together.
const MOST_TRIED_ALONE: usize = 4;

/// Returns the class's first fleet step whose collective is under the knee.
fn knee_step(state: &RampState, class: ClassId) -> Option<StepId> {
    let is_under_knee = |step: &StepRecord| {
        state
            .collective_efficiency_pct(step)
            .is_some_and(|pct| Judge::of(&state.fleet.plan).is_under_knee(pct))
    };
    state.steps.iter().find(|(_, step)| step.class == class && is_under_knee(step)).map(|(id, _)| id)
}

fn culprits_crossed<'a>(state: &'a RampState, members: &[NodeName]) -> Vec<&'a Culprit> {
    let members = members.iter().collect();
    let mut crossed: Vec<_> =
        state.evidence.findings.culprits().iter().filter(|culprit| is_crossed(culprit, &members)).collect();
    crossed.dedup_by_key(|culprit| (culprit.kind, &culprit.name));
    crossed
}

/// Runs a step's collective again, until it is over the knee or has had all its trials.
#[derive(Debug)]
pub(super) struct KneeRetest {
    step: StepId,
    trials_done: usize,
}

impl KneeRetest {
    /// Returns the task if the step is its class's knee and no culprit explains that. Traffic that the cores hold
    /// back slows with every node that is added, so its knee is no surprise.
    pub(super) fn if_needed(state: &RampState, id: StepId) -> Option<Self> {
        let step = &state.steps[id];
        let class = state.fleet.class(step.class);
        if knee_step(state, step.class) != Some(id) || !culprits_crossed(state, &step.members).is_empty() {
            return None;
        }
        let bottleneck =
            bottleneck_between_nodes(&state.fleet, class, class.main_rail(), &[step.collectives.first()?]);
        (!bottleneck.is_bound_by_cores()).then_some(Self { step: id, trials_done: 1 })
    }
}

impl Task for KneeRetest {
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        let group = state.steps[self.step].collectives.iter().map(|result| result.trial.clone()).collect();
        let label = format!("step {} again, since it is under the knee", self.step.number());
        RoundQueue::of(&state.fleet, &label, state.fleet.plan.phases.steady, Sharing::OtherNodes, vec![group])
    }

    /// A figure over the knee takes the place of the first. If the first was far lower, noise did not cause it.
    fn finish(mut self: Box<Self>, done: RoundQueue, state: &mut RampState) -> FollowUps {
        let (judge, step) = (Judge::of(&state.fleet.plan), &state.steps[self.step]);
        let Some(again) = done.into_results().into_iter().flatten().next() else { return Vec::new() };
        let figures = state.collective_efficiency_pct(step).zip(state.efficiency_pct_of(step.class, &again));
        let Some((first_pct, again_pct)) = figures else { return Vec::new() };
        self.trials_done += 1;
        if judge.is_under_knee(again_pct) {
            return if self.trials_done < TRIALS && !judge.has_sagged(again_pct) {
                vec![self]
            } else {
                Vec::new()
            };
        }
        if judge.has_sagged(first_pct) {
            let message = format!(
                "Step {} ({}) gave an efficiency of {first_pct:.0}%, and then {again_pct:.0}% when it was run again. \
                 A fault may come and go, which `locate --for` can find.",
                self.step.number(),
                step.description()
            );
            state.evidence.findings.note_for_run(Status::Warn, Code::ScalingLoss, &message);
        }
        state.steps[self.step].collectives = vec![again];
        Vec::new()
    }
}

/// Runs the knee's collective without the culprits that entered at its step, and the last step's without any.
#[derive(Debug)]
pub(crate) struct KneeCheck {
    class: ClassId,
    planned: Option<Planned>,
}

/// The groups are the knee's step without all of `culprits`, then with each one by itself if `are_tried_alone`,
/// and then the last step if it is another.
#[derive(Debug)]
struct Planned {
    step: StepId,
    culprits: Vec<Culprit>,
    are_tried_alone: bool,
}

impl KneeCheck {
    pub(crate) fn new(class: ClassId) -> Self {
        Self { class, planned: None }
    }

    /// Returns as many nodes as are wanted and can be had, none of which is one of these culprits' or behind one.
    fn nodes_without(&self, state: &RampState, culprits: &[&Culprit], count: usize) -> Vec<NodeName> {
        let left_out: HashSet<_> = culprits.iter().flat_map(|culprit| &culprit.nodes).collect();
        state
            .nodes_for(self.class, Stage::Fleet)
            .into_iter()
            .filter(|node| !left_out.contains(node))
            .take(count)
            .collect()
    }
}

impl Task for KneeCheck {
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        let (fleet, class) = (&state.fleet, state.fleet.class(self.class));
        let (Some(id), Some(traffic)) = (knee_step(state, self.class), class.traffic_between_nodes()) else {
            return RoundQueue::default();
        };
        let members = &state.steps[id].members;
        let before =
            state.steps.before(id).iter().rfind(|step| {
                step.class == self.class && step.stage == Stage::Fleet && !step.members.is_empty()
            });
        let in_healthy_steps = before.map(|step| culprits_crossed(state, &step.members)).unwrap_or_default();
        let all = culprits_crossed(state, &state.nodes_for(self.class, Stage::Fleet));
        let (mut entered, mut to_avoid) = (culprits_crossed(state, members), all.clone());
        if entered.iter().any(|culprit| !in_healthy_steps.contains(culprit)) {
            entered.retain(|culprit| !in_healthy_steps.contains(culprit));
            to_avoid.retain(|culprit| !in_healthy_steps.contains(culprit));
        }
        let mut node_sets = vec![self.nodes_without(state, &to_avoid, members.len())];
        if entered.is_empty() || node_sets[0].len() < 2 {
            return RoundQueue::default();
        }

        let are_tried_alone = (2..=MOST_TRIED_ALONE).contains(&entered.len());
        for culprit in entered.iter().filter(|_| are_tried_alone) {
            let others: Vec<_> = to_avoid.iter().copied().filter(|other| other != culprit).collect();
            node_sets.push(self.nodes_without(state, &others, members.len()));
        }
        let last_size =
            state.steps.of_class(self.class).map(|step| step.members.len()).next_back().unwrap_or(0);
        let last = self.nodes_without(state, &all, last_size.max(members.len()));
        node_sets.extend((last != node_sets[0] && last.len() > 1).then_some(last));

        self.planned =
            Some(Planned { step: id, culprits: entered.into_iter().cloned().collect(), are_tried_alone });
        let mut rounds = RoundQueue::default();
        for nodes in node_sets {
            let group = vec![trials::between_nodes(fleet, traffic, &nodes, class.main_rail())];
            let label =
                format!("{} on {} nodes, to find the cause of the knee", traffic.collective, nodes.len());
            rounds.add(fleet, &label, fleet.plan.phases.steady, Sharing::OtherNodes, vec![group]);
        }
        rounds
    }

    fn finish(self: Box<Self>, done: RoundQueue, state: &mut RampState) -> FollowUps {
        let mut figures =
            done.results().iter().flatten().map(|result| state.efficiency_pct_of(self.class, result));
        let (Some(Planned { step, mut culprits, are_tried_alone }), Some(Some(efficiency_without_pct))) =
            (self.planned, figures.next())
        else {
            return Vec::new();
        };
        if are_tried_alone {
            let makes_a_knee =
                |pct: Option<f64>| pct.is_none_or(|pct| Judge::of(&state.fleet.plan).is_under_knee(pct));
            let causes: Vec<_> = culprits
                .iter()
                .zip(figures.by_ref())
                .filter(|&(_, pct)| makes_a_knee(pct))
                .map(|(culprit, _)| culprit.clone())
                .collect();
            culprits = if causes.is_empty() { culprits } else { causes };
        }
        let last_without_pct = figures.next().unwrap_or(Some(efficiency_without_pct));
        let cause =
            KneeCause { ramp_step: step.number(), culprits, efficiency_without_pct, last_without_pct };
        state.knee_causes.insert(self.class, cause);
        Vec::new()
    }
}
