//! Collectives in pairs, rail by rail: the fleet stage's reference, and the way to a bad link.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Pair, PairStage, Stage};
use fleetramp_model::units::show_bandwidth;

use super::Ramp;
use super::agenda::Task;
use super::record::PairReference;
use super::suspects::is_troubled;
use crate::batch::{Batch, Company};
use crate::pairing;
use crate::reading::Observed;
use crate::scores::{marginal_busbw, percent};
use crate::search::{Case, Limit, Part, Test, Yardstick};
use crate::stats::{Reference, median};

/// The partners that a suspect meets.
const PARTNERS: usize = 3;

#[derive(Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Before the fleet stage.
    Reference,
    /// After it. A ring in leaf order barely loads the spines, and this does.
    CrossLeaf,
    /// These nodes had trouble together.
    Diagnosis(Vec<NodeName>),
}

impl Ramp {
    pub(super) fn screen_batch(&self, class: usize, purpose: &Purpose) -> Batch {
        let (fleet, phases) = (&self.fleet, &self.fleet.plan.phases);
        let mut batch = Batch::default();
        let Some(traffic) = fleet.classes[class].traffic() else { return batch };
        let mut nodes = self.live_nodes(class, Stage::Fleet);
        if let Purpose::Diagnosis(troubled) = purpose {
            // Two more, which a small step did not include, give the suspects someone healthy to meet.
            nodes.truncate(troubled.len() + 2);
        }
        for rail in 0..fleet.classes[class].rails {
            let on_rail: Vec<_> =
                nodes.iter().filter(|node| fleet.rail(node, rail).is_some()).cloned().collect();
            let Some(name) = on_rail.first().and_then(|node| fleet.rail(node, rail)).map(|rail| &rail.name)
            else {
                continue;
            };
            let (pairs, what, window) = match purpose {
                Purpose::CrossLeaf => (pairing::across(&on_rail), "pairs across leaves", phases.steady),
                _ => (
                    pairing::screen(&on_rail, |a, b| fleet.leaf(a) == fleet.leaf(b)),
                    "the pair screen",
                    phases.solo,
                ),
            };
            let jobs = pairs.iter().map(|pair| vec![fleet.between(traffic, pair, Some(rail))]).collect();
            batch.add(fleet, &format!("{what} on {name}"), window, Company::Any, jobs);
        }
        batch
    }

    pub(super) fn finish_screen(&mut self, class: usize, purpose: &Purpose, batch: Batch) -> Vec<Task> {
        let (mut of_nodes, mut of_paths) = (Vec::new(), Vec::new());
        for rail in 0..self.fleet.classes[class].rails {
            let is_on_rail = |observed: &&Observed| {
                let rank = &observed.trial.ranks[0];
                self.fleet.rail(&rank.node, rail).map(|rail| &rail.name) == rank.rail.as_ref()
            };
            let pairs: Vec<_> = batch.results.iter().flatten().filter(is_on_rail).collect();
            let (nodes, paths) = self.cases_on_rail(class, rail, &pairs, purpose);
            of_nodes.extend(nodes);
            of_paths.extend(paths);
            match purpose {
                Purpose::Reference => self.take_reference(class, rail, &pairs),
                Purpose::CrossLeaf => self.take_cross_leaf(class, rail, &pairs),
                Purpose::Diagnosis(_) => {}
            }
        }
        vec![Task::Suspect(of_nodes), Task::Suspect(of_paths)]
    }

    /// Lists the pairs in the result, and returns what a healthy one gives.
    fn list_pairs(&mut self, stage: PairStage, pairs: &[&Observed]) -> Option<Reference> {
        let figures: Vec<_> = pairs.iter().filter_map(|pair| pair.figure()).collect();
        let reference = Reference::of(&figures);
        self.pairs.extend(pairs.iter().map(|pair| {
            Pair {
                stage,
                nodes: pair.nodes(),
                rail: pair.trial.ranks[0].rail.clone().unwrap_or_default(),
                busbw_bytes_per_s: pair.figure(),
                share_of_reference_pct: pair
                    .figure()
                    .zip(reference)
                    .filter(|_| figures.len() > 1)
                    .and_then(|(f, r)| percent(f, r.value)),
            }
        }));
        reference
    }

    fn take_reference(&mut self, class: usize, rail: usize, pairs: &[&Observed]) {
        let Some(reference) = self.list_pairs(PairStage::Screen, pairs).filter(|_| rail == 0) else { return };
        let crossing = self.crossing(class, 2);
        let healthy = pairs
            .iter()
            .filter(|pair| pair.figure().is_some_and(|figure| !reference.finds_slow(figure, 10.0)));
        let marginals: Vec<_> = healthy.filter_map(|pair| marginal_busbw(&pair.sizes())).collect();
        self.references[class] = Some(PairReference {
            busbw: reference.value * crossing,
            marginal_busbw: median(&marginals).map(|busbw| busbw * crossing),
            is_lone: pairs.len() == 1,
        });
    }

    fn take_cross_leaf(&mut self, class: usize, rail: usize, pairs: &[&Observed]) {
        let Some(across) = self.list_pairs(PairStage::CrossLeaf, pairs).filter(|_| rail == 0) else { return };
        let share = self.references[class]
            .and_then(|near| percent(across.value * self.crossing(class, 2), near.busbw));
        if let Some(share) = share.filter(|&share| share < self.fleet.plan.thresholds.knee_pct) {
            let message = format!(
                "With every node paired across leaves at once, a pair gets {}, {share:.0}% of what neighbours get. \
                 That is as designed if the spines are oversubscribed by that much.",
                show_bandwidth(across.value)
            );
            self.ledger.note(Status::Pass, Code::SpineLoss, &message, Vec::new());
        }
    }

