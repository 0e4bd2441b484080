//! Planning one pass of the search, and taking in its results.

use std::collections::HashSet;

use fleetramp_model::name::NodeName;

use super::{LinkSearch, Scope, Turn};
use crate::fleet::Fleet;
use crate::locate::across::{self, Across};
use crate::locate::one_against_many::{Member, OneAgainstMany};
use crate::locate::ports::{Bookings, Planned, Port, Reason, Trust};
use crate::locate::uplinks::LateControl;
use crate::retest::Patience;
use crate::schedule::GroupResults;
use crate::trials::TrialGroup;

/// A pass can end a suspect without a trial. After this many such passes in a row, nothing more can be learnt.
const MOST_IDLE_PASSES: usize = 3;
/// A single flow that a lost worker spoiled is run again, unless the search has had this many passes.
const MOST_PASSES_TO_CROSS: usize = 20;
/// Four turns make a hub of every port, whatever the size of its leaf.
const TURNS_OF_HUBS: usize = 4;

/// What the current pass runs.
#[derive(Debug, Default)]
pub(super) enum Pass {
    #[default]
    Nothing,
    /// For each trial of each group, this has its rail's position in the search, and its pair.
    Pairs {
        groups: Vec<Vec<(usize, Planned)>>,
        has_crossing: bool,
    },
    OneAgainstMany,
}

impl LinkSearch {
    /// Returns the groups of the next pass. Retests inside nodes need the `busy` ones in it.
    pub(crate) fn start_pass(
        &mut self,
        fleet: &Fleet,
        busy: &HashSet<&NodeName>,
        turn: Turn,
    ) -> Vec<TrialGroup> {
        let busy = self.ports_where(|node| busy.contains(node));
        let unbooked: Vec<_> = self.rails.iter().map(|search| search.empty_bookings(&busy)).collect();
        if let Some(Across::Leaves(uplinks)) = &mut self.across {
            uplinks.advance(&self.rails, &unbooked, &self.twice_over);
        }
        let mut bookings = unbooked.clone();
        let mut needs_quiet = false;
        for (search, bookings) in self.rails.iter_mut().zip(&mut bookings) {
            needs_quiet |= search.plan_retests(bookings);
        }
        let is_alone = busy.is_empty() && bookings.iter().all(|bookings| bookings.pairs.is_empty());

        let (mut late, mut has_crossing) = (Vec::new(), false);
        // The nodes that missed the halves' meeting may be behind the same slow part as those that did not.
        let has_slow_paths = || self.rails.iter().any(|search| !search.slow_fabric().is_empty());
        if turn == Turn::Across || (self.were_halves_short && is_alone && has_slow_paths()) {
            self.look_across_again();
        }
        if !needs_quiet && self.may_cross(&bookings) {
            (late, has_crossing) = self.plan_crossing(fleet, &mut bookings, &unbooked, is_alone);
        }
        let mut is_settled = self.is_fabric_known() && self.rails.iter().all(|search| search.is_done());
        if is_settled && !has_crossing {
            for (position, bookings) in bookings.iter_mut().enumerate() {
                let surroundings = self.surroundings(position);
                if self.rails[position].plan_cabling_check(&surroundings, bookings) {
                    (is_settled, needs_quiet) = (false, true);
                }
            }
        }

        let has_pairs = bookings.iter().any(|bookings| !bookings.pairs.is_empty());
        if !has_pairs && busy.is_empty() {
            let nodes = self.nodes.clone();
            if let Some(hubs) = self.hubs_to_run(is_settled, &unbooked) {
                let groups = hubs.start_pass(fleet, &nodes);
                (self.pass, self.idle_passes, self.is_done) = (Pass::OneAgainstMany, 0, false);
                return groups;
            }
        }
        if has_pairs || turn != Turn::Usual {
            let reason = if turn == Turn::Usual { Reason::Control } else { Reason::Screen };
            late.extend(self.add_controls(&mut bookings, &unbooked, reason, needs_quiet));
        }
        self.idle_passes = if has_pairs || !busy.is_empty() { 0 } else { self.idle_passes + 1 };
        self.is_done = !has_pairs && busy.is_empty() && (is_settled || self.idle_passes >= MOST_IDLE_PASSES);
        let first = bookings.into_iter().map(|bookings| bookings.pairs).collect();
        self.build_groups(fleet, [first].into_iter().chain(late), has_crossing)
    }

    fn look_across_again(&mut self) {
        match &mut self.across {
            Some(Across::Leaves(uplinks)) => uplinks.look_again(),
            Some(Across::Halves | Across::OneFlow(_)) => self.needs_a_crossing = true,
            Some(Across::Nothing) | None => {}
        }
    }

