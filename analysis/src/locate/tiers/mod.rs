//! Loading one tier of the fabric with every node at once, which gives its bisection and its oversubscription.
//!
//! The *sides* of a tier are its leaves or its pods, and they meet in pairs. A pod whose crossings are all slower
//! than its peers' is a culprit. Without routes, a few slow flows among many are the only sign of a bad cable.
//! Flows also collide on a healthy fabric, so such a flow counts only if it is slow by itself too.

mod crossing;
mod lone_flows;
mod report;

use std::collections::BTreeMap;

use fleetramp_model::measurement::Bottleneck;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::TierKind;
use fleetramp_model::topology::PodId;

use self::crossing::{Crossing, Flow, Side};
use self::lone_flows::LoneFlows;
use super::{RailGroup, RailScreen};
use crate::evidence::Evidence;
use crate::fleet::{ClassId, Fleet, RailId};
use crate::judge::cables::is_mean_slow;
use crate::judge::{Reference, Scale};
use crate::trial_result::TrialResult;
use crate::trials::TrialGroup;

/// In three turns, each of an odd number of sides meets two others.
const MOST_TURNS: usize = 3;

/// What a healthy pair inside a leaf gives on one rail.
#[derive(Debug, Clone, Copy)]
struct RailReference {
    rail: RailId,
    goodput: f64,
}

#[derive(Debug)]
pub(crate) struct TierSearch {
    kind: TierKind,
    class: ClassId,
    group: RailGroup,
    references: Vec<RailReference>,
    bottleneck: Bottleneck,
    scale: Scale,
    /// These are the nodes of each side. Sides meet only others of their own list, which for leaves is their pod.
    sides: Vec<Vec<Vec<NodeName>>>,
    /// A crossing has at most this many nodes on each side.
    full_load: usize,
    compares_means: bool,
    looks_for_slow_flows: bool,
    turns: usize,
    planned: Vec<Flow>,
    crossings: Vec<Crossing>,
    lone_flows: Option<LoneFlows>,
}

impl TierSearch {
    /// Returns `None` if no pair of the screen gave a figure.
    pub(crate) fn new(
        kind: TierKind,
        class: ClassId,
        group: &RailGroup,
        screens: &[RailScreen],
    ) -> Option<Self> {
        let threshold = screens.iter().find_map(|screen| screen.threshold)?;
        let bottleneck = threshold.bottleneck().across_uplink();
        let reference = |screen: &RailScreen| {
            let figures: Vec<_> = screen.pairs.iter().filter_map(|pair| pair.busbw(bottleneck)).collect();
            Some(RailReference { rail: screen.rail, goodput: Reference::of(&figures)?.value })
        };
        Some(Self {
            kind,
            class,
            group: group.clone(),
            references: screens.iter().filter_map(reference).collect(),
            bottleneck,
            scale: threshold.scale(screens[0].pairs.len()),
            sides: Vec::new(),
            full_load: 0,
            compares_means: false,
            looks_for_slow_flows: false,
            turns: 0,
            planned: Vec::new(),
            crossings: Vec::new(),
            lone_flows: None,
        })
    }

    pub(crate) fn label(&self) -> String {
        match self.lone_flows {
            Some(_) => format!("single flows between {}", self.sides_in_words()),
            None => format!("every node across {}", self.sides_in_words()),
        }
    }

