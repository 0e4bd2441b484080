//! Who is paired with whom. Every function here takes its nodes in leaf order.

/// A fleet of up to this many nodes runs every pair inside each leaf.
pub(crate) const ALL_PAIRS_UP_TO: usize = 8;

/// Pairs the nodes for a screen. Pairs stay inside a leaf where they can, so that no uplink can slow them,
/// and every node is in at least one.
pub(crate) fn screen<T: Clone>(nodes: &[T], same_leaf: impl Fn(&T, &T) -> bool) -> Vec<[T; 2]> {
    let is_small = nodes.len() <= ALL_PAIRS_UP_TO;
    let mut pairs = Vec::new();
    let mut alone_on_their_leaves = Vec::new();
    for leaf in nodes.chunk_by(same_leaf) {
        match leaf {
            [only] => alone_on_their_leaves.push(only.clone()),
            _ if is_small => pairs.extend(all_pairs(leaf)),
            _ => pairs.extend(neighbours(leaf)),
        }
    }
    if is_small && alone_on_their_leaves.len() == nodes.len() {
        return all_pairs(nodes);
    }
    let [only] = &alone_on_their_leaves[..] else {
        pairs.extend(neighbours(&alone_on_their_leaves));
        return pairs;
    };
    // The one node that is left over borrows a partner from another leaf. In a small fleet it borrows two.
    let first = pairs.first().map(|[first, _]| first.clone());
    let last = if is_small { pairs.last().map(|[_, last]| last.clone()) } else { None };
    for partner in first.into_iter().chain(last) {
        pairs.push([partner, only.clone()]);
    }
    pairs
}

/// Pairs each node of the first half with one of the second, so that as many pairs as possible cross leaves.
pub(crate) fn across<T: Clone>(nodes: &[T]) -> Vec<[T; 2]> {
    let (first, second) = nodes.split_at(nodes.len() / 2);
    first.iter().cycle().zip(second).map(|(a, b)| [a.clone(), b.clone()]).collect()
}

/// Pairs the first node with the second, the third with the fourth, and so on. An odd last node is paired
/// with the one before it, which then runs twice.
pub(crate) fn neighbours<T: Clone>(nodes: &[T]) -> Vec<[T; 2]> {
    let (pairs, odd) = nodes.as_chunks();
    let last_two = if odd.is_empty() { None } else { nodes.last_chunk() };
    pairs.iter().chain(last_two).cloned().collect()
}

/// Pairs each node with one that is at most two places away, and with another in each of three turns. One node
/// of an odd number is left out.
pub(crate) fn nearby<T: Copy>(nodes: &[T], turn: usize) -> Vec<[T; 2]> {
    let mut order = nodes.to_vec();
    match turn % 3 {
        0 => {}
        1 => order.rotate_left(nodes.len().min(1)),
        _ => {
            for four in order.chunks_mut(4).filter(|four| four.len() > 2) {
                four.swap(1, 2);
            }
        }
    }
    order.as_chunks().0.to_vec()
}

/// Returns every pair. They are ordered by the circle method of round-robin tournaments, so that they fill
/// the fewest rounds.
fn all_pairs<T: Clone>(nodes: &[T]) -> Vec<[T; 2]> {
    let circle = nodes.len().next_multiple_of(2).saturating_sub(1);
    let mut pairs = Vec::new();
    for turn in 0..circle {
        let around = (1..=circle / 2).map(|step| ((turn + step) % circle, (turn + circle - step) % circle));
        for (a, b) in around.chain([(turn, circle)]).filter(|&(_, b)| b < nodes.len()) {
            pairs.push([nodes[a.min(b)].clone(), nodes[a.max(b)].clone()]);
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn small_fleets_run_every_pair_once() {
        for n in 1..=8 {
            let pairs = screen(&(0..n).collect::<Vec<usize>>(), |_, _| true);
            assert_eq!(pairs.len(), n * (n - 1) / 2);
            assert_eq!(pairs.iter().collect::<BTreeSet<_>>().len(), pairs.len());
        }
    }

    #[test]
    fn large_fleets_pair_inside_leaves_and_leave_nobody_out() {
        let nodes = [10, 11, 12, 20, 21, 22, 23, 30, 31, 40];
        let pairs = screen(&nodes, |a, b| a / 10 == b / 10);
        assert_eq!(pairs, [[10, 11], [11, 12], [20, 21], [22, 23], [30, 31], [10, 40]]);
    }

    #[test]
    fn crossing_pairs_join_the_halves() {
        assert_eq!(across(&[1, 2, 3, 4, 5]), [[1, 3], [2, 4], [1, 5]]);
    }
}
