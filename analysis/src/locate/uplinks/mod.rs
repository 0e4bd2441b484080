//! The search among the uplinks of three or more leaves.
//!
//! Leaves meet in pairs, on all rails at once, since the rails of one switch share its uplink. A good crossing
//! proves both uplinks, and the leaves of a slow one are retested against proven leaves.
//!
//! If even the best crossing is slower than a pair inside a leaf, the fabric is *narrow*. The search is then made
//! again with single flows, which no oversubscription slows. If those are fast, the narrowness is taken for the
//! design, and each uplink is held against its peers. If not, each leaf runs against two others.

mod crossing;
mod plan;
mod rail;
mod report;
mod sides;
mod stages;

use std::collections::BTreeSet;

use self::crossing::{Crossing, Flow};
pub(super) use self::plan::LateControl;
use self::rail::RailUplinks;
pub(super) use self::sides::can_load;
use self::sides::{Pairing, Side, Sides};
use super::RailGroup;
use super::one_against_many::{Member, OneAgainstMany};
use super::ports::{Bookings, Planned, Port, Question, RailSearch, Reason, Sample, Trust};
use crate::retest::Patience;
use crate::trial_result::TrialResult;

/// Two turns make a hub of nearly every leaf.
const TURNS_OF_HUBS: usize = 2;
/// Among fewer leaves, every pairing is run instead.
const LEAST_LEAVES_FOR_HUBS: usize = 4;

/// What is left to do before the uplinks are compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    FirstPairings,
    /// A side whose partner lacked a rail meets another.
    Gaps,
    SingleFlows,
    OneAgainstMany,
    FurtherPairings,
    Retests,
}

/// One pairing of the coming pass.
#[derive(Debug)]
struct Booked {
    pairing: Pairing,
    /// No retest keeps a port from it.
    is_at_full_load: bool,
    /// For each rail, this has the flows, and whether each is judged.
    flows: Vec<Vec<([Port; 2], bool)>>,
}

#[derive(Debug)]
pub(super) struct UplinkSearch {
    sides: Sides,
    rails: Vec<RailUplinks>,
    stage: Stage,
    waiting: Vec<Pairing>,
    single_flows: Option<Box<Self>>,
    hubs: Option<OneAgainstMany>,
    booked: Vec<Booked>,
    /// For each rail, this has the sides that were trusted when the pass was planned.
    trusted: Vec<BTreeSet<Side>>,
    is_retesting: bool,
    turns: usize,
}

impl UplinkSearch {
    pub(super) fn new(leaf_groups: Vec<Vec<Port>>, rail_count: usize) -> Self {
        Self::among(Sides::new(leaf_groups), rail_count)
    }

    fn among(sides: Sides, rail_count: usize) -> Self {
        Self {
            waiting: stages::first_pairings(&sides, 0),
            sides,
            rails: (0..rail_count).map(|_| RailUplinks::default()).collect(),
            stage: Stage::FirstPairings,
            single_flows: None,
            hubs: None,
            booked: Vec::new(),
            trusted: Vec::new(),
            is_retesting: false,
            turns: 1,
        }
    }

    pub(super) fn is_done(&self) -> bool {
        let is_open = |rail: &RailUplinks| rail.cases.values().any(|case| case.ruling.is_none());
        self.stage == Stage::Retests && self.waiting.is_empty() && !self.rails.iter().any(is_open)
    }

    /// Plans another turn of pairings, with other partners, unless one is under way. Suspects stay out of it.
    pub(super) fn look_again(&mut self) {
        if self.stage == Stage::Retests && self.waiting.is_empty() {
            self.waiting = stages::first_pairings(&self.sides, self.turns);
            self.waiting.retain(|pairing| {
                self.rails.iter().all(|rail| pairing.iter().all(|&side| rail.is_clear(side)))
            });
            self.turns += 1;
        }
    }

    /// Returns the trials of one against many, if they are what is to run next.
    pub(super) fn hubs_to_run(&mut self) -> Option<&mut OneAgainstMany> {
        self.hubs.as_mut().filter(|hubs| !hubs.is_done())
    }

