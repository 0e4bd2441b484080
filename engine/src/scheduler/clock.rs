//! The offset between the coordinator's monotonic clock and a worker's.

use std::collections::VecDeque;
use std::time::Duration;

use fleetramp_model::time::Moment;

/// Enough samples to hold one undisturbed round trip, and few enough that drift stays small:
/// 50 ppm over 8 pings is under a millisecond.
const KEPT: usize = 8;

#[derive(Debug, Clone, Copy)]
struct Sample {
    round_trip: Duration,
    offset_ns: i128,
}

#[derive(Debug, Default)]
pub(super) struct ClockOffset {
    samples: VecDeque<Sample>,
}

impl ClockOffset {
    /// A ping that left at `sent` read `clock` on the worker, and its answer came at `received`.
    pub(super) fn record(&mut self, sent: Moment, clock: Moment, received: Moment) {
        let round_trip = received.since(sent);
        if self.samples.len() == KEPT {
            self.samples.pop_front();
        }
        let offset_ns = i128::from(clock.0) - i128::from((sent + round_trip / 2).0);
        self.samples.push_back(Sample { round_trip, offset_ns });
    }

    pub(super) fn is_settled(&self) -> bool {
        self.samples.len() >= KEPT / 2
    }

    /// A sample errs by at most half of its round trip, so the fastest one is the best.
    fn best(&self) -> Option<Sample> {
        self.samples.iter().copied().min_by_key(|sample| sample.round_trip)
    }

    pub(super) fn round_trip(&self) -> Option<Duration> {
        self.best().map(|sample| sample.round_trip)
    }

    pub(super) fn on_worker(&self, moment: Moment) -> Option<Moment> {
        u64::try_from(i128::from(moment.0) + self.best()?.offset_ns).ok().map(Moment)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fastest_recent_round_trip_sets_the_offset() {
        let mut clock = ClockOffset::default();
        assert_eq!(clock.on_worker(Moment(0)), None);
        // The worker is 5,000 ahead. The second answer was held up on its way back.
        clock.record(Moment(100), Moment(5_110), Moment(120));
        clock.record(Moment(200), Moment(5_210), Moment(900));
        assert_eq!(clock.on_worker(Moment(1_000)), Some(Moment(6_000)));

        for sent in (1..=KEPT as u64).map(|i| i * 1_000) {
            clock.record(Moment(sent), Moment(sent + 5_070), Moment(sent + 100));
        }
        assert_eq!(clock.on_worker(Moment(1_000)), Some(Moment(6_020)));
    }
}
