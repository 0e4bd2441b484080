//! A class's nodes in the order of the user's list.
//!
//! Nodes are usually named rack by rack. So the list is a second account of the cabling, for when the topology
//! is missing or wrong.

use std::collections::{BTreeMap, HashMap};

use fleetramp_model::name::NodeName;
use fleetramp_model::stats::percentile;

use super::layout::{Layout, Port};
use super::switches::LEAST_PORTS_OF_A_SWITCH;
use crate::fleet::{Class, Fleet, LeafId};

/// A stale topology may be off by up to this many nodes at the edge of a leaf.
const MOST_NODES_OFF: usize = 3;
/// A topology that puts more nodes than this on its only switch has probably left the leaves out.
const MOST_NODES_ON_A_LEAF: usize = 32;
/// A full leaf usually has a multiple of four nodes, or half of a switch of 36 ports.
const USUAL_LEAF_FACTORS: [usize; 2] = [4, 18];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Part {
    Searched(Port),
    /// The node is out of the run, so nothing may be known of its link.
    Out,
    /// The search has no need of the node, which has given no cause for suspicion.
    Spared,
}

#[derive(Debug, Clone, Copy)]
struct Host {
    part: Part,
    leaf: Option<LeafId>,
}

#[derive(Debug, Default)]
pub(super) struct HostList {
    hosts: Vec<Host>,
    positions: HashMap<Port, usize>,
    /// This has the number of nodes that the topology puts on each leaf.
    leaf_sizes: BTreeMap<LeafId, usize>,
    /// Most nodes are listed next to another of their leaf.
    follows_the_topology: bool,
}

impl HostList {
    pub(super) fn new(
        fleet: &Fleet,
        class: &Class,
        layout: &Layout,
        is_out: impl Fn(&NodeName) -> bool,
    ) -> Self {
        let ports: HashMap<_, _> = layout.as_listed().iter().map(|&port| (layout.node(port), port)).collect();
        let mut nodes = Vec::from_iter(&class.nodes);
        nodes.sort_by_key(|node| fleet.listed_position(node));

        let mut list = Self::default();
        for node in nodes {
            let part = match ports.get(node) {
                Some(&port) => {
                    list.positions.insert(port, list.hosts.len());
                    Part::Searched(port)
                }
                None if is_out(node) => Part::Out,
                None => Part::Spared,
            };
            let leaf = fleet.leaf(node, layout.cabled_rail());
            if let Some(leaf) = leaf {
                *list.leaf_sizes.entry(leaf).or_default() += 1;
            }
            list.hosts.push(Host { part, leaf });
        }
        let changes = list.hosts.windows(2).filter(|hosts| hosts[0].leaf != hosts[1].leaf).count();
        list.follows_the_topology = 2 * changes < list.hosts.len();
        list
    }

    /// Returns the ports of each stretch of the list that has this port, is just long enough to be a whole leaf,
    /// and has only hosts that are out or `may_be_slow`.
    pub(super) fn possible_leaves(&self, port: Port, may_be_slow: impl Fn(Port) -> bool) -> Vec<Vec<Port>> {
        let Some(&position) = self.positions.get(&port) else { return Vec::new() };
        let host = self.hosts[position];
        let (size, last_size) = (self.least_leaf_size(host), self.least_size_of_the_last_leaf(host));
        let run = self.run_around(position, size, |host| match host.part {
            Part::Searched(other) => may_be_slow(other),
            Part::Out => true,
            Part::Spared => false,
        });
        let mut stretches: Vec<_> = self.hosts[run.clone()].windows(size).collect();
        if run.end == self.hosts.len() && run.len() >= last_size {
            // So short a stretch says something only if all of it was measured.
            let last = &self.hosts[position.min(run.end - last_size)..];
            stretches.extend(last.iter().all(|host| host.part != Part::Out).then_some(last));
        }
        let port_of = |host: &Host| if let Part::Searched(port) = host.part { Some(port) } else { None };
        stretches.into_iter().map(|hosts| hosts.iter().filter_map(port_of).collect()).collect()
    }

    /// Returns the fewest nodes that this host's real leaf may have. Even a wrong topology has leaves of about the
    /// right size.
    fn least_leaf_size(&self, host: Host) -> usize {
        let stated = self.stated_sizes(host);
        percentile(&stated, 50).map_or(0, |size| size as usize).max(LEAST_PORTS_OF_A_SWITCH)
    }

    /// A fleet's last leaf is often nearly empty. A last node is taken to be alone on one only if the others would
    /// just fill theirs, since a slow link is far more common.
    fn least_size_of_the_last_leaf(&self, host: Host) -> usize {
        let count = self.hosts.len();
        let is_unknown = host.leaf.is_none() || (self.leaf_sizes.len() == 1 && count > MOST_NODES_ON_A_LEAF);
        let others_fill_leaves = USUAL_LEAF_FACTORS.iter().any(|&factor| (count - 1).is_multiple_of(factor));
        if is_unknown && others_fill_leaves && count > MOST_NODES_ON_A_LEAF / 2 {
            1
        } else if is_unknown && count >= 2 + USUAL_LEAF_FACTORS[0] {
            2
        } else {
            self.stated_sizes(host)
                .into_iter()
                .reduce(f64::min)
                .map_or(LEAST_PORTS_OF_A_SWITCH, |size| size as usize)
        }
    }

    /// Returns the sizes of the stated leaves, unless the topology lacks the host or puts all on one switch.
    fn stated_sizes(&self, host: Host) -> Vec<f64> {
        let is_telling = host.leaf.is_some() && self.leaf_sizes.len() > 1;
        self.leaf_sizes.values().filter(|_| is_telling).map(|&size| size as f64).collect()
    }

    /// Says whether the topology puts the port on a leaf whose other nodes are mostly elsewhere in the list.
    pub(super) fn is_out_of_place(&self, port: Port) -> bool {
        let Some(&position) = self.positions.get(&port).filter(|_| self.follows_the_topology) else {
            return false;
        };
        let Some(leaf) = self.hosts[position].leaf else { return false };
        let size = self.leaf_sizes[&leaf];
        2 * self.run_around(position, size, |host| host.leaf.is_none_or(|other| other == leaf)).len() <= size
    }

    /// Returns the stated leaves of the nodes that are listed near the port, the nearest first.
    pub(super) fn leaves_near(&self, port: Port) -> Vec<LeafId> {
        let Some(&position) = self.positions.get(&port).filter(|_| self.follows_the_topology) else {
            return Vec::new();
        };
        let near = (1..=MOST_NODES_OFF)
            .flat_map(|distance| [position.checked_sub(distance), Some(position + distance)]);
        near.filter_map(|other| self.hosts.get(other?)?.leaf).collect()
    }

    /// Returns the unbroken run of hosts around the position for which it `holds`, with fewer than `reach` on each side.
    fn run_around(
        &self,
        position: usize,
        reach: usize,
        holds: impl Fn(&Host) -> bool,
    ) -> std::ops::Range<usize> {
        let before =
            self.hosts[..position].iter().rev().take(reach - 1).take_while(|host| holds(host)).count();
        let after = self.hosts[position + 1..].iter().take(reach - 1).take_while(|host| holds(host)).count();
        position - before..position + 1 + after
    }
}
