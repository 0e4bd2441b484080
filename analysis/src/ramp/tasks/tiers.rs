//! Loading one tier of the fabric, one round at a time.

use std::time::Duration;

use crate::locate::TierSearch;
use crate::ramp::state::RampState;
use crate::ramp::task::{FollowUps, Task};
use crate::schedule::RoundQueue;

#[derive(Debug)]
pub(super) struct TierRounds {
    pub search: TierSearch,
    pub window: Duration,
}

impl Task for TierRounds {
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        let trials = self.search.start_round(&state.fleet, &state.evidence);
        RoundQueue::at_once(&state.fleet, &self.search.label(), self.window, trials)
    }

    fn finish(mut self: Box<Self>, done: RoundQueue, state: &mut RampState) -> FollowUps {
        let Some(results) = done.results().first() else {
            state.tiers.extend(self.search.figures(&state.fleet, &state.uplinks));
            self.search.report(&state.fleet, &mut state.evidence);
            return Vec::new();
        };
        self.search.finish_round(results);
        vec![self]
    }
}
