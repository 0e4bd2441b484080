//! One node of the fleet, with its rails and its place on the fabric.

use fleetramp_model::inventory::{Inventory, Rail};

use super::cabling::{Cabling, SwitchPort};
use super::ids::{LeafGroupId, LeafId, RailId};

#[derive(Debug)]
pub(super) struct Member {
    pub inventory: Inventory,
    /// This is the node's position in the user's list.
    pub listed_position: usize,
    /// This is its position in leaf order.
    pub position: usize,
    /// A node that the topology lacks has no leaf group.
    pub leaf_group: Option<LeafGroupId>,
    /// For each of its class's rails, this has the node's own name for it, unless the node lacks that rail.
    rail_names: Vec<Option<String>>,
    switch_ports: Vec<Option<SwitchPort>>,
    /// Only a node that has every one of its class's rails can use them as one.
    all_rails: Option<Rail>,
}

impl Member {
    pub(super) fn new(inventory: Inventory, listed_position: usize) -> Self {
        Self {
            inventory,
            listed_position,
            position: 0,
            leaf_group: None,
            rail_names: Vec::new(),
            switch_ports: Vec::new(),
            all_rails: None,
        }
    }

    /// Gives the node its rails, and looks up the switch port of each.
    pub(super) fn connect(&mut self, rail_names: Vec<Option<String>>, cabling: &mut Cabling) {
        let node = &self.inventory;
        let rails: Vec<Option<&Rail>> = rail_names.iter().map(|name| node.rail(name.as_ref()?)).collect();
        self.switch_ports =
            rails.iter().map(|&rail| cabling.find_port(&node.name, rail?, rails.len())).collect();
        self.all_rails = rails.into_iter().collect::<Option<Vec<_>>>().and_then(|rails| Rail::bundle(&rails));
        self.rail_names = rail_names;
    }

    pub(super) fn rail(&self, rail: RailId) -> Option<&Rail> {
        match rail {
            RailId::One(index) => self.inventory.rail(self.rail_names.get(index)?.as_ref()?),
            RailId::All => self.all_rails.as_ref(),
        }
    }

    /// Returns those of its class's rails that the node has.
    pub(super) fn rails(&self) -> impl Iterator<Item = (RailId, &Rail)> {
        (0..self.rail_names.len()).map(RailId::One).filter_map(|id| Some((id, self.rail(id)?)))
    }

    pub(super) fn switch_port(&self, rail: RailId) -> Option<SwitchPort> {
        match rail {
            RailId::One(index) => *self.switch_ports.get(index)?,
            RailId::All => None,
        }
    }

    /// Returns the leaf of each of its rails, where that is known.
    pub(super) fn leaves(&self) -> impl Iterator<Item = LeafId> {
        self.switch_ports.iter().flatten().map(|port| port.leaf)
    }
}

/// Sorts a class's nodes by their leaves, with those that the topology lacks last, and then gives each its
/// position and its leaf group. Positions start at `first_position`, so that no two classes share one.
pub(super) fn put_in_leaf_order(members: &mut [Member], cabling: &Cabling, first_position: usize) {
    // In a run without traffic a node has no rails, and the first leaf that lists it stands in for them.
    let leaves_of = |member: &Member| {
        let leaves: Vec<_> = member.leaves().collect();
        if leaves.is_empty() { Vec::from_iter(cabling.first_leaf(&member.inventory.name)) } else { leaves }
    };
    members.sort_by_cached_key(|member| (leaves_of(member).is_empty(), leaves_of(member)));

    let mut group = LeafGroupId(first_position);
    let mut group_leaves = Vec::new();
    for (position, member) in (first_position..).zip(members) {
        let leaves = leaves_of(member);
        member.position = position;
        if leaves.is_empty() {
            continue;
        }
        // A node that only lacks a port stays in the group of its neighbours.
        if !leaves.iter().all(|leaf| group_leaves.contains(leaf)) {
            group = LeafGroupId(position);
            group_leaves = leaves;
        }
        member.leaf_group = Some(group);
    }
}
