//! What a series' score would hide, since it is that of typical trials at one message size.

use std::collections::BTreeMap;

use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Stage, Step};
use fleetramp_model::text::{count, shortened};
use fleetramp_model::units::show_size;

/// From this message size on, a collective is bound by bandwidth and not by latency.
pub(super) const LARGE_BYTES: u64 = 32 << 20;
/// One short log is worth a finding only if others go up to this many times its size.
const MUCH_LARGER: u64 = 16;

/// Makes the series inconclusive if one short log has forced it to be scored at a small message size, where a
/// loss of bandwidth would not show. `largest_sizes` has the size at which each trial's log ends.
pub(super) fn scored_at_a_small_size(trials: &[Step], largest_sizes: &[Option<u64>]) -> Option<Finding> {
    let between_nodes = || {
        trials
            .iter()
            .zip(largest_sizes)
            .filter(|(trial, _)| trial.stage == Stage::Fleet && trial.busbw_bytes_per_s.is_some())
    };
    let (shortest, _) = between_nodes().min_by_key(|(_, largest)| **largest)?;
    let (scored, largest) =
        (shortest.sizes.last()?.size_bytes, between_nodes().filter_map(|(_, largest)| *largest).max()?);
    if scored >= LARGE_BYTES || largest < MUCH_LARGER * scored {
        return None;
    }
    let nodes = if shortest.nodes.is_empty() {
        count(shortest.node_count, "node")
    } else {
        shortened(&shortest.nodes, 200)
    };
    let message = format!(
        "{} could be scored only at {}, where its log of {nodes} ends, although others go up to {}. That \
         hides a loss of bandwidth; leave that log out.",
        shortest.class,
        show_size(scored),
        show_size(largest)
    );
    Some(Finding::new(Status::Inconclusive, Code::NotMeasured, &message, Vec::new()))
}

/// Warns of a minority of nodes that never ran as many ranks as the others with the same model of GPU. They
/// may have lost a GPU, and their logs form a series of their own in which nothing would stand out.
pub(super) fn nodes_with_fewer_gpus(most_ranks: &BTreeMap<NodeName, usize>) -> Option<Finding> {
    let usual = *most_ranks.values().max()?;
    let with_fewer: Vec<_> =
        most_ranks.iter().filter(|(_, ranks)| **ranks < usual).map(|(node, _)| node.clone()).collect();
    let others = most_ranks.len() - with_fewer.len();
    if with_fewer.is_empty() || with_fewer.len() >= others {
        return None;
    }
    let message = format!(
        "{}: no log has as many GPUs there as the {usual} of the other {others} nodes, so they were not \
         compared.",
        fold(&with_fewer)
    );
    Some(Finding::new(Status::Warn, Code::MissingDevice, &message, with_fewer))
}
