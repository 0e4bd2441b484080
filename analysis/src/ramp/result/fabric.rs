//! The result's map of the fabric: the switches above the run's nodes, and what crossed them.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::result::{Fabric, FabricSwitch};
use fleetramp_model::topology::SwitchId;

use crate::ramp::state::RampState;

/// More lines than this could not be told apart in a drawing.
const MOST_CABLES_LISTED: usize = 512;

pub(super) fn build(state: &RampState) -> Option<Fabric> {
    let (fleet, known) = (&state.fleet, &state.evidence.fabric);
    let graph = &fleet.switches;
    let switches = fleet.switches_above_its_nodes();
    let positions: BTreeMap<_, _> = switches.iter().copied().zip(0..).collect();
    let cables: Vec<_> = switches.iter().flat_map(|&switch| graph.cables_up(switch)).collect();
    let joined: BTreeSet<_> =
        cables.iter().map(|&cable| graph.ends(cable).map(|end| positions[&end])).collect();

    let entry = |&id: &SwitchId| {
        let carried_a_fast_flow = graph.exits(id).any(|hop| known.has_been_fast(hop.cable()));
        let unproven =
            graph.cables_up(id).filter(|&cable| carried_a_fast_flow && !known.has_been_fast(cable));
        FabricSwitch {
            name: graph.switch(id).name.clone(),
            tier: graph.tier(id).unwrap_or(0),
            pod: graph.pod(id).map(|pod| graph.pods()[pod.0 as usize].name.clone()),
            carried_a_fast_flow,
            unproven_cables: unproven.map(|cable| graph.cable_name(cable)).collect(),
        }
    };
    (!switches.is_empty() || !state.tiers.is_empty()).then(|| Fabric {
        tiers: state.tiers.clone(),
        switches: switches.iter().map(entry).collect(),
        cables: if joined.len() <= MOST_CABLES_LISTED { joined.into_iter().collect() } else { Vec::new() },
        cable_count: cables.len(),
        healthy_cable_count: known
            .has_followed_routes()
            .then(|| cables.iter().filter(|&&cable| known.has_been_fast(cable)).count()),
        healthy_pods: known.healthy_pods().cloned().collect(),
    })
}
