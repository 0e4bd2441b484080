//! A topology is a claim. Before a slow port is blamed, this asks whether it could be a healthy one that is
//! cabled behind a slow part of the fabric.
//!
//! It could be only if it is as slow as that part. If the part is an uplink, the port meets nodes on the far
//! side of it, and is fast beside those if that is where it is. Nothing can be shown of a port behind a switch.

use std::collections::{BTreeMap, BTreeSet};

use super::bookings::{Bookings, Trust};
use super::host_list::HostList;
use super::layout::Port;
use super::neighbours::like_their_neighbours;
use super::table::{Reason, Table};
use crate::evidence::{Place, SlowFabric};
use crate::fleet::LeafId;
use crate::locate::Doubt;
use crate::locate::pairing::ALL_PAIRS_UP_TO;

/// A port meets up to this many leaves. If it could be on more, it stays in doubt.
const MOST_LEAVES_TO_MEET: usize = 8;
/// It takes this many fast pairs to place a port on a leaf, and this many slow ones to rule the leaf out.
const MEETINGS: usize = 2;

const MOST_STRAY_PORTS: usize = 4;

#[derive(Debug, Default)]
pub(super) struct CablingCheck {
    pub doubts: BTreeMap<Port, Doubt>,
    /// Each of these ports has yet to meet one of this leaf's or, if there is no leaf, any port near it.
    pub meetings: Vec<(Port, Option<LeafId>)>,
}

/// The slow ports of one rail that could be on another leaf, and what is known of the fabric.
pub(super) struct SlowPorts<'a> {
    pub table: &'a Table,
    pub hosts: &'a HostList,
    pub bookings: &'a Bookings,
    /// This has the share of the reference that each gives.
    pub shares: BTreeMap<Port, f64>,
    /// No switch can be the cause of these ports' slowness.
    pub on_a_fast_switch: &'a BTreeSet<Port>,
    pub fabric: Vec<SlowFabric>,
    pub is_topology_wrong: bool,
    /// The retests may have slowed each other.
    pub is_crowded: bool,
}

enum Meetings {
    FastOn(LeafId),
    Needed(LeafId),
    SlowOnAll,
    Inconclusive,
}

