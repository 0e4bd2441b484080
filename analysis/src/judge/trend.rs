//! Whether one part's figure has got worse over many runs, by less than any one run could show.
//!
//! Two shapes are fitted by least squares at every possible onset: a level that turns into a slope, and a level that
//! drops to another. A fleet has thousands of parts and each is looked at after every run, so a fit has to stand far
//! out of the noise.

use fleetramp_model::stats::{median, robust_sigma};
use statrs::distribution::{ContinuousCDF, StudentsT};

/// Noise alone gives one fit this chance of being flagged, which is that of 5.5 standard deviations.
const CHANCE_OF_A_FALSE_FLAG: f64 = 1.9e-8;
/// A smaller loss is not worth anyone's time, however sure it is.
const LEAST_LOSS_PCT: f64 = 4.0;
/// A pair goes at the pace of its slower end, so another partner alone can make a port look several percent slower.
const LEAST_LOSS_OF_A_PAIR_PCT: f64 = 8.0;
/// A change has to have been seen in this many runs, and a step needs as many before it.
const LEAST_RUNS: usize = 3;
/// No figure is taken to be steadier than this.
const LEAST_SIGMA: f64 = 0.003;
/// A part that is noisier than the fleet is given this share of its own noise, which few runs show only roughly.
const SHARE_OF_OWN_NOISE: f64 = 0.6;
/// A freak figure is pulled to within this many deviations of the median of the five around it.
const MOST_SIGMAS_OFF: f64 = 3.0;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Point {
    pub day: f64,
    pub log_speed: f64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    Drift,
    Step,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Trend {
    pub shape: Shape,
    /// This is the position of the last point before the change.
    pub last_unchanged: usize,
    /// The fit has lost this much at the latest point.
    pub loss_pct: f64,
    /// The fit stands this many standard errors out.
    pub sigmas: f64,
}

/// How like figures vary from run to run, and how far a fit has to stand out given how well that is known.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Scatter {
    sigma: f64,
    least_sigmas: f64,
    least_loss_pct: f64,
}

/// Returns the change from each point to the next, scaled so that it is as noisy as one point.
pub(crate) fn changes(points: &[Point]) -> Vec<f64> {
    points.windows(2).map(|pair| (pair[1].log_speed - pair[0].log_speed) / std::f64::consts::SQRT_2).collect()
}

impl Scatter {
    /// Takes the [`changes`] of many like parts. A median absolute deviation is worth about a third as many degrees
    /// of freedom as it has figures.
    pub(crate) fn of(changes: &[f64], is_of_a_pair: bool) -> Option<Self> {
        let freedom = Some(changes.len() as f64 / 3.0).filter(|&freedom| freedom >= 2.0)?;
        let least_sigmas = -StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(CHANCE_OF_A_FALSE_FLAG);
        let least_loss_pct = if is_of_a_pair { LEAST_LOSS_OF_A_PAIR_PCT } else { LEAST_LOSS_PCT };
        Some(Self { sigma: robust_sigma(changes)?.max(LEAST_SIGMA), least_sigmas, least_loss_pct })
    }
}

