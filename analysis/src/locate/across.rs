//! How a search loads what lies between the leaves. That depends on how many leaves it knows of.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::name::NodeName;

use super::pairing::{self, ALL_PAIRS_UP_TO};
use super::ports::{Bookings, Port, Question, RailSearch, Reason, Trust};
use super::uplinks::{UplinkSearch, can_load};
use crate::fleet::{Fleet, LeafId};

/// The halves may meet beside other retests if those leave them this share of the trusted ports.
const LEAST_SHARE_OF_THE_PORTS: f64 = 0.75;

#[derive(Debug)]
pub(super) enum Across {
    /// There is one leaf, or the screen has run every pair.
    Nothing,
    /// There is no topology, so each node of the first half of the user's list meets one of the second.
    Halves,
    /// Two leaves have no peers. They get a single flow, which no oversubscription can slow.
    OneFlow([Vec<Port>; 2]),
    Leaves(Box<UplinkSearch>),
}

impl Across {
    /// Leaves out the nodes that cannot load an uplink, and the leaves that are already in doubt.
    pub(super) fn choose(
        fleet: &Fleet,
        nodes: &[NodeName],
        searches: &[RailSearch],
        bookings: &[Bookings],
        doubted: &BTreeSet<LeafId>,
    ) -> Self {
        if nodes.iter().all(|node| fleet.leaf_group(node).is_none()) {
            return if nodes.len() > ALL_PAIRS_UP_TO { Self::Halves } else { Self::Nothing };
        }
        let mut by_group: BTreeMap<_, Vec<Port>> = BTreeMap::new();
        for (node, port) in nodes.iter().zip((0..).map(Port)) {
            let is_usable = searches
                .iter()
                .zip(bookings)
                .any(|(search, bookings)| can_load(&search.table, bookings, port));
            if let Some(group) = fleet.leaf_group(node)
                && is_usable
                && !fleet.leaves(node).any(|leaf| doubted.contains(&leaf))
            {
                by_group.entry(group).or_default().push(port);
            }
        }
        match <[_; 2]>::try_from(by_group.into_values().collect::<Vec<_>>()) {
            Ok(two) => Self::OneFlow(two),
            Err(groups) if groups.len() < 2 => Self::Nothing,
            Err(groups) => Self::Leaves(Box::new(UplinkSearch::new(groups, searches.len()))),
        }
    }

    pub(super) fn uplinks(&self) -> Option<&UplinkSearch> {
        match self {
            Self::Leaves(uplinks) => Some(uplinks),
            Self::Nothing | Self::Halves | Self::OneFlow(_) => None,
        }
    }
}

/// Books the halves against each other on every rail, unless too many ports are needed elsewhere. It says whether
/// it did.
pub(super) fn book_halves(searches: &[RailSearch], bookings: &mut [Bookings], is_alone: bool) -> bool {
    let ports = |search: &RailSearch, holds: &dyn Fn(Port) -> bool| {
        Vec::from_iter(search.table.layout.as_listed().iter().copied().filter(|&port| holds(port)))
    };
    let has_enough = searches.iter().zip(&*bookings).all(|(search, bookings)| {
        let free = ports(search, &|port| bookings.is_a_free_witness(port)).len();
        free as f64
            >= LEAST_SHARE_OF_THE_PORTS
                * ports(search, &|port| bookings.trust(port) > Trust::Unusable).len() as f64
    });
    if !has_enough && !is_alone {
        return false;
    }
    for (search, bookings) in searches.iter().zip(bookings) {
        let free = ports(search, &|port| bookings.is_a_free_witness(port));
        // The last ports of the list are the likeliest to be alone on a leaf, so the first is the one left over.
        for ends in pairing::across(&free[free.len() % 2..]) {
            bookings.book(ends, Reason::Crossing);
        }
    }
    true
}

