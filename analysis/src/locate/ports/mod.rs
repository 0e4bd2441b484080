//! The search on one rail: its switches, its ports, and the paths between healthy ports.
//!
//! A good pair proves both of its ports. A slow pair is held against a port only beside a trusted partner, in a
//! pass in which trusted pairs were fast. A leaf with no fast pair is settled before any of its ports.

mod bookings;
mod cabling;
mod host_list;
mod lapses;
mod layout;
mod neighbours;
mod paths;
mod rulings;
mod suspects;
mod switches;
mod table;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use fleetramp_model::name::NodeName;

pub(super) use self::bookings::{Bookings, Trust};
use self::host_list::HostList;
use self::layout::Layout;
pub(super) use self::layout::Port;
use self::paths::PathSuspects;
pub(super) use self::paths::Question;
pub(super) use self::rulings::Surroundings;
use self::suspects::PortSuspects;
use self::switches::SwitchSuspects;
pub(super) use self::table::{Planned, Reason, Sample, Table};
use super::{RailScreen, pairing};
use crate::fleet::{Class, Fleet};
use crate::links::joins_two_machines;
use crate::retest::{Patience, chance_among};
use crate::trial_result::TrialResult;
use crate::trials::ends;

/// Pairs that are this far apart in the user's list are too few to fill any leaf's uplink.
const LEAST_DISTANCE_WHEN_CROWDED: usize = 8;

#[derive(Debug)]
pub(super) struct RailSearch {
    pub table: Table,
    hosts: HostList,
    switches: SwitchSuspects,
    ports: PortSuspects,
    paths: PathSuspects,
    /// These ports are out of the search. Their node is, or an earlier search has dealt with them.
    gone: BTreeSet<Port>,
    /// This many pairs have looked for new suspects.
    screened: usize,
}

impl RailSearch {
    /// Starts from the screen's pairs, with no suspect yet. The search has `rail_count` rails like this one. It
    /// returns `None` if no pair gave a figure.
    pub(super) fn new(
        fleet: &Fleet,
        nodes: &Arc<[NodeName]>,
        screen: &RailScreen,
        reason: Reason,
        rail_count: usize,
    ) -> Option<Self> {
        let (threshold, typical) = (screen.threshold?, screen.typical_pair()?);
        let layout =
            Layout::new(fleet, nodes.clone(), screen.rail, joins_two_machines(fleet, &typical.trial));
        let mut table = Table::new(layout, threshold, rail_count, typical.trial.clone());
        let ports: HashMap<_, _> = nodes.iter().zip((0..).map(Port)).collect();
        let planned = |pair: &TrialResult| {
            let [near, far] = ends(&pair.trial).map(|node| ports.get(node).copied());
            Some(Planned { ends: [near?, far?], reason })
        };
        table.add_pass(
            &screen.pairs.iter().filter_map(|&pair| Some((planned(pair)?, pair))).collect::<Vec<_>>(),
        );
        let (hosts, switches, ports, paths, gone) = Default::default();
        Some(Self { table, hosts, switches, ports, paths, gone, screened: 0 })
    }

    /// Notes where the search's nodes stand among the rest of their class.
    pub(super) fn list_hosts(&mut self, fleet: &Fleet, class: &Class, is_out: impl Fn(&NodeName) -> bool) {
        self.hosts = HostList::new(fleet, class, &self.table.layout, is_out);
    }

    pub(super) fn is_done(&self) -> bool {
        self.switches.is_done() && self.ports.is_done() && self.paths.is_done()
    }

    pub(super) fn are_switches_known(&self) -> bool {
        self.switches.is_done()
    }

    pub(super) fn leave_out(&mut self, ports: impl IntoIterator<Item = Port>) {
        self.gone.extend(ports);
        self.ports.drop_where(|port| self.gone.contains(&port));
    }

    pub(super) fn trust(&self, port: Port) -> Trust {
        if self.gone.contains(&port) || !self.switches.leaves_ports_to_judge(&self.table, port) {
            Trust::Unusable
        } else {
            self.ports.trust(&self.table, port)
        }
    }

    /// Returns the bookings of a pass that has no pair yet. The `busy` nodes cannot take part in it.
    pub(super) fn empty_bookings(&self, busy: &BTreeSet<Port>) -> Bookings {
        let count = self.table.layout.node_count();
        let (mut trust, mut is_free) = (vec![Trust::Unusable; count], vec![false; count]);
        for &port in self.table.layout.as_listed() {
            trust[port.0] = self.trust(port);
            is_free[port.0] = !busy.contains(&port) && !self.gone.contains(&port);
        }
        Bookings::new(trust, is_free)
    }

