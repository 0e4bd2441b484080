//! The `pulse` workload: the burn's verified products, switched on and off.
//!
//! The edges fall at fixed times of the machine's monotonic clock. So a node's GPUs step together with no
//! message between their ranks, while different nodes, whose clocks started at different times, do not.

use std::ops::Range;
use std::time::Duration;

use fleetramp_model::measurement::PULSE_FLOPS;
use fleetramp_model::outcome::{Fault, RankEnd};
use fleetramp_model::pipe::{RankGpu, RankSpec};
use fleetramp_model::time::{Moment, nanos};
use fleetramp_model::workload::{Precision, Pulses};

use super::gemm_bench::GemmBench;
use super::queue::Queue;
use super::{Burner, reference};
use crate::clock::{now, sleep_until};
use crate::gpu_context::GpuContext;
use crate::link::{Link, Measured};

/// A pulse has one of these lengths, and a rest as long follows it. Each length has a turn of [`TURN`].
const LENGTHS: [Duration; 3] =
    [Duration::from_millis(500), Duration::from_millis(125), Duration::from_millis(50)];
const TURN: Duration = Pulses::CYCLE.checked_div(LENGTHS.len() as u32).unwrap();
/// With a second product queued the GPU never waits for the host, and a pulse can still end on time.
const IN_FLIGHT: u32 = 2;

pub(crate) fn measure(
    spec: &RankSpec,
    gpu: &RankGpu,
    precision: Precision,
    link: &Link,
) -> Result<Measured, Fault> {
    let gpu_context = GpuContext::open(gpu)?;
    std::thread::sleep(spec.delay);
    let bench = GemmBench::new(gpu_context, gpu, precision, spec.seed)?;
    let known = reference::establish(&bench)?;
    let mut burner =
        Burner { queue: Queue::start(&bench, &known)?, link, precision, right: 0, planted_caught: 0 };
    // The first products have the planted errors.
    while burner.next(false)?.is_some() {}

    link.announce_ready();
    let start = *link.start().wait();
    sleep_until(start);
    let (late_s, end) = (now().since(start).as_secs_f64(), start + spec.timing.window);
    let (mut products, mut busy, mut last_end) = (0u64, Duration::ZERO, start);
    loop {
        let pulse = first_pulse_from(now().max(last_end));
        if pulse.start >= end && products > 0 {
            break;
        }
        sleep_until(pulse.start);
        burner.queue.resume(IN_FLIGHT as usize)?;
        let mut product_time = Duration::ZERO;
        while let Some(judged) = burner.next(now() + (IN_FLIGHT + 1) * product_time < pulse.end)? {
            product_time = judged.time;
            products += 1;
            busy += judged.time;
        }
        last_end = pulse.end;
    }
    let flops_per_s = products as f64 * bench.shape.flops() / busy.as_secs_f64();
    Ok(Measured { end: RankEnd::of_metrics([(PULSE_FLOPS.name.to_owned(), flops_per_s)].into()), late_s })
}

/// Returns the first pulse that starts at this moment or later.
fn first_pulse_from(moment: Moment) -> Range<Moment> {
    let length_at = |at: u64| LENGTHS[(at / nanos(TURN)) as usize % LENGTHS.len()];
    // Each turn is a whole number of periods, so the next edge is at the start of the next turn at the latest.
    let start = moment.0.next_multiple_of(2 * nanos(length_at(moment.0)));
    Moment(start)..Moment(start) + length_at(start)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pulses_ms(from_ms: u64, count: usize) -> Vec<[u64; 2]> {
        let first = first_pulse_from(Moment(from_ms * 1_000_000));
        let pulses = std::iter::successors(Some(first), |pulse| Some(first_pulse_from(pulse.end)));
        pulses.take(count).map(|pulse| [pulse.start, pulse.end].map(|edge| edge.0 / 1_000_000)).collect()
    }

    #[test]
    fn ranks_that_look_at_different_moments_get_the_same_edges_and_rest_for_half_of_the_time() {
        let cycle = pulses_ms(0, 16);
        assert_eq!(cycle[..3], [[0, 500], [1000, 1125], [1250, 1375]]);
        assert_eq!(cycle[13..], [[2800, 2850], [2900, 2950], [3000, 3500]]);
        assert_eq!(cycle[..15].iter().map(|[start, end]| end - start).sum::<u64>(), 1500);
        for from_ms in [1, 499, 777, 1000] {
            assert_eq!(pulses_ms(from_ms, 15), cycle[1..]);
        }
    }

    #[test]
    fn a_whole_cycle_has_the_same_pulses_wherever_it_starts() {
        for from_ms in (0..3000).step_by(37) {
            let in_cycle = pulses_ms(from_ms, 20).into_iter().filter(|[start, _]| *start < from_ms + 3000);
            let mut lengths: Vec<_> = in_cycle.map(|[start, end]| end - start).collect();
            lengths.sort_unstable();
            assert_eq!(lengths, [&[50; 10][..], &[125; 4], &[500]].concat());
        }
    }
}
