//! How a guided sweep shares its trials between the search and the finals.

use super::choice::FINALIST_COUNT;

/// A block of the finals has the control too.
const TRIALS_PER_FINAL_BLOCK: usize = FINALIST_COUNT + 1;
/// For each block of the finals, the search gets this many trials. At one node count that is four fifths of all.
const SEARCH_TRIALS_PER_FINAL_BLOCK: usize = 16;
const MOST_FINAL_BLOCKS: usize = 20;
const LEAST_SEARCH_TRIALS: usize = 10;

/// Under a deadline, this share of the trials that would fit is left out, up to this many. The finals may then
/// go more slowly than the search did.
const SPARE_SHARE: f64 = 0.08;
const MOST_SPARE_TRIALS: f64 = 40.0;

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
        let final_trials = self.final_blocks() * TRIALS_PER_FINAL_BLOCK * self.node_counts;
        self.trials.saturating_sub(final_trials).max(LEAST_SEARCH_TRIALS)
    }
}

/// Returns the fewest trials that a guided sweep needs for a search and for finals at each node count.
pub fn least_guided_trials(repeats: usize, node_counts: usize) -> usize {
    LEAST_SEARCH_TRIALS + repeats * TRIALS_PER_FINAL_BLOCK * node_counts.max(1)
}

/// Returns the budget of a sweep that has done some trials, and has time for so many more at its pace so far.
pub(crate) fn trials_that_fit(done: usize, more: f64) -> usize {
    let all = done as f64 + more;
    (all - (SPARE_SHARE * all).min(MOST_SPARE_TRIALS)) as usize
}