    /// Returns the search with single flows, if it is what is to run next.
    fn single_flows_to_run(&mut self) -> Option<&mut Self> {
        self.single_flows.as_deref_mut().filter(|single_flows| !single_flows.is_done())
    }

    /// Moves on through the stages, until one has something to run.
    pub(super) fn advance(
        &mut self,
        searches: &[RailSearch],
        bookings: &[Bookings],
        twice_over: &[RailGroup],
    ) {
        if self.single_flows.is_none()
            && self.sides.full_load > 1
            && self.rails.iter().any(|rail| rail.is_narrow)
        {
            // The comparison starts afresh. Sides that are still waiting get their turn with those that need a full load.
            self.waiting.clear();
            self.stage = Stage::Gaps;
            for rail in &mut self.rails {
                rail.forget_suspects();
            }
        }
        if let Some(single_flows) = self.single_flows_to_run() {
            single_flows.advance(searches, bookings, twice_over);
        }
        while self.waiting.is_empty()
            && self.single_flows_to_run().is_none()
            && self.hubs_to_run().is_none()
            && self.stage != Stage::Retests
        {
            let is_narrow = self.rails.iter().any(|rail| rail.is_narrow);
            self.stage = match self.stage {
                Stage::FirstPairings => {
                    self.waiting = self.pairings_for_gaps(searches, bookings);
                    Stage::Gaps
                }
                Stage::Gaps if is_narrow && self.sides.full_load > 1 => {
                    self.single_flows = Some(Box::new(self.with_single_flows()));
                    Stage::SingleFlows
                }
                Stage::Gaps if is_narrow => {
                    // Under a wrong topology even single flows may have shared an uplink, so one runs by itself.
                    self.waiting.extend(
                        self.rails
                            .iter()
                            .find_map(|rail| Some(rail.best().filter(|_| rail.is_narrow)?.pairing)),
                    );
                    Stage::FurtherPairings
                }
                Stage::SingleFlows => {
                    self.note_what_single_flows_showed();
                    if self.rails.iter().any(RailUplinks::may_be_slow_all_over) {
                        self.hubs = self.plan_hubs(searches, bookings, twice_over);
                    }
                    Stage::OneAgainstMany
                }
                Stage::OneAgainstMany => {
                    self.waiting =
                        stages::pairings_on_a_narrow_fabric(&self.sides, &self.rails, self.hubs.as_ref());
                    Stage::FurtherPairings
                }
                Stage::Gaps | Stage::FurtherPairings | Stage::Retests => {
                    for (rail, search) in self.rails.iter_mut().zip(searches) {
                        rail.open(&search.table, &self.sides);
                    }
                    Stage::Retests
                }
            };
        }
    }

    /// Plans one round of single flows. If a side is left over, it is the first, since the last may be small.
    /// Among very few sides, that one could be in every pairing at full load, so it gets a round too.
    fn with_single_flows(&self) -> Self {
        if self.sides.large.len() < LEAST_LEAVES_FOR_HUBS {
            return Self::among(self.sides.for_single_flows(), self.rails.len());
        }
        let sides: Vec<_> = self.sides.large.iter().chain(&self.sides.small).copied().collect();
        let waiting = sides.as_rchunks().1.to_vec();
        Self { waiting, stage: Stage::Gaps, ..Self::among(self.sides.for_single_flows(), self.rails.len()) }
    }

    fn note_what_single_flows_showed(&mut self) {
        for (rail, single) in
            self.rails.iter_mut().zip(self.single_flows.iter().flat_map(|single_flows| &single_flows.rails))
        {
            rail.take_in_single_flows(single, &self.sides);
        }
    }

    fn pairings_for_gaps(&self, searches: &[RailSearch], bookings: &[Bookings]) -> Vec<Pairing> {
        let mut pairings = BTreeSet::new();
        for ((rail, search), bookings) in self.rails.iter().zip(searches).zip(bookings) {
            let usable =
                self.sides.all().filter(|&side| self.sides.can_be_judged(&search.table, bookings, side));
            let (mut crossed, lacking): (Vec<_>, Vec<_>) =
                usable.partition(|&side| rail.of_side(side).next().is_some());
            crossed.sort_by_key(|&side| !self.sides.is_large(side));
            pairings.extend(stages::among_themselves(&lacking, &crossed));
        }
        pairings.into_iter().collect()
    }