    /// Says whether the uplinks can be loaded beside these retests. They wait while a retest crosses an uplink
    /// itself, and while a switch is being retested.
    fn may_cross(&self, bookings: &[Bookings]) -> bool {
        self.rails.iter().zip(bookings).all(|(search, bookings)| {
            search.are_switches_known()
                && bookings.pairs.iter().all(|pair| !search.table.layout.crosses_leaves(pair.ends))
        })
    }

    fn is_fabric_known(&self) -> bool {
        !self.needs_a_crossing
            && self.across.as_ref().and_then(Across::uplinks).is_none_or(|uplinks| uplinks.is_done())
    }

    /// Books the flows across leaves. It returns the controls that have to run afterwards, and whether it booked
    /// any flow.
    fn plan_crossing(
        &mut self,
        fleet: &Fleet,
        bookings: &mut [Bookings],
        unbooked: &[Bookings],
        is_alone: bool,
    ) -> (Vec<LateControl>, bool) {
        let across = match self.across.take() {
            Some(across) => across,
            None if self.needs_a_crossing => {
                Across::choose(fleet, &self.nodes, &self.rails, unbooked, &self.doubted_leaves)
            }
            None => return (Vec::new(), false),
        };
        let is_first = self.needs_a_crossing;
        let mut late = Vec::new();
        let is_booked = match self.across.insert(across) {
            Across::Nothing => true,
            Across::Halves => is_first && across::book_halves(&self.rails, bookings, is_alone),
            Across::OneFlow(sides) => {
                is_first && across::book_one_flow(sides, &self.rails, bookings, is_alone)
            }
            Across::Leaves(uplinks) => {
                late = uplinks.plan(&self.rails, bookings, unbooked, is_alone);
                bookings.iter().any(|bookings| has(bookings, Reason::Crossing)) || is_alone
            }
        };
        if is_first && !is_booked {
            // The sides are chosen afresh once the retests in the way are over.
            self.across = None;
        }
        if is_booked && matches!(self.across, Some(Across::Halves)) {
            self.were_halves_short = !is_alone;
        }
        self.needs_a_crossing &= !is_booked;
        (late, bookings.iter().any(|bookings| has(bookings, Reason::Crossing)))
    }

    /// Returns the trials of one against many that are to run next: those of the leaves or, once the search has
    /// found nothing else, those of the ports.
    fn hubs_to_run(&mut self, is_settled: bool, bookings: &[Bookings]) -> Option<&mut OneAgainstMany> {
        if is_settled && self.scope == (Scope::Links { doubts_the_majority: true }) {
            self.scope = Scope::Links { doubts_the_majority: false };
            self.hubs = self.plan_hubs(bookings);
        }
        match &mut self.across {
            Some(Across::Leaves(uplinks)) if !uplinks.is_done() => uplinks.hubs_to_run(),
            Some(_) | None => self.hubs.as_mut().filter(|hubs| !hubs.is_done()),
        }
    }

    fn plan_hubs(&self, bookings: &[Bookings]) -> Option<OneAgainstMany> {
        let has_found_any = self.rails.iter().zip(bookings).any(|(search, bookings)| {
            !search.slow_fabric().is_empty()
                || search
                    .table
                    .layout
                    .as_listed()
                    .iter()
                    .any(|&port| bookings.trust(port) == Trust::Suspected)
        });
        let is_healthy = |port: &&Port| bookings.iter().all(|bookings| bookings.trust(**port) == Trust::Full);
        let by_leaf = self.rails.first().filter(|_| !has_found_any)?.table.layout.by_leaf();
        let pools: Vec<_> = by_leaf
            .map(|(_, ports)| ports.iter().filter(is_healthy).map(|port| Member(port.0)).collect())
            .collect();
        let ports = (0..self.nodes.len()).map(|position| vec![Port(position)]).collect();
        OneAgainstMany::new(self.twice_over.clone(), ports, &pools, TURNS_OF_HUBS)
    }

