//! The latency of small messages between pairs of nodes on each RDMA rail, and the ports that stand out by it.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::measurement::{Bottleneck, LATENCY_MEDIAN, LATENCY_P99, Metric};
use fleetramp_model::name::NodeName;
use fleetramp_model::result::Stage;
use fleetramp_model::round::{Rank, Role, Trial};
use fleetramp_model::workload::{Latency, Workload, WorkloadName};

use super::{untested, window};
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

/// Builds a trial for each port that both nodes have. Only the rails of a collective on RDMA are known to lead to
/// other nodes, so other ports take part only if the user asked for the workload by name.
fn on_each_port(state: &RampState, pair: [&NodeName; 2]) -> TrialGroup {
    let fleet = &state.fleet;
    let [near, far] = pair.map(|node| {
        let mut ports: Vec<_> =
            fleet.rails(node).map(|(_, rail)| rail).filter(|rail| rail.port.has_verbs).collect();
        if ports.is_empty() && fleet.plan.names_workload(WorkloadName::Latency) {
            ports = rdma_ports::to_test(&fleet.plan, fleet.inventory(node));
        }
        ports.retain(|port| !state.evidence.ports.is_left_out(node, &port.name));
        ports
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
    let measured = pairs.iter().filter_map(|&pair| Some((pair, speed(pair)?)));
    let (bad, good): (Vec<_>, Vec<_>) = measured.partition(|&(_, speed)| threshold.is_slow(speed));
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
            .map(|pair| on_each_port(state, pair))
            .filter(|group| !group.is_empty())
            .collect();
        RoundQueue::of(fleet, "latency between pairs", window(&fleet.plan), Sharing::OtherNodes, groups)
    }

    fn finish(self: Box<Self>, done: RoundQueue, state: &mut RampState) -> FollowUps {
        let results: Vec<_> = done.results().iter().flatten().collect();
        untested::report_latency(state, &results);
        let mut by_port: BTreeMap<&str, Vec<&TrialResult>> = BTreeMap::new();
        for result in results {
            by_port.entry(first_port(&result.trial)).or_default().push(result);
        }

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
