//! The culprits that a class's knee could come from, and what the step gave without them.

use std::collections::HashSet;

use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Culprit, CulpritKind};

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
        CulpritKind::Uplink => behind > 0 && behind < members.len(),
        CulpritKind::Node | CulpritKind::Rail | CulpritKind::Switch => behind > 0,
        CulpritKind::Device => behind > 0 && culprit.in_traffic,
    }
}

/// Names a culprit in a sentence. A leaf's name alone would not say whether its switch or its uplink is meant.
pub(super) fn in_words(culprit: &Culprit) -> String {
    match culprit.kind {
        CulpritKind::Uplink => format!("the uplink of {}", culprit.name),
        CulpritKind::Switch => format!("the switch {}", culprit.name),
        CulpritKind::Node | CulpritKind::Device | CulpritKind::Rail => culprit.name.clone(),
    }
}
