//! Retesting the few parts that were much faster than most.

use std::time::Duration;

use fleetramp_model::finding::Code;

use crate::locate::faster::{FasterParts, FasterSearch};
use crate::ramp::state::RampState;
use crate::ramp::task::{FollowUps, Task};
use crate::schedule::{RoundQueue, Sharing};

/// Returns the task that runs these searches side by side, with retests that last for `window`.
pub(super) fn retest_faster_parts(searches: Vec<FasterSearch>, window: Duration) -> Box<dyn Task> {
    Box::new(FasterRetests { searches, window })
}

#[derive(Debug)]
struct FasterRetests {
    searches: Vec<FasterSearch>,
    window: Duration,
}

impl Task for FasterRetests {
    /// Once a slow majority has been reported, another would tell nothing new.
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        if state.evidence.findings.has(Code::SlowMajority) {
            self.searches.clear();
        }
        let groups = self.searches.iter().flat_map(FasterSearch::groups).collect();
        let label = "retesting the parts that were faster than most";
        let mut rounds = RoundQueue::of(&state.fleet, label, self.window, Sharing::OtherMachines, groups);
        rounds.leave_out(|node| state.evidence.attendance.has_dropped_out(node));
        rounds
    }

    fn finish(mut self: Box<Self>, done: RoundQueue, state: &mut RampState) -> FollowUps {
        let (mut results, mut found) = (done.results(), Vec::new());
        for mut search in std::mem::take(&mut self.searches) {
            search.record(results.split_off(..search.groups().len()).unwrap_or_default());
            if search.is_done() {
                found.extend(search.found(&state.fleet));
            } else {
                self.searches.push(search);
            }
        }
        FasterParts::report_the_most(found, &mut state.evidence.findings);
        if self.searches.is_empty() { Vec::new() } else { vec![self] }
    }
}
