//! The leaves of one rail on which no pair is at full speed.
//!
//! Such a leaf's ports meet trusted ports of other leaves, which shows any that is healthy. They are also paired
//! with each other afresh, which keeps the traffic off the uplink and gives the switch's own speed.

use std::collections::BTreeMap;

use fleetramp_model::stats::median;

use super::bookings::{Bookings, Trust};
use super::layout::Port;
use super::table::{Reason, Sample, Table};
use crate::evidence::{Place, SlowFabric};
use crate::fleet::{LeafId, RailId};
use crate::judge::sharing::could_all_be_slow_by_chance;
use crate::judge::{Chance, Reference};
use crate::locate::{Doubt, pairing};
use crate::retest::{Decided, Look, Part, Patience, RetestRecord, Ruling, decide};

/// It takes this many ports to point at their switch, since two can be bad together by chance.
pub(super) const LEAST_PORTS_OF_A_SWITCH: usize = 3;
/// On a smaller leaf, one node that is slow now and then would look like a switch that is.
const LEAST_PORTS_TO_SHOW_A_LAPSE: usize = 4;
/// A leaf with fewer ports meets other leaves twice, since the first may have had a slow uplink.
const LARGE_LEAF_PORTS: usize = 6;

#[derive(Debug)]
struct SwitchCase {
    record: RetestRecord,
    ruling: Option<Ruling>,
    doubt: Option<Doubt>,
    /// These are the leaf's ports that are still in the search.
    ports: Vec<Port>,
    passes: usize,
    /// This is what the leaf gives when it is slow, as a share of the reference.
    share: f64,
}

impl SwitchCase {
    fn meets_outsiders_now(&self) -> bool {
        self.ports.len() < 2 || self.passes == 0 || (self.passes == 2 && self.ports.len() < LARGE_LEAF_PORTS)
    }

    /// Says whether nearly all its ports have been fast since they were all slow, so that the switch itself had
    /// a lapse.
    fn has_lapsed(&self, table: &Table) -> bool {
        let proven = self.ports.iter().filter(|&&port| table.is_proven(port)).count();
        self.ports.len() >= LEAST_PORTS_TO_SHOW_A_LAPSE
            && 4 * proven > 3 * self.ports.len()
            && table.scale.is_lapse(self.share)
    }

    /// Returns the number of its ports that give about what the leaf does. One that is slower still has a fault of
    /// its own.
    fn alike_count(&self, table: &Table) -> usize {
        let is_alike = |port: &&Port| {
            let shares: Vec<_> = table.of_port(**port).map(|sample| sample.raw_share).collect();
            let usual = if self.has_lapsed(table) {
                shares.iter().copied().reduce(f64::min)
            } else {
                table.usual_share(**port)
            };
            usual.is_some_and(|share| table.scale.are_alike(share, self.share))
        };
        self.ports.iter().filter(is_alike).count()
    }

    fn has_alike_ports(&self, table: &Table) -> bool {
        let alike = self.alike_count(table);
        alike >= LEAST_PORTS_OF_A_SWITCH && 2 * alike >= self.ports.len()
    }

    /// Says whether a port is fast, and the others are too unlike for that one to be a stranger on a slow switch.
    fn has_a_healthy_port(&self, table: &Table) -> bool {
        let is_fast = |sample: &Sample| {
            table.scale.is_clearly_good(sample.raw_share)
                && table.scale.is_lapse(self.share / sample.raw_share)
        };
        self.ports.iter().any(|&port| table.of_port(port).any(is_fast))
            && 4 * self.alike_count(table) < 3 * self.ports.len()
    }
}

#[derive(Debug, Default)]
pub(super) struct SwitchSuspects {
    cases: BTreeMap<LeafId, SwitchCase>,
}

impl SwitchSuspects {
    pub(super) fn is_done(&self) -> bool {
        self.cases.values().all(|case| case.ruling.is_some())
    }

    /// Says whether the leaf's ports can be judged one by one. They cannot while the switch is being retested,
    /// nor if it was not cleared and has no steady speed to hold them to.
    pub(super) fn leaves_ports_to_judge(&self, table: &Table, port: Port) -> bool {
        let case = table.layout.leaf(port).and_then(|leaf| self.cases.get(&leaf));
        case.is_none_or(|case| case.ruling == Some(Ruling::Cleared) || table.is_behind_a_slow_switch(port))
    }

