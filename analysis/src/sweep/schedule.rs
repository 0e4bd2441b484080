//! Which arm runs next.
//!
//! Arms run in blocks. A block has one sample of each live arm and of the control, in a shuffled order, so
//! that a drift of the fabric favours no arm. A screening first narrows many arms down to a few, by halving
//! the grid or by a guided search. The finalists then get fresh blocks, since the samples that chose them
//! flatter them.

use std::collections::BTreeMap;

use fleetramp_model::metric::Metrics;
use fleetramp_model::ranking::ArmStatus;

use super::arm::Arm;
use super::criteria::Criteria;
use super::guided::GuidedSearch;
use super::halving::{self, FINALISTS, LEAST_FINAL_BLOCKS, MOST_UNSCREENED};

/// A block has one sample of each live arm and of the control, all from the same nodes.
pub(super) type Block = BTreeMap<Arm, Metrics>;

/// Returns the arm's figure of this metric in each block that has one.
pub(super) fn samples(blocks: &[Block], arm: Arm, metric: &str) -> Vec<f64> {
    blocks.iter().filter_map(|block| block.get(&arm)?.get(metric).copied()).collect()
}

#[derive(Debug, Clone)]
pub(super) struct Schedule {
    /// These arms are still in, or are the guided search's latest proposals. They are sorted.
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
    /// Without this, the screening halves the grid.
    search: Option<GuidedSearch>,
}

impl Schedule {
    pub(super) fn new(arms: Vec<Arm>, repeats: usize, seed: u64) -> Self {
        let is_screening = arms.len() > MOST_UNSCREENED;
        let final_blocks = if is_screening { repeats.max(LEAST_FINAL_BLOCKS) } else { repeats };
        Self::begin(arms, is_screening, final_blocks, None, seed)
    }

    pub(super) fn guided(mut search: GuidedSearch, seed: u64) -> Self {
        Self::begin(search.propose(), true, search.budget.final_blocks(), Some(search), seed)
    }

    fn begin(
        live: Vec<Arm>,
        is_screening: bool,
        final_blocks_wanted: usize,
        search: Option<GuidedSearch>,
        seed: u64,
    ) -> Self {
        let mut schedule = Self {
            live,
            screening_blocks: Vec::new(),
            final_blocks: Vec::new(),
            dropped: BTreeMap::new(),
            is_screening,
            final_blocks_wanted,
            current_block: Block::new(),
            waiting: Vec::new(),
            rng: fastrand::Rng::with_seed(seed),
            search,
        };
        schedule.restart_block();
        schedule
    }

    pub(super) fn search(&self) -> Option<&GuidedSearch> {
        self.search.as_ref()
    }

    /// Gives a guided sweep this many trials in all. Once the finals have begun, their length stays.
    pub(super) fn set_budget(&mut self, trials: usize) {
        if let Some(search) = self.search.as_mut().filter(|_| self.is_screening) {
            search.budget.trials = trials;
            self.final_blocks_wanted = search.budget.final_blocks();
        }
    }

    pub(super) fn final_blocks_wanted(&self) -> usize {
        self.final_blocks_wanted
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
        self.end_trial(criteria);
    }

    /// Takes the arm that [`Self::next`] gave out for good.
    pub(super) fn drop_next(&mut self, status: ArmStatus, reason: String, criteria: &Criteria) {
        if let Some(arm @ Arm::Numbered(_)) = self.waiting.pop() {
            self.live.retain(|&live| live != arm);
            self.dropped.insert(arm, (status, reason));
            if let Some(search) = &mut self.search {
                search.note_failure(arm);
            }
        }
        self.end_trial(criteria);
    }

    /// Throws the current block away and shuffles a new one, unless the finals are over. A change of nodes
    /// calls for that too, since a block compares its arms on the same nodes.
    pub(super) fn restart_block(&mut self) {
        self.current_block.clear();
        self.waiting.clear();
        if !self.live.is_empty() && self.final_blocks.len() < self.final_blocks_wanted {
            let has_control = !self.is_screening || self.search().is_none_or(GuidedSearch::wants_the_control);
            self.waiting = self.live.iter().copied().chain(has_control.then_some(Arm::Control)).collect();
            self.rng.shuffle(&mut self.waiting);
        }
    }

    /// Goes to the finals at once, with the best arms so far.
    pub(super) fn end_screening(&mut self, criteria: &Criteria) {
        self.file_block(criteria);
        self.live = match &mut self.search {
            Some(search) => search.choose_finalists(),
            None => halving::best(&self.live, FINALISTS, &self.screening_blocks, criteria),
        };
        self.is_screening = false;
        self.restart_block();
    }

    /// Counts the trials that are left, if no further arm is dropped.
    pub(super) fn trials_left(&self) -> usize {
        self.screening_trials_left() + self.final_trials_left()
    }

    pub(super) fn screening_trials_left(&self) -> usize {
        match &self.search {
            _ if !self.is_screening => 0,
            Some(search) => search.trials_left(),
            None => {
                self.waiting.len() + halving::trials_after(self.live.len(), self.screening_blocks.is_empty())
            }
        }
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
        match &self.search {
            _ if !self.is_screening => self.live.len(),
            Some(search) => search.finalist_count(),
            None => self.live.len().min(FINALISTS),
        }
    }

    /// Files the block once every arm has run in it, and starts the next.
    fn end_trial(&mut self, criteria: &Criteria) {
        if let Some(search) = &mut self.search {
            search.count_trial();
        }
        if !self.waiting.is_empty() {
            return;
        }
        self.file_block(criteria);
        if self.is_screening {
            self.choose_next_arms(criteria);
        }
        self.restart_block();
    }

    fn file_block(&mut self, criteria: &Criteria) {
        let block = std::mem::take(&mut self.current_block);
        if let Some(search) = &mut self.search {
            search.add_block(&block);
            // The finals need the models only at their end.
            if self.is_screening || self.final_blocks.len() + 1 == self.final_blocks_wanted {
                search.learn(criteria);
            }
        }
        if self.is_screening { &mut self.screening_blocks } else { &mut self.final_blocks }.push(block);
    }

    /// Chooses the arms of the screening's next block, or else the finalists.
    fn choose_next_arms(&mut self, criteria: &Criteria) {
        if let Some(search) = &mut self.search {
            let proposed = search.propose();
            self.is_screening = !proposed.is_empty();
            self.live = if self.is_screening { proposed } else { search.choose_finalists() };
        } else {
            let count = halving::survivors(self.live.len(), self.screening_blocks.len() == 1);
            self.live = halving::best(&self.live, count, &self.screening_blocks, criteria);
            self.is_screening = self.live.len() > FINALISTS;
        }
    }
}
