//! A fall in a soak, and the conditions under which it is looked for again.

use std::time::Duration;

use fleetramp_model::finding::Status;
use fleetramp_model::units::show_duration;

use super::series::Course;

/// Hardware has heated through by then, and a search takes several such rounds.
const LONGEST_RETEST: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone)]
pub(super) struct Fall {
    /// This is a sentence without its full stop, as in "n3/gpu1 fell to 70% of its start, 12 min into the
    /// soak".
    pub what: String,
    pub course: Course,
    /// The run gets this status if no search explains the fall.
    pub status: Status,
}

impl Fall {
    /// `of` names what the part is held against.
    pub(super) fn new(name: &str, kept_pct: f64, of: &str, course: Course, status: Status) -> Self {
        let when = match (course.onset.is_zero(), course.longest_pause.is_zero()) {
            (true, true) => "in the soak".into(),
            (true, false) => "again and again in the soak".into(),
            (false, true) => format!("{} into the soak", show_duration(course.onset)),
            (false, false) => format!("again and again from {} into the soak", show_duration(course.onset)),
        };
        Self { what: format!("{name} fell to {kept_pct:.0}% of {of}, {when}"), course, status }
    }
}

/// The load before a retest's window, and the window.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Conditions {
    pub warm_up: Duration,
    pub window: Duration,
}

impl Conditions {
    /// Returns the conditions of any other retest.
    pub(super) fn usual(window: Duration) -> Self {
        Self { warm_up: Duration::ZERO, window }
    }

    /// Returns the conditions for a failure, of which it is not known when it came.
    pub(super) fn whole(turn: Duration, usual: Duration) -> Self {
        Self::usual(turn.min(LONGEST_RETEST).max(usual))
    }

    /// Returns conditions that repeat all these falls. The warm-up lasts until the latest had set in, so that
    /// the good time before it does not thin it out. The window holds two of any fall that came and went.
    pub(super) fn repeating<'a>(
        falls: impl Iterator<Item = &'a Fall>,
        turn: Duration,
        usual: Duration,
    ) -> Self {
        let (mut warm_up, mut window) = (Duration::ZERO, usual);
        for Fall { course, .. } in falls {
            if !course.onset.is_zero() {
                warm_up = warm_up.max(course.onset + course.stretch);
            }
            let period = course.stretch + course.longest_pause;
            window = window.max(if course.longest_pause.is_zero() { period } else { 2 * period });
        }
        // A worker's `max_trial` is only known to allow for the soak's own length.
        let longest = Self::whole(turn, usual).window;
        let window = window.min(longest);
        Self { warm_up: warm_up.min(longest - window), window }
    }
}
