//! Successive halving, which narrows a large grid down to its finalists.

use fleetramp_model::stats::mean;

use super::arm::Arm;
use super::criteria::Criteria;
use super::schedule::{Block, samples};

/// A grid of up to this many arms goes straight to the finals.
pub(super) const MOST_UNSCREENED: usize = 12;
pub(super) const FINALISTS: usize = 8;
pub(super) const LEAST_FINAL_BLOCKS: usize = 20;

/// Returns how many arms go on after a block of the screening: a quarter after the first, and half after each
/// other.
pub(super) fn survivors(arms: usize, is_first_block: bool) -> usize {
    arms.div_ceil(if is_first_block { 4 } else { 2 }).max(FINALISTS).min(arms)
}

/// Counts the trials of the screening that follow a block of this many arms.
pub(super) fn trials_after(arms: usize, is_first_block: bool) -> usize {
    let (mut arms, mut trials) = (survivors(arms, is_first_block), 0);
    while arms > FINALISTS {
        trials += arms + 1;
        arms = survivors(arms, false);
    }
    trials
}

/// Returns this many of the arms, sorted. It keeps those with the best mean objective over the blocks, and
/// an arm that misses a constraint ranks below all that meet them.
pub(super) fn best(arms: &[Arm], count: usize, blocks: &[Block], criteria: &Criteria) -> Vec<Arm> {
    let mut ranked = Vec::new();
    for &arm in arms {
        let mean_of = |metric: &str| mean(&samples(blocks, arm, metric));
        if let Some(objective) = criteria.objective.as_deref().and_then(mean_of) {
            let meets_constraints = criteria.missed(mean_of).next().is_none();
            ranked.push((meets_constraints, objective * criteria.sign(), arm));
        }
    }
    ranked.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
    let mut best: Vec<_> = ranked.into_iter().take(count).map(|(_, _, arm)| arm).collect();
    best.sort_unstable();
    best
}
