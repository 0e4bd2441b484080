//! `locate --for`: while there is time, the nodes that no retest needs are measured again and again.

use std::time::Duration;

use fleetramp_model::outcome::RoundOutcome;
use fleetramp_model::round::Round;

use crate::fleet::{Class, Fleet};
use crate::locate::{RailGroup, Turn};
use crate::retest::Patience;

const ACTIVITIES: usize = 3;

/// What the free nodes do in one pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Activity {
    Links(Turn),
    /// All their devices run the class's workload with this number, counted round and round.
    Devices(usize),
}

#[derive(Debug, Default)]
pub(super) struct Watch {
    time_left: Duration,
    /// This much has passed since [`Self::take_time_spent`] was last called.
    time_spent: Duration,
    passes: usize,
    empty_passes: usize,
}

impl Watch {
    /// Gives one search its share of the time. Each class has one search for each group of its rails, or one if
    /// it has no links.
    pub(super) fn share_of_one_search(fleet: &Fleet) -> Self {
        let searches = |class: &Class| {
            if class.nodes.len() > 1 { RailGroup::covering_all_rails(fleet, class).len().max(1) } else { 1 }
        };
        let seconds =
            fleet.plan.look_for_s.unwrap_or(0.0) / fleet.classes.iter().map(searches).sum::<usize>() as f64;
        Self { time_left: Duration::try_from_secs_f64(seconds).unwrap_or_default(), ..Self::default() }
    }

    pub(super) fn patience(&self) -> Patience {
        if self.time_left.is_zero() { Patience::Usual } else { Patience::Watching }
    }

    /// Counts the round's time. A simulated round ends at once, so it counts for at least its window.
    pub(super) fn record(&mut self, round: &Round, outcome: &RoundOutcome) {
        let elapsed = Duration::try_from_secs_f64(outcome.elapsed_s).unwrap_or_default();
        let spent = elapsed.max(round.timing.warm_up + round.timing.window).min(self.time_left);
        self.time_left -= spent;
        self.time_spent += spent;
    }

    pub(super) fn take_time_spent(&mut self) -> Duration {
        std::mem::take(&mut self.time_spent)
    }

    /// Gives up the rest of the time once no activity has had anything to run, as when every node is out.
    pub(super) fn note_pass(&mut self, has_run: bool) {
        self.empty_passes = if has_run { 0 } else { self.empty_passes + 1 };
        if self.empty_passes >= ACTIVITIES {
            self.time_spent += std::mem::take(&mut self.time_left);
        }
    }

    /// Returns the activity of the next pass. The uplinks, the devices and the ports take turns.
    pub(super) fn next_activity(&mut self, class: &Class, has_links: bool) -> Activity {
        let (cycle, turn) = (self.passes / ACTIVITIES, self.passes % ACTIVITIES);
        self.passes += 1;
        match turn {
            _ if self.time_left.is_zero() => Activity::Links(Turn::Usual),
            _ if !has_links => Activity::Devices(self.passes),
            0 => Activity::Links(Turn::Across),
            1 if !class.device_workloads.is_empty() => Activity::Devices(cycle),
            _ => Activity::Links(Turn::Pairs),
        }
    }
}
