//! Choosing one round's pairs: across each suspect that needs more flows, then across every hop that is not cleared
//! yet, then across the suspects that only have rivals left, and last a few controls.

use std::collections::HashMap;

use fleetramp_model::name::NodeName;
use fleetramp_model::topology::{Hop, SwitchGraph, SwitchId};

use super::endpoints::{EndpointId, Endpoints};
use super::explain::{Explanation, FabricPart, Suspect};
use super::flows::{FlowLog, Route};
use crate::fleet::Fleet;

const CONTROLS: usize = 3;
/// The pair for a hop is the best from this many leaves. That for a suspect is worth a wider look.
const LEAVES_TRIED: usize = 3;
const LEAVES_TRIED_FOR_A_SUSPECT: usize = 24;
/// The look for a sender goes back over at most this many switches for each destination.
const MOST_SWITCHES_VISITED: usize = 24;

/// A route gains this for each hop that it would be the first to cross, and loses the rest for each drawback.
const GAIN_OF_A_NEW_HOP: i32 = 4;
const COST_OF_ANOTHER_CABLE: i32 = 1;
/// A slow flow has crossed the hop. If this one were slow too, the two could not be told apart.
const COST_OF_A_DOUBTED_HOP: i32 = 40;
/// The port was in an earlier slow flow across the same suspect.
const COST_OF_A_REPEAT: i32 = 8;

/// What a flow is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Aim {
    /// It retests the suspect at this position.
    Suspect(usize),
    Cover,
    Control,
}

#[derive(Debug, Clone, Copy, Default)]
struct HopState {
    is_taken: bool,
    /// It is not cleared, and a slow flow has crossed it.
    is_doubted: bool,
    /// It is a part of the suspect at this position.
    suspect: Option<usize>,
}

pub(super) struct Planner<'a> {
    graph: &'a SwitchGraph,
    endpoints: &'a Endpoints,
    log: &'a FlowLog,
    explanation: &'a Explanation,
    goes_both_ways: bool,
    hops: Vec<HopState>,
    is_free: Vec<bool>,
    /// For each suspect, this counts its slow flows by their ports.
    repeats: HashMap<(usize, EndpointId), i32>,
    routes: Vec<Route>,
}

impl<'a> Planner<'a> {
    pub(super) fn new(
        fleet: &'a Fleet,
        endpoints: &'a Endpoints,
        log: &'a FlowLog,
        explanation: &'a Explanation,
        is_out: impl Fn(&NodeName) -> bool,
    ) -> Self {
        let graph = &fleet.switches;
        let (mut hops, mut repeats) =
            (vec![HopState::default(); 2 * graph.cable_ids().len()], HashMap::new());
        for &hop in log.flows.iter().filter(|flow| log.is_slow(flow)).flat_map(|flow| &flow.route.hops) {
            hops[hop.index()].is_doubted = !log.is_cleared(hop);
        }
        let positions: std::collections::BTreeMap<_, _> =
            explanation.suspects.iter().map(|suspect| suspect.part).zip(0..).collect();
        for hop in all_hops(graph) {
            hops[hop.index()].suspect =
                FabricPart::on(graph, hop).find_map(|part| positions.get(&part).copied());
        }
        for (position, suspect) in explanation.suspects.iter().enumerate() {
            for end in suspect.flows.iter().flat_map(|&flow| log.flows[flow].route.ends) {
                *repeats.entry((position, end)).or_default() += 1;
            }
        }
        Self {
            graph,
            endpoints,
            log,
            explanation,
            goes_both_ways: fleet.plan.collective.goes_both_ways(),
            hops,
            is_free: endpoints.iter().map(|endpoint| !is_out(&endpoint.node)).collect(),
            repeats,
            routes: Vec::new(),
        }
    }

    pub(super) fn plan(mut self, rng: &mut fastrand::Rng) -> Vec<Route> {
        let mut hops: Vec<_> =
            all_hops(self.graph).filter(|&hop| !self.endpoints.reached_by(hop).is_empty()).collect();
        rng.shuffle(&mut hops);
        // The hops that lead to the fewest ports are the hardest to cross, so they choose first.
        hops.sort_by_key(|&hop| (!self.hops[hop.index()].is_doubted, self.endpoints.reached_by(hop).len()));
        self.book_retests(&hops, Suspect::needs_more_flows, rng);
        for &hop in &hops {
            if self.hops[hop.index()].suspect.is_none() && !self.log.is_cleared(hop) {
                self.book(hop, Aim::Cover, rng);
            }
        }
        // These come after the flows that can clear a rival, since on a small tree they would leave no port for those.
        self.book_retests(&hops, |suspect| !suspect.needs_more_flows() && !suspect.is_confirmed(), rng);
        let wanted = if self.routes.is_empty() { 0 } else { self.routes.len() + CONTROLS };
        for &hop in &hops {
            if self.routes.len() < wanted && self.log.is_cleared(hop) {
                self.book(hop, Aim::Control, rng);
            }
        }
        self.routes
    }

    /// A suspect's hops go in the opposite order. One that leads to a single port would take the way back too, and
    /// every flow would have that port in common.
    fn book_retests(&mut self, hops: &[Hop], is_wanted: fn(&Suspect) -> bool, rng: &mut fastrand::Rng) {
        for &hop in hops.iter().rev() {
            if let Some(position) = self.hops[hop.index()].suspect
                && is_wanted(&self.explanation.suspects[position])
            {
                self.book(hop, Aim::Suspect(position), rng);
            }
        }
    }

