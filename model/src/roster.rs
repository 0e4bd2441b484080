//! Who takes part in a run, frozen when it starts.

use serde::{Deserialize, Serialize};

use crate::hostlist::HostSet;
use crate::inventory::Inventory;
use crate::name::NodeName;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    /// In the order that the user listed them.
    pub nodes: Vec<Inventory>,
    /// Requested nodes that could not take part.
    pub skipped: Vec<Skipped>,
    pub topology: Topology,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skipped {
    pub name: NodeName,
    pub reason: String,
}

/// How the nodes are cabled. Empty when it is not known.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topology {
    pub leaves: Vec<Leaf>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leaf {
    pub name: String,
    pub nodes: Vec<NodeName>,
}

impl Roster {
    /// For each of `nodes`, the position of the first leaf that lists it.
    pub fn leaves(&self) -> Vec<Option<usize>> {
        let hosts: HostSet = self.nodes.iter().map(|node| node.name.clone()).collect();
        let mut leaves = vec![None; self.nodes.len()];
        for (position, leaf) in self.topology.leaves.iter().enumerate() {
            for node in leaf.nodes.iter().filter_map(|name| hosts.position(name)) {
                leaves[node].get_or_insert(position);
            }
        }
        leaves
    }
}
