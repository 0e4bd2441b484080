//! Counting, from a search's records, how often healthy parts look slow.

use std::collections::HashMap;

use super::record::RetestRecord;
use crate::judge::Chance;
use crate::judge::confirmation::LAPSES_TO_CONFIRM;

/// Counts the false alarms among the records of one kind of part. The screens gave `figures` figures of
/// `parts` parts, on `nodes` nodes. Whatever befalls several parts of one node at once is counted once.
pub(crate) fn chance_among<'a>(
    records: impl Iterator<Item = &'a RetestRecord>,
    nodes: usize,
    parts: usize,
    figures: usize,
) -> Chance {
    let mut chance = Chance { parts, figures, ..Chance::default() };
    let mut by_node: HashMap<_, (bool, usize)> = HashMap::new();
    for record in records {
        let is_healthy = record.bad_count() == 0 && !record.retest_shares().is_empty();
        chance.healthy_suspects += usize::from(is_healthy);
        chance.figures += record.all().len();
        let owner = record.part.nodes().first().ok_or(&record.part);
        let (was_false_alarm, lapses) = by_node.entry(owner).or_default();
        *was_false_alarm |= is_healthy && record.sightings().iter().any(|&share| record.scale.is_slow(share));
        if record.retest_shares().len() > record.bad_count() {
            *lapses = record.lapse_count().max(*lapses);
        }
    }
    chance.false_alarms = by_node.values().filter(|(was_false_alarm, _)| *was_false_alarm).count();
    let lapses = || by_node.values().map(|&(_, lapses)| lapses);
    // Where most nodes have lapses, those are the fleet's noise.
    let are_common = 2 * lapses().filter(|&lapses| lapses >= LAPSES_TO_CONFIRM).count() > nodes;
    chance.stray_lapses = lapses().filter(|&lapses| are_common || lapses < LAPSES_TO_CONFIRM).sum();
    chance
}
