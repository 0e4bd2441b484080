//! The search among the cables, one round at a time.

use std::time::Duration;

use crate::evidence::Evidence;
use crate::fleet::Fleet;
use crate::locate::CableSearch;
use crate::ramp::state::RampState;
use crate::ramp::task::{FollowUps, Task};
use crate::schedule::RoundQueue;

#[derive(Debug)]
pub(super) struct CableRounds {
    pub search: CableSearch,
    pub window: Duration,
}

impl Task for CableRounds {
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        let trials = self.search.start_round(&state.fleet, |node| state.is_out(node));
        let label = format!("pairs across every cable, pass {}", self.search.rounds_done() + 1);
        RoundQueue::at_once(&state.fleet, &label, self.window, trials)
    }

    fn finish(mut self: Box<Self>, done: RoundQueue, state: &mut RampState) -> FollowUps {
        let Some(results) = done.results().first() else {
            self.search.report(&state.fleet, &mut state.evidence);
            return Vec::new();
        };
        self.search.finish_round(&state.fleet, results);
        vec![self]
    }

    fn report_so_far(&self, fleet: &Fleet, evidence: &mut Evidence) {
        self.search.report(fleet, evidence);
    }
}
