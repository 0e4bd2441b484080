//! How much evidence it takes to fail a part.
//!
//! | Evidence | What confirms it |
//! |---|---|
//! | A wrong result of our own kernels, a GPU's report of its own fault, a rank that outlives SIGKILL | It needs no second look |
//! | A wrong product of a GPU's library | Another in a fresh process, unless most like GPUs are wrong too |
//! | A figure below its peers', or a failed trial | Two of three retests beside healthy parts, and more near the margin or on a noisy fleet |
//! | A part that is slow at times | Three lapses or more, and more than chance would give any part |
//! | A figure below the baseline | Three trials in a row, since no healthy part can serve as a control |
//! | A figure far below the published one | One retest that agrees. An imported log needs none |
//! | A GPU that hangs in a check | A second hang in a fresh process |
//! | What fails a check before any load | A second look |

use fleetramp_model::measurement::Bottleneck;

/// A suspect gets this many trials.
pub(crate) const TRIALS: usize = 3;
/// It is confirmed once it has been bad in this many of them.
pub(crate) const BAD_TRIALS_TO_CONFIRM: usize = 2;
/// A suspect that had one deep lapse gets this many.
pub(crate) const TRIALS_AFTER_A_LAPSE: usize = 4;
/// One near the margin, or on a noisy fleet, gets up to this many.
pub(crate) const MOST_TRIALS: usize = 6;
/// One that has had two lapses gets up to this many.
pub(crate) const MOST_TRIALS_AFTER_LAPSES: usize = 20;
/// A part that is good at times is blamed only after this many lapses, and more where they could be chance.
pub(crate) const LAPSES_TO_CONFIRM: usize = 3;
/// It takes this many faster parts to show what all should do.
pub(crate) const FASTER_PARTS_FOR_A_REFERENCE: usize = 3;
/// A GPU is blamed for its library's products once they have been wrong in this many trials.
pub(crate) const WRONG_TRIALS_TO_CONFIRM: usize = 2;

/// Says whether so many like parts have a fault that the cause is likelier to be something that they share.
pub(crate) fn is_shared_by_most(faulty: usize, all: usize) -> bool {
    faulty > 1 && 2 * faulty > all
}

/// Says whether the parts that are well outnumber the others, and so show what is usual.
pub(crate) fn has_a_healthy_majority(faulty: usize, all: usize) -> bool {
    2 * faulty < all
}

/// What being slow again and again leads to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Consequence {
    Fail,
    /// Another user of the cores or of the port may be the cause. The part fails only if it is severely slow in every trial.
    FailIfSevere,
    /// A healthy part can be this slow by design, so no retest could tell more.
    Warn,
}

impl Consequence {
    pub(crate) fn of(bottleneck: Bottleneck) -> Self {
        match bottleneck {
            Bottleneck::Dedicated | Bottleneck::LinkOnSharedCores | Bottleneck::SharedLink => Self::Fail,
            Bottleneck::CpuBoundLink | Bottleneck::Cpu | Bottleneck::Port | Bottleneck::HostMemory => {
                Self::FailIfSevere
            }
            Bottleneck::HostLink | Bottleneck::Distance => Self::Warn,
        }
    }
}
