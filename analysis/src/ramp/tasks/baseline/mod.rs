//! Comparing a class with `--baseline`, which catches a fleet that is slow all over.
//!
//! There may be no healthy part to serve as a control. So a figure counts only if it is slow three times
//! running.

mod below;
mod conditions;
mod first_figures;
mod verdicts;

use fleetramp_model::finding::{Code, Status};

use self::below::BelowBaseline;
use self::first_figures::FirstFigures;
use crate::fleet::ClassId;
use crate::judge::confirmation::TRIALS;
use crate::ramp::state::RampState;
use crate::ramp::task::{FollowUps, Task};
use crate::schedule::{RoundQueue, Sharing};

/// Compares the figures that the steps have already given. It has no rounds of its own.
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
        let figures = FirstFigures::compare(state, class);
        conditions::report_changed_nodes(&state.fleet, class, &mut state.evidence.findings);
        figures.report_unchecked(&state.fleet, class, &mut state.evidence.findings);
        vec![Box::new(BaselineRetests { class: self.class, slow: figures.slow, trials_done: 1 })]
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
        let label = "measuring again what is short of the baseline";
        RoundQueue::of(&state.fleet, label, state.fleet.plan.phases.steady, Sharing::OtherMachines, groups)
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
