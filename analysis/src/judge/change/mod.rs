//! Whether a figure has changed between two runs by more than its noise.
//!
//! A change is the logarithm of a ratio of speeds, so that a loss and the gain that undoes it are equally
//! large. It counts when it is beyond its margin, and also beyond what noise would give any one of the many
//! figures that get the chance.

mod noise;

use fleetramp_model::comparison::Trend;
use fleetramp_model::measurement::Bottleneck;
use fleetramp_model::plan::Thresholds;
use fleetramp_model::stats::median;
use fleetramp_model::sweep::Goal;

pub(crate) use self::noise::{LEAST_PARTS, Noise};
use super::{Judge, Threshold};

/// Normal noise may give this share of comparisons a figure that is worse, however many figures they have.
pub(crate) const FALSE_ALARM_PCT: f64 = 0.5;
/// The room's temperature may move a whole healthy fleet by this much from one run to the next.
const DRIFT_PCT: f64 = 2.0;
/// A sum over this many GPUs is steadier than one GPU, so it gets a narrower margin.
const MANY_GPUS: usize = 8;
const MANY_GPUS_MARGIN_PCT: f64 = 3.0;
/// The median of normal figures is as noisy as the mean of this share of them.
const EFFICIENCY_OF_A_MEDIAN: f64 = 0.63;
/// A comparison says so if noise makes a least change more than this many margins wide.
const COARSE_FROM_MARGINS: f64 = 2.5;
/// Noise has long tails if more than this share of the single trials were flukes, and at least two were.
const MOST_FLUKES_PCT: f64 = 1.0;
/// An arm of a sweep has to differ by this much, however narrow its confidence interval is.
pub(crate) const ARM_MARGIN_PCT: f64 = 2.0;

/// The chance of a false alarm that some figures may use between them.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Chance(f64);

impl Chance {
    pub(crate) const OF_A_COMPARISON: Self = Self(FALSE_ALARM_PCT / 100.0);

    /// Splits the chance evenly. By Bonferroni's inequality, the whole then holds however the shares depend
    /// on each other.
    pub(crate) fn shared_by(self, count: usize) -> Self {
        Self(self.0 / count.max(1) as f64)
    }
}

/// What the noise of single trials is like, beyond its standard deviation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tails {
    Normal,
    Long,
}

impl Tails {
    pub(crate) fn of(flukes: usize, trials: usize) -> Self {
        if flukes > 1 && 100.0 * flukes as f64 > MOST_FLUKES_PCT * trials as f64 {
            Self::Long
        } else {
            Self::Normal
        }
    }
}

/// The least change of a figure that counts.
#[derive(Debug, Clone, Copy)]
pub(crate) struct LeastChange {
    margin_pct: f64,
    /// Noise and drift may lower the logarithm of the speed by this much.
    loss: f64,
    gain: f64,
}

impl LeastChange {
    fn either_way(margin_pct: f64, reach: f64) -> Self {
        Self { margin_pct, loss: reach, gain: reach }
    }

    /// Returns the least change of one part among like parts, whose own changes are given.
    ///
    /// What they all share is no news about one of them, so it is allowed for. That stops once the shared
    /// change is so large that most parts show it by themselves, and each is then listed.
    pub(crate) fn of_a_part(margin_pct: f64, noise: Option<Noise>, chance: Chance, peers: &[f64]) -> Self {
        let alone = Self::either_way(margin_pct, noise.map_or(0.0, |noise| noise.reach(chance.0)));
        let shared = median(peers).filter(|_| peers.len() >= LEAST_PARTS).unwrap_or(0.0);
        if alone.trend(100.0 * shared.exp_m1(), Goal::Max) != Trend::Same {
            return alone;
        }
        Self { margin_pct, loss: alone.loss + (-shared).max(0.0), gain: alone.gain + shared.max(0.0) }
    }

    /// Returns the least change of a figure that stands for many parts, and so drifts with the fleet.
    pub(crate) fn of_a_whole(margin_pct: f64, noise: Option<Noise>, chance: Chance) -> Self {
        Self::either_way(margin_pct, DRIFT_PCT / 100.0 + noise.map_or(0.0, |noise| noise.reach(chance.0)))
    }

    /// Returns the least change of the median of this many parts, each of which has this noise.
    pub(crate) fn of_a_median(margin_pct: f64, noise: Option<Noise>, chance: Chance, parts: usize) -> Self {
        let as_a_mean_of = (EFFICIENCY_OF_A_MEDIAN * parts as f64).max(1.0);
        Self::of_a_whole(margin_pct, noise.map(|noise| noise.of_a_mean(as_a_mean_of)), chance)
    }

    /// Returns the least change of an arm's mean. Two means differ when their intervals do not overlap.
    pub(crate) fn of_an_arm(before: f64, half_widths: [f64; 2]) -> Self {
        Self::either_way(ARM_MARGIN_PCT.max(100.0 * (half_widths[0] + half_widths[1]) / before.abs()), 0.0)
    }

