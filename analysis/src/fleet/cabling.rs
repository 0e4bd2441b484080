//! Which leaf switch each of a node's rails is cabled to.

use std::collections::HashMap;

use fleetramp_model::hostlist::HostSet;
use fleetramp_model::inventory::{Inventory, Rail};
use fleetramp_model::name::NodeName;
use fleetramp_model::topology::Topology;

use super::ids::LeafId;

/// The switch end of a rail's cable.
#[derive(Debug, Clone, Copy)]
pub(super) struct SwitchPort {
    pub leaf: LeafId,
    pub number: Option<u32>,
    /// This is the LID of the rail's own port.
    pub lid: Option<u32>,
}

#[derive(Debug, Default)]
pub(super) struct Cabling {
    names: Vec<String>,
    by_guid: HashMap<String, SwitchPort>,
    by_rail: HashMap<(NodeName, String), SwitchPort>,
    /// This has every leaf that lists the node, in the order of the topology file.
    by_node: HashMap<NodeName, Vec<LeafId>>,
    /// These leaves are known to exist, but not which of the file's names is theirs.
    unnamed: HashMap<String, LeafId>,
}

impl Cabling {
    pub(super) fn new(topology: &Topology, nodes: &[Inventory]) -> Self {
        // A topology may give a host's short name where the roster has its full one, or the reverse.
        let hosts: HostSet = nodes.iter().map(|node| node.name.clone()).collect();
        let roster_name = |name: &NodeName| Some(hosts.names()[hosts.position(name)?].clone());

        let mut cabling = Self::default();
        for leaf in &topology.leaves {
            let id = cabling.add_leaf(&leaf.name);
            for node in leaf.nodes.iter().filter_map(roster_name) {
                let leaves = cabling.by_node.entry(node).or_default();
                if leaves.last() != Some(&id) {
                    leaves.push(id);
                }
            }
            for cable in &leaf.cables {
                let port = SwitchPort { leaf: id, number: Some(cable.switch_port), lid: cable.lid };
                cabling.by_guid.insert(cable.guid.clone(), port);
                if let (Some(node), Some(rail)) = (cable.host.as_ref().and_then(roster_name), &cable.rail) {
                    cabling.by_rail.insert((node, rail.clone()), port);
                }
            }
        }
        cabling
    }

    fn add_leaf(&mut self, name: &str) -> LeafId {
        self.names.push(name.to_owned());
        LeafId(self.names.len() - 1)
    }

    pub(super) fn leaves(&self) -> impl Iterator<Item = LeafId> {
        (0..self.names.len()).map(LeafId)
    }

    pub(super) fn name(&self, leaf: LeafId) -> &str {
        &self.names[leaf.0]
    }

    /// Returns the first leaf that the topology lists the node under.
    pub(super) fn first_leaf(&self, node: &NodeName) -> Option<LeafId> {
        self.by_node.get(node)?.first().copied()
    }

    /// Finds the switch port of a rail, from the most exact fact that the topology has: the port's GUID, then
    /// its host and name, and last the leaves that list the node. The node has `rail_count` rails under test.
    pub(super) fn find_port(
        &mut self,
        node: &NodeName,
        rail: &Rail,
        rail_count: usize,
    ) -> Option<SwitchPort> {
        let by_guid = rail.port.guid.as_ref().and_then(|guid| self.by_guid.get(guid));
        // A topology gives every port its number, and an interface's name has none.
        let name = if rail.name.contains(':') { rail.name.clone() } else { format!("{}:1", rail.name) };
        let by_name = || {
            [&rail.name, &name].into_iter().find_map(|name| self.by_rail.get(&(node.clone(), name.clone())))
        };
        if let Some(port) = by_guid.or_else(by_name) {
            return Some(*port);
        }
        let leaves = self.by_node.get(node)?;
        if rail_count == 1 || leaves.len() < rail_count {
            return Some(SwitchPort { leaf: leaves[0], number: None, lid: None });
        }
        // On a rail-optimised fabric, Slurm lists a node under each of its leaves, and does not say which
        // port is on which. The rail then gets a leaf of its own, whose name says as much as is known.
        let (first, last) = (self.name(leaves[0]), self.name(leaves[leaves.len() - 1]));
        let name = format!("the leaf of {} among {first} to {last}", rail.name);
        let leaf = match self.unnamed.get(&name) {
            Some(&leaf) => leaf,
            None => self.add_leaf(&name),
        };
        self.unnamed.insert(name, leaf);
        Some(SwitchPort { leaf, number: None, lid: None })
    }
}
