//! Choosing healthy partners for suspects, so that few suspects need the same node in the same pass.

use std::collections::{HashMap, HashSet};

use fleetramp_model::name::NodeName;

use super::rail_screen::{LEAST_PORTS_FOR_LEAF_SPEED, RailScreen};
use crate::fleet::Fleet;
use crate::judge::confirmation::{MOST_TRIALS, TRIALS};
use crate::retest::Vote;

/// A partner is looked for among this many trusted nodes on each side of the suspect, in leaf order.
const NEAREST_CANDIDATES: usize = 32;

/// The partners of one suspect, in the order in which it meets them.
pub(super) struct Chosen<'a> {
    pub partners: Vec<&'a NodeName>,
    pub vote: Vote,
}

pub(super) struct Partners<'a> {
    fleet: &'a Fleet,
    screens: &'a [RailScreen<'a>],
    /// These are all the nodes of the screen, in leaf order.
    nodes: &'a [NodeName],
    /// Each of these nodes had a good pair, is not blamed, and is at most weakly suspected.
    trusted: HashSet<&'a NodeName>,
    /// These are the positions of the trusted nodes in `nodes`.
    trusted_positions: Vec<usize>,
    /// Without a topology, the order of the user's list stands in for one.
    trusted_as_listed: Vec<&'a NodeName>,
    weakly_suspected: HashSet<&'a NodeName>,
    /// For each pass, this has the number of groups that each node is in already.
    bookings: Vec<HashMap<&'a NodeName, usize>>,
    /// A suspect has to be measured as its control is. So if a control joins two machines, so must the
    /// suspect.
    needs_other_machine: bool,
}

