//! Which nodes a routine run should test next.

use std::collections::HashMap;

use fleetramp_model::history::NodeHistory;
use fleetramp_model::name::NodeName;

/// Returns at most `most` of the nodes, in their own order: those whose last run is longest ago, or that have had
/// none. A run that could not test a node counts too, or a node that is always busy would be chosen for ever.
pub fn longest_untested(mut nodes: Vec<NodeName>, histories: &[NodeHistory], most: usize) -> Vec<NodeName> {
    // Real nodes come first among the histories, and so are the last to be put in.
    let last_runs: HashMap<_, _> = histories
        .iter()
        .rev()
        .map(|own| (&own.name, own.last_run_at_utc.parse::<jiff::Timestamp>().ok()))
        .collect();
    let mut by_age: Vec<_> =
        nodes.iter().enumerate().map(|(place, node)| (last_runs.get(node).copied(), place)).collect();
    by_age.sort();
    let mut is_chosen = vec![false; nodes.len()];
    for (_, place) in by_age.into_iter().take(most) {
        is_chosen[place] = true;
    }
    let mut is_chosen = is_chosen.into_iter();
    nodes.retain(|_| is_chosen.next().unwrap_or(false));
    nodes
}