/// Books one flow between the two leaves for each pair of switches that their rails are on. It says whether it
/// did, which it does not if a retest needs all the trusted ports of a leaf.
pub(super) fn book_one_flow(
    sides: &[Vec<Port>; 2],
    searches: &[RailSearch],
    bookings: &mut [Bookings],
    is_alone: bool,
) -> bool {
    let mut flows = BTreeMap::new();
    for (position, (search, bookings)) in searches.iter().zip(&*bookings).enumerate() {
        let table = &search.table;
        let is_witness = |port: &Port| bookings.is_a_free_witness(*port) && can_load(table, bookings, *port);
        // A stale topology is likeliest to be right about the nodes in the middle of a leaf.
        let [near, far] = sides.each_ref().map(|ports| {
            let witnesses: Vec<_> = ports.iter().copied().filter(is_witness).collect();
            witnesses.get(witnesses.len() / 2).copied()
        });
        let flow = flows.entry(sides.each_ref().map(|ports| table.layout.leaf(ports[0]))).or_insert(None);
        *flow = flow.or(near.zip(far).map(|(near, far)| (position, [near, far])));
    }
    if !is_alone && flows.values().any(Option::is_none) {
        return false;
    }
    for (position, ends) in flows.into_values().flatten() {
        if searches[position].table.layout.crosses_leaves(ends) {
            bookings[position].book(ends, Reason::Crossing);
        }
    }
    true
}

/// Suspects the way between two leaves if the single flow of the latest pass was slow.
pub(super) fn suspect_both_uplinks(search: &mut RailSearch) {
    let flow = search.table.latest().find(|sample| sample.reason == Reason::Crossing).cloned();
    if let Some(flow) =
        flow.filter(|flow| search.table.scale.is_slow(flow.raw_share) && search.table.origin(flow).is_none())
    {
        search.ask(flow.ends, Question::BothUplinks, Some(flow.raw_share));
    }
    search.suspect_from_all_pairs(|_| false);
}

/// Suspects the way of each flow of the latest pass that was slower than most. If most were slow, that may be the
/// fabric's design: it returns their share of a pair's inside a leaf, and asks whether one is slow by itself too.
pub(super) fn suspect_slow_flows(search: &mut RailSearch, is_design_known: bool) -> Option<f64> {
    let (table, scale) = (&search.table, search.table.scale);
    let measured =
        table.latest().filter(|sample| sample.reason == Reason::Crossing && sample.failure.is_none());
    let is_in_search = |ends: &[Port; 2]| ends.iter().all(|&port| search.trust(port) > Trust::Unusable);
    let mut flows: Vec<_> = measured
        .map(|sample| (sample.ends, sample.raw_share))
        .filter(|(ends, _)| is_in_search(ends))
        .collect();
    flows.sort_by(|a, b| a.1.total_cmp(&b.1));
    let &(_, typical) = flows.get(flows.len() / 2)?;
    let is_narrow = scale.is_slow(typical);
    if is_narrow && !is_design_known {
        let slower_than_most = flows.iter().filter(|flow| scale.is_slow(flow.1 / typical)).count();
        let others = flows.iter().filter(|flow| scale.is_slow(flow.1)).map(|flow| flow.0).collect();
        search.ask(flows[slower_than_most / 2].0, Question::SlowAlone { others }, None);
    }
    // Without a topology the leaves are loaded unevenly, so on a narrow fabric their flows differ by design.
    let (expected, scale) = if is_narrow {
        (typical, if is_design_known { scale } else { scale.widened() })
    } else {
        (1.0, scale)
    };
    for &(ends, share) in flows.iter().filter(|flow| scale.is_slow(flow.1 / expected)) {
        search.ask(ends, Question::SlowPath { expected }, Some(share / expected));
    }
    let pass = search.table.pass();
    search.suspect_from_all_pairs(|flow| {
        !is_narrow && flow.pass == pass && !scale.is_deep_lapse(flow.raw_share)
    });
    is_narrow.then_some(typical)
}
