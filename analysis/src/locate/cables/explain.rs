//! The least set of parts that explains every slow flow and no fast one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use fleetramp_model::topology::{CableId, Hop, PodId, SwitchGraph, SwitchId};

use super::flows::{Flow, FlowLog};
use crate::judge::cables::{contradict_the_routes, have_confirmed, vouch_for_a_switch};

/// What can be slow above the leaves. Of two that explain as many flows, the earlier here is chosen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum FabricPart {
    Cable(CableId),
    /// The cable has been fast in the other direction.
    OneWay(Hop),
    Spine(SwitchId),
    /// These are all of a leaf's cables.
    Uplink(SwitchId),
    /// These are all of a pod's cables to the tier above it.
    Pod(PodId),
}

impl FabricPart {
    fn cable(self) -> Option<CableId> {
        match self {
            Self::Cable(cable) => Some(cable),
            Self::OneWay(hop) => Some(hop.cable()),
            Self::Spine(_) | Self::Uplink(_) | Self::Pod(_) => None,
        }
    }

    /// Returns every part that a flow crosses by taking this hop.
    pub(super) fn on(graph: &SwitchGraph, hop: Hop) -> impl Iterator<Item = Self> {
        let [lower, upper] = graph.ends(hop.cable());
        let switch = |end| if graph.tier(end) == Some(0) { Self::Uplink(end) } else { Self::Spine(end) };
        let pod = graph.pod(lower).filter(|_| graph.pod(upper).is_none());
        [Self::Cable(hop.cable()), Self::OneWay(hop), switch(lower), switch(upper)]
            .into_iter()
            .chain(pod.map(Self::Pod))
    }
}

/// A part of the least set.
#[derive(Debug)]
pub(super) struct Suspect {
    pub part: FabricPart,
    /// These are the positions of the slow flows that no other part of the set explains.
    pub flows: Vec<usize>,
    /// Each of these would explain all of those flows just as well.
    pub rivals: Vec<FabricPart>,
    /// The flows have no port in common, which could itself be slow at times.
    pub has_varied_ports: bool,
    pub has_enough_flows: bool,
}

impl Suspect {
    pub(super) fn needs_more_flows(&self) -> bool {
        !(self.has_enough_flows && self.has_varied_ports)
    }

    pub(super) fn is_confirmed(&self) -> bool {
        !self.needs_more_flows() && self.rivals.is_empty()
    }
}

#[derive(Debug, Default)]
pub(super) struct Explanation {
    pub suspects: Vec<Suspect>,
    /// This many flows were far too slow, although each of their hops has carried a fast one.
    pub contradictions: usize,
    pub are_routes_stale: bool,
}

impl Explanation {
    pub(super) fn of(graph: &SwitchGraph, log: &FlowLog) -> Self {
        let candidates = candidates(graph, log);
        let explained: BTreeSet<_> = candidates.values().flatten().collect();
        let is_contradiction = |(position, flow): &(usize, &Flow)| {
            log.scale.is_deep_lapse(flow.share) && !explained.contains(position)
        };
        let contradictions = log.flows.iter().enumerate().filter(is_contradiction).count();

        let chosen = least_cover(&candidates, log.flows.len());
        let mut times_explained = vec![0; log.flows.len()];
        for &flow in chosen.iter().flat_map(|part| &candidates[part]) {
            times_explained[flow] += 1;
        }
        let mut kept = Vec::new();
        for part in chosen {
            // The parts that were chosen after it may have left it nothing of its own to explain.
            if candidates[&part].iter().any(|&flow| times_explained[flow] == 1) {
                kept.push(part);
                continue;
            }
            for &flow in &candidates[&part] {
                times_explained[flow] -= 1;
            }
        }
        let suspect = |part: FabricPart| {
            let own = candidates[&part].iter().copied().filter(|&flow| times_explained[flow] == 1);
            Suspect::new(graph, log, &candidates, part, own.collect(), contradictions)
        };
        let mut suspects: Vec<_> = kept.into_iter().map(suspect).collect();
        doubt_switches(graph, log, &mut suspects);
        Self {
            suspects,
            contradictions,
            are_routes_stale: contradict_the_routes(contradictions, log.flows.len()),
        }
    }
}

