//! Which arm runs next.
//!
//! Arms run in blocks. A block has one sample of each live arm and of the control, in a shuffled order, so
//! that a drift of the fabric favours no arm. A large grid is first narrowed down by successive halving. The
//! finalists then get fresh blocks, since the samples that chose them flatter them.

use std::collections::BTreeMap;

use fleetramp_model::metric::Metrics;
use fleetramp_model::ranking::ArmStatus;
use fleetramp_model::stats::mean;

use super::arm::Arm;
use super::criteria::Criteria;

/// A block has one sample of each live arm and of the control, all from the same nodes.
pub(super) type Block = BTreeMap<Arm, Metrics>;

/// A grid of up to this many arms goes straight to the finals.
const MOST_UNSCREENED: usize = 12;
const FINALISTS: usize = 8;
const LEAST_FINAL_BLOCKS: usize = 20;

/// Returns the arm's figure of this metric in each block that has one.
pub(super) fn samples(blocks: &[Block], arm: Arm, metric: &str) -> Vec<f64> {
    blocks.iter().filter_map(|block| block.get(&arm)?.get(metric).copied()).collect()
}

/// Returns how many arms go on after a block of the screening: a quarter after the first, and half after each
/// other.
fn survivors(arms: usize, is_first_block: bool) -> usize {
    arms.div_ceil(if is_first_block { 4 } else { 2 }).max(FINALISTS).min(arms)
}

#[derive(Debug, Clone)]
pub(super) struct SuccessiveHalving {
    /// These arms of the grid are still in, and they are sorted.
    live: Vec<Arm>,
    screening_blocks: Vec<Block>,
    final_blocks: Vec<Block>,
    dropped: BTreeMap<Arm, (ArmStatus, String)>,
    is_screening: bool,
    final_blocks_wanted: usize,
    current_block: Block,
    /// These arms have yet to run in the current block. The last runs first.
    waiting: Vec<Arm>,
    rng: fastrand::Rng,
}

impl SuccessiveHalving {
    pub(super) fn new(arms: Vec<Arm>, repeats: usize, seed: u64) -> Self {
        let is_screening = arms.len() > MOST_UNSCREENED;
        let mut halving = Self {
            live: arms,
            screening_blocks: Vec::new(),
            final_blocks: Vec::new(),
            dropped: BTreeMap::new(),
            is_screening,
            final_blocks_wanted: if is_screening { repeats.max(LEAST_FINAL_BLOCKS) } else { repeats },
            current_block: Block::new(),
            waiting: Vec::new(),
            rng: fastrand::Rng::with_seed(seed),
        };
        halving.restart_block();
        halving
    }

    /// Returns the arm to run now, or `None` when the finals are over.
    pub(super) fn next(&self) -> Option<Arm> {
        self.waiting.last().copied()
    }

    pub(super) fn live(&self) -> &[Arm] {
        &self.live
    }

    pub(super) fn screening_blocks(&self) -> &[Block] {
        &self.screening_blocks
    }

    pub(super) fn final_blocks(&self) -> &[Block] {
        &self.final_blocks
    }

    /// Returns the arms that were taken out for a fault, each with its status and the reason.
    pub(super) fn dropped(&self) -> &BTreeMap<Arm, (ArmStatus, String)> {
        &self.dropped
    }

    pub(super) fn is_screening(&self) -> bool {
        self.is_screening
    }

    pub(super) fn is_in_first_final_block(&self) -> bool {
        !self.is_screening && self.final_blocks.is_empty()
    }

    /// Records the sample of the arm that [`Self::next`] gave.
    pub(super) fn record(&mut self, sample: Metrics, criteria: &Criteria) {
        if let Some(arm) = self.waiting.pop() {
            self.current_block.insert(arm, sample);
        }
        self.close_block_if_complete(criteria);
    }

    /// Takes the arm that [`Self::next`] gave out for good.
    pub(super) fn drop_next(&mut self, status: ArmStatus, reason: String, criteria: &Criteria) {
        if let Some(arm @ Arm::Grid(_)) = self.waiting.pop() {
            self.live.retain(|&live| live != arm);
            self.dropped.insert(arm, (status, reason));
        }
        self.close_block_if_complete(criteria);
    }

    /// Throws the current block away and shuffles a new one, unless the finals are over. A change of nodes
    /// calls for that too, since a block compares its arms on the same nodes.
    pub(super) fn restart_block(&mut self) {
        self.current_block.clear();
        self.waiting.clear();
        if !self.live.is_empty() && self.final_blocks.len() < self.final_blocks_wanted {
            self.waiting = self.live.iter().copied().chain([Arm::Control]).collect();
            self.rng.shuffle(&mut self.waiting);
        }
    }

    /// Goes to the finals at once, with the best arms so far.
    pub(super) fn end_screening(&mut self, criteria: &Criteria) {
        self.screening_blocks.push(std::mem::take(&mut self.current_block));
        self.keep_best(FINALISTS, criteria);
        self.restart_block();
    }

    /// Counts the trials that are left, if no further arm is dropped.
    pub(super) fn trials_left(&self) -> usize {
        self.screening_trials_left() + self.final_trials_left()
    }

    /// Counts the rest of the current block of the screening, and the blocks that its survivors will need.
    fn screening_trials_left(&self) -> usize {
        if !self.is_screening {
            return 0;
        }
        let mut trials = self.waiting.len();
        let mut arms = survivors(self.live.len(), self.screening_blocks.is_empty());
        while arms > FINALISTS {
            trials += arms + 1;
            arms = survivors(arms, false);
        }
        trials
    }

    /// Counts the trials that are left of the finals. Each block has one for the control too.
    pub(super) fn final_trials_left(&self) -> usize {
        let trials_per_block = self.finalist_count() + 1;
        if self.is_screening {
            trials_per_block * self.final_blocks_wanted
        } else if self.waiting.is_empty() {
            0
        } else {
            self.waiting.len()
                + trials_per_block * self.final_blocks_wanted.saturating_sub(self.final_blocks.len() + 1)
        }
    }

    /// Returns the most arms that the finals can have, without the control.
    pub(super) fn finalist_count(&self) -> usize {
        if self.is_screening { self.live.len().min(FINALISTS) } else { self.live.len() }
    }

    /// Files the block once every arm has run in it, and starts the next. In the screening, only the best
    /// arms go on.
    fn close_block_if_complete(&mut self, criteria: &Criteria) {
        if !self.waiting.is_empty() {
            return;
        }
        let block = std::mem::take(&mut self.current_block);
        if self.is_screening {
            let count = survivors(self.live.len(), self.screening_blocks.is_empty());
            self.screening_blocks.push(block);
            self.keep_best(count, criteria);
        } else {
            self.final_blocks.push(block);
        }
        self.restart_block();
    }

    /// Keeps this many arms, by their mean objective over the screening so far. An arm that misses a
    /// constraint ranks below all that meet them. The screening ends once few enough are left for the finals.
    fn keep_best(&mut self, count: usize, criteria: &Criteria) {
        let mut ranked = Vec::new();
        for &arm in &self.live {
            let mean_of = |metric: &str| mean(&samples(&self.screening_blocks, arm, metric));
            if let Some(objective) = criteria.objective.as_deref().and_then(mean_of) {
                let meets_constraints = criteria.missed(mean_of).next().is_none();
                ranked.push((meets_constraints, objective * criteria.sign(), arm));
            }
        }
        ranked.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
        self.live = ranked.into_iter().take(count).map(|(_, _, arm)| arm).collect();
        self.live.sort_unstable();
        self.is_screening = self.live.len() > FINALISTS;
    }
}
