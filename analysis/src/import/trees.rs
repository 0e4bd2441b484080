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

/// Takes a step of two nodes off the front, and scores the others without it, if a tree may have made it faster than
/// the next. The network carried at least its algbw, so that stays the reference if the next step is slower still.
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
    let message = format!(
        "{} gave {} on 2 nodes and {} on {}. NCCL's trees raise the figure of two nodes, which is therefore no reference \
         for the network. Run with NCCL_ALGO=Ring to compare the two.",
        first.class,
        show_bandwidth(*first_busbw),
        show_bandwidth(*next_busbw),
        count(next.node_count, "node")
    );
    let (is_next_slow, reference) =
        if is_slow(*next_busbw, algbw) { (true, algbw) } else { (false, *next_busbw) };
    for (position, (step, busbw)) in steps.iter_mut().enumerate().skip(1) {
        step.collective_efficiency_pct = percent(*busbw, reference).filter(|_| position > 1 || is_next_slow);
    }
    steps.drain(..usize::from(!is_next_slow));
    Some(Finding::new(Status::Pass, Code::RaisedByTrees, &message, Vec::new()))
}
