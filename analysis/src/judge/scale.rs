//! How far from its reference a part's figures are, in terms of the margin and of the fleet's noise.
//!
//! Every figure here is a share of its reference, so 1 is healthy and 0 is a trial that failed. The
//! percentages in the comments are for the default margin of 8%.

use fleetramp_model::stats::{mean, median};
use statrs::distribution::{ContinuousCDF, Normal};

/// A figure that is short by less than this many margins, or 3.2%, shows a part at full speed.
const CLEARLY_GOOD_MARGINS: f64 = 0.4;
/// One that is short by more than this, or 4.4%, is measured again if that costs no round.
const SECOND_LOOK_MARGINS: f64 = 0.55;
/// Healthy parts differ by up to this much, or 5.2%, however often they are measured.
const HEALTHY_SPREAD_MARGINS: f64 = 0.65;
/// A part that stays short by more than this, or 5.6%, is too close to the margin to be cleared.
const NEAR_MARGINS: f64 = 0.7;
/// A figure that is short by more than this, or 10%, is well beyond the margin.
const WELL_BEYOND_MARGINS: f64 = 1.25;
/// A figure that is short by more than this, or 12%, is a lapse. Noise seldom makes one.
const LAPSE_MARGINS: f64 = 1.5;
/// One lapse of this much, or 16%, is followed up even if the next retests are good.
const DEEP_MARGINS: f64 = 2.0;
/// One figure that is faster by this much, or 10.8%, starts a search for faster parts.
const MUCH_FASTER_MARGINS: f64 = 1.35;
/// Figures that share a cause are within this much of each other, or 6%.
const ALIKE_MARGINS: f64 = 0.75;

/// The wide margin is this many of the usual one, or 24%.
const WIDE_MARGINS: f64 = 3.0;

/// A part is blamed only if it is this many standard errors beyond the spread of healthy parts.
const BLAME_SIGMAS: f64 = 3.0;
/// Some healthy part may look low by chance, and so cost a further round, in this share of searches.
const LOW_BY_CHANCE: f64 = 0.05;
/// This share of the variance among healthy figures is taken to lie in the parts, so that no retest removes it.
const VARIANCE_OF_THE_PARTS: f64 = 0.25;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Scale {
    pub(super) margin: f64,
    /// This is the standard deviation of healthy parts' figures.
    pub(super) sigma: f64,
    /// The part is one among this many like parts.
    pub(super) parts: usize,
}

impl Scale {
    /// This is for a part that has no reference, and can only be blamed for failing.
    pub(crate) const OF_FAILURES: Self = Self { margin: 0.5, sigma: 0.0, parts: 1 };

    /// Returns the scale for figures that each sum up this many pairs. Their noise shrinks only so far, since
    /// some of it is common to them all.
    pub(crate) fn for_a_mean_of(self, pairs: usize) -> Self {
        Self { sigma: self.sigma / (pairs.clamp(1, 4) as f64).sqrt(), ..self }
    }

    /// Returns the scale for figures that vary widely even on a healthy fleet.
    pub(crate) fn widened(self) -> Self {
        Self { margin: (WIDE_MARGINS * self.margin).min(0.5).max(self.margin), ..self }
    }

    /// Returns the standard deviation among healthy parts themselves, without the noise of their trials.
    pub(crate) fn spread_of_the_parts(self) -> f64 {
        self.sigma * VARIANCE_OF_THE_PARTS.sqrt()
    }

    pub(crate) fn is_slow(self, share: f64) -> bool {
        self.is_short_by(1.0, share)
    }

    pub(crate) fn is_clearly_good(self, share: f64) -> bool {
        !self.is_short_by(CLEARLY_GOOD_MARGINS, share)
    }

    pub(crate) fn deserves_a_second_look(self, share: f64) -> bool {
        self.is_short_by(SECOND_LOOK_MARGINS, share)
    }

    pub(crate) fn is_well_beyond_the_margin(self, share: f64) -> bool {
        self.is_short_by(WELL_BEYOND_MARGINS, share)
    }

    pub(crate) fn is_lapse(self, share: f64) -> bool {
        self.is_short_by(LAPSE_MARGINS, share)
    }

    pub(crate) fn is_deep_lapse(self, share: f64) -> bool {
        self.is_short_by(DEEP_MARGINS, share)
    }

