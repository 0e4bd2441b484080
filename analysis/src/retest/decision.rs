//! When a suspect has had enough retests, and what they amount to.

use fleetramp_model::timeline::Verdict;

use super::record::RetestRecord;
use crate::judge::confirmation::{
    BAD_TRIALS_TO_CONFIRM, Consequence, LAPSES_TO_CONFIRM, MOST_TRIALS, MOST_TRIALS_AFTER_LAPSES, TRIALS,
    TRIALS_AFTER_A_LAPSE,
};
use crate::judge::{Chance, SEVERE_UNDER_SHARE};

/// A retest gives no result when a partner or a worker fails. This many such retests are made up for.
const SPARE_TRIALS: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ruling {
    /// The part was bad in most of its retests.
    Lasting,
    /// It was good at times, and had more lapses than chance would give any part.
    ComesAndGoes,
    /// It stayed slow, but it is CPU-bound and another user may be the cause.
    MerelySlow,
    /// It stayed low, and too close to the margin to be either blamed or cleared.
    NearMargin,
    /// It had deep lapses, and too few of them to be blamed.
    Lapsed,
    /// Its retests gave no result, or too few.
    Unanswered,
    Cleared,
}

impl Ruling {
    pub(crate) fn verdict(self) -> Verdict {
        match self {
            Self::Lasting | Self::ComesAndGoes => Verdict::Confirmed,
            Self::MerelySlow => Verdict::MerelySlow,
            Self::NearMargin | Self::Lapsed | Self::Unanswered => Verdict::Unresolved,
            Self::Cleared => Verdict::Cleared,
        }
    }

    pub(crate) fn is_confirmed(self) -> bool {
        self.verdict() == Verdict::Confirmed
    }
}

/// A suspect whose retests are over.
#[derive(Debug, Clone)]
pub(crate) struct Decided {
    pub record: RetestRecord,
    pub ruling: Ruling,
}

impl Decided {
    /// Says whether there is anything to tell of it. There is not of a part that only had a second look.
    pub(crate) fn was_ever_bad(&self) -> bool {
        self.ruling != Ruling::Cleared || self.record.has_had_a_bad_figure()
    }
}

/// How long a part that has had a lapse is retested for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Patience {
    Usual,
    /// `--for` still has time left, so the retests go on.
    Watching,
}

/// Returns the ruling on a suspect, or `None` if it needs another retest.
pub(crate) fn decide(record: &RetestRecord, chance: Chance, patience: Patience) -> Option<Ruling> {
    // Noise can make a trial slow, but it cannot make one fail.
    if record.failures().count() >= BAD_TRIALS_TO_CONFIRM {
        return Some(Ruling::Lasting);
    }
    let ruling = match Consequence::of(record.bottleneck) {
        Consequence::Fail => on_dedicated_hardware(record, chance, patience),
        Consequence::FailIfSevere | Consequence::Warn => on_shared_cores(record),
    };
    let answered = record.retest_shares().len();
    let is_out_of_trials = record.spell().len() - answered > SPARE_TRIALS + answered;
    ruling.or(is_out_of_trials.then_some(Ruling::Unanswered))
}

fn on_dedicated_hardware(record: &RetestRecord, chance: Chance, patience: Patience) -> Option<Ruling> {
    let (scale, retests, shares) = (record.scale, record.retest_shares(), record.shares());
    let (bad, lapses) = (record.bad_count(), record.lapse_count());
    let good = retests.len() - bad;
    // Two slow retests may be freaks, unless both are far beyond the margin, or are lapses of the same depth.
    let are_two_enough = match retests[..] {
        [one, other] if scale.are_alike(one, other) => scale.is_lapse(one.max(other)),
        [one, other] => scale.is_deep_lapse(one.max(other)),
        _ => false,
    };
    if (bad >= TRIALS || are_two_enough)
        && bad > good
        && scale.are_slow_beyond_doubt(&retests)
        && !chance.could_explain(bad, retests.len())
    {
        return Some(Ruling::Lasting);
    }
    let is_beyond_chance = !chance.could_explain_lapses(lapses, record.all().len());
    if lapses >= LAPSES_TO_CONFIRM && good > 0 && record.all().len() >= TRIALS && is_beyond_chance {
        return Some(Ruling::ComesAndGoes);
    }

    let has_deep_lapse = shares.iter().any(|&share| scale.is_deep_lapse(share));
    let is_followed_up = has_deep_lapse && (lapses > 1 || !chance.is_noisy());
    let is_low = scale.are_low(&shares);
    let was_slow = record.sightings().iter().all(|&share| scale.stands_out(share));
    let wanted = if is_followed_up && patience == Patience::Watching {
        usize::MAX
    } else if is_followed_up && lapses > 1 {
        MOST_TRIALS_AFTER_LAPSES
    } else if is_low || (bad >= good && was_slow) {
        MOST_TRIALS
    } else if is_followed_up {
        TRIALS_AFTER_A_LAPSE
    } else if lapses > 0 || bad > 0 || (was_slow && retests.iter().any(|&share| scale.stands_out(share))) {
        2
    } else {
        1
    };
    if retests.len() < wanted {
        None
    } else if is_followed_up
        && lapses > 1
        && (!chance.makes_lapses_usual(lapses, record.all().len()) || 4 * lapses > retests.len())
    {
        Some(Ruling::Lapsed)
    } else if is_low {
        Some(Ruling::NearMargin)
    } else {
        Some(Ruling::Cleared)
    }
}

/// Other programs come and go on a CPU, so its lapses mean nothing. Two of three retests decide.
fn on_shared_cores(record: &RetestRecord) -> Option<Ruling> {
    let (retests, bad) = (record.retest_shares(), record.bad_count());
    if bad < BAD_TRIALS_TO_CONFIRM {
        let good_to_clear =
            if bad == 0 && record.lapse_count() == 0 { 1 } else { TRIALS - BAD_TRIALS_TO_CONFIRM + 1 };
        return (retests.len() - bad >= good_to_clear).then_some(Ruling::Cleared);
    }
    if retests.iter().any(|&share| share >= SEVERE_UNDER_SHARE) {
        return Some(Ruling::MerelySlow);
    }
    (bad >= TRIALS).then_some(Ruling::Lasting)
}
