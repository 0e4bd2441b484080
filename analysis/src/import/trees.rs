//! NCCL picks its own algorithm in nccl-tests. On two nodes that is often a tree, which sends each byte across the
//! network only once. The all-reduce's busbw counts nearly twice that, so it can exceed the network's rate.

use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::measurement::Bottleneck;
use fleetramp_model::result::Step;
use fleetramp_model::text::count;
use fleetramp_model::units::show_bandwidth;
use fleetramp_model::workload::Collective;

use crate::judge::{Judge, Reference};
use crate::scores::percent;

/// A loss that shows only on more nodes than this may well be the fabric's.
const MOST_NODES_OF_THE_NEXT_STEP: usize = 8;

/// Says so if a tree may have made a first step of two nodes faster than the next. It then takes that step off the front
/// and scores the others without it, provided that the next can serve as the reference: it is small, it is not the
/// last, and it has at least the first one's algbw, which the network carried whatever the algorithm.
pub(super) fn drop_as_reference(judge: Judge, steps: &mut Vec<(&mut Step, f64)>) -> Option<Finding> {
    let [(first, first_busbw), (next, next_busbw), ..] = &steps[..] else { return None };
    let is_slow =
        |figure, value| judge.against(Reference { value, noise: 0.0 }, Bottleneck::Dedicated).is_slow(figure);
    let is_all_reduce = first.collective.as_deref() == Some(Collective::AllReduce.word());
    let algbw = first_busbw / Collective::AllReduce.bus_factor(first.device_count);
    if first.node_count != 2
        || first.device_count <= 2
        || !is_all_reduce
        || !is_slow(*next_busbw, *first_busbw)
    {
        return None;
    }
    let can_serve =
        next.node_count <= MOST_NODES_OF_THE_NEXT_STEP && steps.len() > 2 && !is_slow(*next_busbw, algbw);
    let message = format!(
        "{} gave {} on 2 nodes and {} on {}. NCCL's trees can raise the figure of two nodes{}. Run with NCCL_ALGO=Ring to \
         compare the two.",
        first.class,
        show_bandwidth(*first_busbw),
        show_bandwidth(*next_busbw),
        count(next.node_count, "node"),
        if can_serve {
            ", which is therefore no reference for the network"
        } else {
            ", so the loss may be less than it seems"
        }
    );
    if can_serve {
        let reference = *next_busbw;
        steps.remove(0);
        for (position, (step, busbw)) in steps.iter_mut().enumerate() {
            step.collective_efficiency_pct = percent(*busbw, reference).filter(|_| position > 0);
        }
    }
    Some(Finding::new(Status::Pass, Code::RaisedByTrees, &message, Vec::new()))
}
