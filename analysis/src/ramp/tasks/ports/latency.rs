//! The latency of small messages between pairs of nodes on each RDMA rail, and the ports that stand out by it.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::measurement::{Bottleneck, LATENCY_MEDIAN, LATENCY_P99, Metric};
use fleetramp_model::name::NodeName;
use fleetramp_model::result::Stage;
use fleetramp_model::round::{Rank, Role, Trial};
use fleetramp_model::workload::{Latency, Workload};

use super::window;
use crate::fleet::{ClassId, Fleet, rdma_ports};
use crate::judge::Judge;
use crate::locate::pairing;
use crate::ramp::state::RampState;
use crate::ramp::task::{FollowUps, Task};
use crate::ramp::tasks::retests::retest;
use crate::retest::{Part, Suspect, Test};
use crate::schedule::{RoundQueue, Sharing};
use crate::trial_result::TrialResult;
use crate::trials::{TrialGroup, ends, first_port};

#[derive(Debug)]
pub(crate) struct LatencyRun {
    pub class: ClassId,
}

fn trial(pair: [&NodeName; 2], port: &str) -> Trial {
    let ranks = pair.map(|node| Rank { node: node.clone(), device: None, rail: Some(port.into()) });
    Trial { workload: Workload::Latency(Latency {}), role: Role::Measured, ranks: ranks.into() }
}

/// Builds a trial for each port that both nodes have. Where the class has a collective on RDMA, its rails are the
/// only ports that are known to lead to other nodes.
fn on_each_port(fleet: &Fleet, pair: [&NodeName; 2]) -> TrialGroup {
    let [near, far] = pair.map(|node| {
        let rails: Vec<_> =
            fleet.rails(node).map(|(_, rail)| rail).filter(|rail| rail.port.has_verbs).collect();
        if rails.is_empty() { rdma_ports::to_test(&fleet.plan, fleet.inventory(node)) } else { rails }
    });
    let shared = near.iter().filter(|port| far.iter().any(|other| other.name == port.name));
    shared.map(|port| trial(pair, &port.name)).collect()
}

/// Returns both ends of each bad pair of one port, unless an end was good with another partner. Each is retested
/// with the nearest node that was good.
fn suspects(fleet: &Fleet, port: &str, pairs: &[&TrialResult], metric: &'static Metric) -> Vec<Suspect> {
    let speed = |pair: &TrialResult| pair.speed(metric, Bottleneck::Distance);
    let speeds: Vec<_> = pairs.iter().filter_map(|pair| speed(pair)).collect();
    let Some(threshold) = Judge::of(&fleet.plan).against_peers(&speeds, Bottleneck::Distance) else {
        return Vec::new();
    };
    let judged = pairs
        .iter()
        .filter_map(|&pair| Some((pair, speed(pair).or(pair.may_have_failed_in_hardware().then_some(0.0))?)));
    let (bad, good): (Vec<_>, Vec<_>) =
        judged.partition(|&(_, speed)| speed == 0.0 || threshold.is_slow(speed));
    let good_nodes: BTreeSet<_> = good.iter().flat_map(|(pair, _)| ends(&pair.trial)).collect();

    let mut suspects = BTreeMap::new();
    for (node, speed) in bad.iter().flat_map(|(pair, speed)| ends(&pair.trial).map(|node| (node, speed))) {
        let nearest = good.iter().min_by_key(|(pair, _)| fleet.distance(node, ends(&pair.trial)[0]));
        let Some((control, _)) = nearest.filter(|_| !good_nodes.contains(node)) else { continue };
        suspects.entry(node).or_insert_with(|| Suspect {
            part: Part::Port(node.clone(), port.into()),
            metric,
            tests: ends(&control.trial).map(|partner| Test::of_trial(trial([node, partner], port))).into(),
            control: Test::of_trial(control.trial.clone()),
            threshold: Some(threshold),
            first_share: speed / threshold.reference(),
            figures_screened: pairs.len(),
        });
    }
    suspects.into_values().collect()
}

impl Task for LatencyRun {
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        let (fleet, mut nodes) = (&state.fleet, state.nodes_for(self.class, Stage::Node));
        nodes.retain(|node| fleet.inventory(node).has_verbs());
        let pairs = pairing::screen(&nodes.iter().collect::<Vec<_>>(), |a, b| {
            fleet.leaf_group(a) == fleet.leaf_group(b)
        });
        let groups = pairs
            .into_iter()
            .map(|pair| on_each_port(fleet, pair))
            .filter(|group| !group.is_empty())
            .collect();
        RoundQueue::of(fleet, "latency between pairs", window(&fleet.plan), Sharing::OtherNodes, groups)
    }

    fn finish(self: Box<Self>, done: RoundQueue, state: &mut RampState) -> FollowUps {
        let mut by_port: BTreeMap<&str, Vec<&TrialResult>> = BTreeMap::new();
        let mut gaps = BTreeSet::new();
        for result in done.results().iter().flatten() {
            by_port.entry(first_port(&result.trial)).or_default().push(result);
            if result.has_no_result() && !result.trial.nodes().any(|node| state.evidence.is_settled(node)) {
                gaps.extend(result.nodes());
            }
        }
        let what = "the latency workload gave no result on some ports.";
        state.evidence.findings.note_about(
            gaps.into_iter().collect(),
            Status::Inconclusive,
            Code::NotMeasured,
            what,
        );

        // A port whose median stands out is told of by that figure, which is the plainer.
        let mut found = BTreeMap::new();
        for (port, pairs) in by_port {
            for metric in [&LATENCY_MEDIAN, &LATENCY_P99] {
                for suspect in suspects(&state.fleet, port, &pairs, metric) {
                    found.entry(suspect.part.clone()).or_insert(suspect);
                }
            }
        }
        vec![retest(self.class, found.into_values().collect(), window(&state.fleet.plan))]
    }
}
