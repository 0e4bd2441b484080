//! One part's figure over a turn of the soak.
//!
//! A single slice may be shorter than an iteration, so a series is judged by its stretches. A stretch is the
//! mean of some slices in a row, and one starts at each slice.

use std::time::Duration;

use fleetramp_model::measurement::Metric;
use fleetramp_model::soak::SoakSeries;
use fleetramp_model::stats::{mean, median};

use crate::judge::soak::slice_noise;

/// A stretch is a tenth of the turn, within these bounds.
const STRETCH_S: (f64, f64) = (2.0, 60.0);

#[derive(Debug, Clone)]
pub(super) struct Series {
    /// A part that sent no series has one slice, which is its mean.
    pub slices: Vec<f64>,
    pub stretches: Vec<f64>,
    slice_s: f64,
    slices_per_stretch: usize,
}

/// When a series was low.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Course {
    /// It fell this long after the start. This is zero if its first stretch was low.
    pub onset: Duration,
    pub stretch: Duration,
    /// This is the longest time between two low stretches.
    pub longest_pause: Duration,
    /// It was low from the onset to the end.
    pub has_lasted: bool,
}

impl Series {
    /// There must be at least one slice.
    pub(super) fn new(slices: Vec<f64>, turn: Duration) -> Self {
        let slice_s = turn.as_secs_f64() / slices.len() as f64;
        let stretch_s = (turn.as_secs_f64() / 10.0).clamp(STRETCH_S.0, STRETCH_S.1);
        let slices_per_stretch = ((stretch_s / slice_s).round() as usize).clamp(1, slices.len());
        let stretches = slices.windows(slices_per_stretch).filter_map(mean).collect();
        Self { slices, stretches, slice_s, slices_per_stretch }
    }

    /// Returns what the part gives when it is well: its start, or its usual stretch if it started low.
    pub(super) fn level(&self) -> f64 {
        self.stretches[0].max(median(&self.stretches).unwrap_or(0.0))
    }

    pub(super) fn mean(&self) -> f64 {
        mean(&self.slices).unwrap_or(0.0)
    }

    pub(super) fn lowest(&self) -> f64 {
        self.stretches.iter().copied().fold(f64::MAX, f64::min)
    }

    /// Returns the standard deviation of a stretch, in percent of the level.
    pub(super) fn noise_pct(&self) -> f64 {
        let noise = slice_noise(&self.slices) / (self.slices_per_stretch as f64).sqrt();
        100.0 * noise / self.level().max(f64::MIN_POSITIVE)
    }

    /// Returns when the stretches that `is_low` picks by their position were, if there are any.
    pub(super) fn course(&self, is_low: impl Fn(usize) -> bool) -> Option<Course> {
        let low: Vec<_> = (0..self.stretches.len()).filter(|&stretch| is_low(stretch)).collect();
        let (first, pauses) = (*low.first()?, low.windows(2).map(|pair| pair[1] - pair[0] - 1));
        let time = |slices: usize| Duration::from_secs_f64(slices as f64 * self.slice_s);
        Some(Course {
            onset: time(if first == 0 { 0 } else { first + self.slices_before_the_drop(first) }),
            stretch: time(self.slices_per_stretch),
            longest_pause: time(pauses.max().unwrap_or(0)),
            has_lasted: first + low.len() == self.stretches.len(),
        })
    }

    /// A stretch is low as soon as the fall reaches into its end. This returns how many of its slices came
    /// before that, which is where their summed excess over its mean peaks (the CUSUM estimate of a change).
    fn slices_before_the_drop(&self, stretch: usize) -> usize {
        let (mut excess, mut peak, mut before) = (0.0, 0.0, 0);
        for (count, slice) in (1..self.slices_per_stretch).zip(&self.slices[stretch..]) {
            excess += slice - self.stretches[stretch];
            if excess > peak {
                (peak, before) = (excess, count);
            }
        }
        before
    }

    /// Builds the series' entry in the result.
    pub(super) fn entry(
        &self,
        name: String,
        metric: &Metric,
        last_step: Option<f64>,
        fall: Option<Course>,
    ) -> SoakSeries {
        let has_series = self.slices.len() > 1;
        SoakSeries {
            name,
            metric: metric.name.into(),
            slices: if has_series { self.slices.clone() } else { Vec::new() },
            mean: self.mean(),
            start: has_series.then(|| self.stretches[0]),
            lowest: has_series.then(|| self.lowest()),
            last_step,
            fell_at_s: fall.map(|course| course.onset.as_secs_f64()),
        }
    }
}

/// Cuts equal slices into another number of them, with the same mean. Workers of different releases send
/// different numbers.
pub(super) fn resampled(slices: &[f64], count: usize) -> Vec<f64> {
    if slices.len() == count {
        return slices.to_vec();
    }
    let width = slices.len() as f64 / count as f64;
    let mean_of = |new: usize| {
        let (from, to) = (new as f64 * width, (new + 1) as f64 * width);
        let overlap = |old: usize| (to.min(old as f64 + 1.0) - from.max(old as f64)).max(0.0);
        slices.iter().enumerate().map(|(old, figure)| figure * overlap(old)).sum::<f64>() / width
    };
    (0..count).map(mean_of).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resampling_weighs_each_old_slice_by_its_overlap() {
        assert_eq!(resampled(&[3.0, 6.0, 12.0], 2), [4.0, 10.0]);
        assert_eq!(resampled(&[5.0], 2), [5.0, 5.0]);
    }

    #[test]
    fn a_course_tells_a_fall_that_lasts_from_one_that_comes_and_goes() {
        let series = Series::new(vec![1.0; 10], Duration::from_secs(600));
        let told = |low: &[usize]| {
            let course = series.course(|stretch| low.contains(&stretch))?;
            Some((course.onset.as_secs(), course.longest_pause.as_secs(), course.has_lasted))
        };
        assert_eq!(
            [told(&[]), told(&[7, 8, 9]), told(&[1, 5, 9])],
            [None, Some((420, 0, true)), Some((60, 180, false))]
        );
    }
}
