//! Which nodes reach each other over NVLink, by their GPUs' own cliques.

use std::collections::BTreeMap;

use fleetramp_model::inventory::Inventory;
use fleetramp_model::name::NodeName;
use fleetramp_model::workload::Traffic;

use super::{Class, Fleet};

/// Returns the clique that all of the node's GPUs are in.
pub(crate) fn clique_of(node: &Inventory) -> Option<&str> {
    let first = node.gpus.first()?.nvlink_clique.as_deref()?;
    node.gpus.iter().all(|card| card.nvlink_clique.as_deref() == Some(first)).then_some(first)
}

/// Sorts the nodes into domains, each in the order given. A node that is alone in its clique is in none.
pub(crate) fn domains<'a>(
    fleet: &Fleet,
    nodes: impl IntoIterator<Item = &'a NodeName>,
) -> Vec<Vec<NodeName>> {
    let mut by_clique: BTreeMap<&str, Vec<NodeName>> = BTreeMap::new();
    for node in nodes {
        if let Some(clique) = clique_of(fleet.inventory(node)) {
            by_clique.entry(clique).or_default().push(node.clone());
        }
    }
    let mut domains: Vec<_> = by_clique.into_values().filter(|nodes| nodes.len() > 1).collect();
    domains.sort_by_key(|nodes| fleet.position(&nodes[0]));
    domains
}

/// Returns the class's collective as it runs inside a domain. Only NCCL can, or a simulation.
pub(crate) fn traffic(fleet: &Fleet, class: &Class) -> Option<Traffic> {
    let traffic = class.traffic().filter(|_| class.ranks_need_own_gpu() || fleet.is_simulated)?;
    Some(Traffic { over_nvlink: true, ..traffic.clone() })
}
