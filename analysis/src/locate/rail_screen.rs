//! What the pairs on one rail show: which nodes look healthy, and which fall under suspicion.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use fleetramp_model::measurement::Bottleneck;
use fleetramp_model::name::NodeName;

use crate::evidence::Evidence;
use crate::fleet::{Fleet, LeafId, RailId};
use crate::judge::{Judge, Reference, Shortfall, Threshold};
use crate::trial_result::TrialResult;
use crate::trials::{ends, first_node};

/// A leaf with fewer ports under test has too few figures to give it a speed of its own.
pub(super) const LEAST_PORTS_FOR_LEAF_SPEED: usize = 6;
/// A switch slows all its ports alike. So it has a speed of its own only if this share of its pairs is alike.
const LEAST_SHARE_ALIKE: f64 = 0.75;

/// Why one node's rail is suspected.
#[derive(Debug, Clone)]
pub(crate) struct Suspicion<'a> {
    /// In each of its bad pairs, both ends had a good pair too.
    pub is_weak: bool,
    /// This is the shortfall of its worst pair.
    pub shortfall: Shortfall,
    /// Its bad pairs point at these nodes as much as at it.
    pub co_suspects: Vec<&'a NodeName>,
}

impl Default for Suspicion<'_> {
    fn default() -> Self {
        Self { is_weak: true, shortfall: Shortfall::Slight, co_suspects: Vec::new() }
    }
}

pub(crate) struct RailScreen<'a> {
    pub rail: RailId,
    pub pairs: Vec<&'a TrialResult>,
    pub bottleneck: Bottleneck,
    /// This threshold comes from all the pairs, on whichever leaf.
    pub threshold: Option<Threshold>,
    pub good_pairs: Vec<&'a TrialResult>,
    pub bad_pairs: Vec<&'a TrialResult>,
    pub nodes_with_a_good_pair: HashSet<&'a NodeName>,
    pub suspicions: BTreeMap<&'a NodeName, Suspicion<'a>>,
    /// This has the busbw of each leaf whose ports are all alike.
    leaf_speeds: BTreeMap<LeafId, f64>,
}

impl<'a> RailScreen<'a> {
    /// Sorts the pairs into good and bad ones, and suspects the ends of the bad ones.
    pub(crate) fn new(
        fleet: &Fleet,
        evidence: &Evidence,
        rail: RailId,
        pairs: Vec<&'a TrialResult>,
        bottleneck: Bottleneck,
    ) -> Self {
        let figures: Vec<_> = pairs.iter().filter_map(|pair| pair.busbw(bottleneck)).collect();
        let mut leaf_speeds = leaf_speeds(fleet, rail, &pairs, bottleneck);
        leaf_speeds.retain(|&leaf, _| !evidence.fabric.is_uneven(leaf));
        let mut screen = Self {
            rail,
            pairs: pairs.clone(),
            bottleneck,
            threshold: Judge::of(&fleet.plan).against_peers(&figures, bottleneck),
            good_pairs: Vec::new(),
            bad_pairs: Vec::new(),
            nodes_with_a_good_pair: HashSet::new(),
            suspicions: BTreeMap::new(),
            leaf_speeds,
        };
        for pair in pairs {
            if screen.shortfall(fleet, pair, first_node(&pair.trial)).is_some() {
                screen.bad_pairs.push(pair);
            } else if pair.is_measured() {
                screen.good_pairs.push(pair);
                screen.nodes_with_a_good_pair.extend(pair.trial.nodes());
            }
        }
        // Where no pair is good, the cause may be ours, and nothing can be held against any node.
        if !screen.good_pairs.is_empty() {
            for pair in screen.bad_pairs.clone() {
                screen.suspect_ends(fleet, pair);
            }
        }
        screen
    }

    /// Returns what a healthy pair gives by its median iteration, which is the figure that results report.
    pub(crate) fn healthy_pair(&self) -> Option<Reference> {
        Reference::of(&self.pairs.iter().filter_map(|pair| pair.figure()).collect::<Vec<_>>())
    }

