//! Which nodes a pair screen takes, and which of them it pairs.

use std::collections::HashSet;
use std::time::Duration;

use fleetramp_model::name::NodeName;
use fleetramp_model::result::Stage;

use crate::fleet::{ClassId, Fleet};
use crate::locate::{RailGroup, pairing};
use crate::ramp::state::RampState;
use crate::schedule::{RoundQueue, Sharing, brief_window};
use crate::trials::TrialGroup;

/// A diagnosis takes this many further nodes, so that its suspects have healthy partners to meet.
const EXTRA_NODES_IN_A_DIAGNOSIS: usize = 2;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// This screen comes before the fleet stage, and gives it its reference.
    Reference,
    /// This screen comes after the fleet stage. A ring in leaf order barely loads the spines, and this does.
    CrossLeaf,
    /// This screen looks for the reason why these nodes were slow together, or failed together.
    Diagnosis(Vec<NodeName>, Duration),
}

impl Purpose {
    /// Returns the nodes of the screen that are still in the run, in leaf order.
    pub(crate) fn nodes(&self, state: &RampState, class: ClassId) -> Vec<NodeName> {
        let mut nodes = state.nodes_for(class, Stage::Node);
        if let Self::Diagnosis(wanted, _) = self {
            let mut chosen: HashSet<_> = wanted.iter().cloned().collect();
            let extra: Vec<_> = nodes
                .iter()
                .filter(|node| !chosen.contains(node))
                .take(EXTRA_NODES_IN_A_DIAGNOSIS)
                .cloned()
                .collect();
            chosen.extend(extra);
            nodes.retain(|node| chosen.contains(node));
        }
        nodes
    }

    /// Returns how long each pair of the screen runs.
    pub(crate) fn window(&self, fleet: &Fleet) -> Duration {
        match self {
            Self::CrossLeaf => fleet.plan.phases.steady,
            Self::Reference | Self::Diagnosis(..) => self.retest_window(fleet),
        }
    }

    /// Returns how long each retest lasts. A diagnosis keeps to the window of the trial that it looks into.
    pub(crate) fn retest_window(&self, fleet: &Fleet) -> Duration {
        match self {
            Self::Diagnosis(_, window) => *window,
            Self::Reference | Self::CrossLeaf => fleet.plan.phases.solo,
        }
    }

    /// Adds the rounds of one group of rails to the queue, and returns the number of pairs in them.
    pub(crate) fn add_rounds(
        &self,
        fleet: &Fleet,
        nodes: &[NodeName],
        rails: &RailGroup,
        rounds: &mut RoundQueue,
    ) -> usize {
        let pairs = self.pairs(fleet, nodes, rails).into_iter();
        let groups: Vec<_> =
            pairs.map(|pair| rails.trials(fleet, pair)).filter(|group| !group.is_empty()).collect();
        let what = if *self == Self::CrossLeaf { "pairs across leaves" } else { "the pair screen" };
        let pair_count = groups.len();
        // Each rail has just had the whole window. The round that is like the fleet stage is then compared with
        // the first screen's, and so needs no longer a window than that had.
        let is_a_repeat = rails.is_like_fleet_stage && rounds.next().is_some();
        let is_sparing = brief_window(&fleet.plan).is_some() && !fleet.plan.keeps_fleet_loaded;
        let window = if is_a_repeat && is_sparing { self.retest_window(fleet) } else { self.window(fleet) };
        rounds.add(
            fleet,
            &format!("{what} on {}", rails_in_words(rails, &groups)),
            window,
            Sharing::OtherNodes,
            groups,
        );
        pair_count
    }

    /// Pairs the nodes that have all the rails with each other. A node that lacks a rail would leave its
    /// partner's untested, so it gets an extra pair with the nearest complete node.
    fn pairs<'a>(&self, fleet: &Fleet, nodes: &'a [NodeName], rails: &RailGroup) -> Vec<[&'a NodeName; 2]> {
        let port_count =
            |node: &NodeName| rails.rails.iter().filter(|&&rail| fleet.rail(node, rail).is_some()).count();
        let connected = nodes.iter().filter(|node| port_count(node) > 0);
        let (mut complete, mut incomplete): (Vec<_>, Vec<_>) =
            connected.partition(|node| port_count(node) == rails.rails.len());
        if complete.is_empty() {
            complete = std::mem::take(&mut incomplete);
        }
        if *self == Self::CrossLeaf {
            return pairing::across(&complete);
        }
        // If the topology has a single leaf, no trial across leaves will follow. It may be wrong, so the pairs are
        // shifted by one, which makes some of them cross any leaf of an even size that it hides.
        let first_group = complete.first().and_then(|node| fleet.leaf_group(node));
        if complete.len() > pairing::ALL_PAIRS_UP_TO
            && first_group.is_some()
            && complete.iter().all(|node| fleet.leaf_group(node) == first_group)
        {
            complete.rotate_right(1);
        }
        let mut pairs = pairing::screen(&complete, |a, b| fleet.leaf_group(a) == fleet.leaf_group(b));
        for node in incomplete {
            if let Some(&nearest) = complete.iter().min_by_key(|other| fleet.distance(node, other)) {
                pairs.push([node, nearest]);
            }
        }
        pairs
    }
}

/// Names the rails for a round's label. A single rail goes by the name that the first pair's first node has
/// for it.
fn rails_in_words<'a>(rails: &RailGroup, groups: &'a [TrialGroup]) -> &'a str {
    match groups.first() {
        _ if rails.is_all_rails_as_one() => "all rails as one",
        Some(first) if rails.rails.len() == 1 => first[0].ranks[0].rail.as_deref().unwrap_or_default(),
        Some(_) | None => "each rail",
    }
}
