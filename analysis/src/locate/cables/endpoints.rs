//! The healthy ports that flows can run between, and where each is cabled.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Index;

use fleetramp_model::name::NodeName;
use fleetramp_model::topology::{Hop, SwitchId};

use crate::fleet::Fleet;
use crate::locate::{RailGroup, RailScreen};
use crate::trials::ends;

/// A hop near the top leads to thousands of ports, and a sample of this many is enough to choose from.
const MOST_DESTINATIONS: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct EndpointId(pub u32);

#[derive(Debug)]
pub(super) struct Endpoint {
    pub node: NodeName,
    /// This is the rail's position in its group.
    pub rail: usize,
    pub switch: SwitchId,
    pub lid: u32,
    /// A healthy pair inside a leaf gives this busbw on its rail.
    pub reference: f64,
    /// Its best pair in the screen gave this share of that, and at most all of it.
    pub own_share: f64,
}

#[derive(Debug)]
pub(super) struct Endpoints {
    all: Vec<Endpoint>,
    by_switch_and_rail: HashMap<(SwitchId, usize), Vec<EndpointId>>,
    /// For each hop, this has some of the endpoints whose traffic takes it.
    destinations: Vec<Vec<EndpointId>>,
    /// The tables send the traffic of this many ports elsewhere than the topology has them.
    pub misplaced: usize,
}

impl Endpoints {
    pub(super) fn of(
        fleet: &Fleet,
        group: &RailGroup,
        screens: &[RailScreen],
        rng: &mut fastrand::Rng,
    ) -> Option<Self> {
        let graph = &fleet.switches;
        let mut endpoints = Self {
            all: Vec::new(),
            by_switch_and_rail: HashMap::new(),
            destinations: Vec::new(),
            misplaced: 0,
        };
        for screen in screens {
            let Some(threshold) = screen.threshold else { continue };
            let mut best: BTreeMap<&NodeName, f64> = BTreeMap::new();
            for pair in &screen.pairs {
                let Some(busbw) = pair.busbw(screen.bottleneck).filter(|&busbw| !threshold.is_slow(busbw))
                else {
                    continue;
                };
                for node in ends(&pair.trial) {
                    best.entry(node).and_modify(|best| *best = busbw.max(*best)).or_insert(busbw);
                }
            }
            for (node, busbw) in best {
                let switch = fleet.leaf(node, screen.rail).and_then(|leaf| fleet.switch_of(leaf));
                let Some((switch, lid)) = switch.zip(fleet.lid(node, screen.rail)) else { continue };
                if graph.switch(switch).out_ports.is_empty() {
                    continue;
                } else if graph.port_towards(switch, lid) != fleet.switch_port_number(node, screen.rail) {
                    endpoints.misplaced += 1;
                    continue;
                }
                let (rail, reference) = (group.position_of(screen.rail), threshold.reference());
                let id = EndpointId(endpoints.all.len() as u32);
                endpoints.by_switch_and_rail.entry((switch, rail)).or_default().push(id);
                let own_share = (busbw / reference).min(1.0);
                endpoints.all.push(Endpoint { node: node.clone(), rail, switch, lid, reference, own_share });
            }
        }
        endpoints.sample_destinations(fleet, rng);
        (!endpoints.all.is_empty() || endpoints.misplaced > 0).then_some(endpoints)
    }

    /// Follows the tables to each port from every leaf of its rail. A switch has entries for all ports, and most of a
    /// spine's are never used, since the leaves send it only some of them.
    fn sample_destinations(&mut self, fleet: &Fleet, rng: &mut fastrand::Rng) {
        let graph = &fleet.switches;
        let mut leaves_of_rail: BTreeMap<usize, BTreeSet<SwitchId>> = BTreeMap::new();
        for &(leaf, rail) in self.by_switch_and_rail.keys() {
            leaves_of_rail.entry(rail).or_default().insert(leaf);
        }
        self.destinations = vec![Vec::new(); 2 * graph.cable_ids().len()];
        let mut counts = vec![0; self.destinations.len()];
        let mut last_seen_for = vec![None; graph.switch_ids().count()];
        for (id, endpoint) in (0..).map(EndpointId).zip(&self.all) {
            for &leaf in &leaves_of_rail[&endpoint.rail] {
                let mut switch = leaf;
                while last_seen_for[switch.0 as usize].replace(id) != Some(id)
                    && let Some(hop) = graph.hop_towards(switch, endpoint.lid)
                {
                    // This is reservoir sampling.
                    let (sample, count) = (&mut self.destinations[hop.index()], &mut counts[hop.index()]);
                    *count += 1;
                    if sample.len() < MOST_DESTINATIONS {
                        sample.push(id);
                    } else if let Some(replaced) = sample.get_mut(rng.usize(..*count)) {
                        *replaced = id;
                    }
                    switch = graph.to(hop);
                }
            }
        }
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = &Endpoint> {
        self.all.iter()
    }

    pub(super) fn on(&self, switch: SwitchId, rail: usize) -> &[EndpointId] {
        self.by_switch_and_rail.get(&(switch, rail)).map_or(&[], Vec::as_slice)
    }

    pub(super) fn has_a_pair_inside_a_leaf(&self) -> bool {
        self.by_switch_and_rail.values().any(|on_leaf| on_leaf.len() > 1)
    }

    pub(super) fn reached_by(&self, hop: Hop) -> &[EndpointId] {
        &self.destinations[hop.index()]
    }
}

impl Index<EndpointId> for Endpoints {
    type Output = Endpoint;

    fn index(&self, id: EndpointId) -> &Endpoint {
        &self.all[id.0 as usize]
    }
}
