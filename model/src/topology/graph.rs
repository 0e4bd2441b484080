//! The switches as a graph: each one's tier and pod, and the way that a packet takes.

use std::collections::{BTreeMap, HashMap, VecDeque};

use super::{Leaf, Switch, SwitchCable};

/// A route with more hops than this is taken for a loop. A tree of four tiers has six.
const MOST_HOPS: usize = 16;
/// A spine may have a few adapters of its own, such as a subnet manager's. A switch with at most this many cables to other
/// switches for each adapter is a leaf, and one with over this many is not. Between the two, its neighbours decide.
const CABLES_PER_ADAPTER_IN_DOUBT: (usize, usize) = (2, 8);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SwitchId(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CableId(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodId(pub u32);

/// One direction of a cable.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hop(u32);

impl Hop {
    pub fn up(cable: CableId) -> Self {
        Self(2 * cable.0)
    }

    pub fn cable(self) -> CableId {
        CableId(self.0 / 2)
    }

    pub fn reversed(self) -> Self {
        Self(self.0 ^ 1)
    }

    /// Returns a number under twice the count of the cables, for tables that have an entry for each hop.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A pod is a set of leaves and the spines that join them, in a fabric that has a further tier.
#[derive(Debug, Clone)]
pub struct Pod {
    pub name: String,
    pub switches: Vec<SwitchId>,
}

#[derive(Debug, Default)]
pub struct SwitchGraph {
    switches: Vec<Switch>,
    /// Each cable's near end is the one in the lower tier.
    cables: Vec<SwitchCable>,
    by_name: HashMap<String, SwitchId>,
    /// For each switch, this has the hops that leave it, in the order of their ports.
    exits: Vec<Vec<(Option<u32>, Hop)>>,
    /// A switch that no leaf leads to has no tier.
    tiers: Vec<Option<u32>>,
    pod_of: Vec<Option<PodId>>,
    pods: Vec<Pod>,
}

impl SwitchGraph {
    /// Leaves out any cable whose ends are not among the switches.
    pub fn new(leaves: &[Leaf], switches: Vec<Switch>, mut cables: Vec<SwitchCable>) -> Self {
        cables.retain(|cable| (cable.near.max(cable.far) as usize) < switches.len());
        let by_name = (0..).zip(&switches).map(|(id, switch)| (switch.name.clone(), SwitchId(id))).collect();
        let mut graph = Self { switches, cables, by_name, ..Self::default() };
        graph.list_exits();
        graph.tiers = graph.distances_from(leaves);
        for cable in &mut graph.cables {
            if graph.tiers[cable.near as usize] > graph.tiers[cable.far as usize] {
                std::mem::swap(&mut cable.near, &mut cable.far);
                std::mem::swap(&mut cable.near_port, &mut cable.far_port);
            }
        }
        graph.list_exits();
        graph.find_pods();
        graph
    }

    fn list_exits(&mut self) {
        self.exits = vec![Vec::new(); self.switches.len()];
        for (id, cable) in (0..).zip(&self.cables) {
            let up = Hop::up(CableId(id));
            self.exits[cable.near as usize].push((cable.near_port, up));
            self.exits[cable.far as usize].push((cable.far_port, up.reversed()));
        }
        for exits in &mut self.exits {
            exits.sort_unstable();
        }
    }

    /// Returns the number of hops from each switch to the nearest leaf.
    fn distances_from(&self, leaves: &[Leaf]) -> Vec<Option<u32>> {
        let (mut distances, mut queue) = (vec![None; self.switches.len()], VecDeque::new());
        let adapters: BTreeMap<_, _> =
            leaves.iter().filter_map(|leaf| Some((self.find(&leaf.name)?, leaf.cables.len()))).collect();
        for &id in adapters.keys().filter(|&&id| self.is_a_leaf(id, &adapters)) {
            distances[id.0 as usize] = Some(0);
            queue.push_back((id, 0));
        }
        while let Some((id, distance)) = queue.pop_front() {
            for next in self.exits(id).map(|hop| self.to(hop)) {
                if distances[next.0 as usize].is_none() {
                    distances[next.0 as usize] = Some(distance + 1);
                    queue.push_back((next, distance + 1));
                }
            }
        }
        distances
    }

    /// Slurm's files list no adapters, and every switch that has nodes there is a leaf.
    fn is_a_leaf(&self, id: SwitchId, adapters: &BTreeMap<SwitchId, usize>) -> bool {
        let (own, cables, (sure, most)) =
            (adapters[&id], self.exits(id).count(), CABLES_PER_ADAPTER_IN_DOUBT);
        let to_fuller =
            self.exits(id).filter(|&hop| adapters.get(&self.to(hop)).is_some_and(|&other| other > own));
        own == 0 || cables <= sure * own || (cables <= most * own && 2 * to_fuller.count() < cables)
    }

    /// A pod with one spine, as Slurm's files describe it, has that spine's name.
    fn find_pods(&mut self) {
        self.pod_of = vec![None; self.switches.len()];
        if self.tiers.iter().all(|&tier| tier < Some(2)) {
            return;
        }
        for leaf in self.switch_ids() {
            if self.tier(leaf) != Some(0) || self.pod(leaf).is_some() {
                continue;
            }
            let (id, mut switches, mut waiting) = (PodId(self.pods.len() as u32), Vec::new(), vec![leaf]);
            while let Some(switch) = waiting.pop() {
                if self.pod(switch).is_none() && self.tier(switch) < Some(2) {
                    self.pod_of[switch.0 as usize] = Some(id);
                    switches.push(switch);
                    waiting.extend(self.exits(switch).map(|hop| self.to(hop)));
                }
            }
            switches.sort_unstable();
            let spines: Vec<_> = switches.iter().filter(|&&switch| self.tier(switch) == Some(1)).collect();
            let name = match spines[..] {
                [&spine] if self.switch(spine).guid.is_none() => self.switch(spine).name.clone(),
                _ => format!("pod{}", id.0 + 1),
            };
            self.pods.push(Pod { name, switches });
        }
    }

    pub fn switch_ids(&self) -> impl Iterator<Item = SwitchId> + use<> {
        (0..self.switches.len() as u32).map(SwitchId)
    }

    pub fn cable_ids(&self) -> impl ExactSizeIterator<Item = CableId> + use<> {
        (0..self.cables.len() as u32).map(CableId)
    }

    pub fn find(&self, name: &str) -> Option<SwitchId> {
        self.by_name.get(name).copied()
    }

    pub fn switch(&self, id: SwitchId) -> &Switch {
        &self.switches[id.0 as usize]
    }

    /// Returns 0 for a leaf, 1 for a spine, 2 for a core switch, and so on.
    pub fn tier(&self, id: SwitchId) -> Option<u32> {
        self.tiers[id.0 as usize]
    }

    pub fn pod(&self, id: SwitchId) -> Option<PodId> {
        self.pod_of[id.0 as usize]
    }

    /// Returns the pods in the order of their ids.
    pub fn pods(&self) -> &[Pod] {
        &self.pods
    }

    pub fn cable(&self, id: CableId) -> &SwitchCable {
        &self.cables[id.0 as usize]
    }

    /// Returns the switches at a cable's ends, the lower first.
    pub fn ends(&self, id: CableId) -> [SwitchId; 2] {
        [self.cable(id).near, self.cable(id).far].map(SwitchId)
    }

    /// Returns a name such as `leaf3/spine2`. Parallel cables share one.
    pub fn cable_name(&self, id: CableId) -> String {
        self.ends(id).map(|end| self.switch(end).name.as_str()).join("/")
    }

    pub fn from(&self, hop: Hop) -> SwitchId {
        self.ends(hop.cable())[hop.index() % 2]
    }

    pub fn to(&self, hop: Hop) -> SwitchId {
        self.from(hop.reversed())
    }

    /// Returns the port by which the hop leaves its switch.
    pub fn out_port(&self, hop: Hop) -> Option<u32> {
        let cable = self.cable(hop.cable());
        [cable.near_port, cable.far_port][hop.index() % 2]
    }

    pub fn exits(&self, id: SwitchId) -> impl Iterator<Item = Hop> + Clone {
        self.exits[id.0 as usize].iter().map(|&(_, hop)| hop)
    }

    /// Returns the cables from the switch to the tier above it.
    pub fn cables_up(&self, id: SwitchId) -> impl Iterator<Item = CableId> {
        self.exits(id).filter(move |&hop| self.tier(self.to(hop)) > self.tier(id)).map(Hop::cable)
    }

    /// Returns the port that the switch forwards to this LID by.
    pub fn port_towards(&self, id: SwitchId, lid: u32) -> Option<u32> {
        self.switch(id).out_ports.get(lid as usize).map(|&port| port.into()).filter(|&port| port > 0)
    }

    /// Returns the cable that the switch forwards to this LID on, if its port has one to another switch.
    pub fn hop_towards(&self, id: SwitchId, lid: u32) -> Option<Hop> {
        let (exits, port) = (&self.exits[id.0 as usize], self.port_towards(id, lid)?);
        Some(exits[exits.binary_search_by_key(&Some(port), |&(port, _)| port).ok()?].1)
    }

    /// Follows the tables from a switch to the one that has the adapter with this LID. It returns `None` if
    /// they lead nowhere, or in a circle.
    pub fn route(&self, mut from: SwitchId, to: SwitchId, lid: u32) -> Option<Vec<Hop>> {
        let mut hops = Vec::new();
        while from != to {
            let hop = self.hop_towards(from, lid).filter(|_| hops.len() < MOST_HOPS)?;
            hops.push(hop);
            from = self.to(hop);
        }
        Some(hops)
    }
}
