//! Each kind of index has a type, so that a rail can never be passed where a leaf is meant.

use fleetramp_model::name::NodeName;

/// A class of like nodes, by its position in [`Fleet::classes`](super::Fleet::classes).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ClassId(pub(super) usize);

/// A leaf switch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LeafId(pub(super) usize);

/// A leaf group is the set of nodes that are cabled to the same leaves. Traffic inside it crosses no uplink.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LeafGroupId(pub(super) usize);

/// The rail that a trial runs on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum RailId {
    /// One rail, by its position among those of its class.
    One(usize),
    /// All of a node's rails as one, for a backend that drives them together.
    All,
}

impl RailId {
    pub(crate) const FIRST: Self = Self::One(0);
}

/// One GPU, or one group of cores.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct DeviceId {
    pub node: NodeName,
    /// This is its position in the node's inventory, which may differ from the number in its name.
    pub index: u32,
}

impl DeviceId {
    pub(crate) fn new(node: &NodeName, index: u32) -> Self {
        Self { node: node.clone(), index }
    }
}