    /// Suspects what the latest pass's screening pairs point at: leaves first, and then ports.
    pub(super) fn suspect_from_screen(&mut self) {
        let table = &self.table;
        self.switches.open(table, |port| !self.gone.contains(&port));
        let is_new = |sample: &&Sample| sample.pass == table.pass() && sample.reason == Reason::Screen;
        let can_judge =
            |port: &Port| !self.gone.contains(port) && self.switches.leaves_ports_to_judge(table, *port);
        let (mut suspects, mut paths) = (BTreeSet::new(), Vec::new());
        for sample in table.latest().filter(is_new) {
            self.screened += 1;
            if !table.scale.stands_out(table.share(sample)) || self.paths.is_slow(sample.ends) {
                continue;
            }
            // A slow pair points at the end whose own rank failed, or else at the ends that had no good pair.
            let mut ends = sample.ends.to_vec();
            if let Some(origin) = table.origin(sample) {
                ends = vec![origin];
            } else if ends.iter().any(|&port| !table.is_proven(port)) {
                ends.retain(|&port| !table.is_proven(port));
            } else if !table.scale.is_deep_lapse(table.share(sample))
                && ends.iter().all(|&port| table.is_usually_fast(port))
            {
                // Both have shown that they are healthy, so only the way between them is left to suspect.
                paths.extend(
                    table.scale.is_slow(table.share(sample)).then_some((sample.ends, table.share(sample))),
                );
                continue;
            }
            suspects.extend(ends.into_iter().filter(can_judge));
        }
        // A port whose partner hung has not been measured at all.
        let listed = table.layout.as_listed().iter();
        suspects.extend(listed.filter(|&port| {
            can_judge(port) && !table.is_proven(*port) && table.of_port(*port).next().is_some()
        }));
        for port in suspects {
            self.ports.open(table, port, &table.of_port(port).filter(is_new).collect::<Vec<_>>());
        }
        for (ends, share) in paths {
            self.ask(ends, Question::SlowPath { expected: 1.0 }, Some(share));
        }
    }

    /// Suspects each port that has never been slow enough to be a suspect, but is low over all of its pairs.
    /// `counts` says which flows across leaves tell of their ports.
    pub(super) fn suspect_from_all_pairs(&mut self, counts: impl Fn(&Sample) -> bool) {
        let table = &self.table;
        let is_trusted: Vec<_> =
            (0..table.layout.node_count()).map(|at| self.trust(Port(at)) == Trust::Full).collect();
        for &port in table.layout.as_listed().iter().filter(|port| is_trusted[port.0]) {
            let tells = |sample: &&Sample| match sample.reason {
                _ if !is_trusted[sample.partner_of(port).0] => false,
                Reason::Screen | Reason::Control | Reason::Port => true,
                Reason::Crossing => counts(sample),
                Reason::Switch(_) | Reason::Path | Reason::Cabling => false,
            };
            let samples: Vec<_> = table.of_port(port).filter(tells).collect();
            let shares: Vec<_> = samples.iter().map(|sample| table.share(sample)).collect();
            let clearly_good = shares.iter().filter(|&&share| table.scale.is_clearly_good(share)).count();
            if self.ports.get(port).is_none()
                && 2 * clearly_good < shares.len()
                && table.scale.are_low(&shares)
            {
                self.ports.open(table, port, &samples);
            }
        }
    }

    pub(super) fn ask(&mut self, ends: [Port; 2], question: Question, sighting: Option<f64>) {
        self.paths.open(&self.table, ends, question, sighting);
    }

    /// Books the retests of the coming pass, and says whether they need the fabric to themselves.
    pub(super) fn plan_retests(&mut self, bookings: &mut Bookings) -> bool {
        self.switches.plan(&self.table, bookings, |port| !self.gone.contains(&port));
        self.ports.plan(&self.table, bookings);
        self.paths.plan(bookings)
    }

    /// Pairs the trusted ports that are still free, each with one near it.
    pub(super) fn fill(&self, bookings: &mut Bookings, reason: Reason) {
        for (_, ports) in self.table.layout.by_leaf() {
            let free: Vec<_> =
                ports.iter().copied().filter(|&port| bookings.is_a_free_witness(port)).collect();
            for ends in pairing::nearby(&free, self.table.pass()) {
                if self.table.layout.may_meet(ends) && !self.paths.is_slow(ends) {
                    bookings.book(ends, reason);
                }
            }
        }
    }

