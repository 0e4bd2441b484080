//! How much a figure changes by chance from run to run, going by how the changes of like parts differ.

use fleetramp_model::stats::{mean, percentile};
use statrs::distribution::{ContinuousCDF, StudentsT};

/// Fewer parts than this say nothing of their own noise.
pub(crate) const LEAST_PARTS: usize = 5;
/// Each part is set beside at most this many others, which keeps the work linear in a large fleet.
const MOST_PARTNERS: usize = 8;
/// The lower quartile of the distances between normal figures is this many standard deviations.
const SIGMAS_IN_THE_LOWER_QUARTILE: f64 = 0.4506;
/// Two parts whose changes are further apart than this many standard deviations differ by more than noise.
const FURTHEST_SIGMAS: f64 = 5.5;
/// Leaving the far distances out makes the estimate less sure, so each part counts as this much of one.
const DEGREES_PER_PART: f64 = 0.8;
/// The noise of other kinds of figure counts for at most this many degrees of freedom.
const MOST_BORROWED_DEGREES: f64 = 10.0;
/// Student's t hardly changes beyond this.
const MOST_DEGREES: f64 = 1000.0;

/// An estimate of the standard deviation of a change, and the degrees of freedom that say how sure it is.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Noise {
    sigma: f64,
    degrees: f64,
}

impl Noise {
    /// Estimates the noise from the distances between the parts' changes. Those need no centre, so neither a
    /// drift of the whole fleet nor a large group that really changed passes for noise.
    ///
    /// The lower quartile of the distances (Rousseeuw and Croux's Qn) says which are too far apart, and the
    /// root mean square of the rest is the estimate. A distance within the margin is always kept.
    pub(crate) fn of(changes: &[f64], margin_pct: f64) -> Option<Self> {
        let count = changes.len();
        if count < LEAST_PARTS {
            return None;
        }
        let partners = MOST_PARTNERS.min(count / 2);
        let mut distances = Vec::new();
        for partner in 1..=partners {
            // The partners are far away in the list, since the parts of one node tend to move together.
            let offset = partner * (count / 2) / partners;
            distances.extend((0..count).map(|own| (changes[own] - changes[(own + offset) % count]).abs()));
        }
        let rough_sigma = percentile(&distances, 25)? / SIGMAS_IN_THE_LOWER_QUARTILE;
        let furthest = (FURTHEST_SIGMAS * rough_sigma).max(margin_pct / 100.0);
        let near = distances.iter().filter(|&&distance| distance <= furthest);
        let squares: Vec<_> = near.map(|distance| distance.powi(2)).collect();
        Some(Self { sigma: (mean(&squares)? / 2.0).sqrt(), degrees: DEGREES_PER_PART * (count - 1) as f64 })
    }

    /// Lets other kinds of figure speak where a kind has few parts of its own. They make the estimate surer,
    /// and may raise it, but never lower it.
    pub(crate) fn with_others(own: Option<Self>, others: &[Self]) -> Option<Self> {
        let Some(others) = Self::pooled(others) else { return own };
        let borrowed = Self { degrees: others.degrees.min(MOST_BORROWED_DEGREES), ..others };
        let Some(own) = own else { return Some(borrowed) };
        Self::pooled(&[own, borrowed]).map(|both| Self { sigma: both.sigma.max(own.sigma), ..both })
    }

    fn pooled(all: &[Self]) -> Option<Self> {
        let degrees: f64 = all.iter().map(|noise| noise.degrees).sum();
        let squares: f64 = all.iter().map(|noise| noise.degrees * noise.sigma.powi(2)).sum();
        (!all.is_empty()).then(|| Self { sigma: (squares / degrees).sqrt(), degrees })
    }

    /// Returns the noise of the mean of this many such figures.
    pub(crate) fn of_a_mean(self, count: f64) -> Self {
        Self { sigma: self.sigma / count.sqrt(), ..self }
    }

    /// Adds the noise of an independent cause.
    pub(crate) fn plus(self, sigma: f64) -> Self {
        Self { sigma: self.sigma.hypot(sigma), ..self }
    }

    /// Returns the change that noise exceeds, in one direction, with this chance. Student's t allows for the
    /// noise being only an estimate.
    pub(super) fn reach(self, chance: f64) -> f64 {
        let distribution = StudentsT::new(0.0, 1.0, self.degrees.min(MOST_DEGREES));
        distribution.map_or(0.0, |t| -t.inverse_cdf(chance) * self.sigma)
    }
}

#[cfg(test)]
mod tests {
    use statrs::distribution::Normal;

    use super::*;

    #[test]
    fn the_reach_is_that_of_the_tables_of_students_t() {
        // The last is the normal quantile of 5.612, with the first two terms of Fisher's expansion.
        for (degrees, chance, expected) in [(4.0, 1e-3, 7.173), (30.0, 5e-4, 3.646), (1e5, 1e-8, 5.658)] {
            let reach = Noise { sigma: 1.0, degrees }.reach(chance);
            assert!((reach - expected).abs() < 0.002, "{reach} at {degrees} degrees");
        }
    }

    #[test]
    fn neither_a_drift_nor_a_third_of_the_parts_changing_passes_for_noise() {
        let (mut rng, normal) = (fastrand::Rng::with_seed(1), Normal::new(-0.03, 0.02).unwrap());
        let mut changes: Vec<_> = (0..3000).map(|_| normal.inverse_cdf(rng.f64())).collect();
        for _ in 0..2 {
            let sigma = Noise::of(&changes, 8.0).unwrap().sigma;
            assert!((sigma / 0.02 - 1.0).abs() < 0.05, "{sigma}");
            changes[..1000].iter_mut().for_each(|change| *change -= 0.3);
        }
    }
}