/// One stale route can make a fast flow seem to cross a slow switch, whose cables then look slow one by one. This makes
/// a switch that has too few healthy cables a rival of each of its suspects.
fn doubt_switches(graph: &SwitchGraph, log: &FlowLog, suspects: &mut [Suspect]) {
    let mut suspects_on: BTreeMap<SwitchId, Vec<usize>> = BTreeMap::new();
    for (position, suspect) in suspects.iter().enumerate() {
        let ends = suspect.part.cable().into_iter().flat_map(|cable| graph.ends(cable));
        for switch in ends.filter(|&switch| graph.tier(switch) != Some(0)) {
            suspects_on.entry(switch).or_default().push(position);
        }
    }
    for (switch, positions) in suspects_on {
        let healthy =
            graph.exits(switch).filter(|&hop| log.is_cleared(hop) && log.is_cleared(hop.reversed()));
        if vouch_for_a_switch(healthy.count(), positions.len()) {
            continue;
        }
        for position in positions {
            let rivals = &mut suspects[position].rivals;
            if !rivals.contains(&FabricPart::Spine(switch)) {
                rivals.push(FabricPart::Spine(switch));
            }
        }
    }
}

/// Each part has the positions of the slow flows that cross it, in order.
type Candidates = BTreeMap<FabricPart, Vec<usize>>;

/// Returns the parts that slow flows have crossed, and no fast one.
fn candidates(graph: &SwitchGraph, log: &FlowLog) -> Candidates {
    let mut wide_and_cleared = BTreeSet::new();
    for cable in graph.cable_ids().filter(|&cable| log.has_been_fast(cable)) {
        let parts = FabricPart::on(graph, Hop::up(cable));
        wide_and_cleared
            .extend(parts.filter(|part| !matches!(part, FabricPart::Cable(_) | FabricPart::OneWay(_))));
    }
    let is_possible = |part: &FabricPart| match *part {
        FabricPart::Cable(cable) => !log.has_been_fast(cable),
        FabricPart::OneWay(hop) => !log.is_cleared(hop) && log.is_cleared(hop.reversed()),
        // A leaf's only cable is its whole uplink, and goes by the cable's name.
        FabricPart::Uplink(leaf) if graph.exits(leaf).nth(1).is_none() => false,
        FabricPart::Spine(_) | FabricPart::Uplink(_) | FabricPart::Pod(_) => !wide_and_cleared.contains(part),
    };
    let mut candidates = Candidates::new();
    for (position, flow) in log.flows.iter().enumerate().filter(|(_, flow)| log.is_slow(flow)) {
        for part in flow.route.hops.iter().flat_map(|&hop| FabricPart::on(graph, hop)).filter(is_possible) {
            let flows = candidates.entry(part).or_default();
            if flows.last() != Some(&position) {
                flows.push(position);
            }
        }
    }
    candidates
}

/// Takes the part that explains the most flows that are left, until none explains any.
fn least_cover(candidates: &Candidates, flow_count: usize) -> Vec<FabricPart> {
    let mut heap: BinaryHeap<_> =
        candidates.iter().map(|(&part, flows)| (flows.len(), Reverse(part))).collect();
    let (mut chosen, mut is_explained) = (Vec::new(), vec![false; flow_count]);
    while let Some((count, Reverse(part))) = heap.pop() {
        let left = candidates[&part].iter().filter(|&&flow| !is_explained[flow]).count();
        if left == count {
            chosen.push(part);
            for &flow in &candidates[&part] {
                is_explained[flow] = true;
            }
        } else if left > 0 {
            heap.push((left, Reverse(part)));
        }
    }
    chosen
}

impl Suspect {
    fn new(
        graph: &SwitchGraph,
        log: &FlowLog,
        candidates: &Candidates,
        part: FabricPart,
        flows: Vec<usize>,
        contradictions: usize,
    ) -> Self {
        let first = &log.flows[flows[0]].route;
        let explains_all = |other: &FabricPart| {
            *other != part
                && candidates
                    .get(other)
                    .is_some_and(|own| flows.iter().all(|flow| own.binary_search(flow).is_ok()))
        };
        let rivals: BTreeSet<_> =
            first.hops.iter().flat_map(|&hop| FabricPart::on(graph, hop)).filter(explains_all).collect();
        let own = || flows.iter().map(|&flow| &log.flows[flow]);
        let rounds: BTreeSet<_> = own().map(|flow| flow.round).collect();
        Self {
            part,
            rivals: rivals.into_iter().collect(),
            has_varied_ports: first.ends.iter().all(|end| own().any(|flow| !flow.route.ends.contains(end))),
            has_enough_flows: have_confirmed(
                log.scale,
                &own().map(|flow| flow.share).collect::<Vec<_>>(),
                rounds.len(),
                contradictions,
            ),
            flows,
        }
    }
}