    /// Says whether the reference would be slow if this figure were the reference.
    pub(crate) fn is_faster(self, share: f64) -> bool {
        self.is_slow(share.recip())
    }

    pub(crate) fn is_much_faster(self, share: f64) -> bool {
        share > 1.0 + MUCH_FASTER_MARGINS * self.margin
    }

    /// Says whether a figure is healthy, and so far above a slow one that nothing they both cross can be the cause.
    pub(crate) fn rules_out(self, share: f64, slow_share: f64) -> bool {
        !self.deserves_a_second_look(share) && self.is_slow(slow_share / share)
    }

    pub(crate) fn are_alike(self, one: f64, other: f64) -> bool {
        (one - other).abs() <= ALIKE_MARGINS * self.margin * one.max(other)
    }

    /// Says whether a figure that sums up this many trials is slow, or too near the margin to be noise.
    pub(crate) fn is_low(self, share: f64, trials: usize) -> bool {
        self.is_slow(share) || (trials > 1 && self.is_significant(share, trials))
    }

    /// Says whether a single figure is slow or, on a small fleet, too low to be noise.
    pub(crate) fn stands_out(self, share: f64) -> bool {
        self.is_slow(share) || (self.is_significant(share, 1))
    }

    /// A large fleet needs more evidence, since each of its parts has a chance to look low.
    fn is_significant(self, share: f64, trials: usize) -> bool {
        let sigma =
            self.sigma * (VARIANCE_OF_THE_PARTS + (1.0 - VARIANCE_OF_THE_PARTS) / trials as f64).sqrt();
        let is_rare = || Normal::standard().sf((1.0 - share) / sigma) * (self.parts as f64) < LOW_BY_CHANCE;
        self.is_short_by(NEAR_MARGINS, share) && (sigma == 0.0 || is_rare())
    }

    /// Says whether a part's figures are low together. No single figure counts for more than a lapse, so that
    /// one freak does not outweigh the others.
    pub(crate) fn are_low(self, shares: &[f64]) -> bool {
        let floor = 1.0 - LAPSE_MARGINS * self.margin;
        let bounded: Vec<_> =
            shares.iter().map(|share| share.clamp(floor, 1.0 + self.margin / 2.0)).collect();
        mean(&bounded).is_some_and(|share| self.is_low(share, shares.len()))
    }

    /// Says whether a part's retests are slow, and by more than a healthy part's could be by chance.
    pub(crate) fn are_slow_beyond_doubt(self, shares: &[f64]) -> bool {
        let Some((mean, median)) = mean(shares).zip(median(shares)) else { return false };
        let (share, noise) = (mean.max(median), BLAME_SIGMAS * self.sigma / (shares.len() as f64).sqrt());
        self.is_slow(share) && self.is_short_by(HEALTHY_SPREAD_MARGINS, share + noise)
    }

    /// A trial that failed is short by any margin, however wide the user has made it.
    fn is_short_by(self, margins: f64, share: f64) -> bool {
        share <= 0.0 || 1.0 - share > margins * self.margin
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCALE: Scale = Scale { margin: 0.08, sigma: 0.02, parts: 100 };

    #[test]
    fn a_part_just_beyond_the_margin_needs_more_retests_than_one_far_beyond_it() {
        assert!(SCALE.are_slow_beyond_doubt(&[0.85, 0.86]));
        assert!(!SCALE.are_slow_beyond_doubt(&[0.91, 0.91]));
        assert!(SCALE.are_slow_beyond_doubt(&[0.91; 4]));
        assert!(!SCALE.are_slow_beyond_doubt(&[0.93; 100]), "it is within the margin");
    }

    #[test]
    fn a_failed_trial_is_bad_under_the_widest_margin() {
        let scale = Scale { margin: 1.0, ..SCALE };
        assert!(scale.is_slow(0.0) && scale.is_lapse(0.0) && !scale.is_slow(0.01));
    }

    #[test]
    fn figures_near_the_margin_are_low_only_when_they_agree() {
        assert!(!SCALE.are_low(&[0.93]) && SCALE.are_low(&[0.93, 0.93]));
        assert!(!SCALE.are_low(&[0.3, 1.0, 1.0]));
        assert!(!Scale { parts: 1_000_000, ..SCALE }.are_low(&[0.93, 0.93]));
    }
}