    /// Pairs the free trusted ports, so that every retest has a control beside it. On a narrow fabric a wrong
    /// topology would make those pairs compete with the retests, so there each rail gets only one. It returns the
    /// controls that found no free ports, which run afterwards.
    fn add_controls(
        &self,
        bookings: &mut [Bookings],
        unbooked: &[Bookings],
        reason: Reason,
        needs_quiet: bool,
    ) -> Option<LateControl> {
        let mut late = Vec::new();
        for (position, (search, bookings)) in self.rails.iter().zip(bookings).enumerate() {
            let is_narrow = self.narrow_share(position).is_some();
            let has_retests = bookings.pairs.iter().any(|pair| pair.reason != Reason::Crossing);
            let loads_uplinks =
                has(bookings, Reason::Crossing) && !matches!(self.across, Some(Across::OneFlow(_)));
            if !needs_quiet && !loads_uplinks && (!is_narrow || reason == Reason::Screen) {
                search.fill(bookings, reason);
            }
            let mut of_rail = Vec::new();
            if has_retests && !has(bookings, reason) && (is_narrow || !has(bookings, Reason::Crossing)) {
                match search.control(bookings) {
                    Some(ends) => drop(bookings.book(ends, Reason::Control)),
                    None if !search.expects_a_slow_retest(bookings) => {}
                    None => of_rail.extend(
                        search
                            .control(&unbooked[position])
                            .map(|ends| Planned { ends, reason: Reason::Control }),
                    ),
                }
            }
            late.push(of_rail);
        }
        late.iter().any(|pairs| !pairs.is_empty()).then_some(late)
    }

    /// Makes one group of the pairs on all rails in each turn. A turn that needs a node of an earlier one gets a
    /// round of its own.
    fn build_groups(
        &mut self,
        fleet: &Fleet,
        turns: impl Iterator<Item = Vec<Vec<Planned>>>,
        has_crossing: bool,
    ) -> Vec<TrialGroup> {
        let (mut groups, mut planned) = (Vec::new(), Vec::new());
        for turn in turns {
            let mut trials = Vec::new();
            for (position, pairs) in turn.into_iter().enumerate() {
                let in_group = self.group.position_of(self.rails[position].table.layout.rail);
                let trial = |pair: Planned| {
                    self.group.trial(fleet, pair.ends.map(|port| &self.nodes[port.0]), in_group)
                };
                trials.extend(pairs.into_iter().filter_map(|pair| Some((trial(pair)?, (position, pair)))));
            }
            if !trials.is_empty() {
                let (trials, pairs) = trials.into_iter().unzip();
                groups.push(trials);
                planned.push(pairs);
            }
        }
        self.pass =
            if groups.is_empty() { Pass::Nothing } else { Pass::Pairs { groups: planned, has_crossing } };
        groups
    }

    /// Says in words what the current pass runs, unless it has retests.
    pub(crate) fn label(&self) -> Option<&'static str> {
        match &self.pass {
            Pass::OneAgainstMany => Some("one against many"),
            Pass::Pairs { groups, .. }
                if groups.iter().flatten().any(|(_, pair)| pair.reason.is_a_retest()) =>
            {
                None
            }
            Pass::Pairs { has_crossing: true, .. } => Some("pairs across leaves"),
            Pass::Pairs { .. } | Pass::Nothing => Some("pairs with fresh partners"),
        }
    }

    pub(crate) fn finish_pass(&mut self, results: &[GroupResults], patience: Patience) {
        match std::mem::take(&mut self.pass) {
            Pass::Nothing => {}
            Pass::OneAgainstMany => {
                let (bottleneck, scale) =
                    (self.rails[0].table.threshold.bottleneck(), self.rails[0].table.scale);
                if let Some(hubs) = self.hubs_to_run(false, &[]) {
                    hubs.finish_pass(results, bottleneck, scale);
                }
            }
            Pass::Pairs { groups, has_crossing } => {
                let mut by_rail = vec![Vec::new(); self.rails.len()];
                for (&(position, pair), result) in groups.iter().flatten().zip(results.iter().flatten()) {
                    by_rail[position].push((pair, result));
                }
                for (search, pairs) in self.rails.iter_mut().zip(&by_rail) {
                    search.record(pairs, patience);
                }
                let has_gap = by_rail
                    .iter()
                    .flatten()
                    .any(|(pair, result)| pair.reason == Reason::Crossing && result.has_no_result());
                match &mut self.across {
                    Some(Across::Leaves(uplinks)) => uplinks.record(&mut self.rails, &by_rail, patience),
                    Some(Across::OneFlow(_)) if has_crossing && has_gap => {
                        self.needs_a_crossing = self.rails[0].table.pass() < MOST_PASSES_TO_CROSS
                    }
                    Some(Across::OneFlow(_)) if has_crossing => {
                        for search in &mut self.rails {
                            across::suspect_both_uplinks(search);
                        }
                    }
                    Some(Across::Halves) if has_crossing => {
                        let shares = self
                            .rails
                            .iter_mut()
                            .filter_map(|search| across::suspect_slow_flows(search, false));
                        self.share_between_halves = shares.reduce(f64::min);
                    }
                    Some(Across::Nothing | Across::Halves | Across::OneFlow(_)) | None => {}
                }
            }
        }
    }
}

fn has(bookings: &Bookings, reason: Reason) -> bool {
    bookings.pairs.iter().any(|pair| pair.reason == reason)
}