    /// Returns the threshold for one node's port. It is lowered to the speed of the node's own leaf, so that
    /// a slow switch gets none of its ports blamed.
    pub(crate) fn threshold_for(&self, fleet: &Fleet, node: &NodeName) -> Option<Threshold> {
        let leaf_speed = fleet.leaf(node, self.rail).and_then(|leaf| self.leaf_speeds.get(&leaf).copied());
        Some(self.threshold?.lowered_to(leaf_speed))
    }

    /// Returns the leaves whose ports are all alike, and slow against the whole fleet's.
    pub(crate) fn slow_leaves(&self) -> impl Iterator<Item = LeafId> {
        let is_slow = |speed: f64| self.threshold.is_some_and(|threshold| threshold.is_slow(speed));
        self.leaf_speeds.iter().filter(move |&(_, &speed)| is_slow(speed)).map(|(&leaf, _)| leaf)
    }

    pub(crate) fn is_on_a_slow_leaf(&self, fleet: &Fleet, node: &NodeName) -> bool {
        let thresholds = self.threshold.zip(self.threshold_for(fleet, node));
        thresholds.is_some_and(|(of_fleet, of_leaf)| of_fleet.is_slow(of_leaf.reference()))
    }

    /// Says how bad the pair is for one of its ends. A pair that failed is severely bad, and a good one gives
    /// `None`.
    fn shortfall(&self, fleet: &Fleet, pair: &TrialResult, end: &NodeName) -> Option<Shortfall> {
        if pair.failure().is_some() {
            return Some(Shortfall::Severe);
        }
        self.threshold_for(fleet, end)?.shortfall(pair.busbw(self.bottleneck)?)
    }

    /// Suspects the end of a bad pair whose own rank failed, or else the ends that had no good pair. If that
    /// leaves neither, both are suspected, but only weakly.
    fn suspect_ends(&mut self, fleet: &Fleet, pair: &'a TrialResult) {
        let origin = pair.failure().and_then(|failure| failure.origin.as_ref());
        let is_likely = |node: &&NodeName| match origin {
            Some(rank) => rank.node == **node,
            None => !self.nodes_with_a_good_pair.contains(node),
        };
        let mut suspects: Vec<_> = pair.trial.nodes().filter(is_likely).collect();
        let is_weak = suspects.is_empty();
        if is_weak {
            suspects.extend(pair.trial.nodes());
        }
        for &node in &suspects {
            let shortfall = self.shortfall(fleet, pair, node).unwrap_or(Shortfall::Slight);
            let suspicion = self.suspicions.entry(node).or_default();
            suspicion.is_weak &= is_weak;
            suspicion.shortfall = suspicion.shortfall.max(shortfall);
            suspicion.co_suspects.extend(suspects.iter().filter(|other| **other != node));
        }
    }
}

/// Returns the busbw of each leaf that has enough ports under test, if most pairs inside it are alike.
fn leaf_speeds(
    fleet: &Fleet,
    rail: RailId,
    pairs: &[&TrialResult],
    bottleneck: Bottleneck,
) -> BTreeMap<LeafId, f64> {
    let mut by_leaf: HashMap<LeafId, (BTreeSet<&NodeName>, Vec<f64>)> = HashMap::new();
    for pair in pairs {
        if let [Some(near), Some(far)] = ends(&pair.trial).map(|node| fleet.leaf(node, rail))
            && near == far
            && let Some(busbw) = pair.busbw(bottleneck)
        {
            let (ports, figures) = by_leaf.entry(near).or_default();
            ports.extend(pair.trial.nodes());
            figures.push(busbw);
        }
    }
    let mut speeds = BTreeMap::new();
    for (leaf, (ports, figures)) in by_leaf {
        let Some(reference) = Reference::of(&figures) else { continue };
        let alike = figures.iter().filter(|&&figure| reference.is_alike(figure)).count();
        if ports.len() >= LEAST_PORTS_FOR_LEAF_SPEED
            && alike as f64 >= LEAST_SHARE_ALIKE * figures.len() as f64
        {
            speeds.insert(leaf, reference.value);
        }
    }
    speeds
}
