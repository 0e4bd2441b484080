//! Where the ports of one rail are, as far as the topology and the order of the user's list tell.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use fleetramp_model::name::NodeName;

use crate::fleet::{Fleet, LeafId, RailId};

/// One node's port on a rail, by the node's position in the search. It is the same on every rail.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Port(pub usize);

#[derive(Debug, Clone, Copy)]
struct Place {
    leaf: Option<LeafId>,
    listed_position: usize,
    /// Workers on one machine have the same number.
    machine: usize,
}

#[derive(Debug)]
pub(crate) struct Layout {
    pub rail: RailId,
    nodes: Arc<[NodeName]>,
    places: Vec<Place>,
    /// This has the ports of the nodes that have the rail, in the order of the user's list.
    as_listed: Vec<Port>,
    /// This has the same ports by their leaf, with those that the topology lacks under `None`.
    by_leaf: BTreeMap<Option<LeafId>, Vec<Port>>,
    /// A suspect has to be measured as its peers were. If they joined two machines, so must it.
    needs_two_machines: bool,
}

impl Layout {
    pub(super) fn new(fleet: &Fleet, nodes: Arc<[NodeName]>, rail: RailId, needs_two_machines: bool) -> Self {
        let mut machines = HashMap::new();
        let mut places = Vec::new();
        for (position, node) in nodes.iter().enumerate() {
            let machine = *machines.entry(&fleet.inventory(node).boot_id).or_insert(position);
            places.push(Place {
                leaf: fleet.leaf(node, cabled_rail(rail)),
                listed_position: fleet.listed_position(node),
                machine,
            });
        }
        let mut as_listed: Vec<_> =
            (0..nodes.len()).filter(|&at| fleet.rail(&nodes[at], rail).is_some()).map(Port).collect();
        as_listed.sort_by_key(|port| places[port.0].listed_position);
        let mut by_leaf: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for &port in &as_listed {
            by_leaf.entry(places[port.0].leaf).or_default().push(port);
        }
        Self { rail, nodes, places, as_listed, by_leaf, needs_two_machines }
    }

    pub(super) fn cabled_rail(&self) -> RailId {
        cabled_rail(self.rail)
    }

    /// Returns the number of nodes in the search, with or without this rail.
    pub(crate) fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn node(&self, port: Port) -> &NodeName {
        &self.nodes[port.0]
    }

    pub(crate) fn names(&self, ports: &[Port]) -> Vec<NodeName> {
        ports.iter().map(|&port| self.node(port).clone()).collect()
    }

    pub(crate) fn leaf(&self, port: Port) -> Option<LeafId> {
        self.places[port.0].leaf
    }

    pub(crate) fn as_listed(&self) -> &[Port] {
        &self.as_listed
    }

    pub(crate) fn by_leaf(&self) -> impl Iterator<Item = (Option<LeafId>, &[Port])> {
        self.by_leaf.iter().map(|(&leaf, ports)| (leaf, &ports[..]))
    }

    pub(crate) fn on_leaf(&self, leaf: LeafId) -> &[Port] {
        self.by_leaf.get(&Some(leaf)).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn crosses_leaves(&self, [near, far]: [Port; 2]) -> bool {
        self.leaf(near) != self.leaf(far)
    }

    /// Returns how far apart the two are in the user's list.
    pub(crate) fn distance(&self, one: Port, other: Port) -> usize {
        self.places[one.0].listed_position.abs_diff(self.places[other.0].listed_position)
    }

    pub(crate) fn may_meet(&self, [near, far]: [Port; 2]) -> bool {
        near != far && !(self.needs_two_machines && self.places[near.0].machine == self.places[far.0].machine)
    }

    /// Returns the other ports of this port's leaf, the nearest first. If its leaf is unknown, the order of the
    /// user's list stands in for one.
    pub(crate) fn near(&self, port: Port, turn: usize) -> impl Iterator<Item = Port> {
        self.outwards(self.leaf(port).map_or(&self.as_listed, |leaf| self.on_leaf(leaf)), port, turn)
    }

    /// Returns the ports of all other leaves, the nearest first.
    pub(crate) fn outside(&self, port: Port, turn: usize) -> impl Iterator<Item = Port> {
        self.outwards(&self.as_listed, port, turn).filter(move |&other| self.crosses_leaves([port, other]))
    }

    /// Goes through the list from the port outwards, to each side in turn. A leaf may end on either side of a
    /// port, so the side that comes first changes with `turn`.
    fn outwards<'a>(&'a self, list: &'a [Port], port: Port, turn: usize) -> impl Iterator<Item = Port> {
        let listed = |port: &Port| self.places[port.0].listed_position;
        let own = list.partition_point(|other| listed(other) < listed(&port));
        let at_distance = move |distance: usize| {
            let mut sides = [own.checked_sub(distance), Some(own + distance)];
            sides.rotate_left(turn % 2);
            sides.into_iter().flatten().filter_map(|at| list.get(at).copied())
        };
        (1..=list.len()).flat_map(at_distance).filter(move |&other| self.may_meet([port, other]))
    }
}

/// All rails as one have no leaf of their own, and their neighbours are those of the first.
fn cabled_rail(rail: RailId) -> RailId {
    if rail == RailId::All { RailId::FIRST } else { rail }
}
