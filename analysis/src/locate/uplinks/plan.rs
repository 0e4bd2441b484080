//! Booking the pairings of one pass: those that are waiting, or else the retests and their controls.

use std::collections::BTreeSet;

use super::sides::{Pairing, Side, Sides};
use super::{Booked, Stage, UplinkSearch};
use crate::locate::ports::{Bookings, Planned, RailSearch, Reason, Trust};
use crate::retest::Ruling;

/// A first pairing may run beside other retests if they leave it this share of its flows.
const LEAST_SHARE_OF_THE_LOAD: f64 = 0.75;
/// More suspects than this are retested side by side, so that the rounds do not grow with the fleet.
const MOST_SUSPECTS_TO_TAKE_TURNS: usize = 6;

/// For each rail, this has the flows of a control that runs after the rest of its pass.
pub(crate) type LateControl = Vec<Vec<Planned>>;

impl UplinkSearch {
    /// Books what can run beside the pairs that are booked already. `unbooked` is as the pass began, and
    /// `is_alone` says that nothing else is in it.
    pub(crate) fn plan(
        &mut self,
        searches: &[RailSearch],
        bookings: &mut [Bookings],
        unbooked: &[Bookings],
        is_alone: bool,
    ) -> Vec<LateControl> {
        if let Some(single_flows) = self.single_flows_to_run() {
            return single_flows.plan(searches, bookings, unbooked, is_alone);
        }
        self.is_retesting = self.waiting.is_empty();
        let least_share = match self.stage {
            _ if is_alone => 0.0,
            Stage::FirstPairings | Stage::Gaps => LEAST_SHARE_OF_THE_LOAD,
            Stage::Retests if !self.rails.iter().any(|rail| rail.is_narrow) => LEAST_SHARE_OF_THE_LOAD,
            Stage::SingleFlows | Stage::OneAgainstMany | Stage::FurtherPairings | Stage::Retests => 1.0,
        };
        if self.is_retesting {
            return self.plan_retests(searches, bookings, unbooked, least_share);
        }
        let mut taken = BTreeSet::new();
        for pairing in std::mem::take(&mut self.waiting) {
            if pairing.iter().all(|side| !taken.contains(side))
                && self.book(searches, bookings, pairing, least_share)
            {
                taken.extend(pairing);
            } else {
                self.waiting.push(pairing);
            }
        }
        Vec::new()
    }

    fn plan_retests(
        &mut self,
        searches: &[RailSearch],
        bookings: &mut [Bookings],
        unbooked: &[Bookings],
        least_share: f64,
    ) -> Vec<LateControl> {
        self.trusted.clear();
        for ((rail, search), bookings) in self.rails.iter().zip(searches).zip(unbooked) {
            let is_trusted = |&side: &Side| {
                rail.is_trusted(&search.table, &self.sides, side)
                    && self.sides.can_be_judged(&search.table, bookings, side)
            };
            self.trusted.push(self.sides.all().filter(is_trusted).collect());
        }
        let missing_load = |sides: &Sides, rail: usize, side| {
            sides.full_load - sides.possible_load(&searches[rail].table, &unbooked[rail], side)
        };
        // Under a wrong topology any two single flows may share an uplink, so a few suspects take turns.
        let suspects =
            self.sides.all().filter(|&side| self.rails.iter().any(|rail| rail.is_being_retested(side)));
        let takes_turns = self.sides.full_load == 1 && suspects.count() <= MOST_SUSPECTS_TO_TAKE_TURNS;
        let (mut taken, mut rails_in_need) = (BTreeSet::new(), BTreeSet::new());
        for side in self.sides.all() {
            let open = self.answerable_rails(searches, unbooked, side);
            let Some(&first) = open.first().filter(|_| !taken.contains(&side)) else { continue };
            let met = &self.rails[first].cases[&side].met;
            let drawbacks = |partner: &&Side| {
                let untrusted_rails =
                    open.iter().filter(|&&rail| !self.trusted[rail].contains(partner)).count();
                (
                    untrusted_rails,
                    missing_load(&self.sides, first, **partner),
                    met.iter().filter(|other| other == partner).count(),
                    partner.0.abs_diff(side.0),
                )
            };
            let partner = self.trusted[first]
                .iter()
                .filter(|partner| !taken.contains(*partner))
                .min_by_key(drawbacks)
                .copied();
            if let Some(partner) = partner
                && self.book(searches, bookings, [side, partner], least_share)
            {
                taken.extend([side, partner]);
                if takes_turns {
                    taken.extend(self.sides.all());
                } else if self.sides.full_load == 1 {
                    // A wrong topology could put the flows of neighbouring sides on one uplink.
                    taken.extend(
                        [side, partner]
                            .into_iter()
                            .flat_map(|side| [side.0.saturating_sub(1), side.0 + 1])
                            .map(Side),
                    );
                }
                rails_in_need.extend(open);
            }
        }

        let mut late = Vec::new();
        while let Some(rail) = rails_in_need.pop_first() {
            let mut trusted = Vec::from_iter(self.trusted[rail].iter().copied());
            trusted.sort_by_key(|&side| (missing_load(&self.sides, rail, side), taken.contains(&side)));
            let Some(&control) = trusted.first_chunk() else { continue };
            rails_in_need.retain(|&other| !control.iter().all(|side| self.trusted[other].contains(side)));
            if control.iter().all(|side| !taken.contains(side)) && self.book(searches, bookings, control, 1.0)
            {
                taken.extend(control);
            } else {
                late.push(control);
            }
        }
        late.into_iter().map(|control| self.book_late(searches, unbooked, control)).collect()
    }

