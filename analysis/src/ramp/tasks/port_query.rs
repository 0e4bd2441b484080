//! Asking the switches about the ports of the cables and spines that have been named.

use std::collections::BTreeMap;

use fleetramp_model::inventory::RailKind;
use fleetramp_model::outcome::RoundOutcome;
use fleetramp_model::result::Component;
use fleetramp_model::round::{Rank, Role, Round, Trial};
use fleetramp_model::topology::SwitchId;
use fleetramp_model::workload::{PortAddress, PortQuery, Workload};

use crate::fleet::Fleet;
use crate::ramp::state::RampState;
use crate::ramp::task::{FollowUps, Task};
use crate::schedule::RoundQueue;

/// The ranks begin at once, and end when they have their answers.
const WINDOW: std::time::Duration = fleetramp_model::plan::LEAST_WINDOW;

#[derive(Debug, Default)]
pub(crate) struct SwitchPortQuery {
    readings: BTreeMap<(SwitchId, u32), BTreeMap<String, u64>>,
    /// Each trial asks this switch.
    switches: Vec<SwitchId>,
}

/// Returns the ports of a component: its own, or all those of a switch that lead to others.
fn ports_of(fleet: &Fleet, component: &Component) -> Option<(SwitchId, Vec<u32>)> {
    let graph = &fleet.switches;
    let switch = graph.find(component.switch.as_ref()?)?;
    let all = || graph.exits(switch).filter_map(|hop| graph.out_port(hop)).collect();
    Some((switch, component.switch_port.map_or_else(all, |port| vec![port])))
}

/// Returns a rank on the nearest InfiniBand port below the switch, which is sure to be on its subnet.
fn rank_below(state: &RampState, switch: SwitchId) -> Option<Rank> {
    let (fleet, graph) = (&state.fleet, &state.fleet.switches);
    let mut below = vec![switch];
    while !below.is_empty() {
        let leaves = fleet.leaves_among(&below);
        // A worker of release 0.1.0 lists no workloads, and would refuse this one.
        let can_ask = |node| !state.is_out(node) && !fleet.inventory(node).workloads.is_empty();
        for node in fleet.nodes().filter(|&node| can_ask(node)) {
            let mut rails =
                fleet.rails(node).filter(|(_, rail)| rail.kind == RailKind::Rdma && !rail.port.is_ethernet);
            if let Some((_, rail)) =
                rails.find(|&(id, _)| fleet.leaf(node, id).is_some_and(|leaf| leaves.contains(&leaf)))
            {
                return Some(Rank { node: node.clone(), device: None, rail: Some(rail.name.clone()) });
            }
        }
        let next = below
            .iter()
            .flat_map(|&upper| graph.exits(upper))
            .filter(|&hop| graph.tier(graph.to(hop)) < graph.tier(graph.from(hop)));
        below =
            next.map(|hop| graph.to(hop)).collect::<std::collections::BTreeSet<_>>().into_iter().collect();
    }
    None
}

impl Task for SwitchPortQuery {
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        let (fleet, findings) = (&state.fleet, &state.evidence.findings);
        let mut wanted: BTreeMap<SwitchId, Vec<u32>> = BTreeMap::new();
        let components =
            findings.culprits().iter().chain(findings.unresolved()).flat_map(|culprit| &culprit.components);
        for (switch, ports) in components.filter_map(|component| ports_of(fleet, component)) {
            wanted.entry(switch).or_default().extend(ports);
        }
        let mut trials = Vec::new();
        self.switches.clear();
        for (switch, ports) in wanted {
            let Some(lid) = fleet.switches.switch(switch).lid else { continue };
            let Some(rank) = rank_below(state, switch) else { continue };
            let ports =
                ports.into_iter().take(PortQuery::MOST_PORTS).map(|port| PortAddress { lid, port }).collect();
            trials.push(Trial {
                workload: Workload::PortQuery(PortQuery { ports }),
                role: Role::Measured,
                ranks: vec![rank],
            });
            self.switches.push(switch);
        }
        RoundQueue::at_once(fleet, "asking the switches about their ports", WINDOW, trials)
    }

    fn record_round(&mut self, _: &Fleet, round: &Round, outcome: &RoundOutcome) {
        for ((trial, outcome), &switch) in round.trials.iter().zip(&outcome.trials).zip(&self.switches) {
            let Workload::PortQuery(query) = &trial.workload else { continue };
            let reports = outcome.attempts.iter().flat_map(|attempt| &attempt.ranks);
            for (key, &value) in reports.filter_map(|report| report.end.port_counters()).flatten() {
                for address in &query.ports {
                    if let Some(name) = key.strip_prefix(&address.prefix()) {
                        self.readings.entry((switch, address.port)).or_default().insert(name.into(), value);
                    }
                }
            }
        }
    }

    fn finish(self: Box<Self>, _: RoundQueue, state: &mut RampState) -> FollowUps {
        for component in state.evidence.findings.components_mut() {
            let Some((switch, ports)) = ports_of(&state.fleet, component) else { continue };
            for port in ports {
                let prefix =
                    if component.switch_port.is_some() { String::new() } else { format!("port {port} ") };
                let readings = self.readings.get(&(switch, port)).into_iter().flatten();
                // A whole switch has too many ports to list their zeros.
                for (name, value) in readings.filter(|(_, value)| prefix.is_empty() || **value > 0) {
                    component.readings.insert(format!("{prefix}{name}"), value.to_string());
                }
            }
        }
        Vec::new()
    }
}
