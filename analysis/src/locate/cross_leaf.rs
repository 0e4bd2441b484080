//! A group of rails that has yet to run across leaves, with what each rail gave inside a leaf.

use fleetramp_model::measurement::Bottleneck;
use fleetramp_model::stats::mean;

use super::planner::RetestPlanner;
use super::rail_group::RailGroup;
use super::rail_screen::RailScreen;
use crate::fleet::{Fleet, RailId};
use crate::judge::Threshold;
use crate::retest::Test;
use crate::scores::percent;
use crate::trial_result::TrialResult;
use crate::trials::is_on_rail;

/// What the pair screen found on one rail, where no pair crossed an uplink.
#[derive(Debug)]
pub(crate) struct InsideLeaf {
    pub rail: RailId,
    pub threshold: Option<Threshold>,
    pub control: Option<Test>,
}

impl InsideLeaf {
    pub(crate) fn bottleneck(&self) -> Bottleneck {
        self.threshold.map_or(Bottleneck::Dedicated, Threshold::bottleneck)
    }

    /// Returns those of the results that ran on this rail.
    pub(crate) fn on_this_rail<'a>(
        &self,
        fleet: &Fleet,
        results: impl IntoIterator<Item = &'a TrialResult>,
    ) -> Vec<&'a TrialResult> {
        results.into_iter().filter(|flow| is_on_rail(fleet, &flow.trial, self.rail)).collect()
    }

    /// Returns the best pairing's mean flow as a share of a pair's inside a leaf, if even that one is slow.
    fn slow_best_share_pct(&self, fleet: &Fleet, pairings: &[&[TrialResult]]) -> Option<f64> {
        let threshold = self.threshold?;
        let mean_flow = |pairing: &&[TrialResult]| {
            let flows = self.on_this_rail(fleet, *pairing).into_iter();
            mean(&flows.filter_map(|flow| flow.busbw(threshold.bottleneck())).collect::<Vec<_>>())
        };
        let best = pairings.iter().filter_map(mean_flow).reduce(f64::max)?;
        if threshold.is_slow(best) { percent(best, threshold.reference()) } else { None }
    }
}

#[derive(Debug)]
pub(crate) struct CrossLeafTest {
    pub group: RailGroup,
    /// There is one item for each of the group's rails.
    pub inside: Vec<InsideLeaf>,
}

impl CrossLeafTest {
    pub(crate) fn new(group: &RailGroup, screens: &[RailScreen], planner: &RetestPlanner) -> Self {
        let inside = |screen: &RailScreen| InsideLeaf {
            rail: screen.rail,
            threshold: screen.threshold,
            control: planner.control(screen.rail).cloned(),
        };
        Self { group: group.clone(), inside: screens.iter().map(inside).collect() }
    }

    /// Returns the share of the speed inside a leaf that the best pairing across leaves got, on the rail
    /// where that is least. It returns `None` if on every rail some pairing was as fast as inside a leaf.
    pub(crate) fn slow_best_share_pct(&self, fleet: &Fleet, pairings: &[&[TrialResult]]) -> Option<f64> {
        self.inside.iter().filter_map(|rail| rail.slow_best_share_pct(fleet, pairings)).reduce(f64::min)
    }
}
