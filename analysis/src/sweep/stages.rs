//! A sweep at several node counts. The screening runs on the most nodes, and only its finalists on fewer.

use fleetramp_model::sweep::SweepPlan;

use super::arm::Arm;
use super::guided::{Budget, GuidedSearch};
use super::schedule::Schedule;

/// The sweep at one node count.
#[derive(Debug)]
pub(super) struct ScaleStage {
    pub node_count: usize,
    pub schedule: Schedule,
}

#[derive(Debug)]
pub(super) struct ScaleStages {
    /// There is at least one. The largest comes first, and the last is the one under way.
    begun: Vec<ScaleStage>,
    /// These node counts have yet to begin, in ascending order.
    waiting: Vec<usize>,
    repeats: usize,
    seed: u64,
}

impl ScaleStages {
    /// Begins the stage of the largest node count. With no counts there is one stage, on all nodes.
    pub(super) fn new(mut node_counts: Vec<usize>, plan: &SweepPlan, seed: u64) -> Self {
        let (node_count, repeats) = (node_counts.pop().unwrap_or(usize::MAX), plan.repeats as usize);
        let schedule = match plan.guided {
            Some(guided) => {
                let budget = Budget {
                    trials: guided.max_trials as usize,
                    repeats,
                    node_counts: 1 + node_counts.len(),
                };
                Schedule::guided(GuidedSearch::new(&plan.axes, budget, seed), seed)
            }
            None => Schedule::new(Arm::first(plan.arm_count()), repeats, seed),
        };
        Self { begun: vec![ScaleStage { node_count, schedule }], waiting: node_counts, repeats, seed }
    }

    pub(super) fn begun(&self) -> &[ScaleStage] {
        &self.begun
    }

    pub(super) fn largest(&self) -> &ScaleStage {
        &self.begun[0]
    }

    pub(super) fn current(&self) -> &ScaleStage {
        &self.begun[self.begun.len() - 1]
    }

    pub(super) fn current_mut(&mut self) -> &mut ScaleStage {
        let last = self.begun.len() - 1;
        &mut self.begun[last]
    }

    pub(super) fn next_arm(&self) -> Option<Arm> {
        self.current().schedule.next()
    }

    /// Begins the next smaller stage with the finalists of the largest, if the current stage is over.
    pub(super) fn begin_next_if_done(&mut self) {
        while self.next_arm().is_none()
            && let Some(node_count) = self.waiting.pop()
        {
            let finalists = self.largest().schedule.live().to_vec();
            let schedule =
                Schedule::new(finalists, self.blocks_at_fewer_nodes(), self.seed + self.begun.len() as u64);
            self.begun.push(ScaleStage { node_count, schedule });
        }
    }

    /// A guided sweep's winner has to hold at every node count, so each gets finals of full length.
    fn blocks_at_fewer_nodes(&self) -> usize {
        let largest = &self.largest().schedule;
        if largest.search().is_some() { largest.final_blocks_wanted() } else { self.repeats }
    }

    /// Counts the trials that are left at all node counts.
    pub(super) fn trials_left(&self) -> usize {
        let in_a_smaller_stage =
            (self.largest().schedule.finalist_count() + 1) * self.blocks_at_fewer_nodes();
        self.current().schedule.trials_left() + self.waiting.len() * in_a_smaller_stage
    }

    pub(super) fn blocks_done(&self) -> usize {
        self.begun
            .iter()
            .map(|stage| stage.schedule.screening_blocks().len() + stage.schedule.final_blocks().len())
            .sum()
    }
}