impl<'a> Partners<'a> {
    pub(super) fn new(
        fleet: &'a Fleet,
        screens: &'a [RailScreen<'a>],
        nodes: &'a [NodeName],
        is_blamed: impl Fn(&NodeName) -> bool,
    ) -> Self {
        let (mut strongly_suspected, mut weakly_suspected) = (HashSet::new(), HashSet::new());
        for (&node, suspicion) in screens.iter().flat_map(|screen| &screen.suspicions) {
            let set = if suspicion.is_weak { &mut weakly_suspected } else { &mut strongly_suspected };
            set.insert(node);
        }
        let with_a_good_pair =
            screens.iter().flat_map(|screen| screen.nodes_with_a_good_pair.iter().copied());
        let trusted: HashSet<_> =
            with_a_good_pair.filter(|node| !strongly_suspected.contains(node) && !is_blamed(node)).collect();
        let trusted_positions: Vec<_> =
            (0..nodes.len()).filter(|&position| trusted.contains(&nodes[position])).collect();
        let mut trusted_as_listed: Vec<_> =
            trusted_positions.iter().map(|&position| &nodes[position]).collect();
        trusted_as_listed.sort_by_key(|node| fleet.listed_position(node));
        Self {
            fleet,
            screens,
            nodes,
            trusted,
            trusted_positions,
            trusted_as_listed,
            weakly_suspected,
            bookings: vec![HashMap::new(); MOST_TRIALS],
            needs_other_machine: false,
        }
    }

    pub(super) fn is_trusted(&self, node: &NodeName) -> bool {
        self.trusted.contains(node)
    }

    pub(super) fn is_weakly_suspected(&self, node: &NodeName) -> bool {
        self.weakly_suspected.contains(node)
    }

    /// Returns the trusted nodes in leaf order.
    pub(super) fn trusted(&self) -> impl Iterator<Item = &'a NodeName> {
        self.trusted_positions.iter().map(|&position| &self.nodes[position])
    }

    /// Records that another retest, or a control, needs the node in every pass.
    pub(super) fn book_in_every_pass(&mut self, node: &'a NodeName) {
        for pass in &mut self.bookings {
            pass.insert(node, 1);
        }
    }

    /// Records that the two nodes are a control, which runs in every pass.
    pub(super) fn book_control(&mut self, [near, far]: [&'a NodeName; 2]) {
        self.book_in_every_pass(near);
        self.book_in_every_pass(far);
        self.needs_other_machine |= !self.fleet.share_a_machine(near, far);
    }

    /// Says whether no retest needs the node in any of the passes that a suspect usually gets.
    pub(super) fn is_free(&self, node: &NodeName) -> bool {
        self.bookings[..TRIALS].iter().all(|pass| !pass.contains_key(node))
    }

    /// Chooses the partners of the node at this position. They are on the suspect's own leaves if those have
    /// any, since across leaves a slow uplink would be blamed on the suspect.
    pub(super) fn choose(&mut self, position: usize, is_weak_suspect: bool) -> Chosen<'a> {
        let (fleet, suspect) = (self.fleet, &self.nodes[position]);
        if fleet.leaf_group(suspect).is_none() {
            return self.choose_without_topology(suspect, is_weak_suspect);
        }
        let mut candidates = self.nearest(position, is_weak_suspect);
        candidates.retain(|partner| fleet.leaf_group(partner) == fleet.leaf_group(suspect));
        if candidates.is_empty() {
            self.choose_on_other_leaves(suspect, is_weak_suspect)
        } else {
            self.choose_least_booked(&candidates)
        }
    }

    /// Says whether a retest of this pair could tell anything. Two weak suspects would not tell each other
    /// apart.
    fn may_meet(&self, suspect: &NodeName, is_weak_suspect: bool, partner: &NodeName) -> bool {
        partner != suspect
            && !(self.needs_other_machine && self.fleet.share_a_machine(partner, suspect))
            && !(is_weak_suspect && self.is_weakly_suspected(partner))
    }

    /// Returns the possible partners around this position, the nearest first.
    fn nearest(&self, position: usize, is_weak_suspect: bool) -> Vec<&'a NodeName> {
        let nodes = self.nodes;
        let is_possible =
            |partner: &&usize| self.may_meet(&nodes[position], is_weak_suspect, &nodes[**partner]);
        let (before, after) = self
            .trusted_positions
            .split_at(self.trusted_positions.partition_point(|&other| other < position));
        let before = before.iter().rev().filter(is_possible).take(NEAREST_CANDIDATES);
        let after = after.iter().filter(is_possible).take(NEAREST_CANDIDATES);
        let mut nearest: Vec<usize> = before.chain(after).copied().collect();
        nearest.sort_by_key(|partner| partner.abs_diff(position));
        nearest.into_iter().map(|partner| &nodes[partner]).collect()
    }

    /// Chooses one partner for each pass. It prefers one that the suspect has not met, and then one that few
    /// other suspects need in that pass.
    fn choose_least_booked(&mut self, candidates: &[&'a NodeName]) -> Chosen<'a> {
        let mut partners: Vec<&NodeName> = Vec::new();
        for pass in &mut self.bookings {
            let times_met = |candidate: &NodeName| partners.iter().filter(|met| **met == candidate).count();
            let best = candidates
                .iter()
                .min_by_key(|candidate| (times_met(candidate), pass.get(*candidate).copied().unwrap_or(0)));
            if let Some(&partner) = best {
                *pass.entry(partner).or_default() += 1;
                partners.push(partner);
            }
        }
        Chosen { partners, vote: Vote::Majority }
    }

    /// Chooses the suspect's nearest neighbour on each side in the user's list, since an unknown leaf may end
    /// on either side of it. A suspect at an end of the list meets the two nearest on its only side.
    fn choose_without_topology(&mut self, suspect: &NodeName, is_weak_suspect: bool) -> Chosen<'a> {
        let own_position = self.fleet.listed_position(suspect);
        let split =
            self.trusted_as_listed.partition_point(|node| self.fleet.listed_position(node) < own_position);
        let (before, after) = self.trusted_as_listed.split_at(split);
        let is_possible = |partner: &&NodeName| self.may_meet(suspect, is_weak_suspect, partner);
        let before: Vec<_> = before.iter().rev().copied().filter(is_possible).take(2).collect();
        let after: Vec<_> = after.iter().copied().filter(is_possible).take(2).collect();
        let mut partners = match (before.first(), after.first()) {
            (Some(&before), Some(&after)) => vec![before, after],
            _ => [before, after].concat(),
        };
        partners.sort_by_key(|partner| self.bookings[0].get(partner).copied());
        for (&partner, pass) in partners.iter().zip(&mut self.bookings) {
            *pass.entry(partner).or_default() += 1;
        }
        Chosen { partners, vote: Vote::Unanimous { bad_retests: 2 } }
    }

    /// Chooses partners for a suspect whose own leaf has no trusted node. They are on two other leaves, since
    /// a partner's uplink may be slow too. All suspects of a leaf get the same ones, and so cross its uplink
    /// in turn.
    fn choose_on_other_leaves(&self, suspect: &NodeName, is_weak_suspect: bool) -> Chosen<'a> {
        let fleet = self.fleet;
        let mut partners: Vec<_> =
            self.trusted().filter(|partner| self.may_meet(suspect, is_weak_suspect, partner)).collect();
        partners.dedup_by(|a, b| fleet.leaf_group(a).is_some() && fleet.leaf_group(a) == fleet.leaf_group(b));
        partners.truncate(2);
        if !partners.is_empty() {
            partners.extend(self.unmet_node_on_small_leaf(suspect));
        }
        Chosen { vote: Vote::Unanimous { bad_retests: partners.len().max(2) }, partners }
    }

    /// Finds a node on the suspect's own leaf that has had no bad pair with it, if that leaf is small. The
    /// suspect's own uplink may be the slow part, and only a pair inside the leaf avoids it.
    fn unmet_node_on_small_leaf(&self, suspect: &NodeName) -> Option<&'a NodeName> {
        let group = self.fleet.leaf_group(suspect);
        let on_leaf: Vec<_> = self.nodes.iter().filter(|node| self.fleet.leaf_group(node) == group).collect();
        if on_leaf.len() >= LEAST_PORTS_FOR_LEAF_SPEED {
            return None;
        }
        let had_a_bad_pair = |other: &NodeName| {
            let mut bad_pairs = self.screens.iter().flat_map(|screen| &screen.bad_pairs);
            bad_pairs.any(|pair| pair.trial.nodes().all(|end| end == other || end == suspect))
        };
        on_leaf.into_iter().find(|other| *other != suspect && !had_a_bad_pair(other))
    }
}
