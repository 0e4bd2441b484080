//! The rounds in which every GPU of a node meets every other.

/// Returns rounds of pairs that share no GPU. There are n − 1 rounds, or n for an odd number of GPUs.
///
/// This is the circle method of a round-robin tournament. The last place stays where it is while the others
/// turn, and with an odd number its partner sits the round out.
pub(super) fn every_pair(gpu_count: u32) -> Vec<Vec<[u32; 2]>> {
    let turning = gpu_count.next_multiple_of(2).saturating_sub(1);
    let mut rounds = Vec::new();
    for round in 0..turning {
        let mut pairs = Vec::from_iter((turning < gpu_count).then_some([round, turning]));
        for distance in 1..=turning / 2 {
            let (ahead, behind) = ((round + distance) % turning, (round + turning - distance) % turning);
            pairs.push([ahead.min(behind), ahead.max(behind)]);
        }
        rounds.push(pairs);
    }
    rounds
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_two_gpus_meet_once_and_no_gpu_is_in_two_pairs_of_a_round() {
        for count in 2..=16u32 {
            let rounds = every_pair(count);
            assert_eq!(rounds.len() as u32, count - 1 + count % 2);
            for pairs in &rounds {
                assert_eq!(pairs.iter().flatten().collect::<BTreeSet<_>>().len(), 2 * pairs.len());
            }
            let mut met = rounds.concat();
            met.sort();
            let all: Vec<_> = (0..count).flat_map(|a| (a + 1..count).map(move |b| [a, b])).collect();
            assert_eq!(met, all);
        }
    }
}
