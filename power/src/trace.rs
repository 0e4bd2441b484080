//! From readings to watts, through wraps and resets, and into the windows that are open.

use std::collections::VecDeque;
use std::time::Duration;

use fleetramp_model::power::{Energy, Scope, Sensor};
use fleetramp_model::time::Moment;

use crate::sampler::FIRST_READS;
use crate::tally::Tally;
use crate::{Reading, Value};

/// No one sensor sees more. A counter that seems to has been reset, or has jumped.
const MOST_WATTS: f64 = 200_000.0;
/// This lower limit is for counters that wrap, all of which are a CPU's.
const MOST_WATTS_OF_A_WRAP: f64 = 5_000.0;
/// A counter could wrap twice in a longer gap.
const LONGEST_WRAPPING_GAP: Duration = Duration::from_secs(50);
/// A counter's present draw is its mean over this long.
const RECENT: Duration = Duration::from_secs(1);

/// A step is what a reading says of its sensor.
#[derive(Debug, Clone, Copy)]
enum Step {
    Point(f64),
    Span(Moment, f64),
    Discarded,
    /// This is a counter's first reading, or one between two of its steps.
    Nothing,
}

#[derive(Debug, Default)]
struct Own {
    counter: Option<(Moment, f64, Option<f64>)>,
    /// Each recent figure has its weight with it.
    recent: VecDeque<(Moment, f64, f64)>,
    reach: Duration,
    readings: u32,
}

#[derive(Debug, Default)]
pub struct Trace {
    sensors: Vec<Sensor>,
    own: Vec<Own>,
}

/// A window tallies every sensor over one stretch of time.
#[derive(Debug, Clone)]
pub struct Window {
    blank: Tally,
    tallies: Vec<Tally>,
}

impl Trace {
    pub fn new(sensors: Vec<Sensor>) -> Self {
        Self { own: sensors.iter().map(|_| Own::default()).collect(), sensors }
    }

    pub fn add<'a>(&mut self, reading: Reading, windows: impl IntoIterator<Item = &'a mut Window>) {
        let Reading { sensor, at, reach, value } = reading;
        let Some(own) = self.own.get_mut(sensor) else { return };
        let step = own.step(at, value);
        (own.reach, own.readings) = (reach, own.readings.saturating_add(1));
        own.recent.retain(|(then, ..)| {
            matches!(step, Step::Discarded | Step::Nothing)
                || (matches!(step, Step::Span(..)) && at.since(*then) < RECENT)
        });
        match step {
            Step::Point(watts) => own.recent.push_back((at, watts, 1.0)),
            Step::Span(from, watts) => own.recent.push_back((at, watts, at.since(from).as_secs_f64())),
            Step::Discarded | Step::Nothing => {}
        }
        for window in windows {
            window.tallies.resize(self.sensors.len(), window.blank);
            let tally = &mut window.tallies[sensor];
            match step {
                Step::Point(watts) => tally.add_point(at, watts, reach),
                Step::Span(from, watts) => tally.add_span((from, at), watts, reach),
                Step::Discarded => tally.discard(at),
                Step::Nothing => {}
            }
        }
    }

    /// Says whether each sensor has had its chance at a first figure.
    pub fn has_begun(&self) -> bool {
        self.sensors
            .iter()
            .zip(&self.own)
            .all(|(sensor, own)| own.readings >= if sensor.is_counter { FIRST_READS } else { 1 })
    }

    /// Returns the present draw, unless the last good reading is old.
    pub fn watts(&self, sensor: usize, now: Moment) -> Option<f64> {
        let own = self.own.get(sensor)?;
        own.recent.back().filter(|(at, ..)| now.since(*at) <= 2 * own.reach.max(RECENT))?;
        let (sum, weight) = own
            .recent
            .iter()
            .fold((0.0, 0.0), |(sum, all), (_, watts, weight)| (sum + watts * weight, all + weight));
        Some(sum / weight).filter(|&watts| watts.is_finite() && watts > 0.0)
    }

    /// Returns the index of the sensor that stands for the whole node.
    pub fn whole(&self) -> Option<usize> {
        self.sensors.iter().position(|sensor| sensor.scope == Scope::Node)
    }

    pub fn energies(&self, window: &Window) -> Vec<Energy> {
        let tallies = window.tallies.iter().chain(std::iter::repeat(&window.blank));
        self.sensors.iter().zip(tallies).map(|(sensor, tally)| tally.energy(sensor)).collect()
    }
}

