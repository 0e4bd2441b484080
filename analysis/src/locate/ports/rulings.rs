//! The last step of a search on one rail: checking the slow ports' cabling, and giving the rulings.

use std::collections::{BTreeMap, BTreeSet};

use super::cabling::{CablingCheck, SlowPorts};
use super::{
    Bookings, LEAST_DISTANCE_WHEN_CROWDED, Planned, Port, RailSearch, Reason, Sample, Trust, lapses,
};
use crate::evidence::{Place, SlowFabric};
use crate::locate::Doubt;
use crate::locate::pairing::ALL_PAIRS_UP_TO;
use crate::retest::{Decided, RetestRecord, Ruling};

/// What the rest of the search knows that bears on this rail's slow ports.
pub(crate) struct Surroundings {
    /// These are the slow uplinks, and what earlier searches have found.
    pub fabric: Vec<SlowFabric>,
    /// The nodes of these ports compute slowly too, so the fabric is not the cause.
    pub slow_nodes: BTreeSet<Port>,
    /// Each of these ports was slow in a pair that was fast on other rails of the same switches.
    pub fast_on_other_rails: BTreeSet<Port>,
    /// The node of each of these ports has fast ones on the same switch.
    pub on_a_fast_switch: BTreeSet<Port>,
    /// The uplinks are not known to carry every port at once. If the topology is wrong, retests that were meant
    /// to stay inside a leaf may have competed for them.
    pub is_crowded: bool,
    /// The uplinks are known not to carry every port at once.
    pub is_narrow: bool,
}

impl RailSearch {
    /// Says whether the same two nodes, in the same pass, were so much faster on this rail than in this pair of
    /// another rail that the two cannot have one cause.
    pub(crate) fn was_faster_than(&self, other: &Sample) -> bool {
        let mut same = self
            .table
            .of_port(other.ends[0])
            .filter(|own| own.pass == other.pass && own.ends.contains(&other.ends[1]));
        same.any(|own| self.table.scale.rules_out(own.raw_share, other.raw_share))
    }

    /// Says whether the port is usually so much faster than this share that its switch cannot be that slow.
    pub(crate) fn is_faster_than(&self, port: Port, share: f64) -> bool {
        self.table.usual_raw_share(port).is_some_and(|own| self.table.scale.rules_out(own, share))
    }

    /// Returns each port that is not cleared, with each of its slow pairs.
    pub(crate) fn slow_pairs(&self) -> impl Iterator<Item = (Port, &Sample)> {
        let ports = self.ports.iter().filter(|(_, case)| !case.is_cleared()).map(|(port, _)| port);
        let pairs = ports.flat_map(|port| self.table.of_port(port).map(move |sample| (port, sample)));
        pairs.filter(|(_, sample)| {
            sample.reason != Reason::Crossing && self.table.scale.is_slow(sample.raw_share)
        })
    }

    /// Returns the slow switches and paths of this rail.
    pub(crate) fn slow_fabric(&self) -> Vec<SlowFabric> {
        let table = &self.table;
        let between_proven_ports =
            table.samples().iter().filter(|sample| sample.ends.iter().all(|&port| table.is_proven(port)));
        let has_failed = between_proven_ports.filter(|sample| table.origin(sample).is_none()).any(|sample| {
            sample.failure.is_some() && sample.ends.iter().all(|&port| self.trust(port) == Trust::Full)
        });
        let dead_end = has_failed.then_some(SlowFabric { place: Place::Unknown, share: 0.0 });
        self.switches
            .slow_fabric()
            .chain(self.switches.slower_uplinks(table))
            .chain(dead_end)
            .chain(self.paths.slow_fabric(table))
            .collect()
    }

    /// Returns the share of each confirmed port that could be a healthy one behind a slow part of the fabric.
    fn ports_that_could_be_elsewhere(&self, surroundings: &Surroundings) -> BTreeMap<Port, f64> {
        let mut shares = BTreeMap::new();
        for (port, case) in self.ports.iter() {
            if surroundings.slow_nodes.contains(&port) || surroundings.fast_on_other_rails.contains(&port) {
                continue;
            }
            let has_failed_by_itself = case.record.failures().any(|failure| failure.origin.is_some());
            let is_slow = case.ruling.is_some_and(|ruling| ruling != Ruling::Cleared);
            if is_slow && !has_failed_by_itself && !self.gone.contains(&port) {
                shares.extend(case.slow_share().map(|share| (port, share)));
            }
        }
        shares
    }

    fn check_cabling(&self, surroundings: &Surroundings, bookings: &Bookings) -> CablingCheck {
        let shares = self.ports_that_could_be_elsewhere(surroundings);
        if shares.is_empty() {
            return CablingCheck::default();
        }
        let fabric = [self.slow_fabric(), surroundings.fabric.clone()].concat();
        let is_topology_wrong = self.paths.contradict_the_topology(&self.table);
        SlowPorts {
            table: &self.table,
            bookings,
            shares,
            hosts: &self.hosts,
            on_a_fast_switch: &surroundings.on_a_fast_switch,
            fabric,
            is_topology_wrong,
            is_crowded: surroundings.is_crowded,
        }
        .check()
    }

