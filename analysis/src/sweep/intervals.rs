//! Confidence intervals from Student's t. A bootstrap over five blocks would raise three times too many false
//! alarms.

use fleetramp_model::ranking::Interval;
use fleetramp_model::stats::mean;
use fleetramp_model::sweep::REPEATS;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// A sweep may name a winner by chance this often.
const ALPHA: f64 = 0.05;
/// A gain counts as visible if this share of sweeps would see it.
const POWER: f64 = 0.8;

/// Returns a quantile of Student's t for this many samples. It needs at least two.
fn quantile(samples: usize, probability: f64) -> Option<f64> {
    Some(StudentsT::new(0.0, 1.0, samples.checked_sub(1)? as f64).ok()?.inverse_cdf(probability))
}

/// Returns the two-sided critical value of t. Bonferroni's rule raises it with the number of comparisons, so
/// that trying more arms does not give more false winners.
fn critical_value(samples: usize, comparisons: usize) -> Option<f64> {
    quantile(samples, 1.0 - ALPHA / 2.0 / comparisons.max(1) as f64)
}

/// Returns the sample standard deviation, which needs two figures.
pub(super) fn deviation(figures: &[f64]) -> Option<f64> {
    if figures.len() < 2 {
        return None;
    }
    let mean = mean(figures)?;
    let squares: f64 = figures.iter().map(|figure| (figure - mean).powi(2)).sum();
    Some((squares / (figures.len() - 1) as f64).sqrt())
}

/// Returns the figures' mean with its confidence interval. A single figure has a mean and no interval.
pub(super) fn interval(figures: &[f64], comparisons: usize) -> Option<Interval> {
    interval_with_fallback(figures, comparisons, 0.0)
}

/// Does the same, but uses `fallback_deviation` if the figures are all equal. Small counts can be equal by
/// chance, and an interval of no width would then claim certainty.
pub(super) fn interval_with_fallback(
    figures: &[f64],
    comparisons: usize,
    fallback_deviation: f64,
) -> Option<Interval> {
    let (mean, samples) = (mean(figures).filter(|mean| mean.is_finite())?, figures.len());
    let deviation =
        deviation(figures).map(|own| if own > 1e-9 * mean.abs() { own } else { fallback_deviation });
    let half_width = deviation
        .zip(critical_value(samples, comparisons))
        .map(|(deviation, t)| t * deviation / (samples as f64).sqrt());
    let half_width = half_width.filter(|half| half.is_finite());
    Some(Interval {
        mean,
        ci_low: half_width.map(|half| mean - half),
        ci_high: half_width.map(|half| mean + half),
    })
}

/// Returns the least true difference that this many paired samples would usually show, in the unit of
/// `deviation`.
pub(super) fn least_visible_difference(deviation: f64, samples: usize, comparisons: usize) -> Option<f64> {
    Some(
        (critical_value(samples, comparisons)? + quantile(samples, POWER)?) * deviation
            / (samples as f64).sqrt(),
    )
}

/// Returns the fewest paired samples that would usually show this difference, or `None` if that is more than
/// `--repeats` allows.
pub(super) fn samples_to_see(difference: f64, deviation: f64, comparisons: usize) -> Option<u32> {
    let counts: Vec<_> = REPEATS.collect();
    let is_too_few = |&samples: &u32| {
        least_visible_difference(deviation, samples as usize, comparisons)
            .is_none_or(|least| least > difference)
    };
    counts.get(counts.partition_point(is_too_few)).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_have_the_widths_of_the_t_table() {
        // The deviation over √5 is 1/√2. With 4 degrees of freedom, t is 2.776 at 95% and 4.604 at 99%.
        for (comparisons, t) in [(1, 2.776), (5, 4.604)] {
            let found = interval(&[1.0, 2.0, 3.0, 4.0, 5.0], comparisons).unwrap();
            assert!((found.ci_high.unwrap() - 3.0 - t / 2f64.sqrt()).abs() < 1e-3, "{found:?}");
        }
        assert_eq!(interval(&[7.0], 1), Some(Interval { mean: 7.0, ci_low: None, ci_high: None }));
    }

    #[test]
    fn half_a_deviation_takes_the_textbooks_34_pairs() {
        assert_eq!(samples_to_see(0.5, 1.0, 1), Some(34));
    }
}