    /// Returns the rails on which the side is a suspect that can be retested, and gives up on any other.
    fn answerable_rails(&mut self, searches: &[RailSearch], unbooked: &[Bookings], side: Side) -> Vec<usize> {
        let mut open = Vec::new();
        for (position, rail) in self.rails.iter_mut().enumerate() {
            let Some(case) = rail.cases.get_mut(&side).filter(|case| case.ruling.is_none()) else { continue };
            let has_ports = self.sides.can_be_judged(&searches[position].table, &unbooked[position], side);
            if !has_ports && case.record.bad_count() == 0 {
                // Its ports have turned out to be at fault, which explains its figure.
                case.ruling = Some(Ruling::Cleared);
            } else if !has_ports || self.trusted[position].is_empty() {
                case.ruling = Some(Ruling::Unanswered);
            } else {
                open.push(position);
            }
        }
        open
    }

    /// Books the pairing on every rail if it has at least this share of its flows on each, and says whether it
    /// did.
    fn book(
        &mut self,
        searches: &[RailSearch],
        bookings: &mut [Bookings],
        pairing: Pairing,
        least_share: f64,
    ) -> bool {
        let by_rail: Vec<_> = searches
            .iter()
            .zip(&*bookings)
            .map(|(search, bookings)| self.sides.flows(&search.table, bookings, pairing))
            .collect();
        let has_share = |share: f64| {
            by_rail.iter().all(|(flows, possible)| flows.len() as f64 >= share * *possible as f64)
        };
        if !has_share(least_share) {
            return false;
        }
        let is_at_full_load = has_share(1.0);
        let mut booked = Booked { pairing, is_at_full_load, flows: Vec::new() };
        for ((flows, _), bookings) in by_rail.iter().zip(bookings) {
            let mut of_rail = Vec::new();
            for &ends in flows {
                bookings.book(ends, Reason::Crossing);
                of_rail.push((ends, ends.iter().all(|&port| bookings.trust(port) == Trust::Full)));
            }
            booked.flows.push(of_rail);
        }
        self.booked.push(booked);
        true
    }

    fn book_late(&mut self, searches: &[RailSearch], unbooked: &[Bookings], control: Pairing) -> LateControl {
        let mut bookings = unbooked.to_vec();
        self.book(searches, &mut bookings, control, 0.0);
        bookings.into_iter().map(|bookings| bookings.pairs).collect()
    }
}
