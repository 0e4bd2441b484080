//! One node, or one leaf, exchanging traffic with two others at once.
//!
//! A pair goes at the pace of its slower end, so a healthy part among slow ones looks like them. With two
//! partners at once it carries more than either could. The parts run in chains of four, a–B–C–d, in which B and
//! C are the *hubs*. Hubs are compared only with each other.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::measurement::Bottleneck;
use fleetramp_model::name::NodeName;
use fleetramp_model::stats::percentile;

use super::RailGroup;
use super::ports::Port;
use crate::fleet::{Fleet, RailId};
use crate::judge::Scale;
use crate::judge::confirmation::TRIALS;
use crate::schedule::GroupResults;
use crate::trials::TrialGroup;

/// A node or a leaf, by its position among those that take part.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Member(pub usize);

type Chain = Vec<Member>;

#[derive(Debug)]
pub(super) struct OneAgainstMany {
    groups: Vec<RailGroup>,
    /// This has the ports of each member. They all have the same number.
    ports: Vec<Vec<Port>>,
    /// The chains of one turn run at once.
    turns: Vec<Vec<Chain>>,
    /// For each trial of each group of the pass, this has its rail and the hubs that it counts for.
    planned: Vec<Vec<(RailId, Vec<Member>)>>,
    passes: usize,
    /// These hubs have carried more than the typical one in every pass, at least by this factor.
    faster: BTreeMap<(RailId, Member), f64>,
    /// These carried less than the typical one in the first pass.
    slower: BTreeSet<Member>,
}

impl OneAgainstMany {
    /// Plans up to `most_turns` turns. A chain stays inside one of the `pools`. It returns `None` if fewer than
    /// three hubs could be compared.
    pub(super) fn new(
        groups: Vec<RailGroup>,
        ports: Vec<Vec<Port>>,
        pools: &[Vec<Member>],
        most_turns: usize,
    ) -> Option<Self> {
        let mut hubs = BTreeSet::new();
        let mut turns = Vec::new();
        for _ in 0..most_turns {
            let chains: Vec<_> = pools.iter().flat_map(|pool| chains(pool, &hubs)).collect();
            hubs.extend(chains.iter().flat_map(|chain| &chain[1..chain.len() - 1]));
            turns.extend((!chains.is_empty()).then_some(chains));
        }
        let (planned, passes, faster, slower) = Default::default();
        (hubs.len() >= 3 && !groups.is_empty()).then_some(Self {
            groups,
            ports,
            turns,
            planned,
            passes,
            faster,
            slower,
        })
    }

    /// One pass is enough unless it shows a faster hub, which has to be faster every time.
    pub(super) fn is_done(&self) -> bool {
        self.passes >= TRIALS || (self.passes > 0 && self.faster.is_empty())
    }

    pub(super) fn faster(&self) -> impl Iterator<Item = (RailId, Member, f64)> {
        self.faster.iter().map(|(&(rail, member), &factor)| (rail, member, factor))
    }

    /// Says whether the member has been a hub, and was like the others.
    pub(super) fn has_found_typical(&self, member: Member) -> bool {
        let is_hub = self.turns.iter().flatten().any(|chain| chain[1..chain.len() - 1].contains(&member));
        is_hub && !self.slower.contains(&member) && self.faster().all(|(_, other, _)| other != member)
    }

    /// Returns one group for each turn and each group of rails.
    pub(super) fn start_pass(&mut self, fleet: &Fleet, nodes: &[NodeName]) -> Vec<TrialGroup> {
        let mut all = Vec::new();
        self.planned.clear();
        for (chains, rails) in
            self.turns.iter().flat_map(|chains| self.groups.iter().map(move |rails| (chains, rails)))
        {
            let (mut trials, mut planned) = (Vec::new(), Vec::new());
            let rail_count = rails.rails.len() / 2;
            for (chain, link) in
                chains.iter().flat_map(|chain| (0..chain.len() - 1).map(move |link| (chain, link)))
            {
                let hubs: Vec<_> = [link, link + 1]
                    .into_iter()
                    .filter(|&at| at > 0 && at < chain.len() - 1)
                    .map(|at| chain[at])
                    .collect();
                // The links of a chain take turns between the two flows that each port can carry.
                for position in (link % 2 * rail_count..).take(rail_count) {
                    for (near, far) in self.ports[chain[link].0].iter().zip(&self.ports[chain[link + 1].0]) {
                        if let Some(trial) = rails.trial(fleet, [&nodes[near.0], &nodes[far.0]], position) {
                            trials.push(trial);
                            planned.push((rails.rails[position], hubs.clone()));
                        }
                    }
                }
            }
            if !trials.is_empty() {
                all.push(trials);
                self.planned.push(planned);
            }
        }
        all
    }

    pub(super) fn finish_pass(&mut self, results: &[GroupResults], bottleneck: Bottleneck, scale: Scale) {
        let mut totals: BTreeMap<RailId, BTreeMap<Member, Option<f64>>> = BTreeMap::new();
        for ((rail, hubs), result) in self.planned.iter().flatten().zip(results.iter().flatten()) {
            for &hub in hubs {
                let total = totals.entry(*rail).or_default().entry(hub).or_insert(Some(0.0));
                *total = total.zip(result.busbw(bottleneck.across_uplink())).map(|(sum, flow)| sum + flow);
            }
        }
        let mut faster = BTreeMap::new();
        for (rail, totals) in totals {
            let Some(typical) = percentile(&totals.values().flatten().copied().collect::<Vec<_>>(), 50)
            else {
                continue;
            };
            for (hub, share) in totals.into_iter().map(|(hub, total)| (hub, total.unwrap_or(0.0) / typical)) {
                let earlier = if self.passes == 0 { Some(&share) } else { self.faster.get(&(rail, hub)) };
                if let Some(earlier) = earlier
                    && scale.is_faster(share)
                {
                    faster.insert((rail, hub), share.min(*earlier));
                } else if self.passes == 0 && scale.deserves_a_second_look(share) {
                    self.slower.insert(hub);
                }
            }
        }
        self.faster = faster;
        self.passes += 1;
    }
}

/// Makes chains in which as many as possible of the members that have not been hubs yet are. Three that are
/// left over make a chain with one hub.
fn chains(pool: &[Member], have_been_hubs: &BTreeSet<Member>) -> Vec<Chain> {
    let (mut waiting, mut ends): (Vec<_>, Vec<_>) =
        pool.iter().partition(|member| !have_been_hubs.contains(member));
    let mut chains = Vec::new();
    while !waiting.is_empty() && waiting.len() + ends.len() >= 3 {
        let hub_count = waiting.len().min(2).min(waiting.len() + ends.len() - 2);
        let hubs = waiting.split_off(waiting.len() - hub_count);
        let [first, last] = [(); 2].map(|()| ends.pop().or_else(|| waiting.pop()));
        chains.push(first.into_iter().chain(hubs).chain(last).collect());
    }
    chains
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_turns_make_a_hub_of_all_but_two_members() {
        for count in 4..40 {
            let (pool, mut hubs): (Vec<_>, _) = ((0..count).map(Member).collect(), BTreeSet::new());
            for _ in 0..2 {
                let chains = chains(&pool, &hubs);
                let members: Vec<_> = chains.iter().flatten().collect();
                assert_eq!(members.len(), members.iter().collect::<BTreeSet<_>>().len());
                hubs.extend(chains.iter().flat_map(|chain| &chain[1..chain.len() - 1]));
            }
            assert!(hubs.len() + 2 >= count, "{} of {count}", hubs.len());
        }
    }
}
