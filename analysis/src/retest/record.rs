//! One suspect's retests so far, and what each of them showed.

use fleetramp_model::stats::mean;
use fleetramp_model::timeline::{Retest, RetestOutcome};

use super::suspect::{Part, Suspect, Test};
use crate::judge::Shortfall;
use crate::trial_result::{Failure, TrialResult};

/// A retest that counts against the suspect.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum BadRetest {
    Slow { speed: f64, reference: f64, shortfall: Shortfall },
    Failed(Failure),
}

impl BadRetest {
    pub(crate) fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Failed(failure) => Some(failure),
            Self::Slow { .. } => None,
        }
    }

    pub(crate) fn is_severe(&self) -> bool {
        match self {
            Self::Slow { shortfall, .. } => *shortfall == Shortfall::Severe,
            Self::Failed(_) => true,
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct RetestRecord {
    pub suspect: Suspect,
    bad: Vec<BadRetest>,
    good_count: usize,
    /// This has every retest so far, including those that gave no result.
    all: Vec<Retest>,
}

impl RetestRecord {
    pub(crate) fn new(suspect: Suspect) -> Self {
        Self { suspect, bad: Vec::new(), good_count: 0, all: Vec::new() }
    }

    pub(crate) fn bad(&self) -> &[BadRetest] {
        &self.bad
    }

    pub(crate) fn good_count(&self) -> usize {
        self.good_count
    }

    pub(crate) fn all(&self) -> &[Retest] {
        &self.all
    }

    /// Returns the number of retests that were either good or bad.
    pub(crate) fn conclusive_count(&self) -> usize {
        self.bad.len() + self.good_count
    }

    pub(crate) fn next_test(&self) -> &Test {
        &self.suspect.tests[self.all.len() % self.suspect.tests.len()]
    }

    /// Says whether a fault of the suspect's switch or uplink would have given the same retests. That is so
    /// if they crossed the uplink, unless every bad one was a failure of the suspect's own rank.
    pub(crate) fn could_be_its_leaf(&self) -> bool {
        let is_own_failure = |bad: &BadRetest| bad.failure().is_some_and(|failure| failure.origin.is_some());
        self.suspect.crosses_uplink && !self.bad.iter().all(is_own_failure)
    }

    /// Records one retest, from the results of the suspect's trials and of the control's.
    ///
    /// A retest is bad only if the control ran. Otherwise the cause may be ours or the whole site's. The
    /// reference is lowered to the control's figure, so that a slowdown of the whole fleet blames nobody.
    pub(crate) fn add(&mut self, results: &[&TrialResult], control_results: &[&TrialResult]) {
        let (speed, control_speed) = (self.combined_speed(results), self.combined_speed(control_results));
        let threshold = self.suspect.threshold.map(|threshold| threshold.lowered_to(control_speed));
        let slow = speed.zip(threshold).and_then(|(speed, threshold)| {
            Some(BadRetest::Slow {
                speed,
                reference: threshold.reference(),
                shortfall: threshold.shortfall(speed)?,
            })
        });

        let outcome = match self.own_failure(results).or(slow) {
            Some(bad) if control_speed.is_some() => {
                let outcome =
                    if bad.failure().is_some() { RetestOutcome::Trouble } else { RetestOutcome::Slow };
                self.bad.push(bad);
                outcome
            }
            None if speed.is_some() => {
                self.good_count += 1;
                RetestOutcome::Good
            }
            Some(_) | None => RetestOutcome::Void,
        };
        let metric = self.suspect.metric;
        self.all.push(Retest {
            outcome,
            figure: speed.map(|speed| metric.value(speed)),
            reference: threshold.map(|threshold| metric.value(threshold.reference())),
        });
    }

    /// Returns the failure of a retest if it counts against the suspect. Most of the trials must have failed,
    /// and the failure must not be known to come from a partner.
    fn own_failure(&self, results: &[&TrialResult]) -> Option<BadRetest> {
        let failures: Vec<_> = results.iter().filter_map(|result| result.failure()).collect();
        let first = *failures.first()?;
        let is_partners = first.origin.as_ref().is_some_and(|rank| {
            if let Part::Device(device) = &self.suspect.part {
                rank.device != Some(device.index)
            } else {
                !self.suspect.part.nodes().contains(&rank.node)
            }
        });
        (!is_partners && 2 * failures.len() > results.len()).then(|| BadRetest::Failed(first.clone()))
    }

    /// Combines the trials' figures into one, if each has a figure. It takes their mean, but for a switch
    /// their upper quartile: a slow switch leaves no pair at full speed, while a few slow ports do.
    fn combined_speed(&self, results: &[&TrialResult]) -> Option<f64> {
        let speeds =
            results.iter().map(|result| result.speed(self.suspect.metric, self.suspect.bottleneck()));
        let mut speeds = speeds.collect::<Option<Vec<_>>>()?;
        speeds.sort_by(f64::total_cmp);
        if self.suspect.part.switch_leaf().is_some() {
            speeds.get(speeds.len() * 3 / 4).copied()
        } else {
            mean(&speeds)
        }
    }
}