    /// Suspects each leaf whose pairs in the latest screen were all low.
    pub(super) fn open(&mut self, table: &Table, is_in_search: impl Fn(Port) -> bool) {
        for (leaf, ports) in table.layout.by_leaf() {
            let ports: Vec<_> = ports.iter().copied().filter(|&port| is_in_search(port)).collect();
            let is_new = |sample: &Sample| sample.pass == table.pass() && sample.reason == Reason::Screen;
            let (Some(leaf), Some((share, pairs))) = (leaf, speed_of(table, &ports, is_new)) else {
                continue;
            };
            let is_clear = self.cases.get(&leaf).is_none_or(|case| case.ruling == Some(Ruling::Cleared));
            if !is_clear || !table.scale.is_low(share, pairs) || ports.len() == table.layout.as_listed().len()
            {
                continue;
            }
            let earlier = self.cases.remove(&leaf).map(|case| case.record);
            let mut record =
                earlier.unwrap_or_else(|| table.new_record(Part::Switch { leaf, rail: table.layout.rail }));
            record.scale = table.scale.for_a_mean_of(ports.len() / 2);
            record.start_spell(vec![share]);
            self.cases
                .insert(leaf, SwitchCase { record, ruling: None, doubt: None, ports, passes: 0, share });
        }
    }

    pub(super) fn plan(
        &mut self,
        table: &Table,
        bookings: &mut Bookings,
        is_in_search: impl Fn(Port) -> bool,
    ) {
        for (&leaf, case) in self.cases.iter_mut().filter(|(_, case)| case.ruling.is_none()) {
            case.ports.retain(|&port| is_in_search(port));
            let free: Vec<_> = case.ports.iter().copied().filter(|&port| bookings.is_free(port)).collect();
            if case.ports.is_empty() {
                case.ruling = Some(Ruling::Cleared);
            } else if free.len() < case.ports.len() && case.ports.len() < LARGE_LEAF_PORTS
                || 2 * free.len() < case.ports.len()
            {
                continue;
            } else if case.meets_outsiders_now() {
                let can_serve = |port: Port, bookings: &Bookings| {
                    bookings.trust(port) == Trust::Full && !table.is_behind_a_slow_switch(port)
                };
                if !table.layout.outside(free[0], 0).any(|port| can_serve(port, bookings)) {
                    case.ruling = Some(Ruling::Unanswered);
                }
                let mut outsiders: Vec<_> = table
                    .layout
                    .outside(free[0], 0)
                    .filter(|&port| can_serve(port, bookings) && bookings.is_free(port))
                    .collect();
                if case.passes > 0 {
                    outsiders.reverse();
                }
                for (port, outsider) in free.into_iter().zip(outsiders) {
                    bookings.book([port, outsider], Reason::Switch(leaf));
                }
            } else {
                // The screen had the first turn, so the others come first.
                let turn = 2 * (case.record.all().len() + 1);
                for ends in
                    pairing::nearby(&free, turn).into_iter().filter(|&ends| table.layout.may_meet(ends))
                {
                    bookings.book(ends, Reason::Switch(leaf));
                }
                case.passes +=
                    usize::from(!bookings.pairs.iter().any(|pair| pair.reason == Reason::Switch(leaf)));
            }
        }
    }

    /// Records the latest pass of one leaf. If that ends its retests, it returns the leaf's ports.
    pub(super) fn record(
        &mut self,
        table: &mut Table,
        leaf: LeafId,
        chance: Chance,
        patience: Patience,
    ) -> Vec<Port> {
        let Some(case) = self.cases.get_mut(&leaf) else { return Vec::new() };
        let is_new = |sample: &Sample| sample.pass == table.pass() && sample.reason == Reason::Switch(leaf);
        // Pairs with other leaves also cross an uplink, so they can clear the switch but not convict it.
        if !case.meets_outsiders_now() || case.ports.len() < 2 {
            let failure =
                table.latest().filter(|sample| is_new(sample)).find_map(|sample| sample.failure.as_deref());
            let look = match speed_of(table, &case.ports, is_new) {
                Some((share, _)) => table.look(share, 1.0, failure.filter(|_| share == 0.0)),
                None => Some(Look::Void),
            };
            case.record.add(look.unwrap_or(Look::Void));
        }
        case.passes += 1;

        let so_far = speed_of(table, &case.ports, |sample| sample.reason != Reason::Crossing);
        let low_share =
            so_far.filter(|&(share, pairs)| table.scale.is_low(share, pairs)).map(|(share, _)| share);
        case.share = low_share.unwrap_or(case.share);
        let is_cleared = (low_share.is_none() || case.has_a_healthy_port(table)) && !case.has_lapsed(table);
        case.ruling = if is_cleared { Some(Ruling::Cleared) } else { decide(&case.record, chance, patience) };
        match case.ruling {
            None => return Vec::new(),
            Some(Ruling::Cleared) => {}
            Some(_) if !case.has_alike_ports(table) || table.layout.rail == RailId::All => {
                case.doubt = Some(Doubt::NoHealthyNeighbour { nodes: table.layout.names(&case.ports) });
            }
            Some(_) if low_share.is_some() && case.share > 0.0 => table.hold_leaf_to(leaf, case.share),
            Some(_) => {}
        }
        case.ports.clone()
    }

