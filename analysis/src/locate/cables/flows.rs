//! The flows that the search has run, and whether each was fast or slow.

use std::collections::HashMap;

use fleetramp_model::measurement::Bottleneck;
use fleetramp_model::topology::{CableId, Hop, SwitchGraph};

use super::endpoints::{EndpointId, Endpoints};
use crate::judge::{Reference, Scale};
use crate::trial_result::{Failure, TrialResult};

/// Two ports, and the hops that their traffic takes.
#[derive(Debug, Clone)]
pub(super) struct Route {
    pub ends: [EndpointId; 2],
    /// This has the way there and, unless only the first end sends, the way back.
    pub hops: Vec<Hop>,
    /// It was chosen to cross a suspect, so it says nothing of what healthy flows give.
    pub is_a_retest: bool,
    /// It crosses only hops that are known to be fast.
    pub is_a_control: bool,
}

#[derive(Debug)]
pub(super) struct Flow {
    pub route: Route,
    pub round: usize,
    pub failure: Option<Failure>,
    /// This is its busbw as a share of what a pair inside a leaf gets.
    pub share_of_inside: f64,
    /// This is the same as a share of what it should get, which goes by like flows and by its own ports.
    pub share: f64,
    own_share: f64,
}

#[derive(Debug)]
pub(super) struct FlowLog {
    pub scale: Scale,
    pub flows: Vec<Flow>,
    /// For each hop, this says whether a fast flow has crossed it.
    is_cleared: Vec<bool>,
    /// For each cable, this has the rate that most cables up from its lower switch have, as a number for each.
    usual_rates: Vec<usize>,
}

impl FlowLog {
    pub(super) fn new(graph: &SwitchGraph, scale: Scale) -> Self {
        let (mut numbers, mut usual_rates) = (HashMap::new(), vec![0; graph.cable_ids().len()]);
        for switch in graph.switch_ids() {
            let mut rates: Vec<_> = graph.cables_up(switch).map(|cable| &graph.cable(cable).rate).collect();
            rates.sort();
            // One of two cables that has come up slow is no design.
            let Some(usual) = rates.chunk_by(|a, b| a == b).find(|same| 2 * same.len() > rates.len()) else {
                continue;
            };
            let next = numbers.len();
            let number = *numbers.entry(usual[0]).or_insert(next);
            for cable in graph.cables_up(switch) {
                usual_rates[cable.0 as usize] = number;
            }
        }
        Self { scale, flows: Vec::new(), is_cleared: vec![false; 2 * usual_rates.len()], usual_rates }
    }

    /// Adds a round's flows, unless all of its controls were slow, since something else then slowed the fabric.
    pub(super) fn add_round<'a>(
        &mut self,
        round: usize,
        results: impl Iterator<Item = (Route, &'a TrialResult)>,
        endpoints: &Endpoints,
        bottleneck: Bottleneck,
    ) {
        let earlier = self.flows.len();
        for (route, result) in results {
            // A rank that fails by itself, or cannot run at all, says nothing of the cables.
            let failure = result
                .failure()
                .filter(|failure| result.may_have_failed_in_hardware() && failure.origin.is_none());
            let Some(busbw) = result.busbw(bottleneck).or(failure.map(|_| 0.0)) else { continue };
            let [near, far] = route.ends.map(|end| &endpoints[end]);
            let (share_of_inside, own_share) = (busbw / near.reference, near.own_share.min(far.own_share));
            self.flows.push(Flow {
                route,
                round,
                failure: failure.cloned(),
                share_of_inside,
                share: 0.0,
                own_share,
            });
        }
        self.judge();
        let mut controls = self.flows[earlier..].iter().filter(|flow| flow.route.is_a_control).peekable();
        if controls.peek().is_some() && controls.all(|flow| self.is_slow(flow)) {
            self.flows.truncate(earlier);
            self.judge();
        }
    }

    /// Flows are alike if they have as many hops, on cables of the same rates. Others may differ by design.
    fn likeness(&self, route: &Route) -> (usize, u64) {
        let rates = route.hops.iter().map(|hop| 1 << (self.usual_rates[hop.cable().0 as usize] % 64));
        (route.hops.len(), rates.fold(0, |set, rate| set | rate))
    }

    fn judge(&mut self) {
        let mut alike: HashMap<_, Vec<f64>> = HashMap::new();
        for flow in self.flows.iter().filter(|flow| !flow.route.is_a_retest && flow.failure.is_none()) {
            alike.entry(self.likeness(&flow.route)).or_default().push(flow.share_of_inside);
        }
        let references: HashMap<_, _> = alike
            .into_iter()
            .filter_map(|(likeness, shares)| Some((likeness, Reference::of(&shares)?.value)))
            .collect();
        self.is_cleared.fill(false);
        for position in 0..self.flows.len() {
            let typical = references
                .get(&self.likeness(&self.flows[position].route))
                .map_or(1.0, |typical| typical.min(1.0));
            let flow = &mut self.flows[position];
            flow.share = flow.share_of_inside / (typical * flow.own_share);
            if !self.scale.is_slow(flow.share) {
                for hop in &flow.route.hops {
                    self.is_cleared[hop.index()] = true;
                }
            }
        }
    }

    pub(super) fn is_slow(&self, flow: &Flow) -> bool {
        self.scale.is_slow(flow.share)
    }

    pub(super) fn is_cleared(&self, hop: Hop) -> bool {
        self.is_cleared[hop.index()]
    }

    /// Says whether a fast flow has crossed the cable in either direction.
    pub(super) fn has_been_fast(&self, cable: CableId) -> bool {
        self.is_cleared(Hop::up(cable)) || self.is_cleared(Hop::up(cable).reversed())
    }
}
