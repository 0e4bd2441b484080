//! The nodes that can load the uplinks during a pass, because nothing points to them and no retest needs
//! them.

use std::collections::{BTreeMap, HashSet};

use fleetramp_model::name::NodeName;

use super::pairing::ALL_PAIRS_UP_TO;
use crate::evidence::Evidence;
use crate::fleet::{Fleet, LeafGroupId, RailId};
use crate::retest::{Part, RetestQueue};
use crate::trials::TrialGroup;

/// The nodes of one leaf group or, without a topology, of the whole class.
#[derive(Debug, Default)]
pub(super) struct FreeNodes {
    pub free: Vec<NodeName>,
    /// This counts the nodes that are not free too.
    total: usize,
}

impl FreeNodes {
    /// Says whether so many nodes are missing that the uplink would be under less load than its peers. A
    /// small leaf cannot spare any.
    pub(super) fn are_too_few(&self) -> bool {
        let free = self.free.len();
        free < self.total && (2 * free < self.total || self.total <= ALL_PAIRS_UP_TO)
    }
}

/// Returns the free nodes of each leaf group. It leaves out the nodes that lack one of the rails, and those
/// behind a switch or an uplink that is in doubt. `retests` are the groups of the coming pass.
pub(super) fn by_leaf_group(
    fleet: &Fleet,
    evidence: &Evidence,
    nodes: &[NodeName],
    rails: &[RailId],
    queue: &RetestQueue,
    retests: &[TrialGroup],
) -> Vec<FreeNodes> {
    let has_topology = nodes.iter().any(|node| fleet.leaf_group(node).is_some());
    // Even a switch that was cleared has ports that were slow, and those have yet to be retested one by one.
    let suspected_switches: HashSet<_> = queue.all_parts().filter_map(Part::switch_leaf).collect();
    let is_usable = |node: &NodeName, rail: RailId| {
        let is_in_doubt = |leaf| suspected_switches.contains(&leaf) || evidence.fabric.is_doubted(leaf);
        fleet.rail(node, rail).is_some() && !fleet.leaf(node, rail).is_some_and(is_in_doubt)
    };
    // A slow device does not slow its node's links.
    let suspected =
        queue.uncleared_parts().filter(|part| !matches!(part, Part::Device(_))).flat_map(Part::nodes);
    let taken: HashSet<_> =
        retests.iter().flatten().flat_map(|trial| trial.nodes()).chain(suspected).collect();

    let mut groups: BTreeMap<Option<LeafGroupId>, FreeNodes> = BTreeMap::new();
    for node in nodes {
        let leaf_group = fleet.leaf_group(node);
        if (has_topology && leaf_group.is_none()) || !rails.iter().all(|&rail| is_usable(node, rail)) {
            continue;
        }
        let group = groups.entry(leaf_group).or_default();
        group.total += 1;
        if !taken.contains(node) && !evidence.is_settled(node) {
            group.free.push(node.clone());
        }
    }
    groups.into_values().collect()
}
