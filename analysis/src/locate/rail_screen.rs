//! The pairs of a screen on one rail.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetramp_model::measurement::{BUSBW, Bottleneck};
use fleetramp_model::name::NodeName;

use super::RailGroup;
use super::faster::{Candidate, FasterSearch};
use crate::fleet::{Fleet, RailId};
use crate::judge::{Judge, Reference, Threshold};
use crate::retest::{Part, Test};
use crate::trial_result::TrialResult;
use crate::trials::ends;

/// Noise may lift up to this many figures of a screen far above the rest.
const MOST_FREAKS: usize = 2;

pub(crate) struct RailScreen<'a> {
    pub rail: RailId,
    pub pairs: Vec<&'a TrialResult>,
    pub bottleneck: Bottleneck,
    /// There is none if no pair gave a figure. The cause may then be ours, and nothing is held against any node.
    pub threshold: Option<Threshold>,
}

impl<'a> RailScreen<'a> {
    pub(crate) fn new(
        fleet: &Fleet,
        rail: RailId,
        pairs: Vec<&'a TrialResult>,
        bottleneck: Bottleneck,
    ) -> Self {
        let figures = figures_for_the_reference(&pairs, bottleneck);
        let threshold =
            Reference::of(&figures).map(|reference| Judge::of(&fleet.plan).against(reference, bottleneck));
        Self { rail, pairs, bottleneck, threshold }
    }

    /// Returns what a healthy pair gives by its median iteration, which is the figure that results report.
    pub(crate) fn healthy_pair(&self) -> Option<Reference> {
        Reference::of(&self.pairs.iter().filter_map(|pair| pair.figure()).collect::<Vec<_>>())
    }

    /// Returns the pairs that the reference rests on, if they are only one or two and make most others look slow.
    /// They may be the only healthy ones, or freaks.
    pub(crate) fn pairs_to_repeat(&self) -> Vec<&'a TrialResult> {
        let Some(threshold) = self.threshold else { return Vec::new() };
        let measured = self.pairs.iter().filter_map(|&pair| Some((pair, pair.busbw(self.bottleneck)?)));
        let (slow, fast): (Vec<_>, Vec<_>) = measured.partition(|&(_, busbw)| threshold.is_slow(busbw));
        if fast.len() > MOST_FREAKS || slow.len() <= fast.len() {
            return Vec::new();
        }
        fast.into_iter().map(|(pair, _)| pair).collect()
    }

    /// Returns the test that runs this pair again, with the group's other rails beside it.
    pub(crate) fn test_of(&self, fleet: &Fleet, group: &RailGroup, pair: &TrialResult) -> Option<Test> {
        Test::on_rail(fleet, &Arc::new(group.trials(fleet, ends(&pair.trial))), self.rail)
    }

    /// Returns a search among the pairs that were much faster than the reference, if there are any.
    pub(crate) fn faster_than_most(
        &self,
        fleet: &Fleet,
        group: &RailGroup,
        nodes: &[NodeName],
    ) -> Option<FasterSearch> {
        let threshold = self.threshold?;
        let mut candidates = Vec::new();
        for pair in &self.pairs {
            let share = pair.busbw(self.bottleneck).unwrap_or(0.0) / threshold.reference();
            if threshold.scale(1).is_faster(share)
                && let Some(test) = self.test_of(fleet, group, pair)
            {
                let parts = ends(&pair.trial).map(|node| Part::Rail(node.clone(), self.rail)).into();
                candidates.push(Candidate { parts, test, shares: vec![share] });
            }
        }
        FasterSearch::new(
            candidates,
            self.test_of(fleet, group, self.typical_pair()?)?,
            &BUSBW,
            threshold,
            nodes.to_vec(),
        )
    }

    /// Returns the pair whose figure is nearest to the reference.
    pub(crate) fn typical_pair(&self) -> Option<&'a TrialResult> {
        let reference = self.threshold?.reference();
        let distances = self
            .pairs
            .iter()
            .filter_map(|&pair| Some((pair, (pair.busbw(self.bottleneck)? - reference).abs())));
        distances.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(pair, _)| pair)
    }
}

/// Returns the pairs' figures. Where every node meets all others, one slow node is in up to half of the pairs and
/// would drag the reference down, so the pairs of the slowest node are left out.
fn figures_for_the_reference(pairs: &[&TrialResult], bottleneck: Bottleneck) -> Vec<f64> {
    let measured: Vec<_> =
        pairs.iter().filter_map(|pair| Some((ends(&pair.trial), pair.busbw(bottleneck)?))).collect();
    let mut by_node: BTreeMap<_, Vec<f64>> = BTreeMap::new();
    for &(ends, busbw) in &measured {
        for node in ends {
            by_node.entry(node).or_default().push(busbw);
        }
    }
    let best_figures =
        by_node.iter().filter_map(|(&node, figures)| Some((node, figures.iter().copied().reduce(f64::max)?)));
    let slowest = best_figures.min_by(|a, b| a.1.total_cmp(&b.1)).filter(|_| measured.len() > by_node.len());
    let others = measured.iter().filter(|(ends, _)| slowest.is_none_or(|(node, _)| !ends.contains(&node)));
    others.map(|&(_, busbw)| busbw).collect()
}
