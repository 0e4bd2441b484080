//! Working out how many ranks and nodes a run had, since its list of devices may be missing or cut down.

use fleetramp_formats::nccl_tests::Run;
use fleetramp_model::name::NodeName;
use fleetramp_model::workload::Collective;

use super::log_collective::{Unplaced, name_of};
use super::log_series::NodeSet;

pub(super) struct Placed {
    pub set: NodeSet,
    pub collective: Result<String, Unplaced>,
}

/// Takes the run's size from its own list of devices. The user's `layout` stands in if the list does not show
/// the size, or if the bandwidths are those of more ranks than it shows. The nodes are known only if the list
/// has them all.
pub(super) fn place(
    run: &Run,
    file: &str,
    nodes: &[NodeName],
    layout: Option<(usize, usize)>,
    collective: Option<Collective>,
) -> Result<Placed, Unplaced> {
    let with_size = |(node_count, ranks): (usize, usize)| {
        let is_whole = run.ranks.is_some() && nodes.len() == node_count;
        Placed {
            set: NodeSet { node_count, ranks, nodes: if is_whole { nodes.to_vec() } else { Vec::new() } },
            collective: name_of(run, file, ranks, collective),
        }
    };
    let own = run.node_count.zip(run.ranks).map(with_size);
    let given = layout.map(|(node_count, ranks_per_node)| (node_count, node_count * ranks_per_node));
    let given = given.filter(|&(_, ranks)| run.ranks.is_none_or(|listed| listed <= ranks)).map(with_size);
    match (own, given) {
        (Some(own), Some(given)) if own.collective.is_err() && given.collective.is_ok() => Ok(given),
        (Some(placed), _) | (None, Some(placed)) => Ok(placed),
        (None, None) => Err(run.ranks.map_or(Unplaced::Layout, Unplaced::NodeCount)),
    }
}
