//! Loading the uplinks, by pairing one leaf group with another.
//!
//! Every pairing has the same number of flows. So an uplink that is as oversubscribed as its peers gives what
//! they give, and is not blamed for the fabric's design.

use std::collections::BTreeSet;

use fleetramp_model::name::NodeName;

use super::cross_leaf::CrossLeafTest;
use super::pairing;
use crate::fleet::{Fleet, LeafId, RailId};
use crate::schedule::GroupResults;
use crate::trial_result::TrialResult;
use crate::trials::TrialGroup;

/// After this many turns, any two of three neighbouring groups have met.
const MOST_TURNS: usize = 3;

/// One side of a pairing. It is a leaf group, by its position among those that take part.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Side(usize);

impl Side {
    pub(super) fn distance(self, other: Self) -> usize {
        self.0.abs_diff(other.0)
    }
}

pub(super) type Pairing = [Side; 2];

#[derive(Debug)]
pub(super) struct UplinkLoad {
    /// This has the free nodes of each side.
    sides: Vec<Vec<NodeName>>,
    flows_per_pairing: usize,
    /// These sides have about enough nodes for all the flows, so they are each other's peers.
    large_sides: Vec<Side>,
    turns: usize,
    /// The pairings that have run come first, and then those of the coming pass.
    pairings: Vec<Pairing>,
    results: Vec<GroupResults>,
}

impl UplinkLoad {
    /// Plans the first turn for two or more leaf groups. Large ones meet each other, and each small one meets
    /// a large one.
    pub(super) fn new(sides: Vec<Vec<NodeName>>) -> Self {
        // A few small leaves must not lighten the load on all the others.
        let mut sizes: Vec<_> = sides.iter().map(Vec::len).collect();
        sizes.sort_unstable();
        let third_largest = sizes[sizes.len().saturating_sub(3)];
        sizes.retain(|size| 2 * size >= third_largest);
        // Two leaves have no peers. They get a single flow, which no oversubscription can slow.
        let flows_per_pairing = if sides.len() == 2 { 1 } else { sizes[(sizes.len() - 1) / 10] };

        let (large_sides, small_sides): (Vec<_>, Vec<_>) =
            (0..sides.len()).map(Side).partition(|side| sides[side.0].len() >= sizes[0]);
        let mut pairings = if large_sides.len() == 3 {
            pairing::screen(&large_sides, |_, _| true)
        } else {
            pairing::neighbours(&large_sides)
        };
        pairings.extend(
            small_sides.into_iter().zip(large_sides.iter().cycle()).map(|(small, &large)| [small, large]),
        );
        Self { sides, flows_per_pairing, large_sides, turns: 1, pairings, results: Vec::new() }
    }

    pub(super) fn has_only_two_sides(&self) -> bool {
        self.sides.len() == 2
    }

    pub(super) fn flows_per_pairing(&self) -> usize {
        self.flows_per_pairing
    }

    pub(super) fn leaf(&self, fleet: &Fleet, side: Side, rail: RailId) -> Option<LeafId> {
        fleet.leaf(&self.sides[side.0][0], rail)
    }

    /// Returns the trials of the pairings that have not run yet.
    pub(super) fn next_groups(&self, fleet: &Fleet, test: &CrossLeafTest) -> Vec<TrialGroup> {
        self.pairings[self.results.len()..].iter().map(|&pairing| self.flows(fleet, test, pairing)).collect()
    }

    /// Builds the flows of one pairing. With only two sides, rails that join the same two leaves get one flow
    /// between them, so that no uplink carries more than one.
    pub(super) fn flows(&self, fleet: &Fleet, test: &CrossLeafTest, pairing: Pairing) -> TrialGroup {
        let mut rails = test.group.rails.clone();
        if self.has_only_two_sides() {
            let mut joined = BTreeSet::new();
            rails.retain(|&rail| joined.insert(pairing.map(|side| self.leaf(fleet, side, rail))));
        }
        let group = test.group.with_only(rails);
        let [near, far] = pairing.map(|side| &self.sides[side.0]);
        near.iter()
            .zip(far)
            .take(self.flows_per_pairing)
            .flat_map(|(near, far)| group.trials(fleet, [near, far]))
            .collect()
    }

    pub(super) fn record(&mut self, results: &[GroupResults]) {
        self.results.extend_from_slice(results);
    }

    /// Plans another turn with other pairings if one is needed, and says whether it did. One is needed while
    /// no pairing has been as fast as a pair inside a leaf, since each of them may have had a slow uplink.
    pub(super) fn plan_another_turn(&mut self, fleet: &Fleet, test: &CrossLeafTest) -> bool {
        let large = &self.large_sides;
        let have_all_met = large.len() <= 3 || self.turns == MOST_TURNS;
        if have_all_met || test.slow_best_share_pct(fleet, &self.results_at_full_load()).is_none() {
            return false;
        }
        // The second turn shifts the sides by one, and the third pairs each with the next but one.
        let order: Vec<_> = match self.turns {
            1 => large[1..].iter().chain(&large[..1]).copied().collect(),
            _ => large.iter().step_by(2).chain(large[1..].iter().step_by(2)).copied().collect(),
        };
        self.pairings.extend(pairing::neighbours(&order));
        self.turns += 1;
        true
    }

    /// Returns each pairing that has run, with its results.
    pub(super) fn results(&self) -> impl Iterator<Item = (Pairing, &[TrialResult])> {
        self.pairings.iter().copied().zip(self.results.iter().map(Vec::as_slice))
    }

    /// Returns the results of the pairings between two large sides.
    pub(super) fn results_at_full_load(&self) -> Vec<&[TrialResult]> {
        let is_large = |side: &Side| self.large_sides.contains(side);
        self.results()
            .filter(|(pairing, _)| pairing.iter().all(is_large))
            .map(|(_, results)| results)
            .collect()
    }

    /// Returns one node of each side that was loaded as much as its peers were.
    pub(super) fn fully_loaded_sides(&self) -> impl Iterator<Item = &NodeName> {
        self.large_sides.iter().map(|side| &self.sides[side.0][0])
    }
}