    /// Says whether any of these retests is likely to be slow. Only a slow one needs a control.
    pub(super) fn expects_a_slow_retest(&self, bookings: &Bookings) -> bool {
        let has_been_slow = |port: Port| {
            let mut retests = self
                .table
                .of_port(port)
                .filter(|sample| sample.reason.is_a_retest() && sample.ends[0] == port);
            !self.table.is_proven(port)
                || retests.any(|sample| self.table.scale.is_slow(self.table.share(sample)))
        };
        bookings.pairs.iter().any(|pair| pair.reason.is_a_retest() && has_been_slow(pair.ends[0]))
    }

    /// Returns a pair that has been good and whose ports are free, to be the control of a pass. It is far from the
    /// retests if it can be, so that it shares no uplink with them.
    pub(super) fn control(&self, bookings: &Bookings) -> Option<[Port; 2]> {
        let is_good = |sample: &&Sample| !self.table.scale.is_slow(self.table.share(sample));
        let good = self.table.samples().iter().filter(is_good).map(|sample| sample.ends);
        let free = good.filter(|ends| {
            ends.iter().all(|&port| bookings.is_free(port) && bookings.trust(port) >= Trust::Weak)
        });
        let is_near_a_retest = |port: Port| {
            bookings
                .pairs
                .iter()
                .any(|pair| self.table.layout.distance(port, pair.ends[0]) < LEAST_DISTANCE_WHEN_CROWDED)
        };
        let mut trusted =
            free.clone().filter(|ends| ends.iter().all(|&port| bookings.trust(port) == Trust::Full));
        trusted
            .clone()
            .find(|ends| !is_near_a_retest(ends[0]))
            .or_else(|| trusted.next())
            .or_else(|| free.clone().next())
    }

    /// Records a pass, closes each suspect that has had enough retests, and opens those that follow from that.
    pub(super) fn record(&mut self, pairs: &[(Planned, &TrialResult)], patience: Patience) {
        self.table.add_pass(pairs);
        let with_reason =
            |reason| pairs.iter().filter(move |(pair, _)| pair.reason == reason).map(|(pair, _)| pair.ends);
        for ends in with_reason(Reason::Port) {
            self.ports.record(&self.table, ends);
        }
        self.ports.explain(|port| {
            self.gone.contains(&port) || !self.switches.leaves_ports_to_judge(&self.table, port)
        });

        let ports = self.table.layout.as_listed().len();
        let records = self.ports.iter().map(|(_, case)| &case.record);
        let chance = chance_among(records, ports, ports, 2 * self.screened);
        self.ports.rule(chance, patience);
        for ends in with_reason(Reason::Path) {
            self.paths.record(&self.table, ends, chance);
        }
        let leaves = pairs
            .iter()
            .filter_map(|(pair, _)| if let Reason::Switch(leaf) = pair.reason { Some(leaf) } else { None });
        for leaf in leaves.collect::<BTreeSet<_>>() {
            for port in self.switches.record(&mut self.table, leaf, chance, patience) {
                if self.switches.leaves_ports_to_judge(&self.table, port) && !self.table.is_proven(port) {
                    let inside = self
                        .table
                        .of_port(port)
                        .rfind(|sample| !self.table.layout.crosses_leaves(sample.ends));
                    self.ports.open(&self.table, port, &Vec::from_iter(inside));
                }
            }
        }
        if with_reason(Reason::Screen).next().is_some() {
            self.suspect_from_screen();
        }
        self.suspect_paths();
    }

    /// Suspects the way between two ports that have both been cleared of a pair that had a lapse. With a single
    /// stated leaf nothing else would find a slow uplink, so any slow pair is enough there.
    fn suspect_paths(&mut self) {
        let table = &self.table;
        let is_one_leaf = table.layout.by_leaf().map(|(leaf, _)| leaf.is_some()).eq([true]);
        let mut pairs = Vec::new();
        for (port, case) in self.ports.iter().filter(|(_, case)| case.is_cleared()) {
            for sample in
                table.of_port(port).filter(|sample| matches!(sample.reason, Reason::Screen | Reason::Port))
            {
                let share = table.share(sample);
                let is_bad = table.scale.is_lapse(share) || (is_one_leaf && table.scale.is_slow(share));
                let is_unexplained = sample.reason == Reason::Port || !case.record.is_explained;
                if is_bad
                    && is_unexplained
                    && sample.failure.is_none()
                    && self.trust(sample.partner_of(port)) == Trust::Full
                    && !self.paths.has(sample.ends)
                {
                    pairs.push((sample.ends, share));
                }
            }
        }
        for (ends, share) in pairs {
            self.ask(ends, Question::SlowPath { expected: 1.0 }, Some(share));
        }
        let is_at_fault =
            |port| self.ports.get(port).is_some_and(|case| case.ruling.is_some() && !case.is_cleared());
        self.paths.drop_where(|port| self.gone.contains(&port) || is_at_fault(port));
    }
}