    /// Allows for the tails of a single trial. Where they are long, it may be a margin above its peers' in one
    /// run and a margin below in the other, and be a fluke in neither.
    pub(crate) fn with_tails(self, tails: Tails) -> Self {
        let reach = match tails {
            Tails::Normal => 0.0,
            // The wide margins of shared hardware allow for long tails already.
            Tails::Long => {
                2.0 * (self.margin_pct.min(Thresholds::default().least_effect_pct) / 100.0).atanh()
            }
        };
        Self { loss: self.loss.max(reach), gain: self.gain.max(reach), ..self }
    }

    /// Allows for a link that carried this many times as many flows in the later run. If the link is what
    /// limits them, each then gets that much less with no fault at all.
    pub(crate) fn under_another_load(self, ratio: f64) -> Self {
        let margin = self.margin_pct / 100.0;
        if ratio > 1.0 {
            Self { loss: self.loss.max(-(-margin).ln_1p()) + ratio.ln(), ..self }
        } else if ratio < 1.0 {
            Self { gain: self.gain.max(margin.ln_1p()) - ratio.ln(), ..self }
        } else {
            self
        }
    }

    /// Leaves only the margin in a direction that a run's retests have confirmed, where chance is ruled out.
    pub(crate) fn where_confirmed(self, trend: Trend) -> Self {
        match trend {
            Trend::Worse => Self { loss: 0.0, ..self },
            Trend::Better => Self { gain: 0.0, ..self },
            Trend::Same => self,
        }
    }

    /// Returns the least change in percent of a value, in the direction in which that value has moved.
    pub(crate) fn pct(self, change_pct: f64, goal: Goal) -> f64 {
        let reach = if change_pct * goal.sign() > 0.0 { self.gain } else { self.loss };
        self.margin_pct.max(100.0 * reach.copysign(change_pct).exp_m1().abs())
    }

    pub(crate) fn trend(self, change_pct: f64, goal: Goal) -> Trend {
        if change_pct.abs() <= self.pct(change_pct, goal) {
            Trend::Same
        } else if change_pct * goal.sign() > 0.0 {
            Trend::Better
        } else {
            Trend::Worse
        }
    }

    /// Returns the least loss of speed that counts, if noise has made that far wider than the margin.
    pub(crate) fn coarse_loss_pct(self) -> Option<f64> {
        Some(self.pct(-1.0, Goal::Max)).filter(|&pct| pct > COARSE_FROM_MARGINS * self.margin_pct)
    }
}

impl Judge {
    /// Says whether a figure is more than a margin above the median of its peers'.
    pub(crate) fn is_oddly_fast(self, speed: f64, median_speed: f64, bottleneck: Bottleneck) -> bool {
        speed > median_speed * (1.0 + self.margin_pct(bottleneck) / 100.0)
    }

    /// Returns the margin of a step's compute. It is narrow where that is a sum over many GPUs, in a class
    /// with enough nodes that one node's temperature does not move it.
    pub(crate) fn margin_of_a_sum_pct(self, bottleneck: Bottleneck, devices: usize, nodes: usize) -> f64 {
        let margin_pct = self.margin_pct(bottleneck);
        let is_steady = bottleneck == Bottleneck::Dedicated && devices >= MANY_GPUS && nodes >= LEAST_PARTS;
        if is_steady { margin_pct.min(MANY_GPUS_MARGIN_PCT) } else { margin_pct }
    }
}

impl Threshold {
    /// Says whether a figure has fallen at least half of the way from the reference to being slow.
    pub(crate) fn is_half_used_by(self, figure: f64) -> bool {
        self.is_slow(2.0 * figure - self.reference())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The changes alternate between this much above and below `shared`.
    fn changes(shared: f64, deviation: f64) -> Vec<f64> {
        (0..1000).map(|part| shared + if part % 2 == 0 { deviation } else { -deviation }).collect()
    }

    fn trend_of_a_part(shared: f64, change_pct: f64) -> Trend {
        let peers = changes(shared, 0.02);
        let chance = Chance::OF_A_COMPARISON.shared_by(peers.len());
        LeastChange::of_a_part(8.0, Noise::of(&peers, 8.0), chance, &peers).trend(change_pct, Goal::Max)
    }

    #[test]
    fn what_all_parts_share_is_held_against_none_until_each_shows_it() {
        assert_eq!(trend_of_a_part(0.0, -11.0), Trend::Worse);
        assert_eq!(trend_of_a_part(-0.05, -11.0), Trend::Same);
        assert_eq!(trend_of_a_part(-0.2, -11.0), Trend::Worse);
        assert_eq!(trend_of_a_part(0.05, -5.0), Trend::Same, "a gain of the others is no loss of its own");
    }

    #[test]
    fn a_longer_time_is_worse() {
        let least = LeastChange::either_way(8.0, 2f64.ln());
        let trends = [-51.0, -49.0, 99.0, 101.0].map(|change_pct| least.trend(change_pct, Goal::Min));
        assert_eq!(trends, [Trend::Better, Trend::Same, Trend::Same, Trend::Worse]);
    }
}
