//! Why a part that stayed slow in its retests is not blamed all the same.

use fleetramp_model::name::NodeName;

use crate::fleet::LeafId;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Doubt {
    /// These nodes are slow beside those of their stated leaf. If `fast_on` is known, they are fast beside its.
    CabledElsewhere { nodes: Vec<NodeName>, fast_on: Option<LeafId> },
    /// The port may be behind a slow part of the fabric.
    LikeTheFabric,
    /// The port is one of several neighbours that are slow alike, as those of one switch would be.
    LikeItsNeighbours,
    /// No port of the switch is healthy, and they are too few or too unlike to point at the switch.
    NoHealthyNeighbour { nodes: Vec<NodeName> },
    /// The flows across the uplink of these nodes differed widely, as they would not if it alone held them back.
    UnevenFlows { nodes: Vec<NodeName> },
}