impl Own {
    fn step(&mut self, at: Moment, value: Option<Value>) -> Step {
        let (joules, wraps_at, clock_s) = match value {
            Some(Value::Watts(watts)) if (0.0..=MOST_WATTS).contains(&watts) => return Step::Point(watts),
            Some(Value::Counter { joules, wraps_at, clock_s }) if joules.is_finite() => {
                (joules, wraps_at, clock_s)
            }
            _ => return Step::Discarded,
        };
        // A counter moves in steps. One that stands for longer has stalled, and is followed again once it moves.
        if let Some((then, ..)) = self.counter.filter(|&(_, before, _)| before == joules) {
            return if at.since(then) < RECENT { Step::Nothing } else { Step::Discarded };
        }
        let Some((then, before, clock_before)) = self.counter.replace((at, joules, clock_s)) else {
            return Step::Nothing;
        };
        let seconds =
            clock_s.zip(clock_before).map_or(at.since(then).as_secs_f64(), |(now, before)| now - before);
        let (grown, most) = match wraps_at {
            Some(_) if at.since(then) > LONGEST_WRAPPING_GAP => return Step::Discarded,
            Some(range) if joules < before => (joules + range - before, MOST_WATTS_OF_A_WRAP),
            _ => (joules - before, MOST_WATTS),
        };
        if seconds > 0.0 && (0.0..=most).contains(&(grown / seconds)) {
            Step::Span(then, grown / seconds)
        } else {
            Step::Discarded
        }
    }
}

impl Window {
    /// Without a length, the window lasts until [`Self::end_by`].
    pub fn new(from: Moment, length: Option<Duration>) -> Self {
        Self { blank: Tally::new(from, from + length.unwrap_or(Duration::MAX)), tallies: Vec::new() }
    }

    pub fn end_by(&mut self, end: Moment) {
        self.blank.end_by(end);
        for tally in &mut self.tallies {
            tally.end_by(end);
        }
    }

    pub fn duration(&self) -> Duration {
        self.blank.duration()
    }
}

#[cfg(test)]
mod tests {
    use fleetramp_model::power::Source;

    use super::*;

    /// Returns 300 + 200 sin t watts, and its integral.
    fn curve(t: f64) -> (f64, f64) {
        (300.0 + 200.0 * t.sin(), 300.0 * t + 200.0 * (1.0 - t.cos()))
    }

    /// Measures from 1.03 s to 21.03 s, with ten readings a second.
    fn measured(is_counter: bool, value: impl Fn(f64) -> Option<Value>) -> (Energy, f64) {
        let at = |t: f64| Moment::default() + Duration::from_secs_f64(t);
        let mut trace = Trace::new(vec![Sensor {
            source: Source::Cray,
            name: "x".into(),
            scope: Scope::Node,
            is_counter,
        }]);
        let mut window = Window::new(at(1.03), Some(Duration::from_secs(20)));
        for t in (0..=210).map(|tick| f64::from(tick) / 10.0) {
            trace.add(
                Reading { sensor: 0, at: at(t), reach: Duration::from_millis(200), value: value(t) },
                [&mut window],
            );
        }
        let energy = trace.energies(&window).remove(0);
        let error =
            energy.joules.map_or(1.0, |joules| (joules / (curve(21.03).1 - curve(1.03).1) - 1.0).abs());
        (energy, error)
    }

    fn counter(joules: f64, wraps_at: Option<f64>) -> Option<Value> {
        Some(Value::Counter { joules, wraps_at, clock_s: None })
    }

    #[test]
    fn a_counter_is_followed_through_wraps_resets_and_lost_reads() {
        let (wrapped, error) = measured(true, |t| counter(curve(t).1 % 1000.0, Some(1000.0)));
        assert!(error < 1e-3 && wrapped.discarded == 0 && wrapped.coverage_pct > 99.9);
        for range in [None, Some(262_143.0)] {
            let (reset, error) = measured(true, |t| {
                counter(if t < 8.0 { 9000.0 + curve(t).1 } else { curve(t).1 - curve(7.99).1 }, range)
            });
            assert!(
                error < 0.01 && reset.discarded == 1 && (reset.coverage_pct - 99.5).abs() < 0.01,
                "{reset:?}"
            );
        }
        let (stalled, _) = measured(true, |t| counter(500.0 * t.min(7.0), None));
        assert!(
            (stalled.mean_w.unwrap() - 500.0).abs() < 0.1
                && stalled.joules.is_none()
                && stalled.discarded > 100
        );
        let (gap, error) =
            measured(true, |t| counter(curve(t).1, None).filter(|_| !(4.95..7.95).contains(&t)));
        assert!(error < 1e-3 && gap.discarded == 30);
    }

    #[test]
    fn a_gauges_lost_reads_cost_coverage_and_never_count_as_zero() {
        let until = |end: f64| {
            measured(false, move |t| {
                (t < end && !(4.95..5.35).contains(&t)).then(|| Value::Watts(curve(t).0))
            })
        };
        let (gap, error) = until(99.0);
        assert!(error < 1e-3 && gap.discarded == 4 && (gap.coverage_pct - 97.5).abs() < 0.01, "{gap:?}");
        let ((early, _), (never, _)) = (until(4.0), until(0.0));
        assert!(early.joules.is_none() && early.mean_w > Some(300.0) && early.coverage_pct < 20.0);
        assert_eq!((never.mean_w, never.joules, never.coverage_pct), (None, None, 0.0));
    }
}
