//! How a collective kept its pace over the window: what its median iteration hides.

use std::time::Duration;

use fleetramp_model::outcome::TrafficFigures;
use fleetramp_model::pace::Iteration;
use fleetramp_model::workload::Memory;

use crate::slices::{MOST_SLICES, Slices};

const SLOWEST_KEPT: usize = 3;

/// Returns how long the barriers of one iteration must take to count as a stall. A shorter wait is a host's
/// own doing. TCP resends a lost packet after 200 ms, and the hosts of GPUs poll, so they are late more often.
fn least_stall(memory: Memory) -> Duration {
    match memory {
        Memory::Host => Duration::from_millis(150),
        Memory::Gpu => Duration::from_secs(1),
    }
}

/// The times of one iteration.
#[derive(Clone, Copy)]
pub(super) struct Lap {
    /// The collective ran this many times back to back.
    pub repeats: u32,
    /// This is the slowest rank's time for those runs.
    pub timed: Duration,
    /// This rank spent this long at the barriers around it.
    pub waited: Duration,
    /// This is all of the iteration's time here, but for this rank's check of the data.
    pub whole: Duration,
}

pub(super) struct Pace {
    least_stall: Duration,
    /// The latest iteration ended this long after the start.
    elapsed_s: f64,
    stalled: Duration,
    waited: Duration,
    slowest: Vec<Iteration>,
    /// These have the iterations in each slice, and the time that they took.
    iterations: Slices,
    times_s: Slices,
}

impl Pace {
    pub(super) fn new(window: Duration, memory: Memory) -> Self {
        Self {
            least_stall: least_stall(memory),
            elapsed_s: 0.0,
            stalled: Duration::ZERO,
            waited: Duration::ZERO,
            slowest: Vec::new(),
            iterations: Slices::new(window, MOST_SLICES),
            times_s: Slices::new(window, MOST_SLICES),
        }
    }

    /// Records an iteration that ended this long after the start.
    pub(super) fn record(&mut self, lap: Lap, ended: Duration) {
        let untimed = lap.whole.saturating_sub(lap.timed);
        let stall = if untimed >= self.least_stall { untimed } else { Duration::ZERO };
        self.stalled += stall;
        self.waited += lap.waited;

        let (at_s, time_s) = (self.elapsed_s, (lap.timed + stall).as_secs_f64());
        self.elapsed_s = ended.as_secs_f64();
        self.iterations.add(at_s..self.elapsed_s, f64::from(lap.repeats));
        self.times_s.add(at_s..self.elapsed_s, time_s);
        let place = self.slowest.partition_point(|slower| slower.time_s >= time_s);
        self.slowest.insert(place, Iteration { at_s, time_s });
        self.slowest.truncate(SLOWEST_KEPT);
    }

    /// Returns the figures that every rank reports.
    pub(super) fn own_figures(&self) -> TrafficFigures {
        TrafficFigures {
            stalled_s: self.stalled.as_secs_f64(),
            waited_s: Some(self.waited.as_secs_f64()),
            ..TrafficFigures::default()
        }
    }

    pub(super) fn slowest(&self) -> Vec<Iteration> {
        self.slowest.clone()
    }

    /// Returns the algbw in each slice that the traffic reached.
    pub(super) fn series(&self, size_bytes: u64) -> Vec<f64> {
        let slices = self.iterations.amounts.iter().zip(&self.times_s.amounts);
        let reached = slices.take_while(|&(_, &time_s)| time_s > 0.0);
        reached.map(|(iterations, time_s)| size_bytes as f64 * iterations / time_s).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Records iterations back to back. Each is its timed part and its barriers, in milliseconds.
    fn paced(window_s: u64, laps: impl Iterator<Item = (u64, u64)>) -> Pace {
        let (mut pace, mut ended) = (Pace::new(Duration::from_secs(window_s), Memory::Host), Duration::ZERO);
        for (timed, waited) in laps {
            let (timed, waited) = (Duration::from_millis(timed), Duration::from_millis(waited));
            ended += timed + waited;
            pace.record(Lap { repeats: 1, timed, waited, whole: timed + waited }, ended);
        }
        pace
    }

    #[test]
    fn a_stall_at_a_barrier_counts_and_the_barriers_usual_cost_does_not() {
        let pace = paced(3, [(100, 25), (100, 1025), (375, 0), (125, 0)].into_iter());
        let figures = pace.own_figures();
        assert_eq!((figures.stalled_s, figures.waited_s), (1.025, Some(1.05)));
        let slowest: Vec<_> = pace.slowest().iter().map(|slow| (slow.at_s, slow.time_s)).collect();
        assert_eq!(slowest, [(0.125, 1.125), (1.25, 0.375), (1.625, 0.125)]);
    }

    #[test]
    fn the_series_shows_when_the_rate_fell_and_ends_with_the_traffic() {
        let laps = std::iter::repeat_n((100, 25), 480).chain(std::iter::repeat_n((2000, 0), 15));
        let series = paced(120, laps).series(1000);
        let is_at = |slices: &[f64], rate: f64| slices.iter().all(|own| (own / rate - 1.0).abs() < 1e-9);
        assert!(series.len() == 90 && is_at(&series[..60], 1e4) && is_at(&series[60..], 500.0), "{series:?}");
    }
}
