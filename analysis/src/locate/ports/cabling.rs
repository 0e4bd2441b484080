//! A topology is a claim. Before a slow port is blamed, this asks whether it could be a healthy one that is
//! cabled behind a slow part of the fabric.
//!
//! It could be only if it is as slow as that part. If the part is an uplink, the port meets nodes on the far
//! side of it, and is fast beside those if that is where it is. Nothing can be shown of a port behind a switch.

use std::collections::{BTreeMap, BTreeSet};

use super::bookings::{Bookings, Trust};
use super::layout::Port;
use super::neighbours::slow_alike_neighbours;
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
    pub bookings: &'a Bookings,
    /// This has the share of the reference that each gives.
    pub shares: BTreeMap<Port, f64>,
    /// These ports have been cleared, but had a lapse in a screen that nothing explains.
    pub lapsed: BTreeMap<Port, f64>,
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
        let mut all_shares = self.lapsed.clone();
        all_shares.extend(&self.shares);
        let neighbourhoods = slow_alike_neighbours(self.table, &all_shares);
        let has_leaves = self.table.layout.by_leaf().filter(|(leaf, _)| leaf.is_some()).count() > 1;
        let is_unmapped = (!has_leaves && !neighbourhoods.is_empty())
            || self.fabric.iter().any(|part| part.place == Place::Unknown);
        for (ports, share) in neighbourhoods {
            let strays = self.alike(share).filter(|port| !ports.contains(port));
            let are_few = strays.clone().count() <= MOST_STRAY_PORTS;
            for stray in strays.filter(|&stray| are_few || self.is_next_to(stray, &ports)) {
                check.doubts.entry(stray).or_insert(Doubt::LikeTheFabric);
            }
            check.doubts.extend(ports.into_iter().map(|port| (port, Doubt::LikeItsNeighbours)));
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

    /// Cables go astray one or two at a time, or a leaf is off by a few nodes and then has some fast ports. So
    /// where many scattered ports are as slow as a switch, only those next to such a leaf could be behind it.
    fn could_be_behind(&self, port: Port, share: f64, place: Place) -> bool {
        let (Place::Switch(leaf), table) = (place, self.table) else { return true };
        let ports = table.layout.on_leaf(leaf);
        let has_fast_ports = || {
            ports
                .iter()
                .flat_map(|&other| table.of_port(other))
                .any(|sample| !table.scale.is_slow(sample.raw_share))
        };
        table.layout.leaf(port).is_none_or(|own| own == leaf)
            || self.alike(share).nth(MOST_STRAY_PORTS).is_none()
            || (self.is_next_to(port, ports) && has_fast_ports())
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
