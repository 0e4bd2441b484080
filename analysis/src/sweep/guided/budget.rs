//! How a guided sweep shares its trials between the search and the finals.

use super::choice::FINALIST_COUNT;

/// A block of the finals has the control too.
const TRIALS_PER_FINAL_BLOCK: usize = FINALIST_COUNT + 1;
/// For each block of the finals, the search gets this many trials. At one node count that is four fifths of all.
const SEARCH_TRIALS_PER_FINAL_BLOCK: usize = 16;
const MOST_FINAL_BLOCKS: usize = 20;
const LEAST_SEARCH_TRIALS: usize = 10;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Budget {
    pub trials: usize,
    /// The finals have at least this many blocks.
    pub repeats: usize,
    /// The finals run at this many node counts.
    pub node_counts: usize,
}

impl Budget {
    pub(crate) fn final_blocks(self) -> usize {
        let share = self.trials / (SEARCH_TRIALS_PER_FINAL_BLOCK + TRIALS_PER_FINAL_BLOCK * self.node_counts);
        share.min(MOST_FINAL_BLOCKS).max(self.repeats)
    }

    pub(crate) fn search_trials(self) -> usize {
        self.trials.saturating_sub(self.final_blocks() * TRIALS_PER_FINAL_BLOCK * self.node_counts)
    }
}

/// Returns the fewest trials that a guided sweep needs for a search and for finals at each node count.
pub fn least_guided_trials(repeats: usize, node_counts: usize) -> usize {
    LEAST_SEARCH_TRIALS + repeats * TRIALS_PER_FINAL_BLOCK * node_counts.max(1)
}
