//! One suspect's retests, and when they are enough.

use fleetramp_model::timeline::{Retest, RetestOutcome, Verdict};

use super::{Case, Limit, Part};
use crate::reading::{Observed, Trouble};
use crate::stats::mean;

pub const TRIALS: usize = 3;
const NEEDED: usize = 2;
/// Trials that say nothing, because a partner or a worker failed, are made up for this often.
const SPARE_PASSES: usize = 1;
/// On a fleet so noisy that two strikes in three could be chance.
pub const MOST_PASSES: usize = 6;
/// The healthy parts that a search may be expected to blame by chance.
const MOST_BY_CHANCE: f64 = 0.001;
/// A CPU that is merely slow fails only under this share of its reference, in all three trials.
pub const CPU_FAILS_UNDER: f64 = 0.5;

#[derive(Debug, Clone, PartialEq)]
pub enum Strike {
    Slow { figure: f64, reference: f64 },
    Trouble(Trouble),
}

impl Strike {
    pub(super) fn is_grave(&self) -> bool {
        match self {
            Self::Slow { figure, reference } => *figure < CPU_FAILS_UNDER * reference,
            Self::Trouble(_) => true,
        }
    }
}

/// How often a healthy part's figure is slow on this fleet, and how many of them are on trial.
#[derive(Debug, Clone, Copy, Default)]
pub struct Chance {
    pub rate: f64,
    pub innocents: usize,
}

impl Chance {
    /// How many of them would get this many strikes or more, by the binomial's leading term.
    fn expected(self, strikes: usize, trials: usize) -> f64 {
        let ways: f64 = (0..strikes).map(|turn| (trials - turn) as f64 / (turn + 1) as f64).product();
        self.innocents as f64 * ways * self.rate.min(1.0).powi(strikes as i32)
    }
}

#[derive(Debug, Clone)]
pub struct Hearing {
    pub case: Case,
    pub strikes: Vec<Strike>,
    pub passed: usize,
    /// Those that said nothing too.
    pub retests: Vec<Retest>,
}

impl Hearing {
    pub fn trials(&self) -> usize {
        self.strikes.len() + self.passed
    }

    /// Whether the suspect's switch or uplink would have given the same evidence.
    pub fn may_be_its_leaf(&self) -> bool {
        let is_own = |strike: &Strike| matches!(strike, Strike::Trouble(trouble) if trouble.origin.is_some());
        self.case.leaves_its_leaf && !self.strikes.iter().all(is_own)
    }

    pub(super) fn hear(&mut self, judged: &[&Observed], control: &[&Observed]) {
        let limit = self.case.yardstick.map_or(Limit::Dedicated, |yardstick| yardstick.limit);
        let figure = |trials: &[&Observed]| {
            let mut figures = trials.iter().map(|trial| limit.figure(trial)).collect::<Option<Vec<_>>>()?;
            figures.sort_by(f64::total_cmp);
            // A slow switch leaves no pair at full speed, and a few slow ports do.
            if let Part::Switch { .. } = self.case.part {
                figures.get(figures.len() * 3 / 4).copied()
            } else {
                mean(&figures)
            }
        };
        let troubles: Vec<_> = judged.iter().filter_map(|trial| trial.trouble()).collect();
        let yardstick =
            self.case.yardstick.map(|yardstick| yardstick.at_most(figure(control).unwrap_or(f64::MAX)));
        let outcome = match (troubles.first(), figure(judged)) {
            (Some(&trouble), _) => {
                let is_anothers = trouble.origin.as_ref().is_some_and(|rank| match &self.case.part {
                    Part::Device(_, device) => rank.device != Some(*device),
                    part => !part.nodes().contains(&rank.node),
                });
                // Trouble that healthy parts are not seen to be spared may be ours, or the whole site's.
                if figure(control).is_some() && !is_anothers && 2 * troubles.len() > judged.len() {
                    self.strikes.push(Strike::Trouble(trouble.clone()));
                    RetestOutcome::Trouble
                } else {
                    RetestOutcome::Void
                }
            }
            (None, None) => RetestOutcome::Void,
            (None, Some(own)) => match yardstick.and_then(|yardstick| yardstick.shortfall(own)) {
                Some(_) if figure(control).is_none() => RetestOutcome::Void,
                Some(strike) => {
                    self.strikes.push(strike);
                    RetestOutcome::Slow
                }
                None => {
                    self.passed += 1;
                    RetestOutcome::Good
                }
            },
        };
        let reference = yardstick.map(|yardstick| yardstick.reference.value);
        self.retests.push(Retest { outcome, figure: figure(judged), reference });
    }

    /// `is_explained` if another suspect of its first figure has a strike.
    pub(super) fn verdict(&self, is_explained: bool, chance: Chance) -> Option<Verdict> {
        let (strikes, out_of_passes) = (self.strikes.len(), self.retests.len() >= TRIALS + SPARE_PASSES);
        match self.case.unanimous {
            Some(_) if self.passed > 0 => return Some(Verdict::Cleared),
            Some(needed) if strikes < needed => return out_of_passes.then_some(Verdict::Unresolved),
            _ => {}
        }
        if strikes < NEEDED {
            let enough =
                if strikes == 0 && (self.case.is_slight || is_explained) { 1 } else { TRIALS - NEEDED + 1 };
            return if self.passed >= enough {
                Some(Verdict::Cleared)
            } else {
                out_of_passes.then_some(Verdict::Unresolved)
            };
        }
        if self.strikes.iter().filter(|strike| matches!(strike, Strike::Trouble(_))).count() >= NEEDED {
            return Some(Verdict::Confirmed);
        }
        let always_grave = self.passed == 0 && self.strikes.iter().all(Strike::is_grave);
        match self.case.yardstick.map(|yardstick| yardstick.limit) {
            Some(Limit::Cpu) if always_grave && strikes >= TRIALS => Some(Verdict::Confirmed),
            Some(Limit::Cpu) => (!always_grave || out_of_passes).then_some(Verdict::MerelySlow),
            _ if self.passed > strikes => Some(Verdict::Cleared),
            _ if chance.expected(strikes, self.trials()) <= MOST_BY_CHANCE => Some(Verdict::Confirmed),
            _ => (self.retests.len() >= MOST_PASSES).then_some(Verdict::Unresolved),
        }
    }
}
