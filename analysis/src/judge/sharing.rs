//! When so many nodes have one symptom that its cause lies outside them, as with a rack's cooling.

/// Two nodes can have a fault together by chance, unless they are most of their group.
const MANY_NODES: usize = 3;

/// Says whether the symptom is shared: by most of the group, or by three nodes that are over a quarter of it.
pub(crate) fn is_shared(affected: usize, group: usize) -> bool {
    (affected > 1 && 2 * affected > group) || (affected >= MANY_NODES && 4 * affected > group)
}
