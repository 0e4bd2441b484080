//! Whether the worst of several runs on the same parts is slower than the worst of so many would be by chance.

use fleetramp_model::measurement::Bottleneck;

use super::{Judge, Reference, Shortfall};

/// A normal distribution's standard deviation is this many median absolute deviations.
const SIGMA_PER_DEVIATION: f64 = 1.4826;
/// The worst repeat has to be this many standard deviations below where the worst is expected.
const SIGMAS_BEYOND_THE_EXPECTED: f64 = 2.5;

impl Judge {
    /// Returns what the healthy repeats give, if the `worst` of `count` is an outlier. `sample` has all of the
    /// figures, or some of them. No retest is possible, so a slight shortfall does not count.
    pub(crate) fn outlier_among_repeats(self, worst: f64, count: u64, sample: &[f64]) -> Option<f64> {
        let Reference { value, noise } = Reference::of(sample).filter(|_| count > 1)?;
        // The lowest of k normal figures is expected within sqrt(2 ln k) standard deviations of their mean.
        let sigmas = (2.0 * (count as f64).ln()).sqrt() + SIGMAS_BEYOND_THE_EXPECTED;
        let reference = Reference { value, noise: sigmas * SIGMA_PER_DEVIATION * noise };
        (self.against(reference, Bottleneck::Dedicated).shortfall(worst)? > Shortfall::Slight)
            .then_some(value)
    }
}

#[cfg(test)]
mod tests {
    use fleetramp_model::plan::{Plan, Profile};

    use super::*;

    /// Returns in how many of 2,000 series the worst repeat is an outlier. The noise is about normal, and the
    /// last repeat is at this share of the others.
    fn outliers(count: usize, noise_pct: f64, share_of_last: f64) -> usize {
        let (judge, mut random) =
            (Judge::of(&Plan::new(Profile::Quick, Vec::new(), 1)), fastrand::Rng::with_seed(1));
        let mut figure = || 100.0 + noise_pct * ((0..12).map(|_| random.f64()).sum::<f64>() - 6.0);
        let mut has_an_outlier = || {
            let mut figures: Vec<_> = (0..count).map(|_| figure()).collect();
            figures[count - 1] *= share_of_last;
            let worst = figures.iter().copied().fold(f64::MAX, f64::min);
            judge.outlier_among_repeats(worst, count as u64, &figures).is_some()
        };
        (0..2000).filter(|_| has_an_outlier()).count()
    }

    #[test]
    fn the_worst_of_healthy_repeats_is_seldom_an_outlier_and_one_at_three_quarters_nearly_always_is() {
        for count in [2, 10, 100] {
            let (healthy, slow) = (outliers(count, 3.0, 1.0), outliers(count, 3.0, 0.75));
            println!("{count} repeats: {healthy} and {slow} of 2000");
            assert!(healthy <= 20 && slow >= 1900, "{count} repeats: {healthy} and {slow}");
        }
    }
}
