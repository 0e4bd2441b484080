//! What healthy links gave in a screen, and the trials that measure them again.

use fleetramp_model::measurement::Bottleneck;

use crate::fleet::RailId;
use crate::retest::Test;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum LinkKind {
    /// This is one pair of nodes, inside a leaf where the topology allows it.
    Pair,
    /// This is two leaves, with this many pairs of nodes between them at once.
    Crossing { flows: usize },
}

/// A typical healthy link of one kind on one rail. A baseline is held against it.
#[derive(Debug, Clone)]
pub(super) struct HealthyLink {
    pub kind: LinkKind,
    pub rail: RailId,
    /// This is the busbw of one flow, by the statistic that suits the bottleneck.
    pub speed: f64,
    pub bottleneck: Bottleneck,
    /// The mean speed of the test's judged trials is the figure.
    pub test: Test,
}
