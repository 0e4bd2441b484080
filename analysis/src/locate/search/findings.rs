//! What a search has found, for the evidence and for the result.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fleetramp_model::result::Uplink;

use super::LinkSearch;
use crate::evidence::{Evidence, Place};
use crate::fleet::{Fleet, RailId};
use crate::locate::Doubt;
use crate::locate::across::Across;
use crate::locate::faster::FasterParts;
use crate::locate::pairing::ALL_PAIRS_UP_TO;
use crate::locate::ports::{Port, RailSearch, Sample, Surroundings, Trust};
use crate::locate::uplinks::UplinkSearch;
use crate::retest::{Decided, Part, RetestRecord, Test};

/// A crossing of two healthy leaves on one rail, and the test that runs it again.
pub(crate) struct CrossingExample {
    pub rail: RailId,
    pub flows: usize,
    pub busbw: f64,
    pub test: Test,
}

impl LinkSearch {
    fn uplinks(&self) -> Option<&UplinkSearch> {
        self.across.as_ref()?.uplinks()
    }

    /// Gathers what the other rails, the uplinks and earlier searches show of one rail's slow ports.
    pub(super) fn surroundings(&self, position: usize) -> Surroundings {
        let search = &self.rails[position];
        let rail = search.table.layout.rail;
        let known = self.known_fabric.iter().filter(|(other, _)| *other == rail || rail == RailId::All);
        let mut fabric: Vec<_> = known.map(|&(_, part)| part).collect();
        fabric.extend(self.uplinks().into_iter().flat_map(|uplinks| uplinks.slow_fabric(position, search)));

        // A fault that nobody can place may have shown more clearly on another rail.
        for other in self.rails.iter().filter(|other| other.table.layout.rail != rail) {
            fabric.extend(other.slow_fabric().into_iter().filter(|part| part.place == Place::Unknown));
        }

        let (mut fast_on_other_rails, mut on_a_fast_switch) = (BTreeSet::new(), BTreeSet::new());
        for (port, pair) in search.slow_pairs() {
            if search.trust(pair.partner_of(port)) == Trust::Full
                && self.holds_on_like_rails(search, &pair.ends, pair, |other| other.was_faster_than(pair))
            {
                fast_on_other_rails.insert(port);
            }
            if self.holds_on_like_rails(search, &[port], pair, |other| {
                other.is_faster_than(port, pair.raw_share)
            }) {
                on_a_fast_switch.insert(port);
            }
        }
        let was_loaded = matches!(self.across, Some(Across::Leaves(_) | Across::Halves));
        let is_narrow = (0..self.rails.len()).any(|rail| self.narrow_share(rail).is_some());
        let is_crowded = if was_loaded { is_narrow } else { self.nodes.len() > ALL_PAIRS_UP_TO };
        Surroundings {
            fabric,
            slow_nodes: self.slow_inside.clone(),
            fast_on_other_rails,
            on_a_fast_switch,
            is_crowded,
            is_narrow,
        }
    }

    /// Says whether it `holds` on a third of the other rails on which these ports have the same switches as on this
    /// one. If the pair was only slightly slow, noise could do that much, so it takes two thirds.
    fn holds_on_like_rails(
        &self,
        search: &RailSearch,
        ports: &[Port],
        slow_pair: &Sample,
        holds: impl Fn(&RailSearch) -> bool,
    ) -> bool {
        let is_like = |other: &&RailSearch| {
            other.table.layout.rail != search.table.layout.rail
                && ports.iter().all(|&port| {
                    let leaf = search.table.layout.leaf(port);
                    leaf.is_some() && other.table.layout.leaf(port) == leaf
                })
        };
        let like = self.rails.iter().filter(is_like);
        let count = like.clone().filter(|other| holds(other)).count();
        let thirds = if search.table.scale.is_lapse(slow_pair.raw_share) { 1 } else { 2 };
        count > 0 && 3 * count >= thirds * like.count()
    }

    /// Returns what the flows across leaves got on this rail as a share of a pair inside a leaf, if even the best
    /// of them were slow.
    pub(super) fn narrow_share(&self, position: usize) -> Option<f64> {
        self.share_between_halves.or(self.uplinks().and_then(|uplinks| uplinks.narrow_share(position)))
    }

