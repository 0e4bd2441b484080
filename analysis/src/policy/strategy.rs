//! The site's policy, around any strategy. It changes the result and none of the rounds.

use std::time::Duration;

use fleetramp_model::inventory::Inventory;
use fleetramp_model::outcome::RoundOutcome;
use fleetramp_model::result::RunResult;
use fleetramp_model::round::Round;

use crate::run::{RunInfo, Strategy};

pub(crate) struct UnderPolicy(pub Box<dyn Strategy>);

impl Strategy for UnderPolicy {
    fn next(&self) -> Option<&Round> {
        self.0.next()
    }

    fn observe(&mut self, outcome: &RoundOutcome) {
        self.0.observe(outcome);
    }

    fn rounds(&self) -> u32 {
        self.0.rounds()
    }

    fn milestones(&self) -> usize {
        self.0.milestones()
    }

    fn nodes_still_in(&self) -> Vec<&Inventory> {
        self.0.nodes_still_in()
    }

    fn time_left(&self) -> Duration {
        self.0.time_left()
    }

    fn conclude(&self, run: &RunInfo, why_stopped: &str) -> RunResult {
        let mut result = self.0.conclude(run, why_stopped);
        super::finish(&mut result);
        result
    }
}
