//! The flows between two leaves, or two pods, in one turn.

use std::collections::BTreeMap;

use fleetramp_model::name::NodeName;
use fleetramp_model::result::TierKind;
use fleetramp_model::stats::mean;
use fleetramp_model::topology::PodId;

use crate::evidence::Evidence;
use crate::fleet::{Fleet, LeafId, RailId};
use crate::judge::{Reference, Scale};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Side {
    Leaf(LeafId),
    Pod(PodId),
}

impl Side {
    pub(super) fn of(fleet: &Fleet, kind: TierKind, node: &NodeName, rail: RailId) -> Option<Self> {
        let leaf = fleet.leaf(node, rail)?;
        match kind {
            TierKind::Leaf => Some(Self::Leaf(leaf)),
            TierKind::Pod => fleet.switches.pod(fleet.switch_of(leaf)?).map(Self::Pod),
        }
    }

    pub(super) fn name(self, fleet: &Fleet) -> &str {
        match self {
            Self::Leaf(leaf) => fleet.leaf_name(leaf),
            Self::Pod(pod) => &fleet.switches.pods()[pod.0 as usize].name,
        }
    }

    /// Returns the pod that a leaf is in. The pods themselves are in none.
    pub(super) fn parent(self, fleet: &Fleet) -> Option<PodId> {
        match self {
            Self::Leaf(leaf) => fleet.switches.pod(fleet.switch_of(leaf)?),
            Self::Pod(_) => None,
        }
    }

    pub(super) fn nodes(self, fleet: &Fleet) -> Vec<NodeName> {
        match self {
            Self::Leaf(leaf) => {
                fleet.nodes().filter(|node| fleet.leaves(node).any(|own| own == leaf)).cloned().collect()
            }
            Self::Pod(pod) => fleet.nodes_on(&fleet.switches.pods()[pod.0 as usize].switches),
        }
    }
}

#[derive(Debug, Clone)]
pub(super) struct Flow {
    pub nodes: [NodeName; 2],
    pub rail: RailId,
    pub sides: [Side; 2],
    /// Neither of its leaves has been found at fault.
    pub is_judged: bool,
    pub busbw: f64,
    /// This is its busbw as a share of what a pair inside a leaf gets.
    pub share: f64,
}

impl Flow {
    /// Returns a flow that has no figure yet, if the nodes' ports on this rail are on different sides.
    pub(super) fn between(
        fleet: &Fleet,
        evidence: &Evidence,
        kind: TierKind,
        nodes: [&NodeName; 2],
        rail: RailId,
    ) -> Option<Self> {
        let sides = [Side::of(fleet, kind, nodes[0], rail)?, Side::of(fleet, kind, nodes[1], rail)?];
        let is_judged = !nodes
            .iter()
            .filter_map(|node| fleet.leaf(node, rail))
            .any(|leaf| evidence.fabric.is_doubted(leaf));
        (sides[0] != sides[1]).then(|| Self {
            nodes: nodes.map(Clone::clone),
            rail,
            sides,
            is_judged,
            busbw: 0.0,
            share: 0.0,
        })
    }
}

#[derive(Debug)]
pub(super) struct Crossing {
    pub sides: [Side; 2],
    pub turn: usize,
    /// There is at least one, and the slowest comes first.
    pub flows: Vec<Flow>,
    /// This many of them were far slower than the better flows of their turn.
    pub slow_flows: usize,
    /// Those better flows got this share of what a pair inside a leaf gets.
    pub usual_share: f64,
}

impl Crossing {
    pub(super) fn all_of(flows: Vec<Flow>, turn: usize, scale: Scale) -> Vec<Self> {
        let Some(usual) = Reference::of(&flows.iter().map(|flow| flow.share).collect::<Vec<_>>()) else {
            return Vec::new();
        };
        let mut by_sides: BTreeMap<[Side; 2], Vec<Flow>> = BTreeMap::new();
        for flow in flows {
            by_sides.entry(flow.sides).or_default().push(flow);
        }
        let crossing = |(sides, mut flows): (_, Vec<Flow>)| {
            flows.sort_by(|a, b| a.share.total_cmp(&b.share));
            let slow_flows = flows
                .iter()
                .filter(|flow| flow.is_judged && scale.is_deep_lapse(flow.share / usual.value))
                .count();
            Self { sides, turn, flows, slow_flows, usual_share: usual.value }
        };
        by_sides.into_iter().map(crossing).collect()
    }

    pub(super) fn has_slow_flows(&self) -> bool {
        self.slow_flows > 0
    }

    pub(super) fn shares(&self) -> Vec<f64> {
        self.flows.iter().map(|flow| flow.share).collect()
    }

    pub(super) fn mean_share(&self) -> f64 {
        mean(&self.shares()).unwrap_or(0.0)
    }
}