/// Returns the best fit of this shape, if it is a loss that noise cannot explain and that still lasts.
pub(crate) fn find(shape: Shape, points: &[Point], scatter: Scatter) -> Option<Trend> {
    let first_onset = if shape == Shape::Step { LEAST_RUNS - 1 } else { 0 };
    let onsets = first_onset..points.len().checked_sub(LEAST_RUNS)?;
    let sigma = scatter.sigma.max(SHARE_OF_OWN_NOISE * robust_sigma(&changes(points))?);
    let speeds = without_freaks(points, sigma);
    let (count, total): (f64, f64) = (speeds.len() as f64, speeds.iter().sum());

    // These are sums over the points after the onset. Days count back from the latest point.
    let (mut after, mut days, mut days_squared, mut speed, mut day_speed) = (0.0, 0.0, 0.0, 0.0, 0.0);
    let day_of = |position: usize| points[position].day - points[points.len() - 1].day;
    let mut best: Option<Trend> = None;
    for onset in (onsets.start..points.len() - 1).rev() {
        let (day, own) = (day_of(onset + 1), speeds[onset + 1]);
        (after, days, days_squared) = (after + 1.0, days + day, days_squared + day * day);
        (speed, day_speed) = (speed + own, day_speed + day * own);
        // The regressor x is 0 up to the onset. After it, x is 1 for a step and the days since for a drift.
        let start = day_of(onset);
        let (sum_x, sum_xx, sum_xy, latest_x) = match shape {
            Shape::Step => (after, after, speed, 1.0),
            Shape::Drift => {
                let squares = days_squared - 2.0 * start * days + after * start * start;
                (days - after * start, squares, day_speed - start * speed, -start)
            }
        };
        let spread = sum_xx - sum_x * sum_x / count;
        let slope = (sum_xy - sum_x * total / count) / spread;
        let (sigmas, loss_pct) = (-slope * spread.sqrt() / sigma, -100.0 * (slope * latest_x).exp_m1());
        if onsets.contains(&onset) && sigmas > best.map_or(scatter.least_sigmas, |best| best.sigmas) {
            best = Some(Trend { shape, last_unchanged: onset, loss_pct, sigmas });
        }
    }
    let best = best.filter(|best| best.loss_pct >= scatter.least_loss_pct)?;
    // A part that has been mended is back at its level, whatever a line through all of its points says.
    let level = median(&speeds[..=best.last_unchanged.max(LEAST_RUNS - 1)])?;
    let lately = median(&speeds[speeds.len() - LEAST_RUNS..])?;
    (-100.0 * (lately - level).exp_m1() >= best.loss_pct / 4.0).then_some(best)
}

fn without_freaks(points: &[Point], sigma: f64) -> Vec<f64> {
    let speeds: Vec<_> = points.iter().map(|point| point.log_speed).collect();
    let tamed = |(position, &speed): (usize, &f64)| {
        let first = position.saturating_sub(2).min(speeds.len().saturating_sub(5));
        let middle = median(&speeds[first..speeds.len().min(first + 5)]).unwrap_or(speed);
        speed.clamp(middle - MOST_SIGMAS_OFF * sigma, middle + MOST_SIGMAS_OFF * sigma)
    };
    speeds.iter().enumerate().map(tamed).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE_PERCENT: Scatter = Scatter { sigma: 0.01, least_sigmas: 5.0, least_loss_pct: LEAST_LOSS_PCT };

    fn weekly(speed: impl Fn(usize) -> f64) -> Vec<Point> {
        (0..30).map(|week| Point { day: 20_000.0 + 7.0 * week as f64, log_speed: speed(week).ln() }).collect()
    }

    fn found(speed: impl Fn(usize) -> f64) -> Option<(Shape, usize, f64)> {
        let trends = [Shape::Drift, Shape::Step].map(|shape| find(shape, &weekly(&speed), ONE_PERCENT));
        let best = trends.into_iter().flatten().max_by(|a, b| a.sigmas.total_cmp(&b.sigmas))?;
        Some((best.shape, best.last_unchanged, best.loss_pct.round()))
    }

    #[test]
    fn a_drift_and_a_step_are_told_apart_with_their_onset_and_their_loss() {
        assert_eq!(
            found(|week| 0.995f64.powi(week.saturating_sub(15) as i32)),
            Some((Shape::Drift, 15, 7.0))
        );
        assert_eq!(found(|week| if week > 20 { 0.9 } else { 1.0 }), Some((Shape::Step, 20, 10.0)));
    }

    #[test]
    fn freaks_a_gain_a_slight_loss_and_a_mended_fault_are_no_trend() {
        assert_eq!(found(|week| if week >= 28 { 0.3 } else { 1.0 }), None);
        assert_eq!(found(|week| if week > 10 { 1.2 } else { 1.0 }), None);
        assert_eq!(found(|week| if week > 15 { 0.97 } else { 1.0 }), None);
        assert_eq!(found(|week| if (12..27).contains(&week) { 0.7 } else { 1.0 }), None);
    }

    #[test]
    fn a_fit_has_to_stand_further_out_where_the_noise_is_known_from_few_figures() {
        let least = |count: usize| Scatter::of(&vec![0.0; count], false).map(|scatter| scatter.least_sigmas);
        assert_eq!(least(5), None);
        assert!(least(30) > Some(10.0) && least(30_000).is_some_and(|sigmas| (sigmas - 5.5).abs() < 0.02));
    }
}