    fn sides_in_words(&self) -> &'static str {
        match self.kind {
            TierKind::Leaf => "leaves",
            TierKind::Pod => "pods",
        }
    }

    /// Sorts the nodes whose links are healthy into sides. A fault that is known already would only be found again,
    /// so after one the tier is measured and not judged.
    fn begin(&mut self, fleet: &Fleet, evidence: &Evidence) {
        let mut by_place: BTreeMap<Option<PodId>, BTreeMap<_, Vec<NodeName>>> = BTreeMap::new();
        for node in &fleet.class(self.class).nodes {
            let Some(Side::Leaf(leaf)) = Side::of(fleet, TierKind::Leaf, node, self.group.rails[0]) else {
                continue;
            };
            if evidence.is_blamed_or_dropped_out(node) || evidence.retests.has_an_uncleared_rail(node) {
                continue;
            }
            let pod = fleet.switch_of(leaf).and_then(|switch| fleet.switches.pod(switch));
            let (list, side) = match self.kind {
                TierKind::Leaf => (pod, (None, fleet.leaf_group(node))),
                TierKind::Pod => (None, (pod, None)),
            };
            by_place.entry(list).or_default().entry(side).or_default().push(node.clone());
        }
        self.sides = by_place.into_values().map(|sides| sides.into_values().collect()).collect();
        let mut sizes: Vec<_> = self.sides.iter().flatten().map(Vec::len).collect();
        sizes.sort_unstable();
        self.full_load = sizes.get(sizes.len().saturating_sub(1) / 2).copied().unwrap_or(0);

        let has_fault = evidence.findings.has_a_fault_between_nodes();
        let has_culprit = evidence.findings.culprits().iter().any(|culprit| !culprit.kind.is_inside_a_node());
        self.compares_means = self.kind == TierKind::Pod && !has_culprit;
        self.looks_for_slow_flows =
            !evidence.fabric.has_followed_routes() && (self.kind == TierKind::Leaf || !has_fault);
    }

    /// Returns the trials of the next round. There are none at the end, or if the topology has only leaves.
    pub(crate) fn start_round(&mut self, fleet: &Fleet, evidence: &Evidence) -> TrialGroup {
        if self.turns == 0 {
            self.begin(fleet, evidence);
        }
        if self.lone_flows.is_none() && self.needs_a_turn(fleet) {
            self.planned = self.flows_of_turn(fleet, evidence);
        } else {
            if self.lone_flows.is_none() && self.looks_for_slow_flows {
                self.lone_flows = Some(LoneFlows::among(&self.crossings, self.scale));
            }
            self.planned = self.lone_flows.as_ref().map(LoneFlows::next).unwrap_or_default();
        }
        let mut trials = TrialGroup::new();
        self.planned.retain(|flow| {
            let trial = self.group.trial(fleet, flow.nodes.each_ref(), self.group.position_of(flow.rail));
            let trial = trial.filter(|_| !flow.nodes.iter().any(|node| evidence.is_out(fleet, node)));
            trial.map(|trial| trials.push(trial)).is_some()
        });
        trials
    }

    fn needs_a_turn(&self, fleet: &Fleet) -> bool {
        let is_odd = self.sides.iter().any(|sides| sides.len() > 2 && sides.len() % 2 == 1);
        let has_others = self.sides.iter().any(|sides| sides.len() > 2);
        let is_suspicious = (self.compares_means
            && self.crossings.iter().any(|crossing| self.is_slow(crossing)))
            || (self.looks_for_slow_flows && self.crossings.iter().any(|crossing| crossing.has_slow_flows()));
        match self.turns {
            0 => fleet.switches.cable_ids().len() > 0,
            1 => {
                (is_odd && (self.compares_means || self.looks_for_slow_flows))
                    || (has_others && is_suspicious)
            }
            turns => turns < MOST_TURNS && is_odd && is_suspicious,
        }
    }

    /// Pairs each side with the next, and their nodes by position, which `ftree` routes without collisions.
    fn flows_of_turn(&self, fleet: &Fleet, evidence: &Evidence) -> Vec<Flow> {
        let mut flows = Vec::new();
        for sides in &self.sides {
            let mut order: Vec<_> = sides.iter().collect();
            order.rotate_left(self.turns % sides.len());
            for [near, far] in order.as_chunks().0 {
                for nodes in near.iter().zip(*far).take(self.full_load).map(<[&NodeName; 2]>::from) {
                    let rails = self.references.iter().map(|reference| reference.rail);
                    flows.extend(
                        rails.filter_map(|rail| Flow::between(fleet, evidence, self.kind, nodes, rail)),
                    );
                }
            }
        }
        flows
    }

    pub(crate) fn finish_round(&mut self, results: &[TrialResult]) {
        let mut flows = Vec::new();
        for (flow, result) in std::mem::take(&mut self.planned).into_iter().zip(results) {
            let reference = self.references.iter().find(|reference| reference.rail == flow.rail);
            if let Some((busbw, reference)) = result.busbw(self.bottleneck).zip(reference) {
                flows.push(Flow { busbw, share: busbw / reference.goodput, ..flow });
            }
        }
        match &mut self.lone_flows {
            Some(lone_flows) => lone_flows.record(&flows),
            None => {
                self.crossings.extend(Crossing::all_of(flows, self.turns, self.scale));
                self.turns += 1;
            }
        }
    }

    /// A lighter load gives more to each flow, so only crossings near the largest are compared.
    fn comparable(&self) -> impl Iterator<Item = &Crossing> {
        let most = self.crossings.iter().map(|crossing| crossing.flows.len()).max().unwrap_or(0);
        self.crossings.iter().filter(move |crossing| {
            !self.scale.deserves_a_second_look(crossing.flows.len() as f64 / most as f64)
        })
    }

    fn best(&self) -> Option<&Crossing> {
        self.comparable().max_by(|a, b| a.mean_share().total_cmp(&b.mean_share()))
    }

    fn is_slow(&self, crossing: &Crossing) -> bool {
        self.best().is_some_and(|best| is_mean_slow(self.scale, &crossing.shares(), &best.shares()))
    }
}
