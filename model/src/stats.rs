//! Summary statistics. Each gives `None` for an empty list, and never zero.

use crate::telemetry::Spread;

/// This factor turns the median absolute deviation of normal figures into their standard deviation.
const SIGMAS_PER_DEVIATION: f64 = 1.4826;

pub fn mean(figures: &[f64]) -> Option<f64> {
    (!figures.is_empty()).then(|| figures.iter().sum::<f64>() / figures.len() as f64)
}

/// The median of an even number of figures lies halfway between the two in the middle.
///
/// ```
/// assert_eq!(fleetramp_model::stats::median(&[4.0, 1.0, 2.0, 9.0]), Some(3.0));
/// ```
pub fn median(figures: &[f64]) -> Option<f64> {
    let sorted = sorted(figures);
    Some(sorted.get(sorted.len() / 2)?.midpoint(sorted[(sorted.len() - 1) / 2]))
}

/// Returns the percentile by nearest rank, so it is always one of the figures.
pub fn percentile(figures: &[f64], percent: usize) -> Option<f64> {
    let rank = (figures.len() * percent).div_ceil(100);
    sorted(figures).get(rank.checked_sub(1)?).copied()
}

pub fn median_absolute_deviation(figures: &[f64]) -> Option<f64> {
    let middle = median(figures)?;
    let deviations: Vec<_> = figures.iter().map(|figure| (figure - middle).abs()).collect();
    median(&deviations)
}

/// Estimates the standard deviation in a way that a few outliers do not move.
pub fn robust_sigma(figures: &[f64]) -> Option<f64> {
    Some(SIGMAS_PER_DEVIATION * median_absolute_deviation(figures)?)
}

/// Returns the coefficient of variation: the standard deviation in percent of the mean.
pub fn cv_pct(figures: &[f64]) -> Option<f64> {
    let average = mean(figures).filter(|&average| average > 0.0 && figures.len() > 1)?;
    let squares: Vec<_> = figures.iter().map(|figure| (figure - average).powi(2)).collect();
    Some(100.0 * mean(&squares)?.sqrt() / average)
}

pub fn spread(figures: &[f64]) -> Option<Spread> {
    Some(Spread {
        mean: mean(figures)?,
        p95: percentile(figures, 95)?,
        max: figures.iter().copied().max_by(f64::total_cmp)?,
        cv_pct: cv_pct(figures),
    })
}

fn sorted(figures: &[f64]) -> Vec<f64> {
    let mut sorted = figures.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_by_nearest_rank() {
        let figures = [50.0, 15.0, 40.0, 20.0, 35.0];
        assert_eq!(
            [5, 30, 40, 50, 100].map(|pct| percentile(&figures, pct)),
            [15.0, 20.0, 20.0, 35.0, 50.0].map(Some)
        );
    }

    #[test]
    fn an_empty_list_has_no_statistic() {
        assert_eq!([mean(&[]), median(&[]), percentile(&[], 90), robust_sigma(&[])], [None; 4]);
    }
}
