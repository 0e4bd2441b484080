//! When so many nodes have one symptom that its cause lies outside them, as with a rack's cooling.

/// Two nodes can have a fault together by chance, unless they are most of their group.
const MANY_NODES: usize = 3;
/// A cause outside the parts is named only if chance would give the same picture in fewer than this share of fleets.
const MOST_LIKELY_BY_CHANCE: f64 = 0.02;

/// Says whether the symptom is shared: by most of the group, or by three nodes that are over a quarter of it.
pub(crate) fn is_shared(affected: usize, group: usize) -> bool {
    (affected > 1 && 2 * affected > group) || (affected >= MANY_NODES && 4 * affected > group)
}

/// Says whether it would be no surprise if all `members` of one of these groups were slow by themselves, where
/// each is slow at this rate.
pub(crate) fn could_all_be_slow_by_chance(members: usize, rate: f64, groups: usize) -> bool {
    groups as f64 * rate.powi(members as i32) > MOST_LIKELY_BY_CHANCE
}
