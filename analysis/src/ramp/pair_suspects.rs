//! Who falls under suspicion after a pair screen, and beside whom each is retested.

use std::collections::{BTreeSet, HashMap};

use fleetramp_model::name::NodeName;

use super::Ramp;
use crate::reading::Observed;
use crate::search::{Case, Limit, Part, Test, Yardstick};
use crate::stats::Reference;

/// The partners that a suspect meets.
const PARTNERS: usize = 3;
/// TCP that stays under this share of a link's rate is held back by the CPUs, not by the link.
const LINK_LIMITED_FROM_PCT: f64 = 80.0;

impl Ramp {
    /// Three waves of cases, each heard only where those before leave it open:
    ///
    /// 1. nodes that had no good pair, or whose own rank failed;
    /// 2. both nodes of a bad pair that each had a good one too;
    /// 3. the paths of the slow pairs.
    ///
    /// Unless `blames_nodes`, there is only the third.
    pub(super) fn cases_on_rail(
        &self,
        class: usize,
        rail: usize,
        pairs: &[&Observed],
        blames_nodes: bool,
    ) -> [Vec<Case>; 3] {
        let yardstick = Yardstick::of(
            pairs.iter().copied(),
            self.limit_of(class, rail, pairs),
            &self.fleet.plan.thresholds,
        );
        let is_bad = |pair: &Observed| {
            pair.trouble().is_some() || yardstick.is_some_and(|stick| stick.finds_slow(pair))
        };
        let (bad, mut good): (Vec<&Observed>, Vec<_>) = pairs.iter().partition(|pair| is_bad(pair));
        good.retain(|pair| pair.figure().is_some());
        let sound: BTreeSet<_> = good.iter().flat_map(|pair| pair.trial.nodes()).collect();

        let (mut likely, mut doubted, mut grave) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for pair in bad.iter().filter(|_| blames_nodes) {
            let nodes = || pair.trial.nodes();
            match pair.trouble().and_then(|trouble| trouble.origin.as_ref()) {
                Some(rank) => _ = likely.insert(&rank.node),
                None if nodes().all(|node| sound.contains(node)) => doubted.extend(nodes()),
                None => likely.extend(nodes().filter(|node| !sound.contains(node))),
            }
            if yardstick.is_none_or(|stick| stick.finds_grave(pair)) || pair.trouble().is_some() {
                grave.extend(nodes());
            }
        }

        let is_trusted =
            |node: &NodeName| sound.contains(node) && !likely.contains(node) && !self.ledger.has_failed(node);
        let is_above_doubt = |node: &NodeName| is_trusted(node) && !doubted.contains(node);
        let pair_of =
            |chosen: &dyn Fn(&NodeName) -> bool| good.iter().find(|pair| pair.trial.nodes().all(chosen));
        let control = pair_of(&is_above_doubt).or(pair_of(&is_trusted)).or(good.first());
        let (Some(control), Some(traffic)) = (control, self.fleet.classes[class].traffic()) else {
            return Default::default();
        };
        let control_is_apart = self.fleet.sharing_a_machine(&control.nodes()).is_empty();
        let test = |a: &NodeName, b: &NodeName| Test {
            job: vec![self.fleet.between(traffic, &[a.clone(), b.clone()], rail)],
            judged: 0,
        };
        let case = |part: Part, tests, leaves_its_leaf| Case {
            is_grave: part.nodes().iter().all(|node| grave.contains(node)),
            part,
            tests,
            control: Test { job: vec![control.trial.clone()], judged: 0 },
            yardstick,
            leaves_its_leaf,
        };

        let order = &self.fleet.classes[class].nodes;
        let positions: HashMap<_, _> =
            order.iter().enumerate().map(|(position, node)| (node, position)).collect();
        let against = |suspects: &BTreeSet<&NodeName>, is_partner: &dyn Fn(&NodeName) -> bool| {
            let partners: Vec<usize> =
                (0..order.len()).filter(|&position| is_partner(&order[position])).collect();
            let cases = suspects.iter().filter_map(|&node| {
                let nearest = self.nearest(order, &partners, positions[node], control_is_apart);
                let leaves_its_leaf = self.fleet.leaf(node) != self.fleet.leaf(nearest.first()?);
                let tests = nearest.into_iter().map(|partner| test(node, partner)).collect();
                Some(case(Part::Rail(node.clone(), rail), tests, leaves_its_leaf))
            });
            cases.collect()
        };
        let paths = bad.iter().filter(|pair| pair.figure().is_some()).filter_map(|pair| {
            let [a, b] = <[NodeName; 2]>::try_from(pair.nodes()).ok()?;
            let tests = vec![test(&a, &b)];
            Some(case(Part::Path([a, b]), tests, false))
        });
        [against(&likely, &is_trusted), against(&doubted, &is_above_doubt), paths.collect()]
    }

    /// The partners closest to a position, and only those of its own leaf when it has some: across
    /// leaves, a slow uplink would be blamed on the suspect.
    fn nearest<'a>(
        &self,
        order: &'a [NodeName],
        partners: &[usize],
        position: usize,
        apart: bool,
    ) -> Vec<&'a NodeName> {
        let (at, suspect) = (partners.partition_point(|&partner| partner < position), &order[position]);
        let is_fit = |partner: &&usize| {
            !apart || self.fleet.inventory(&order[**partner]).boot_id != self.fleet.inventory(suspect).boot_id
        };
        let before = partners[..at].iter().rev().filter(is_fit).take(PARTNERS);
        let mut near: Vec<_> =
            before.chain(partners[at..].iter().filter(is_fit).take(PARTNERS)).copied().collect();
        near.sort_by_key(|partner| partner.abs_diff(position));
        let same_leaf = |partner: &usize| self.fleet.leaf(&order[*partner]) == self.fleet.leaf(suspect);
        if near.iter().any(same_leaf) {
            near.retain(same_leaf);
        }
        near.into_iter().take(PARTNERS).map(|partner| &order[partner]).collect()
    }

    fn limit_of(&self, class: usize, rail: usize, pairs: &[&Observed]) -> Limit {
        let Some(nodes) = pairs.iter().find(|pair| pair.figure().is_some()).map(|pair| pair.nodes()) else {
            return Limit::Dedicated;
        };
        let port = self.fleet.rail(&nodes[0], rail);
        if !self.fleet.sharing_a_machine(&nodes).is_empty() {
            // Two workers with one address have no link between them at all.
            return if port == self.fleet.rail(&nodes[1], rail) {
                Limit::Cpu
            } else {
                Limit::LinkOnSharedCores
            };
        }
        let reference = Reference::of(&pairs.iter().filter_map(|pair| pair.figure()).collect::<Vec<_>>());
        let share = reference
            .and_then(|pair| self.link_share_pct(class, rail, &nodes, pair.value * self.crossing(class, 2)));
        let is_over_ip = port.is_some_and(|port| port.address.is_some());
        if is_over_ip && share.is_some_and(|pct| pct < LINK_LIMITED_FROM_PCT) {
            Limit::Cpu
        } else {
            Limit::Dedicated
        }
    }
}
