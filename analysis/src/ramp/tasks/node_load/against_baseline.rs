//! Holding the figures of whole nodes against `--baseline`. One counts only if it is short in three trials.

use std::collections::BTreeMap;

use fleetramp_model::baseline::Expected;
use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::metric::show;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Culprit, Stage};
use fleetramp_model::workload::WorkloadName;

use super::NodeLoad;
use crate::evidence::node_culprit;
use crate::judge::confirmation::{TRIALS, is_shared_by_most};
use crate::judge::{Judge, Threshold};
use crate::ramp::state::RampState;
use crate::ramp::task::{FollowUps, Task};
use crate::ramp::tasks::baseline::only_a_fault_explains;
use crate::schedule::{RoundQueue, Sharing};
use crate::trial_result::speed_of_named;
use crate::trials::first_node;

#[derive(Debug)]
pub(super) struct AgainstBaseline {
    load: NodeLoad,
    trials_done: usize,
}

/// One figure of all of a class's nodes.
#[derive(Default)]
struct Compared {
    /// This is `None` if the baseline lacks the figure.
    threshold: Option<Threshold>,
    speeds: Vec<(NodeName, f64)>,
}

impl Compared {
    fn short(&self) -> impl Iterator<Item = &(NodeName, f64)> {
        self.speeds
            .iter()
            .filter(|(_, speed)| self.threshold.is_some_and(|threshold| threshold.is_slow(*speed)))
    }
}

impl AgainstBaseline {
    pub(super) fn new(load: NodeLoad) -> Self {
        Self { load, trials_done: 1 }
    }

    /// Returns the best speeds so far of the nodes that nothing else has explained, by the figure's name.
    fn compare(&self, state: &RampState) -> BTreeMap<String, Compared> {
        let (fleet, mut by_name) = (&state.fleet, BTreeMap::<String, Compared>::new());
        let nodes = state.nodes_for(self.load.class, Stage::Node);
        for node in nodes.into_iter().filter(|node| !state.evidence.is_settled(node)) {
            let baseline =
                fleet.plan.baseline.as_ref().and_then(|own| own.class_for(&fleet.inventory(&node).devices));
            for (name, value) in state.evidence.whole_nodes.figures_of(&node) {
                if !self.load.gives(&name) {
                    continue;
                }
                let metric = fleet.plan.metric_of_node_figure(&name);
                let threshold = baseline.and_then(|class| class.node_figures.get(&name)).map(|&expected| {
                    let expected = Expected { value: metric.speed(expected.value), ..expected };
                    Judge::of(&fleet.plan).against_baseline(expected, self.load.bottleneck())
                });
                let compared = by_name.entry(name).or_default();
                compared.threshold = threshold;
                compared.speeds.push((node.clone(), speed_of_named(metric, value)));
            }
        }
        by_name
    }
}

impl Task for AgainstBaseline {
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        let compared = self.compare(state);
        let short: std::collections::HashSet<_> =
            compared.values().flat_map(Compared::short).map(|(node, _)| node).collect();
        let mut groups = self.load.groups(state);
        groups.retain(|group| group.iter().any(|trial| short.contains(first_node(trial))));
        let (label, window) =
            ("measuring again what is short of the baseline", self.load.window(&state.fleet));
        RoundQueue::of(&state.fleet, label, window, Sharing::OtherMachines, groups)
    }

    fn finish(mut self: Box<Self>, _: RoundQueue, state: &mut RampState) -> FollowUps {
        self.trials_done += 1;
        if self.trials_done < TRIALS {
            return vec![self];
        }
        for (name, compared) in self.compare(state) {
            report(state, self.load.workload(), &name, &compared);
        }
        Vec::new()
    }
}

/// Blames a node that is short by itself. What most nodes share fails the run, and only warns of each of them.
fn report(state: &mut RampState, workload: WorkloadName, name: &str, compared: &Compared) {
    let (metric, findings) = (state.fleet.plan.metric_of_node_figure(name), &mut state.evidence.findings);
    let Some(threshold) = compared.threshold else {
        let nodes: Vec<_> = compared.speeds.iter().map(|(node, _)| node.clone()).collect();
        // The user gave the script for this run, and a baseline from before `memory` ran on CPUs still serves.
        let status = if workload == WorkloadName::Script { Status::Inconclusive } else { Status::Warn };
        let message = format!(
            "--baseline could not be checked in full on {}: it has no figure for {name}.",
            fold(&nodes)
        );
        return findings.note(status, Code::LimitUnchecked, &message, nodes);
    };
    let describe = |(node, speed): &(NodeName, f64)| {
        let [own, expected] = [*speed, threshold.reference()].map(|speed| show(name, metric.value(speed)));
        let share_pct = 100.0 * speed / threshold.reference();
        (
            format!(
                "{node} gave {name} of {own} against the baseline's {expected} ({share_pct:.0}%), at best in {TRIALS} trials."
            ),
            share_pct,
        )
    };
    let short: Vec<_> = compared.short().collect();
    let speeds: Vec<_> = compared.speeds.iter().map(|&(_, speed)| speed).collect();
    let peers = Judge::of(&state.fleet.plan).against_peers(&speeds, threshold.bottleneck());
    let has_sunk = peers.is_some_and(|peers| threshold.is_half_used_by(peers.reference()));
    if let Some(first) = short.first().filter(|_| has_sunk || is_shared_by_most(short.len(), speeds.len())) {
        let nodes: Vec<_> = short.iter().map(|(node, _)| node.clone()).collect();
        let status = if only_a_fault_explains(threshold, first.1) { Status::Fail } else { Status::Warn };
        let message = format!(
            "{} That holds on {}. No one node is to blame, so look at what they share.",
            describe(first).0,
            fold(&nodes)
        );
        return findings.note_shared(status, Status::Warn, Code::BelowBaseline, &message, nodes);
    }
    for own in short {
        let (message, share_pct) = describe(own);
        if only_a_fault_explains(threshold, own.1) {
            let culprit = node_culprit(&own.0, Code::BelowBaseline, &message);
            findings.blame(Culprit {
                share_of_peers_pct: Some(share_pct),
                workload: Some(workload),
                ..culprit
            });
        } else {
            findings.note(Status::Warn, Code::BelowBaseline, &message, vec![own.0.clone()]);
        }
    }
}
