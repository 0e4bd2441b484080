//! A sweep at several node counts. The whole grid runs on the most nodes, and only its finalists on fewer.

use super::arm::Arm;
use super::halving::SuccessiveHalving;

/// The sweep at one node count.
#[derive(Debug)]
pub(super) struct ScaleStage {
    pub node_count: usize,
    pub halving: SuccessiveHalving,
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
    pub(super) fn new(mut node_counts: Vec<usize>, arm_count: usize, repeats: usize, seed: u64) -> Self {
        let node_count = node_counts.pop().unwrap_or(usize::MAX);
        let halving = SuccessiveHalving::new(Arm::whole_grid(arm_count), repeats, seed);
        Self { begun: vec![ScaleStage { node_count, halving }], waiting: node_counts, repeats, seed }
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
        self.current().halving.next()
    }

    /// Begins the next smaller stage with the finalists of the largest, if the current stage is over.
    pub(super) fn begin_next_if_done(&mut self) {
        while self.next_arm().is_none()
            && let Some(node_count) = self.waiting.pop()
        {
            let finalists = self.largest().halving.live().to_vec();
            let halving =
                SuccessiveHalving::new(finalists, self.repeats, self.seed + self.begun.len() as u64);
            self.begun.push(ScaleStage { node_count, halving });
        }
    }

    /// Counts the trials that are left at all node counts.
    pub(super) fn trials_left(&self) -> usize {
        let in_a_smaller_stage = (self.largest().halving.finalist_count() + 1) * self.repeats;
        self.current().halving.trials_left() + self.waiting.len() * in_a_smaller_stage
    }

    pub(super) fn blocks_done(&self) -> usize {
        self.begun
            .iter()
            .map(|stage| stage.halving.screening_blocks().len() + stage.halving.final_blocks().len())
            .sum()
    }
}
