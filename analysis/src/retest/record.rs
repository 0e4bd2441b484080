//! One suspect's figures so far: those that made it a suspect, and its retests.

use fleetramp_model::measurement::{Bottleneck, Metric};
use fleetramp_model::round::Trial;
use fleetramp_model::stats::median;
use fleetramp_model::timeline::{Retest, RetestOutcome};

use super::part::Part;
use crate::judge::Scale;
use crate::trial_result::Failure;

/// What one retest showed.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Look {
    Measured {
        speed: f64,
        /// This is the lower of its peers' speed and the control's.
        reference: f64,
    },
    Failed(Failure),
    /// A partner, the control or a worker failed, so the retest says nothing.
    Void,
}

impl Look {
    /// Returns the speed as a share of the reference. A failure counts as no speed at all.
    pub(crate) fn share(&self) -> Option<f64> {
        match self {
            Self::Measured { speed, reference } => Some(speed / reference),
            Self::Failed(_) => Some(0.0),
            Self::Void => None,
        }
    }
}

/// A part that is cleared and later suspected again keeps its record. Each such stretch is a *spell*.
#[derive(Debug, Clone)]
pub(crate) struct RetestRecord {
    pub part: Part,
    pub metric: &'static Metric,
    /// This trial is typical of the retests.
    pub trial: Trial,
    pub bottleneck: Bottleneck,
    pub scale: Scale,
    /// Another part of the trials that started this spell has been found bad, so they say nothing of this one.
    pub is_explained: bool,
    /// These figures started the spell, as shares of their reference.
    sightings: Vec<f64>,
    retests: Vec<Look>,
    /// This many of the retests belong to earlier spells.
    earlier_retests: usize,
    earlier_lapses: usize,
}

impl RetestRecord {
    pub(crate) fn new(
        part: Part,
        metric: &'static Metric,
        trial: Trial,
        bottleneck: Bottleneck,
        scale: Scale,
    ) -> Self {
        Self {
            part,
            metric,
            trial,
            bottleneck,
            scale,
            is_explained: false,
            sightings: Vec::new(),
            retests: Vec::new(),
            earlier_retests: 0,
            earlier_lapses: 0,
        }
    }

    pub(crate) fn start_spell(&mut self, sightings: Vec<f64>) {
        self.earlier_lapses = self.lapse_count();
        self.earlier_retests = self.retests.len();
        self.is_explained = false;
        self.sightings = sightings;
    }

    pub(crate) fn add(&mut self, look: Look) {
        self.retests.push(look);
    }

    /// Returns the retests of every spell, including those that gave no result.
    pub(crate) fn all(&self) -> &[Look] {
        &self.retests
    }

    /// Returns the retests of this spell.
    pub(crate) fn spell(&self) -> &[Look] {
        &self.retests[self.earlier_retests..]
    }

    /// Returns the figures that started this spell, unless another part explains them.
    pub(crate) fn sightings(&self) -> &[f64] {
        if self.is_explained { &[] } else { &self.sightings }
    }

    /// Returns the figure of each of this spell's retests that gave a result.
    pub(crate) fn retest_shares(&self) -> Vec<f64> {
        self.spell().iter().filter_map(Look::share).collect()
    }

    /// Returns every figure of this spell that counts for or against the part.
    pub(crate) fn shares(&self) -> Vec<f64> {
        [self.sightings(), &self.retest_shares()].concat()
    }

    /// Returns what the part typically gave in those of its retests that were slow and did not fail.
    pub(crate) fn slow_share(&self) -> Option<f64> {
        let shares = self.retests.iter().filter_map(Look::share);
        median(&shares.filter(|&share| share > 0.0 && self.scale.is_slow(share)).collect::<Vec<_>>())
    }

    /// Returns the number of this spell's retests that were slow or failed.
    pub(crate) fn bad_count(&self) -> usize {
        self.spell().iter().filter_map(Look::share).filter(|&share| self.scale.is_slow(share)).count()
    }

    /// Returns the number of lapses in all spells. The figures that started one spell count as one at most.
    pub(crate) fn lapse_count(&self) -> usize {
        let lapses = |shares: &[f64]| shares.iter().filter(|&&share| self.scale.is_lapse(share)).count();
        self.earlier_lapses + lapses(self.sightings()).min(1) + lapses(&self.retest_shares())
    }

    pub(crate) fn has_had_a_bad_figure(&self) -> bool {
        let mut shares = self.sightings.iter().copied().chain(self.retests.iter().filter_map(Look::share));
        self.earlier_lapses > 0 || shares.any(|share| self.scale.is_slow(share))
    }

    pub(crate) fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.retests.iter().filter_map(|look| match look {
            Look::Failed(failure) => Some(failure),
            Look::Measured { .. } | Look::Void => None,
        })
    }

    /// Returns the retests as the result lists them.
    pub(crate) fn listed(&self) -> Vec<Retest> {
        let listed = |look: &Look| match *look {
            Look::Measured { speed, reference } => Retest {
                outcome: if self.scale.is_slow(speed / reference) {
                    RetestOutcome::Slow
                } else {
                    RetestOutcome::Good
                },
                figure: Some(self.metric.value(speed)),
                reference: Some(self.metric.value(reference)),
            },
            Look::Failed(_) => Retest { outcome: RetestOutcome::Trouble, figure: None, reference: None },
            Look::Void => Retest { outcome: RetestOutcome::Void, figure: None, reference: None },
        };
        self.retests.iter().map(listed).collect()
    }
}
