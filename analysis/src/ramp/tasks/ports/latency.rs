//! The latency of small messages between pairs of nodes on each rail, and the ports that stand out by it.

use std::collections::BTreeMap;

use fleetramp_model::measurement::{Bottleneck, LATENCY_MEDIAN, LATENCY_P99};
use fleetramp_model::name::NodeName;
use fleetramp_model::result::Stage;
use fleetramp_model::round::{Rank, Role, Trial};
use fleetramp_model::workload::{Algorithm, Backend, Collective, Latency, Traffic, Workload, WorkloadName};

use super::{untested, window};
use crate::fleet::{ClassId, rdma_ports};
use crate::locate::pairing;
use crate::ramp::state::RampState;
use crate::ramp::task::{FollowUps, Task};
use crate::ramp::tasks::pair_suspects::PairTest;
use crate::ramp::tasks::retests::retest;
use crate::retest::Part;
use crate::schedule::{RoundQueue, Sharing};
use crate::trial_result::TrialResult;
use crate::trials::{TrialGroup, first_port};

#[derive(Debug)]
pub(crate) struct LatencyRun {
    pub class: ClassId,
}

/// This is the size of the message that a collective's backend is timed with.
const MESSAGE_BYTES: u64 = 8;

/// Without a backend, the ranks use verbs by themselves. A backend that needs a GPU gets the first.
fn trial(pair: [&NodeName; 2], port: &str, backend: Option<Backend>) -> Trial {
    let device = backend.filter(|backend| backend.properties().needs_own_gpu).map(|_| 0);
    let ranks = pair.map(|node| Rank { node: node.clone(), device, rail: Some(port.into()) });
    let exchange = |backend| {
        Workload::Traffic(Traffic {
            backend,
            collective: Collective::Sendrecv,
            algorithm: Algorithm::Ring,
            sizes_bytes: vec![MESSAGE_BYTES],
            smaller_sizes_pct: 0,
            over_nvlink: false,
        })
    };
    Trial {
        workload: backend.map_or(Workload::Latency(Latency {}), exchange),
        role: Role::Measured,
        ranks: ranks.into(),
    }
}

/// Builds a trial for each port that both nodes have. Only the rails of a collective on RDMA are known to lead to
/// other nodes, so other ports take part only if the user asked for the workload by name.
fn on_each_port(state: &RampState, pair: [&NodeName; 2], backend: Option<Backend>) -> TrialGroup {
    let fleet = &state.fleet;
    let [near, far] = pair.map(|node| {
        let mut ports: Vec<_> = fleet
            .rails(node)
            .map(|(_, rail)| rail)
            .filter(|rail| rail.port.has_verbs || backend.is_some())
            .collect();
        if ports.is_empty() && backend.is_none() && fleet.plan.names_workload(WorkloadName::Latency) {
            ports = rdma_ports::to_test(&fleet.plan, fleet.inventory(node));
        }
        ports.retain(|port| !state.evidence.ports.is_left_out(node, &port.name));
        ports
    });
    let shared = near.iter().filter(|port| far.iter().any(|other| other.name == port.name));
    shared.map(|port| trial(pair, &port.name, backend)).collect()
}

impl Task for LatencyRun {
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        let (fleet, mut nodes) = (&state.fleet, state.nodes_for(self.class, Stage::Node));
        let backend = fleet.class(self.class).latency_backend;
        nodes.retain(|node| backend.is_some() || fleet.inventory(node).has_verbs());
        let pairs = pairing::screen(&nodes.iter().collect::<Vec<_>>(), |a, b| {
            fleet.leaf_group(a) == fleet.leaf_group(b)
        });
        let mut groups = Vec::new();
        for trials in pairs.into_iter().map(|pair| on_each_port(state, pair, backend)) {
            // A backend's ranks would share a GPU or the cores, so its rails take turns.
            let at_once = if backend.is_some() { 1 } else { trials.len().max(1) };
            groups.extend(trials.chunks(at_once).map(Vec::from));
        }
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
        let (mut found, backend) = (BTreeMap::new(), state.fleet.class(self.class).latency_backend);
        for (port, pairs) in by_port {
            for metric in [&LATENCY_MEDIAN, &LATENCY_P99] {
                for pair in pairs.iter().filter(|_| backend.is_some()) {
                    let Some(speed) = pair.speed(metric, Bottleneck::Distance) else { continue };
                    for node in pair.trial.nodes() {
                        state.evidence.ports.add(node, port, metric, metric.value(speed));
                    }
                }
                let test = PairTest {
                    metric,
                    bottleneck: Bottleneck::Distance,
                    suspects_failures: false,
                    part_of: &|node| Part::Port(node.clone(), port.into()),
                    trial_of: &|pair| trial(pair, port, backend),
                };
                for suspect in test.suspects(&state.fleet, &pairs) {
                    found.entry(suspect.part.clone()).or_insert(suspect);
                }
            }
        }
        vec![retest(self.class, found.into_values().collect(), window(&state.fleet.plan))]
    }
}