    fn plan_hubs(
        &self,
        searches: &[RailSearch],
        bookings: &[Bookings],
        twice_over: &[RailGroup],
    ) -> Option<OneAgainstMany> {
        let on_every_rail = |port: &Port| {
            searches.iter().zip(bookings).all(|(search, bookings)| can_load(&search.table, bookings, *port))
        };
        let usable = |side| {
            Vec::from_iter(
                self.sides.ports(side).iter().copied().filter(on_every_rail).take(self.sides.full_load),
            )
        };
        let ports: Vec<_> = self.sides.all().map(usable).collect();
        let pool: Vec<_> =
            (0..ports.len()).filter(|&side| ports[side].len() == self.sides.full_load).map(Member).collect();
        if pool.len() < LEAST_LEAVES_FOR_HUBS {
            return None;
        }
        OneAgainstMany::new(twice_over.to_vec(), ports, &[pool], TURNS_OF_HUBS)
    }

    /// Records the crossings of a pass. `pairs` has every pair of the pass on each rail.
    pub(super) fn record(
        &mut self,
        searches: &mut [RailSearch],
        pairs: &[Vec<(Planned, &TrialResult)>],
        patience: Patience,
    ) {
        if let Some(single_flows) = self.single_flows_to_run() {
            return single_flows.record(searches, pairs, patience);
        }
        let booked = std::mem::take(&mut self.booked);
        if booked.is_empty() {
            return;
        }
        for (position, (rail, search)) in self.rails.iter_mut().zip(searches.iter_mut()).enumerate() {
            let mut results = pairs[position]
                .iter()
                .filter(|(pair, _)| pair.reason == Reason::Crossing)
                .map(|&(_, result)| result);
            let mut crossings = Vec::new();
            for pairing in &booked {
                let flows: Vec<_> = pairing.flows[position]
                    .iter()
                    .zip(results.by_ref())
                    .map(|(&(ends, is_judged), result)| Flow { ends, is_judged, result })
                    .collect();
                let is_at_full_load = pairing.is_at_full_load && flows.len() == self.sides.full_load;
                crossings.extend(Crossing::new(&search.table, pairing.pairing, is_at_full_load, &flows));
            }
            let good: BTreeSet<_> = crossings
                .iter()
                .filter(|crossing| crossing.has_a_fast_flow(&search.table))
                .flat_map(|crossing| &crossing.shares)
                .map(|&(ends, _)| ends)
                .collect();
            if self.is_retesting {
                rail.record_retests(&self.sides, &crossings, &self.trusted[position], patience);
                rail.add(&search.table, &self.sides, crossings);
                rail.mark_searched();
                ask_about_split_leaves(rail, &self.sides, search);
            } else {
                rail.add(&search.table, &self.sides, crossings);
                let pass = search.table.pass();
                search.suspect_from_all_pairs(|sample: &Sample| {
                    sample.pass == pass && good.contains(&sample.ends)
                });
                if self.stage == Stage::Retests && self.waiting.is_empty() {
                    rail.open(&search.table, &self.sides);
                }
            }
        }
    }
}

/// Where only some ports of a suspected leaf are slow across its uplink, it pairs one of those with one of the
/// others. If they are slow together too, they are not on one leaf.
fn ask_about_split_leaves(rail: &RailUplinks, sides: &Sides, search: &mut RailSearch) {
    for (&side, _) in rail.cases.iter().filter(|(_, case)| case.ruling.is_some()) {
        let [slow, fast] = rail.slow_and_fast_ports(&search.table, sides, side);
        if let (Some(&one), Some(&other)) = (slow.first(), fast.first())
            && [one, other].iter().all(|&port| search.trust(port) == Trust::Full)
        {
            let odd_ports = if slow.len() <= fast.len() { slow } else { fast };
            search.ask([one, other], Question::Miscabled { odd_ports }, None);
        }
    }
}
