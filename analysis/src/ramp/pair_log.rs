//! The pairs that the screens measured, and what a healthy pair of each class gives.

use std::collections::BTreeMap;

use fleetramp_model::measurement::Bottleneck;
use fleetramp_model::result::{Pair, PairStage};
use fleetramp_model::stats::median;

use crate::fleet::{Class, ClassId, Fleet};
use crate::judge::{Judge, Reference};
use crate::links::{crossing_share, pair_link_share_pct};
use crate::locate::RailScreen;
use crate::prediction::{Job, LinkModel};
use crate::scores::{marginal_busbw, percent};
use crate::trial_result::TrialResult;

/// What a healthy pair gives on the main rail. Its figures count only the traffic that crosses the fabric.
#[derive(Debug, Clone, Copy)]
pub(super) struct PairReference {
    pub busbw: f64,
    pub marginal_busbw: Option<f64>,
    pub model: Option<LinkModel>,
    /// The class has two nodes, so its one fleet step would be its own reference.
    pub is_the_only_pair: bool,
}

#[derive(Debug, Default)]
pub(super) struct PairLog {
    listed: Vec<Pair>,
    references: BTreeMap<ClassId, PairReference>,
    nvlink_models: BTreeMap<ClassId, LinkModel>,
    /// For each class, this has the efficiency of the last step that was slow enough to get its nodes
    /// screened again.
    rescreened_at_pct: BTreeMap<ClassId, f64>,
}

impl PairLog {
    /// Adds the screen's pairs to the result's list. A pair has no share of the reference if it is the only
    /// one.
    pub(super) fn list(&mut self, fleet: &Fleet, class: &Class, stage: PairStage, screen: &RailScreen) {
        let has_peers = screen.pairs.iter().filter(|pair| pair.is_measured()).count() > 1;
        let reference = if has_peers { screen.healthy_pair() } else { None };
        for pair in &screen.pairs {
            self.listed.push(Pair {
                stage,
                nodes: pair.nodes(),
                rail: pair.trial.ranks[0].rail.clone().unwrap_or_default(),
                busbw_bytes_per_s: pair.figure(),
                pace: pair.pace(),
                link_share_pct: pair
                    .figure()
                    .and_then(|busbw| pair_link_share_pct(fleet, class, screen.rail, pair, busbw)),
                share_of_reference_pct: pair
                    .figure()
                    .zip(reference)
                    .and_then(|(busbw, healthy)| percent(busbw, healthy.value)),
            });
        }
    }

    /// Adds the pairs of an NVLink screen to the list, and makes the healthy ones the domain stage's reference.
    pub(super) fn list_on_nvlink(
        &mut self,
        fleet: &Fleet,
        class: &Class,
        pairs: &[&TrialResult],
        healthy: Option<Reference>,
    ) {
        for pair in pairs {
            self.listed.push(Pair {
                stage: PairStage::Nvlink,
                nodes: pair.nodes(),
                rail: PairStage::Nvlink.to_string(),
                busbw_bytes_per_s: pair.figure(),
                pace: pair.pace(),
                link_share_pct: None,
                share_of_reference_pct: pair
                    .figure()
                    .zip(healthy)
                    .filter(|_| pairs.len() > 1)
                    .and_then(|(busbw, healthy)| percent(busbw, healthy.value)),
            });
        }
        self.nvlink_models.extend(
            healthy.and_then(|healthy| link_model(fleet, pairs, healthy)).map(|model| (class.id, model)),
        );
    }

    pub(super) fn nvlink_model(&self, class: ClassId) -> Option<LinkModel> {
        self.nvlink_models.get(&class).copied()
    }

    pub(super) fn listed(&self) -> &[Pair] {
        &self.listed
    }

    /// Makes the screen's healthy pairs the reference of the class's fleet stage.
    pub(super) fn set_reference(
        &mut self,
        fleet: &Fleet,
        class: &Class,
        screen: &RailScreen,
        healthy: Reference,
    ) {
        let crossing = crossing_share(fleet, class, 2);
        let examples = screen
            .pairs
            .iter()
            .filter(|pair| pair.figure().is_some_and(|busbw| healthy.is_healthy_example(busbw)));
        let marginals: Vec<_> = examples.filter_map(|pair| marginal_busbw(&pair.sizes())).collect();
        let reference = PairReference {
            busbw: healthy.value * crossing,
            marginal_busbw: median(&marginals).map(|busbw| busbw * crossing),
            model: link_model(fleet, &screen.pairs, healthy),
            is_the_only_pair: screen.pairs.len() == 1,
        };
        self.references.insert(class.id, reference);
    }

    pub(super) fn reference(&self, class: ClassId) -> Option<PairReference> {
        self.references.get(&class).copied()
    }

    /// Returns the efficiency that screens have already looked into. It is 100% until a slow step has had
    /// one.
    pub(super) fn rescreened_at_pct(&self, class: ClassId) -> f64 {
        self.rescreened_at_pct.get(&class).copied().unwrap_or(100.0)
    }

    pub(super) fn record_rescreen(&mut self, class: ClassId, efficiency_pct: f64) {
        self.rescreened_at_pct.insert(class, efficiency_pct);
    }

    /// Forgets the slow steps so far, once a node that may have been their cause is out.
    pub(super) fn forget_rescreens(&mut self, class: ClassId) {
        self.rescreened_at_pct.remove(&class);
    }
}

/// Fits each healthy pair's ladder of sizes, and takes the medians.
fn link_model(fleet: &Fleet, pairs: &[&TrialResult], healthy: Reference) -> Option<LinkModel> {
    let examples =
        pairs.iter().filter(|pair| pair.figure().is_some_and(|busbw| healthy.is_healthy_example(busbw)));
    let fits: Vec<_> =
        examples.filter_map(|pair| LinkModel::fit(Job::of(fleet, &pair.trial), &pair.sizes())).collect();
    let median_of = |figure: fn(&LinkModel) -> f64| median(&fits.iter().map(figure).collect::<Vec<_>>());
    let scale = Judge::of(&fleet.plan).against(healthy, Bottleneck::Dedicated).scale(pairs.len());
    Some(LinkModel {
        latency_s: median_of(|fit| fit.latency_s)?,
        bytes_per_s: median_of(|fit| fit.bytes_per_s)?,
        spread: scale.spread_of_the_parts(),
    })
}
