//! The figures that a simulated trial reports, given its speed as a share of the nominal one.

use fleetramp_model::outcome::{ComputeFigures, RankEnd, SizePoint, TrafficFigures};
use fleetramp_model::workload::{Collective, Traffic, Workload};

use crate::scores::fabric_share;

const FLOPS_PER_S: f64 = 50e12;
const RAIL_BYTES_PER_S: f64 = 45e9;
const INSIDE_BYTES_PER_S: f64 = 400e9;
/// This is the nominal speed of any metric that has none of its own here.
const OTHER_SPEED: f64 = 1e9;

/// Returns the report of a workload on one device. Compute reports its throughput, and any other workload
/// each of its metrics.
pub(super) fn of_device(workload: &Workload, speed: f64) -> RankEnd {
    if workload.precision().is_some() {
        let flops_per_s = FLOPS_PER_S * speed;
        return RankEnd::Computed(ComputeFigures {
            flops_per_s,
            fastest_flops_per_s: flops_per_s,
            ..ComputeFigures::default()
        });
    }
    let metrics = workload.properties().metrics.iter();
    RankEnd::of_metrics(
        metrics.map(|metric| (metric.name.to_owned(), metric.value(OTHER_SPEED * speed))).collect(),
    )
}

/// Returns the report of a collective. It has no latency, so its busbw is the same at every size. Between
/// nodes, that is the busbw that just fills one rail of each node.
pub(super) fn of_collective(traffic: &Traffic, node_count: usize, ranks: usize, speed: f64) -> RankEnd {
    let ranks_per_node = ranks / node_count.max(1);
    let senders = if traffic.collective == Collective::Alltoall { ranks_per_node } else { 1 };
    let nominal_busbw = match node_count {
        0 | 1 => INSIDE_BYTES_PER_S,
        _ => RAIL_BYTES_PER_S / senders as f64 / fabric_share(traffic.collective, ranks, ranks_per_node),
    };
    let point = |&size_bytes: &u64| {
        let time_s = size_bytes as f64 * traffic.collective.bus_factor(ranks) / (nominal_busbw * speed);
        SizePoint {
            size_bytes,
            iterations: 1,
            median_s: time_s,
            mean_s: time_s,
            p99_s: time_s,
            fastest_s: time_s,
        }
    };
    let points: Vec<_> = traffic.sizes_bytes.iter().map(point).collect();
    let goodput_bytes_per_s = points.last().map(|point| point.size_bytes as f64 / point.median_s);
    RankEnd::Exchanged(TrafficFigures { points, goodput_bytes_per_s, ..TrafficFigures::default() })
}
