//! How much evidence it takes to fail a part.
//!
//! | Evidence | What confirms it |
//! |---|---|
//! | A wrong product, a GPU's report of its own fault, a rank that outlives SIGKILL | It needs no second look |
//! | A figure below its peers', or a failed trial | Two of three retests beside healthy parts, and more on a noisy fleet |
//! | A figure below the baseline | Three trials in a row, since no healthy part can serve as a control |
//! | A GPU that hangs in a check | A second hang in a fresh process |
//! | What fails a check before any load | A second look |

use fleetramp_model::measurement::Bottleneck;

/// A suspect gets this many trials.
pub(crate) const TRIALS: usize = 3;
/// It is confirmed once it has been bad in this many of them.
pub(crate) const BAD_TRIALS_TO_CONFIRM: usize = 2;
/// On a fleet so noisy that two bad trials in three could be chance, a suspect gets up to this many.
pub(crate) const MOST_TRIALS: usize = 6;
/// A search may be expected to blame this many healthy parts by chance.
const MOST_BLAMED_BY_CHANCE: f64 = 0.001;

/// What being slow again and again leads to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Consequence {
    Fail,
    /// Another user of the cores may be the cause. The part fails only if it is severely slow in every trial.
    FailIfSevere,
    /// A healthy part can be this slow by design, so no retest could tell more.
    Warn,
}

impl Consequence {
    pub(crate) fn of(bottleneck: Bottleneck) -> Self {
        match bottleneck {
            Bottleneck::Dedicated | Bottleneck::LinkOnSharedCores | Bottleneck::SharedLink => Self::Fail,
            Bottleneck::CpuBoundLink | Bottleneck::Cpu => Self::FailIfSevere,
            Bottleneck::HostLink => Self::Warn,
        }
    }
}

/// How often healthy parts have looked slow on this fleet.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct FalseAlarms {
    /// This is the chance that one figure of a healthy part is slow.
    pub rate: f64,
    /// This many suspects have turned out to be healthy.
    pub healthy_suspects: usize,
}

impl FalseAlarms {
    /// Says whether noise could have made one of the healthy suspects slow in `bad` of `trials` trials. The
    /// expected number of such suspects is taken from the leading term of the binomial distribution.
    pub(crate) fn could_explain(self, bad: usize, trials: usize) -> bool {
        let combinations: f64 =
            (0..bad).map(|chosen| (trials - chosen) as f64 / (chosen + 1) as f64).product();
        self.healthy_suspects as f64 * combinations * self.rate.min(1.0).powi(bad as i32)
            > MOST_BLAMED_BY_CHANCE
    }
}
