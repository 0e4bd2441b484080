//! The culprits that a class's knee could come from, and what the step gave without them.

use std::collections::HashSet;

use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Culprit, CulpritKind};

use super::state::RampState;

/// What running the knee's step again has shown.
#[derive(Debug, Clone)]
pub(super) struct KneeCause {
    pub ramp_step: u32,
    /// These culprits entered at that step. Where each was tried by itself, only those that made a knee are left.
    pub culprits: Vec<Culprit>,
    pub efficiency_without_pct: f64,
    /// This is the efficiency of the last step without any culprit.
    pub last_without_pct: Option<f64>,
}

/// Says whether a collective of these nodes goes through the culprit.
pub(super) fn is_crossed(culprit: &Culprit, members: &HashSet<&NodeName>) -> bool {
    let behind = culprit.nodes.iter().filter(|node| members.contains(node)).count();
    match culprit.kind {
        CulpritKind::Uplink | CulpritKind::Cable | CulpritKind::Spine | CulpritKind::Pod => {
            behind > 0 && behind < members.len()
        }
        CulpritKind::Node | CulpritKind::Rail | CulpritKind::Switch => behind > 0,
        CulpritKind::Device => behind > 0 && culprit.in_traffic,
        CulpritKind::Nvlink => false,
    }
}

/// Returns a spine or a cable that has no nodes of its own, if a collective of these nodes leaves a leaf. No step
/// can be run without such a culprit.
pub(super) fn shared_culprit<'a>(state: &'a RampState, members: &[NodeName]) -> Option<&'a Culprit> {
    let leaves_a_leaf =
        members.iter().any(|node| state.fleet.leaf_group(node) != state.fleet.leaf_group(&members[0]));
    state.evidence.findings.culprits().iter().find(|culprit| leaves_a_leaf && culprit.nodes.is_empty())
}
