//! From a round of like pairs to the nodes that are worth retesting beside a healthy partner.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::measurement::{Bottleneck, Metric};
use fleetramp_model::name::NodeName;
use fleetramp_model::round::Trial;

use crate::fleet::Fleet;
use crate::judge::Judge;
use crate::retest::{Part, Suspect, Test};
use crate::trial_result::TrialResult;
use crate::trials::ends;

/// How pairs are judged, and what is retested of a bad one.
pub(super) struct PairTest<'a> {
    pub metric: &'static Metric,
    pub bottleneck: Bottleneck,
    /// A pair that failed in a way that hardware could cause counts as bad.
    pub suspects_failures: bool,
    pub part_of: &'a dyn Fn(&NodeName) -> Part,
    pub trial_of: &'a dyn Fn([&NodeName; 2]) -> Trial,
}

impl PairTest<'_> {
    /// Returns both ends of each bad pair, unless an end was good with another partner. Each is retested with the
    /// nodes of the nearest pair that was good.
    pub(super) fn suspects(&self, fleet: &Fleet, pairs: &[&TrialResult]) -> Vec<Suspect> {
        let speed = |pair: &TrialResult| pair.speed(self.metric, self.bottleneck);
        let speeds: Vec<_> = pairs.iter().filter_map(|pair| speed(pair)).collect();
        let Some(threshold) = Judge::of(&fleet.plan).against_peers(&speeds, self.bottleneck) else {
            return Vec::new();
        };
        let of_failure = |pair: &TrialResult| {
            (self.suspects_failures && pair.may_have_failed_in_hardware()).then_some(0.0)
        };
        let judged = pairs.iter().filter_map(|&pair| Some((pair, speed(pair).or(of_failure(pair))?)));
        let (bad, good): (Vec<_>, Vec<_>) = judged.partition(|&(_, speed)| threshold.is_slow(speed));
        let good_nodes: BTreeSet<_> = good.iter().flat_map(|(pair, _)| ends(&pair.trial)).collect();

        let mut suspects = BTreeMap::new();
        for (node, speed) in bad.iter().flat_map(|(pair, speed)| ends(&pair.trial).map(|node| (node, speed)))
        {
            let nearest = good.iter().min_by_key(|(pair, _)| fleet.distance(node, ends(&pair.trial)[0]));
            let Some((control, _)) = nearest.filter(|_| !good_nodes.contains(node)) else { continue };
            suspects.entry(node).or_insert_with(|| Suspect {
                part: (self.part_of)(node),
                metric: self.metric,
                tests: ends(&control.trial)
                    .map(|partner| Test::of_trial((self.trial_of)([node, partner])))
                    .into(),
                control: Test::of_trial(control.trial.clone()),
                threshold: Some(threshold),
                first_share: speed / threshold.reference(),
                figures_screened: pairs.len(),
            });
        }
        suspects.into_values().collect()
    }
}
