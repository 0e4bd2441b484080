//! Logs are scored against their smallest step between nodes. If a larger step is clearly faster, the smallest
//! is not healthy, and every efficiency would flatter the fleet.

use std::collections::BTreeSet;

use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::hostlist::expand;
use fleetramp_model::measurement::Bottleneck;
use fleetramp_model::result::Step;
use fleetramp_model::text::{count, shortened};
use fleetramp_model::units::show_bandwidth;

use crate::judge::{Judge, Reference};
use crate::scores::percent;

/// Scores the steps again, against the best of them, if the first is slow beside it. Each step comes with the
/// busbw that it carries across the fabric, and the first is the present reference.
pub(super) fn replace(judge: Judge, steps: &mut [(&mut Step, f64)]) -> Option<Finding> {
    let ((first, first_crossing), larger) = steps.split_first()?;
    let first_busbw = first.busbw_bytes_per_s?;
    let is_slow =
        |figure, value| judge.against(Reference { value, noise: 0.0 }, Bottleneck::Dedicated).is_slow(figure);
    // Nodes that share an NVLink domain keep their busbw as more of it leaves each node, so both have to grow.
    let faster = larger.iter().filter(|(step, crossing)| {
        is_slow(*first_crossing, *crossing)
            && step.busbw_bytes_per_s.is_some_and(|busbw| is_slow(first_busbw, busbw))
    });
    let (best, reference) =
        faster.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(step, crossing)| (step, *crossing))?;

    let size = count(first.node_count, "node");
    let place =
        if first.nodes.is_empty() { size } else { format!("{size} ({})", shortened(&first.nodes, 200)) };
    let message = format!(
        "The smallest step of {} is too slow to be the reference: it gave {} on {place}, and {} gave {}. The \
         steps are scored against that one instead.",
        first.class,
        show_bandwidth(first_busbw),
        count(best.node_count, "node"),
        show_bandwidth(best.busbw_bytes_per_s?),
    );
    // A node that kept up in the faster step is not what slowed the first.
    let shown_well: BTreeSet<_> = expand(&best.nodes).unwrap_or_default().into_iter().collect();
    let mut suspects = expand(&first.nodes).unwrap_or_default();
    suspects.retain(|node| !shown_well.contains(node));
    for (step, crossing) in &mut steps[1..] {
        step.collective_efficiency_pct = percent(*crossing, reference);
    }
    Some(Finding::new(Status::Warn, Code::SlowReference, &message, suspects))
}