impl SlowPorts<'_> {
    pub(super) fn check(mut self) -> CablingCheck {
        let mut check = CablingCheck::default();
        if self.is_crowded {
            self.take_quiet_figures(&mut check);
        }
        let is_unmapped = self.fabric.iter().any(|part| part.place == Place::Unknown);
        for &port in
            like_their_neighbours(self.table, self.hosts, &self.shares).difference(self.on_a_fast_switch)
        {
            check.doubts.insert(port, Doubt::LikeItsNeighbours);
        }
        for &port in self.shares.keys() {
            if self.table.layout.leaf(port).is_some_and(|leaf| {
                !self
                    .table
                    .layout
                    .on_leaf(leaf)
                    .iter()
                    .any(|&other| other != port && self.table.is_proven(other))
            }) {
                check
                    .doubts
                    .entry(port)
                    .or_insert(Doubt::NoHealthyNeighbour { nodes: self.table.layout.names(&[port]) });
            }
        }

        let mut slow_on_all = Vec::new();
        for (&port, &share) in &self.shares {
            let alike = self.fabric.iter().filter(|part| self.table.scale.are_alike(part.share, share));
            let places: Vec<_> = alike
                .map(|part| part.place)
                .filter(|&place| self.could_be_behind(port, share, place))
                .collect();
            let leaves = self.leaves_to_meet(port, share, &places);
            let doubt = match self.meetings(port, share, &leaves) {
                Meetings::FastOn(leaf) => {
                    self.is_topology_wrong = true;
                    let nodes = self.table.layout.names(&[port]);
                    check.doubts.insert(port, Doubt::CabledElsewhere { nodes, fast_on: Some(leaf) });
                    continue;
                }
                Meetings::Needed(leaf) => {
                    check.meetings.push((port, Some(leaf)));
                    Doubt::LikeTheFabric
                }
                Meetings::SlowOnAll
                    if !places.iter().any(|place| matches!(place, Place::Switch(_) | Place::Unknown)) =>
                {
                    slow_on_all.extend((!places.is_empty()).then_some(port));
                    continue;
                }
                Meetings::SlowOnAll | Meetings::Inconclusive => Doubt::LikeTheFabric,
            };
            check.doubts.entry(port).or_insert(doubt);
        }
        // The ports that it met may themselves have been on other leaves than stated. And where the fabric has faults
        // that nobody can place, it may have others that have not shown.
        let is_in_doubt = |port: &&Port| {
            (self.is_topology_wrong && slow_on_all.contains(port))
                || ((self.is_topology_wrong || is_unmapped)
                    && self.table.layout.node_count() > ALL_PAIRS_UP_TO)
        };
        for &port in self.shares.keys().filter(is_in_doubt) {
            check.doubts.entry(port).or_insert(Doubt::LikeTheFabric);
        }
        check
    }

    fn alike(&self, share: f64) -> impl Iterator<Item = Port> + Clone {
        self.shares
            .iter()
            .filter(move |&(_, &other)| self.table.scale.are_alike(share, other))
            .map(|(&port, _)| port)
    }

    fn is_next_to(&self, port: Port, others: &[Port]) -> bool {
        others.iter().any(|&other| self.table.layout.distance(port, other) <= MOST_STRAY_PORTS)
    }

    /// Says whether the port could be a stray on the slow part. Cables go astray one or two at a time, or a leaf is
    /// off by a few nodes. Both leave a slow switch with some fast ports, unless a cable was merely moved.
    fn could_be_behind(&self, port: Port, share: f64, place: Place) -> bool {
        let (Place::Switch(leaf), table) = (place, self.table) else { return true };
        if self.on_a_fast_switch.contains(&port) {
            return false;
        }
        if table.layout.leaf(port).is_none_or(|own| own == leaf) || self.hosts.is_out_of_place(port) {
            return true;
        }
        let (ports, alike) = (table.layout.on_leaf(leaf), self.alike(share).count());
        let mut samples = ports.iter().flat_map(|&other| table.of_port(other));
        if samples.any(|sample| {
            !table.scale.is_slow(sample.raw_share) && !table.scale.are_alike(sample.raw_share, share)
        }) {
            alike <= MOST_STRAY_PORTS || self.is_next_to(port, ports)
        } else {
            // Where ports are slow by many different shares, one is like the switch by chance.
            alike <= 2 && alike == self.shares.len()
        }
    }

    /// Puts each port's figure from a pair with no other near it in place of those of its retests. A port is in
    /// doubt until it has one, and if that one is fast.
    fn take_quiet_figures(&mut self, check: &mut CablingCheck) {
        let table = self.table;
        for (port, _) in std::mem::take(&mut self.shares) {
            let quiet =
                table.of_port(port).find(|sample| sample.reason == Reason::Cabling && sample.ends[0] == port);
            if let Some(sample) =
                quiet.filter(|sample| table.scale.deserves_a_second_look(table.share(sample)))
            {
                self.shares.insert(port, sample.raw_share);
            } else {
                check.meetings.extend(quiet.is_none().then_some((port, None)));
                check.doubts.insert(port, Doubt::LikeTheFabric);
            }
        }
    }

    /// Returns the leaves on which the port would be fast if it were healthy, the likeliest first.
    fn leaves_to_meet(&self, port: Port, share: f64, places: &[Place]) -> Vec<LeafId> {
        let layout = &self.table.layout;
        let own = layout.leaf(port);
        let others = || layout.by_leaf().filter_map(|(leaf, _)| leaf).filter(|&leaf| Some(leaf) != own);
        let mut leaves = Vec::new();
        for &place in places {
            match place {
                Place::Uplink(leaf) if Some(leaf) != own => leaves.push(leaf),
                Place::Uplink(leaf) => {
                    // Its partners may have been on other leaves, or it may be there itself.
                    leaves.push(leaf);
                    leaves.extend(
                        others().find(|&other| {
                            !places.contains(&Place::Uplink(other)) && self.has_a_witness(other)
                        }),
                    );
                }
                Place::AllUplinks => {
                    // Two cables that were swapped make two ports slow alike.
                    leaves.extend(
                        self.alike(share)
                            .filter_map(|other| layout.leaf(other))
                            .filter(|&leaf| Some(leaf) != own),
                    );
                    leaves.extend(others());
                }
                Place::Switch(_) | Place::Unknown => {}
            }
        }
        if self.is_crowded || !self.fabric.is_empty() || self.hosts.is_out_of_place(port) {
            leaves.extend(
                self.hosts
                    .leaves_near(port)
                    .into_iter()
                    .filter(|&leaf| Some(leaf) != own && self.has_a_witness(leaf)),
            );
        }
        let mut seen = BTreeSet::new();
        leaves.retain(|&leaf| seen.insert(leaf));
        leaves
    }

    fn has_a_witness(&self, leaf: LeafId) -> bool {
        self.table.layout.on_leaf(leaf).iter().any(|&port| self.bookings.trust(port) == Trust::Full)
    }

    fn meetings(&self, port: Port, share: f64, leaves: &[LeafId]) -> Meetings {
        let table = self.table;
        let mut outcome =
            if leaves.len() > MOST_LEAVES_TO_MEET { Meetings::Inconclusive } else { Meetings::SlowOnAll };
        for &leaf in leaves.iter().take(MOST_LEAVES_TO_MEET) {
            // Nothing is fast beside the ports of a slow switch.
            if table.layout.leaf(port) != Some(leaf)
                && table.layout.on_leaf(leaf).iter().any(|&other| table.is_behind_a_slow_switch(other))
            {
                if self
                    .fabric
                    .iter()
                    .any(|part| part.place == Place::Uplink(leaf) && table.scale.are_alike(part.share, share))
                {
                    outcome = Meetings::Inconclusive;
                }
                continue;
            }
            let is_witness = |partner: Port| {
                table.layout.leaf(partner) == Some(leaf) && self.bookings.trust(partner) == Trust::Full
            };
            let shares: Vec<_> = table
                .of_port(port)
                .filter(|sample| is_witness(sample.partner_of(port)))
                .map(|sample| sample.raw_share)
                .collect();
            let fast = shares
                .iter()
                .filter(|&&met| !table.scale.is_slow(met) && !table.scale.are_alike(met, share))
                .count();
            if fast >= MEETINGS && table.layout.leaf(port) != Some(leaf) {
                return Meetings::FastOn(leaf);
            } else if fast > 0 && shares.len() > MEETINGS || !self.has_a_witness(leaf) {
                outcome = Meetings::Inconclusive;
            } else if fast > 0 || shares.len() < MEETINGS {
                return Meetings::Needed(leaf);
            }
        }
        outcome
    }
}
