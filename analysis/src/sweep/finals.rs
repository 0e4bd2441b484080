//! Comparing two arms by the blocks of the finals.
//!
//! Each block gives one difference between the two, so whatever slowed a whole block cancels out.

use fleetramp_model::ranking::Interval;
use fleetramp_model::stats::{mean, median};
use fleetramp_model::sweep::Constraint;

use super::arm::Arm;
use super::criteria::Criteria;
use super::intervals::{deviation, interval_with_fallback, least_visible_difference, samples_to_see};
use super::schedule::{Block, samples};
use crate::judge::change::ARM_MARGIN_PCT;

/// How small a gain the finals could have shown.
#[derive(Debug, Clone, Copy)]
pub(super) struct Resolution {
    pub least_visible_gain_pct: f64,
    /// With this many repeats, a gain of half that size would show.
    pub repeats_for_half: Option<u32>,
}

/// Returns the figure as a percentage of the size of `base`, unless that is zero.
pub(super) fn percent_of(figure: f64, base: f64) -> Option<f64> {
    Some(100.0 * figure / base.abs()).filter(|pct| pct.is_finite())
}

pub(super) struct Finals<'a> {
    pub blocks: &'a [Block],
    pub criteria: &'a Criteria,
}

impl Finals<'_> {
    pub(super) fn objective(&self) -> &str {
        self.criteria.objective.as_deref().unwrap_or_default()
    }

    /// Counts the comparisons with the control that the intervals have to allow for. Every arm that began the
    /// finals counts, whatever became of it.
    fn comparisons(&self) -> usize {
        self.blocks.first().map_or(1, |block| block.keys().filter(|arm| **arm != Arm::Control).count())
    }

    fn mean_of(&self, arm: Arm, metric: &str) -> Option<f64> {
        mean(&samples(self.blocks, arm, metric))
    }

    /// Returns by how much `arm` was better than `other` in each block. `sign` is -1 where less is better.
    fn differences(&self, arm: Arm, other: Arm, metric: &str, sign: f64) -> Vec<f64> {
        let in_block =
            |block: &Block| Some((block.get(&arm)?.get(metric)? - block.get(&other)?.get(metric)?) * sign);
        self.blocks.iter().filter_map(in_block).collect()
    }

    /// Returns the mean of those differences with its confidence interval. If they are all equal, their
    /// deviation is estimated from how much all the arms vary from block to block.
    fn advantage(&self, arm: Arm, other: Arm, metric: &str, sign: f64) -> Option<Interval> {
        let arms = self.blocks.first()?.keys();
        let variances: Vec<_> =
            arms.filter_map(|&arm| Some(deviation(&samples(self.blocks, arm, metric))?.powi(2))).collect();
        let usual_deviation = (2.0 * mean(&variances).unwrap_or(0.0)).sqrt();
        interval_with_fallback(
            &self.differences(arm, other, metric, sign),
            self.comparisons(),
            usual_deviation,
        )
    }

    /// Returns the arm's advantage on the objective, as a percentage of the control's mean.
    pub(super) fn gain_over_control_pct(&self, arm: Arm) -> Option<Interval> {
        let gain = self.advantage(arm, Arm::Control, self.objective(), self.criteria.sign())?;
        let control = self.mean_of(Arm::Control, self.objective())?;
        let as_pct = |figure| percent_of(figure, control);
        Some(Interval {
            mean: as_pct(gain.mean)?,
            ci_low: gain.ci_low.and_then(as_pct),
            ci_high: gain.ci_high.and_then(as_pct),
        })
    }

    /// Says whether the whole interval of the arm's advantage is above zero, and its mean is large enough to
    /// matter.
    fn beats(&self, arm: Arm, other: Arm, metric: &str, sign: f64) -> bool {
        let (Some(gain), Some(base)) =
            (self.advantage(arm, other, metric, sign), self.mean_of(other, metric))
        else {
            return false;
        };
        gain.ci_low.is_some_and(|low| low > 0.0) && gain.mean >= base.abs() * ARM_MARGIN_PCT / 100.0
    }

    pub(super) fn beats_on_objective(&self, arm: Arm, other: Arm) -> bool {
        self.beats(arm, other, self.objective(), self.criteria.sign())
    }

    /// Returns the percentage by which the arm is worse than the control, if that matters and is more than two
    /// standard errors. The test is less strict than that for a gain, since a loss that is missed does harm.
    pub(super) fn loss_pct(&self, arm: Arm, metric: &str, sign: f64) -> Option<f64> {
        let differences = self.differences(arm, Arm::Control, metric, sign);
        let error = deviation(&differences)? / (differences.len() as f64).sqrt();
        let loss = -mean(&differences).filter(|&gain| gain < -2.0 * error)?;
        percent_of(loss, self.mean_of(Arm::Control, metric)?).filter(|&pct| pct >= ARM_MARGIN_PCT)
    }

    /// Lists the constraints that the settings as found do not keep.
    pub(super) fn missed_by_the_control(&self) -> Vec<&Constraint> {
        self.criteria.missed(|metric| self.mean_of(Arm::Control, metric)).collect()
    }

    /// Says whether the arm is worth changing to. If the control misses constraints, it is enough to beat it
    /// on those.
    pub(super) fn beats_the_control(&self, arm: Arm) -> bool {
        let missed = self.missed_by_the_control();
        let mends = |rule: &&Constraint| self.beats(arm, Arm::Control, &rule.metric, rule.goal.sign());
        self.beats_on_objective(arm, Arm::Control) || (!missed.is_empty() && missed.iter().all(mends))
    }

    /// Works out how small a gain could have been seen, from the median noise of these arms against the
    /// control. That tells the user what a sweep without a winner has ruled out.
    pub(super) fn resolution(&self, arms: &[Arm]) -> Option<Resolution> {
        let deviations = arms
            .iter()
            .filter_map(|&arm| deviation(&self.differences(arm, Arm::Control, self.objective(), 1.0)));
        let noise_pct = percent_of(
            median(&deviations.collect::<Vec<_>>())?,
            self.mean_of(Arm::Control, self.objective())?,
        )?;
        let least_pct =
            least_visible_difference(noise_pct, self.blocks.len(), self.comparisons())?.max(ARM_MARGIN_PCT);
        let repeats_for_half = if least_pct > ARM_MARGIN_PCT {
            samples_to_see(ARM_MARGIN_PCT.max(least_pct / 2.0), noise_pct, self.comparisons())
        } else {
            None
        };
        Some(Resolution { least_visible_gain_pct: least_pct, repeats_for_half })
    }
}