    /// Returns each switch that was not cleared.
    pub(super) fn slow_fabric(&self) -> impl Iterator<Item = SlowFabric> {
        let slow = self.cases.iter().filter(|(_, case)| case.ruling != Some(Ruling::Cleared));
        slow.map(|(&leaf, case)| SlowFabric { place: Place::Switch(leaf), share: case.share })
    }

    /// Returns the uplink of each slow switch whose ports were slower still beside those of other leaves.
    pub(super) fn slower_uplinks(&self, table: &Table) -> Vec<SlowFabric> {
        let mut all = Vec::new();
        for (&leaf, case) in self.cases.iter().filter(|(_, case)| case.ruling != Some(Ruling::Cleared)) {
            let samples = case.ports.iter().flat_map(|&port| table.of_port(port));
            let across = samples.filter(|sample| {
                sample.reason == Reason::Switch(leaf) && table.layout.crosses_leaves(sample.ends)
            });
            let share = median(&across.map(|sample| sample.raw_share).collect::<Vec<_>>());
            if let Some(share) = share.filter(|share| table.scale.is_slow(share / case.share)) {
                all.push(SlowFabric { place: Place::Uplink(leaf), share });
            }
        }
        all
    }

    pub(super) fn records(&self) -> impl Iterator<Item = &RetestRecord> {
        self.cases.values().map(|case| &case.record)
    }

    /// Returns the ruling on each switch. `slow_ports` has the share of each port that is slow by itself.
    pub(super) fn decided(&self, table: &Table, slow_ports: &[f64]) -> Vec<(Decided, Option<Doubt>)> {
        let mut all = Vec::new();
        for case in self.cases.values() {
            let Some(ruling) =
                case.ruling.filter(|&ruling| ruling != Ruling::Cleared || !case.record.all().is_empty())
            else {
                continue;
            };
            let mut doubt = case.doubt.clone();
            if ruling.is_confirmed() && self.could_be_chance(table, case, slow_ports) {
                doubt = Some(Doubt::NoHealthyNeighbour { nodes: table.layout.names(&case.ports) });
            }
            all.push((Decided { ruling, record: case.record.clone() }, doubt));
        }
        all
    }

    /// Says whether so many ports on healthy switches are about as slow that a whole leaf of them is no surprise.
    fn could_be_chance(&self, table: &Table, case: &SwitchCase, slow_ports: &[f64]) -> bool {
        let uncleared = self.cases.values().filter(|other| other.ruling != Some(Ruling::Cleared));
        let elsewhere =
            table.layout.as_listed().len() - uncleared.map(|other| other.ports.len()).sum::<usize>();
        let as_slow = slow_ports.iter().filter(|&&share| !table.scale.is_lapse(case.share / share)).count();
        let leaves = table.layout.by_leaf().count() * table.rail_count;
        could_all_be_slow_by_chance(case.ports.len(), as_slow as f64 / elsewhere.max(1) as f64, leaves)
    }
}

/// Returns what the best of these ports' chosen pairs give, and the number of those pairs. A slow switch leaves
/// no pair at full speed, while a few slow ports do. A pair with an unproven port elsewhere is left out, and so
/// is one whose failure came from one rank.
fn speed_of(table: &Table, ports: &[Port], is_chosen: impl Fn(&Sample) -> bool) -> Option<(f64, usize)> {
    let mut shares = Vec::new();
    for &port in ports {
        for sample in table.of_port(port).filter(|sample| is_chosen(sample) && table.origin(sample).is_none())
        {
            let partner = sample.partner_of(port);
            let counts = if table.layout.crosses_leaves(sample.ends) {
                table.is_proven(partner)
            } else {
                sample.ends[0] == port && ports.contains(&partner)
            };
            if counts {
                shares.push(sample.raw_share);
            }
        }
    }
    Some((Reference::of(&shares)?.value, shares.len()))
}
