//! A task whose rounds all get a long warm-up, so that they are measured as hot as the soak was.

use std::time::Duration;

use fleetramp_model::outcome::RoundOutcome;
use fleetramp_model::round::{Round, Trial};

use crate::evidence::Evidence;
use crate::fleet::Fleet;
use crate::ramp::state::RampState;
use crate::ramp::task::{FollowUps, Task};
use crate::schedule::RoundQueue;

#[derive(Debug)]
struct Heated {
    task: Box<dyn Task>,
    warm_up: Duration,
}

/// Gives the warm-up to these tasks, and to all that follow from them.
pub(super) fn heated(tasks: FollowUps, warm_up: Duration) -> FollowUps {
    tasks.into_iter().map(|task| Box::new(Heated { task, warm_up }) as Box<dyn Task>).collect()
}

impl Task for Heated {
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        let mut rounds = self.task.rounds(state);
        for round in rounds.coming_mut() {
            round.timing.warm_up = round.timing.warm_up.max(self.warm_up);
        }
        rounds
    }

    fn record_round(&mut self, fleet: &Fleet, round: &Round, outcome: &RoundOutcome) {
        self.task.record_round(fleet, round, outcome);
    }

    fn spares(&self, state: &RampState, trial: &Trial) -> bool {
        self.task.spares(state, trial)
    }

    fn finish(self: Box<Self>, done: RoundQueue, state: &mut RampState) -> FollowUps {
        heated(self.task.finish(done, state), self.warm_up)
    }

    fn report_so_far(&self, fleet: &Fleet, evidence: &mut Evidence) {
        self.task.report_so_far(fleet, evidence);
    }
}
