//! When a suspect has had enough retests, and what they amount to.

use fleetramp_model::timeline::Verdict;

use super::record::{BadRetest, RetestRecord};
use super::suspect::Vote;
use crate::judge::Shortfall;
use crate::judge::confirmation::{BAD_TRIALS_TO_CONFIRM, Consequence, FalseAlarms, MOST_TRIALS, TRIALS};

/// A retest gives no result when a partner or a worker fails. This many such retests are made up for.
const SPARE_TRIALS: usize = 1;

/// Returns the verdict on a suspect, or `None` if it needs another retest. `is_explained` says that another
/// part of its first bad trial has been bad again.
pub(super) fn decide(
    record: &RetestRecord,
    is_explained: bool,
    false_alarms: FalseAlarms,
) -> Option<Verdict> {
    let (bad, good) = (record.bad().len(), record.good_count());
    let is_out_of_trials = record.all().len() >= TRIALS + SPARE_TRIALS;

    if let Vote::Unanimous { bad_retests } = record.suspect.vote {
        if good > 0 {
            return Some(Verdict::Cleared);
        }
        if bad < bad_retests {
            return is_out_of_trials.then_some(Verdict::Unresolved);
        }
    }
    if bad < BAD_TRIALS_TO_CONFIRM {
        // One good retest clears a part that was only slightly slow, or whose partner was the slow one.
        let is_weak_suspicion =
            bad == 0 && (record.suspect.first_shortfall == Shortfall::Slight || is_explained);
        let good_to_clear = if is_weak_suspicion { 1 } else { TRIALS - BAD_TRIALS_TO_CONFIRM + 1 };
        if good >= good_to_clear {
            return Some(Verdict::Cleared);
        }
        return is_out_of_trials.then_some(Verdict::Unresolved);
    }
    // Noise can make a trial slow, but it cannot make one fail.
    if record.bad().iter().filter_map(BadRetest::failure).count() >= BAD_TRIALS_TO_CONFIRM {
        return Some(Verdict::Confirmed);
    }

    let is_always_severe = good == 0 && record.bad().iter().all(BadRetest::is_severe);
    match Consequence::of(record.suspect.bottleneck()) {
        Consequence::Fail if good > bad => Some(Verdict::Cleared),
        Consequence::Fail if !false_alarms.could_explain(bad, record.conclusive_count()) => {
            Some(Verdict::Confirmed)
        }
        Consequence::Fail => (record.all().len() >= MOST_TRIALS).then_some(Verdict::Unresolved),
        Consequence::FailIfSevere if is_always_severe && bad >= TRIALS => Some(Verdict::Confirmed),
        Consequence::FailIfSevere if is_always_severe && !is_out_of_trials => None,
        Consequence::FailIfSevere | Consequence::Warn => Some(Verdict::MerelySlow),
    }
}