    /// The cases against nodes, and those against the paths between them. The second are heard
    /// only for pairs whose nodes both come through the first.
    fn cases_on_rail(
        &self,
        class: usize,
        rail: usize,
        pairs: &[&Observed],
        purpose: &Purpose,
    ) -> (Vec<Case>, Vec<Case>) {
        let Some(traffic) = self.fleet.classes[class].traffic() else { return Default::default() };
        let yardstick =
            Yardstick::of(pairs.iter().copied(), self.limit_of(rail, pairs), &self.fleet.plan.thresholds);
        let is_bad =
            |pair: &Observed| is_troubled(pair) || yardstick.is_some_and(|stick| stick.finds_slow(pair));
        let (bad, good): (Vec<&Observed>, Vec<_>) = pairs.iter().partition(|pair| is_bad(pair));
        let good: Vec<_> = good.into_iter().filter(|pair| pair.figure().is_some()).collect();
        let sound: BTreeSet<_> = good.iter().flat_map(|pair| pair.trial.nodes()).collect();

        // Each suspect, with the other node of a pair in which its own rank was seen to fail.
        let mut suspects: BTreeMap<&NodeName, Option<&NodeName>> = BTreeMap::new();
        for pair in &bad {
            let nodes = || pair.trial.nodes();
            if let Some(rank) = pair.trouble().and_then(|trouble| trouble.origin.as_ref()) {
                suspects.insert(&rank.node, nodes().find(|&node| *node != rank.node));
            } else if *purpose != Purpose::CrossLeaf || is_troubled(pair) {
                let both_sound = nodes().all(|node| sound.contains(node));
                for node in nodes().filter(|node| both_sound || !sound.contains(node)) {
                    suspects.entry(node).or_default();
                }
            }
        }

        let order = &self.fleet.classes[class].nodes;
        let positions: HashMap<_, _> =
            order.iter().enumerate().map(|(position, node)| (node, position)).collect();
        let is_partner = |node: &NodeName| {
            sound.contains(node) && !suspects.contains_key(node) && !self.ledger.has_failed(node)
        };
        let partners: Vec<usize> =
            (0..order.len()).filter(|&position| is_partner(&order[position])).collect();
        let test = |a: &NodeName, b: &NodeName| Test {
            job: vec![self.fleet.between(traffic, &[a.clone(), b.clone()], Some(rail))],
            judged: 0,
        };
        let control = good.iter().find(|pair| pair.trial.nodes().all(is_partner));
        let control = control.map(|pair| Test { job: vec![pair.trial.clone()], judged: 0 });
        let case = |part, tests, partners_are_healthy| Case {
            part,
            tests,
            control: control.clone(),
            yardstick,
            partners_are_healthy,
        };

        let of_nodes = suspects.iter().map(|(&node, &witness)| {
            let nearest = self.nearest(order, &partners, positions[node]);
            let (healthy, part) = (!nearest.is_empty(), Part::Rail(node.clone(), rail));
            let others = if healthy { nearest } else { witness.into_iter().collect() };
            let mut case = case(part, others.into_iter().map(|other| test(node, other)).collect(), healthy);
            // Beside a partner that may be the slow one, a figure says nothing of the suspect.
            case.yardstick = case.yardstick.filter(|_| healthy);
            case
        });
        let of_paths = bad.iter().filter(|pair| pair.figure().is_some()).filter_map(|pair| {
            let [a, b] = <[NodeName; 2]>::try_from(pair.nodes()).ok()?;
            let tests = vec![test(&a, &b)];
            Some(case(Part::Path([a, b]), tests, true))
        });
        (of_nodes.collect(), of_paths.collect())
    }

    /// The healthy nodes closest to a position, and only those of its own leaf when it has some:
    /// across leaves, a slow uplink would be blamed on the suspect.
    fn nearest<'a>(&self, order: &'a [NodeName], partners: &[usize], position: usize) -> Vec<&'a NodeName> {
        let at = partners.partition_point(|&partner| partner < position);
        let mut near = partners[at.saturating_sub(PARTNERS)..partners.len().min(at + PARTNERS)].to_vec();
        near.sort_by_key(|partner| partner.abs_diff(position));
        let same_leaf =
            |partner: &usize| self.fleet.leaf(&order[*partner]) == self.fleet.leaf(&order[position]);
        if near.iter().any(same_leaf) {
            near.retain(same_leaf);
        }
        near.into_iter().take(PARTNERS).map(|partner| &order[partner]).collect()
    }

    fn limit_of(&self, rail: usize, pairs: &[&Observed]) -> Limit {
        let mut limit = Limit::Link;
        for nodes in pairs.iter().map(|pair| pair.nodes()) {
            if !self.fleet.sharing_a_machine(&nodes).is_empty() {
                // Two workers with one address have no link between them at all.
                if self.fleet.rail(&nodes[0], rail) == self.fleet.rail(&nodes[1], rail) {
                    return Limit::Cpu;
                }
                limit = Limit::LinkOnSharedCores;
            }
        }
        limit
    }
}
