//! One sensor's energy over a window, in constant memory.

use std::time::Duration;

use fleetramp_model::power::{Energy, LEAST_COVERAGE_PCT, Sensor};
use fleetramp_model::time::Moment;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Tally {
    from: Moment,
    to: Moment,
    joules: f64,
    /// `joules` covers this much time, including gaps that were bridged.
    known_s: f64,
    covered_s: f64,
    readings: u32,
    discarded: u32,
    /// This says until when the power is known, what the watts were then, and how long they hold.
    last: Option<(Moment, f64, Duration)>,
}

impl Tally {
    pub(crate) fn new(from: Moment, to: Moment) -> Self {
        Self { from, to, joules: 0.0, known_s: 0.0, covered_s: 0.0, readings: 0, discarded: 0, last: None }
    }

    pub(crate) fn end_by(&mut self, end: Moment) {
        self.to = self.to.min(end);
    }

    pub(crate) fn duration(&self) -> Duration {
        self.to.since(self.from)
    }

    fn add(&mut self, time: Duration, watts: f64, is_covered: bool) {
        self.joules += watts * time.as_secs_f64();
        self.known_s += time.as_secs_f64();
        self.covered_s += if is_covered { time.as_secs_f64() } else { 0.0 };
    }

    pub(crate) fn discard(&mut self, at: Moment) {
        self.discarded += u32::from((self.from..=self.to).contains(&at));
    }

    /// Adds a gauge's reading. One from outside the window may belong to another load.
    pub(crate) fn add_point(&mut self, at: Moment, watts: f64, reach: Duration) {
        if (self.from..=self.to).contains(&at) {
            self.readings = self.readings.saturating_add(1);
            match self.last.replace((at, watts, reach)) {
                Some((then, before, own)) => {
                    self.add(at.since(then), (before + watts) / 2.0, at.since(then) <= reach.max(own))
                }
                None => self.add(at.since(self.from).min(reach), watts, true),
            }
        }
    }

    /// Adds a counter's mean between two readings. It is exact over any gap, unless the window cuts that.
    pub(crate) fn add_span(&mut self, (from, to): (Moment, Moment), watts: f64, reach: Duration) {
        let (whole, inside) = (to.since(from), to.min(self.to).since(from.max(self.from)));
        if !inside.is_zero() {
            self.add(inside, watts, inside == whole || whole <= reach);
            (self.last, self.readings) = (Some((to, watts, reach)), self.readings.saturating_add(1));
        }
    }

    pub(crate) fn energy(mut self, sensor: &Sensor) -> Energy {
        // A counter moves in steps, so its last span says less of the rest than its mean does.
        if let Some((at, watts, reach)) = self.last
            && (self.known_s > 0.0 || !sensor.is_counter)
        {
            self.add(
                self.to.since(at).min(reach),
                if sensor.is_counter { self.joules / self.known_s } else { watts },
                true,
            );
        }
        let duration_s = self.duration().as_secs_f64();
        let mean_w = Some(self.joules / self.known_s).filter(|&watts| watts.is_finite() && watts > 0.0);
        let coverage_pct = if mean_w.is_some() && duration_s > 0.0 {
            (100.0 * self.covered_s / duration_s).min(100.0)
        } else {
            0.0
        };
        let joules =
            if coverage_pct >= LEAST_COVERAGE_PCT { mean_w.map(|watts| watts * duration_s) } else { None };
        Energy {
            sensor: sensor.clone(),
            mean_w,
            joules,
            coverage_pct,
            readings: self.readings,
            discarded: self.discarded,
        }
    }
}