    /// Books the best pair that it finds across the hop, if that is free.
    fn book(&mut self, hop: Hop, aim: Aim, rng: &mut fastrand::Rng) {
        if !self.may_take(hop, aim) {
            return;
        }
        let mut tries = if matches!(aim, Aim::Suspect(_)) || self.hops[hop.index()].is_doubted {
            LEAVES_TRIED_FOR_A_SUSPECT
        } else {
            LEAVES_TRIED
        };
        let destinations = self.endpoints.reached_by(hop);
        let tries_of_each = tries.div_ceil(destinations.len());
        let mut best: Option<(i32, [EndpointId; 2], Vec<Hop>)> = None;
        for &to in from_anywhere(destinations, rng).filter(|to| self.is_free[to.0 as usize]) {
            if self.open_way(self.graph.from(hop), to, aim).is_none() {
                continue;
            }
            for leaf in self.leaves_that_send_across(hop, to, aim, tries_of_each, rng) {
                let Some(there) = self.open_way(leaf, to, aim) else { continue };
                let mut has_a_pair = false;
                for &from in self
                    .endpoints
                    .on(leaf, self.endpoints[to].rail)
                    .iter()
                    .filter(|from| self.is_free[from.0 as usize])
                {
                    let back = if self.goes_both_ways {
                        self.open_way(self.endpoints[to].switch, from, aim)
                    } else {
                        Some(Vec::new())
                    };
                    let Some(hops) = back.map(|back| [&there[..], &back].concat()) else { continue };
                    let score = self.score(hop, aim, [from, to], &hops);
                    has_a_pair = true;
                    if best.as_ref().is_none_or(|(best, ..)| score > *best) {
                        best = Some((score, [from, to], hops));
                    }
                }
                tries = tries.saturating_sub(has_a_pair.into());
            }
            if tries == 0 {
                break;
            }
        }
        let Some((_, ends, hops)) = best else { return };
        for hop in &hops {
            self.hops[hop.index()].is_taken = true;
        }
        for end in ends {
            self.is_free[end.0 as usize] = false;
        }
        self.routes.push(Route {
            ends,
            hops,
            is_a_retest: matches!(aim, Aim::Suspect(_)),
            is_a_control: aim == Aim::Control,
        });
    }

    /// A flow crosses no suspect but the one that it retests.
    fn may_take(&self, hop: Hop, aim: Aim) -> bool {
        let state = self.hops[hop.index()];
        !state.is_taken
            && match aim {
                Aim::Suspect(position) => state.suspect.is_none_or(|own| own == position),
                Aim::Cover => state.suspect.is_none(),
                Aim::Control => self.log.is_cleared(hop),
            }
    }

    /// Returns the hops from a switch to a port, if the flow may take them all.
    fn open_way(&self, from: SwitchId, to: EndpointId, aim: Aim) -> Option<Vec<Hop>> {
        let to = &self.endpoints[to];
        self.graph
            .route(from, to.switch, to.lid)
            .filter(|hops| hops.iter().all(|&hop| self.may_take(hop, aim)))
    }

    /// Follows the tables backwards from the hop, to a few switches that have a free port on the destination's rail.
    fn leaves_that_send_across(
        &self,
        hop: Hop,
        to: EndpointId,
        aim: Aim,
        wanted: usize,
        rng: &mut fastrand::Rng,
    ) -> Vec<SwitchId> {
        let (graph, to) = (self.graph, &self.endpoints[to]);
        let (mut leaves, mut waiting) = (Vec::new(), vec![graph.from(hop)]);
        for _ in 0..MOST_SWITCHES_VISITED + wanted {
            let Some(switch) = waiting.pop().filter(|_| leaves.len() < wanted) else { break };
            if self.endpoints.on(switch, to.rail).iter().any(|from| self.is_free[from.0 as usize]) {
                leaves.push(switch);
                continue;
            }
            let entries = graph.exits(switch).map(Hop::reversed);
            let mut entries: Vec<_> = entries
                .filter(|&entry| {
                    self.may_take(entry, aim)
                        && graph.port_towards(graph.from(entry), to.lid) == graph.out_port(entry)
                })
                .collect();
            rng.shuffle(&mut entries);
            // The last is followed first, and that is a hop which nothing has crossed yet.
            entries.sort_by_key(|&entry| (!self.hops[entry.index()].is_doubted, !self.log.is_cleared(entry)));
            waiting.extend(entries.into_iter().map(|entry| graph.from(entry)));
        }
        leaves
    }

    fn score(&self, target: Hop, aim: Aim, ends: [EndpointId; 2], hops: &[Hop]) -> i32 {
        let mut score = 0;
        for (position, &hop) in hops.iter().enumerate() {
            let state = self.hops[hop.index()];
            if state.is_doubted && state.suspect.is_none() && hop.cable() != target.cable() {
                score -= COST_OF_A_DOUBTED_HOP;
            } else if !self.log.is_cleared(hop) && (aim == Aim::Cover || state.suspect.is_some()) {
                score += GAIN_OF_A_NEW_HOP;
            }
            if !hops[..position].contains(&hop.reversed()) {
                score -= COST_OF_ANOTHER_CABLE;
            }
        }
        if let Aim::Suspect(position) = aim {
            score -= COST_OF_A_REPEAT
                * ends.iter().filter_map(|&end| self.repeats.get(&(position, end))).sum::<i32>();
        }
        score
    }
}

fn all_hops(graph: &SwitchGraph) -> impl Iterator<Item = Hop> + use<> {
    graph.cable_ids().map(Hop::up).flat_map(|up| [up, up.reversed()])
}

/// Yields every item once, starting at a random one.
fn from_anywhere<'a, T>(items: &'a [T], rng: &mut fastrand::Rng) -> impl Iterator<Item = &'a T> + use<'a, T> {
    let (before, after) = items.split_at(rng.usize(..=items.len()));
    after.iter().chain(before)
}