    /// Books the pairs that the check of the cabling still needs, and says whether it needs any.
    pub(crate) fn plan_cabling_check(&self, surroundings: &Surroundings, bookings: &mut Bookings) -> bool {
        let (meetings, layout) = (self.check_cabling(surroundings, bookings).meetings, &self.table.layout);
        for &(port, leaf) in &meetings {
            let is_near = |pair: &Planned| {
                [port, pair.ends[0]].iter().any(|&end| self.hosts.is_out_of_place(end))
                    || pair
                        .ends
                        .iter()
                        .any(|&other| layout.distance(port, other) < LEAST_DISTANCE_WHEN_CROWDED)
            };
            if surroundings.is_crowded && bookings.pairs.iter().any(is_near) {
                continue;
            }
            let times_met = |partner: &Port| {
                self.table.of_port(port).filter(|sample| sample.ends.contains(partner)).count()
            };
            let is_free = |partner: &Port| bookings.is_a_free_witness(*partner);
            let partner = match leaf {
                Some(leaf) => layout.on_leaf(leaf).iter().copied().filter(is_free).min_by_key(times_met),
                None => layout
                    .near(port, 0)
                    .chain(layout.outside(port, 0))
                    .find(|partner| is_free(partner) && !self.table.is_behind_a_slow_switch(*partner)),
            };
            if let Some(partner) = partner {
                bookings.book([port, partner], Reason::Cabling);
            }
        }
        !meetings.is_empty()
    }

    /// Returns the ruling on each suspect that has one, with any doubt that keeps it from being blamed.
    pub(crate) fn decided(&self, surroundings: &Surroundings) -> Vec<(Decided, Option<Doubt>)> {
        let mut doubts = self.check_cabling(surroundings, &self.empty_bookings(&BTreeSet::new())).doubts;
        let elsewhere = self.ports_that_could_be_elsewhere(surroundings);
        let scale = self.table.scale;
        let slight = elsewhere.values().filter(|&&share| !scale.is_well_beyond_the_margin(share)).count();
        let are_many_slight = 3 * slight > elsewhere.len();
        let on_healthy_switches = self
            .ports
            .iter()
            .filter(|(port, case)| !case.is_cleared() && !self.table.is_behind_a_slow_switch(*port));
        let slow_ports: Vec<_> = on_healthy_switches.filter_map(|(_, case)| case.slow_share()).collect();
        let mut all = self.switches.decided(&self.table, &slow_ports);
        for (port, case) in self.ports.iter() {
            let Some(mut ruling) = case.ruling else { continue };
            // A switch or an uplink that is just as slow may have gone unnoticed.
            let is_slight = elsewhere.get(&port).is_some_and(|&share| {
                !scale.is_well_beyond_the_margin(share) || (are_many_slight && !scale.is_lapse(share))
            });
            if ruling == Ruling::Lasting
                && is_slight
                && !surroundings.on_a_fast_switch.contains(&port)
                && self.table.layout.node_count() > ALL_PAIRS_UP_TO
            {
                ruling = Ruling::NearMargin;
            }
            let doubt = doubts.remove(&port).or_else(|| {
                let is_healthy = |other| self.trust(other) == Trust::Full;
                let share = case.slow_share().filter(|&share| {
                    share > 0.0 && ruling.is_confirmed() && !surroundings.slow_nodes.contains(&port)
                })?;
                // A lasting fault gives the same figure every time, and a share of a crowded uplink does not.
                let may_be_crowded_out =
                    surroundings.is_narrow && elsewhere.contains_key(&port) && case.slow_figures_differ();
                (may_be_crowded_out || lapses::could_be_its_switch(&self.table, port, share, is_healthy))
                    .then_some(Doubt::LikeTheFabric)
            });
            all.push((
                Decided { record: case.record.clone(), ruling },
                doubt.filter(|_| ruling != Ruling::Cleared),
            ));
        }
        all.extend(self.paths.decided(&self.table));
        all
    }

    /// Returns an unknown part of the fabric for each port that is slow like its neighbours.
    pub(crate) fn slow_neighbourhoods(&self, surroundings: &Surroundings) -> Vec<SlowFabric> {
        let doubts = self.check_cabling(surroundings, &self.empty_bookings(&BTreeSet::new())).doubts;
        let ports = doubts.into_iter().filter(|(_, doubt)| *doubt == Doubt::LikeItsNeighbours);
        let shares = ports.filter_map(|(port, _)| self.ports.get(port)?.slow_share());
        shares.map(|share| SlowFabric { place: Place::Unknown, share }).collect()
    }

    /// Returns the record of every suspect, with or without a ruling.
    pub(crate) fn records(&self) -> impl Iterator<Item = &RetestRecord> {
        self.switches
            .records()
            .chain(self.ports.iter().map(|(_, case)| &case.record))
            .chain(self.paths.records())
    }

    pub(crate) fn is_a_slow_path(&self, ends: [Port; 2]) -> bool {
        self.paths.is_slow(ends)
    }
}
