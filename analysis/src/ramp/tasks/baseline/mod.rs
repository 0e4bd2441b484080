//! Comparing a class with `--baseline`, which catches a fleet that is slow all over.
//!
//! There may be no healthy part to serve as a control. So a figure counts only if it is slow three times
//! running.

mod below;
mod conditions;
mod first_figures;
mod link;
mod link_retests;
mod unchecked;
mod verdicts;

use fleetramp_model::finding::{Code, Status};

use self::below::BelowBaseline;
use self::link_retests::LinkRetests;
use self::unchecked::Coverage;
pub(super) use self::verdicts::only_a_fault_explains;
use crate::fleet::ClassId;
use crate::judge::confirmation::TRIALS;
use crate::ramp::state::RampState;
use crate::ramp::task::{FollowUps, Task};
use crate::schedule::{RoundQueue, Sharing};

const RETEST_LABEL: &str = "measuring again what is short of the baseline";

/// Compares the figures that the steps and the screen have already given. It has no rounds of its own.
#[derive(Debug)]
pub(crate) struct BaselineCheck {
    pub class: ClassId,
}

impl Task for BaselineCheck {
    fn rounds(&mut self, _: &RampState) -> RoundQueue {
        RoundQueue::default()
    }

    fn finish(self: Box<Self>, _: RoundQueue, state: &mut RampState) -> FollowUps {
        let class = state.fleet.class(self.class);
        let mut coverage = Coverage::default();
        let mut follow_ups = FollowUps::new();
        if let Some(baseline) = conditions::baseline_of(&state.fleet, class) {
            let mut slow = first_figures::of_devices(state, class, baseline, &mut coverage);
            slow.extend(first_figures::of_collectives(state, class, baseline, &mut coverage));
            follow_ups.push(Box::new(BaselineRetests { class: self.class, slow, trials_done: 1 }));
            follow_ups.push(Box::new(LinkRetests::of(state, class, baseline, &mut coverage)));
        } else {
            coverage.lacks(class.name.clone());
        }
        conditions::report_changed_nodes(&state.fleet, class, &mut state.evidence.findings);
        coverage.report(&state.fleet, class, &mut state.evidence.findings);
        follow_ups
    }
}

/// Measures again what was below the baseline, until each figure has recovered or has had all its trials.
#[derive(Debug)]
struct BaselineRetests {
    class: ClassId,
    slow: Vec<BelowBaseline>,
    trials_done: usize,
}

impl Task for BaselineRetests {
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        let groups = self.slow.iter().map(|slow| slow.group.clone()).collect();
        RoundQueue::of(
            &state.fleet,
            RETEST_LABEL,
            state.fleet.plan.phases.steady,
            Sharing::OtherMachines,
            groups,
        )
    }

    fn finish(mut self: Box<Self>, done: RoundQueue, state: &mut RampState) -> FollowUps {
        let (fleet, findings) = (&state.fleet, &mut state.evidence.findings);
        let mut still_slow = Vec::new();
        for (slow, results) in self.slow.iter().zip(done.results()) {
            match slow.after_retest(results) {
                Some(slow) if slow.is_slow() => still_slow.push(slow),
                Some(_) => {}
                None => {
                    let message = format!("{}, and could not be measured again.", slow.describe(fleet));
                    findings.note(Status::Inconclusive, Code::SuspectUnresolved, &message, slow.nodes());
                }
            }
        }
        self.slow = still_slow;
        self.trials_done += 1;
        if self.trials_done < TRIALS {
            return vec![self];
        }
        verdicts::report(fleet, fleet.class(self.class), &self.slow, findings);
        Vec::new()
    }
}