    /// Returns each ruling so far. A slow port is in doubt until the fabric is known.
    pub(crate) fn decided(&self) -> Vec<(Decided, Option<Doubt>)> {
        let mut all = Vec::new();
        for (position, search) in self.rails.iter().enumerate() {
            all.extend(search.decided(&self.surroundings(position)));
            let of_uplinks = self.uplinks().into_iter().flat_map(|uplinks| uplinks.decided(position, search));
            all.extend(of_uplinks);
        }
        if self.needs_a_crossing && self.across.is_none() {
            all.retain(|(decided, _)| {
                !matches!(decided.record.part, Part::Rail(..)) || decided.record.failures().next().is_some()
            });
        }
        all
    }

    /// Returns the record of every suspect, with or without a ruling.
    pub(crate) fn records(&self) -> impl Iterator<Item = &RetestRecord> {
        self.rails
            .iter()
            .flat_map(RailSearch::records)
            .chain(self.uplinks().into_iter().flat_map(UplinkSearch::records))
    }

    /// Adds to the evidence what later searches and the result need to know of the fabric.
    pub(crate) fn record_fabric(&self, fleet: &Fleet, evidence: &mut Evidence) {
        let mut narrow_shares = Vec::new();
        for (position, search) in self.rails.iter().enumerate() {
            let of_uplinks =
                self.uplinks().into_iter().flat_map(|uplinks| uplinks.slow_fabric(position, search));
            evidence.fabric.add_slow_parts(
                search.table.layout.rail,
                search
                    .slow_fabric()
                    .into_iter()
                    .chain(of_uplinks)
                    .chain(search.slow_neighbourhoods(&self.surroundings(position))),
            );
            narrow_shares.extend(self.narrow_share(position));
        }
        let compared = match &self.across {
            Some(Across::Leaves(uplinks)) => uplinks.compared_nodes(&self.nodes),
            Some(Across::OneFlow(sides)) => sides.iter().map(|ports| &self.nodes[ports[0].0]).collect(),
            Some(Across::Nothing | Across::Halves) | None => Vec::new(),
        };
        let compared: BTreeSet<_> = compared.into_iter().filter_map(|node| fleet.leaf_group(node)).collect();
        evidence.fabric.record_uplink_tests(
            &compared,
            narrow_shares.into_iter().reduce(f64::min).map(|share| 100.0 * share),
        );
    }

    pub(crate) fn listed_uplinks(&self, fleet: &Fleet) -> Vec<Uplink> {
        let Some(uplinks) = self.uplinks() else { return Vec::new() };
        self.rails
            .iter()
            .enumerate()
            .flat_map(|(position, search)| uplinks.listed(fleet, position, search))
            .collect()
    }

    pub(crate) fn crossing_examples(&self, fleet: &Fleet) -> Vec<CrossingExample> {
        let example = |(position, search): (usize, &RailSearch)| {
            let (crossing, rail) =
                (self.uplinks()?.healthy_crossing(position, search)?, search.table.layout.rail);
            let trials = crossing
                .pairs
                .iter()
                .flat_map(|pair| self.group.trials(fleet, pair.map(|port| &self.nodes[port.0])));
            let test = Test::on_rail(fleet, &Arc::new(trials.collect()), rail)?;
            Some(CrossingExample { rail, flows: crossing.pairs.len(), busbw: crossing.busbw, test })
        };
        self.rails.iter().enumerate().filter_map(example).collect()
    }

    /// Returns the ports and the uplinks that carried more than most when they had two partners at once.
    pub(crate) fn faster_parts(&self, fleet: &Fleet) -> Vec<FasterParts> {
        let Some(bottleneck) = self.rails.first().map(|search| search.table.threshold.bottleneck()) else {
            return Vec::new();
        };
        let mut ports = BTreeMap::new();
        for (rail, member, factor) in self.hubs.iter().flat_map(|hubs| hubs.faster()) {
            ports.insert(Part::Rail(self.nodes[member.0].clone(), rail), factor);
        }
        let leaves = self.uplinks().into_iter().flat_map(|uplinks| uplinks.faster_leaves(&self.rails));
        let uplinks =
            leaves.map(|(leaf, factor)| (Part::Uplink { leaf, rail: RailId::FIRST }, factor)).collect();
        let found =
            [(ports, "links"), (uplinks, "uplinks")].into_iter().filter(|(parts, _)| !parts.is_empty());
        found
            .map(|(parts, kind)| FasterParts::with_two_partners(fleet, parts, kind, &self.nodes, bottleneck))
            .collect()
    }
}
