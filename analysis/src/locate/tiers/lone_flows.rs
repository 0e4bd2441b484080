//! Running a crossing's slowest flow by itself, where nothing can collide with it.
//!
//! It runs twice, and the crossing's fastest flow runs in between as its control.

use std::collections::{BTreeMap, BTreeSet};

use super::crossing::{Crossing, Flow, Side};
use crate::judge::Scale;

/// The slowest flow runs in the first and the last of these.
const ROUNDS: usize = 3;
const ROUND_OF_THE_CONTROL: usize = 1;

#[derive(Debug)]
struct Case {
    slowest: Flow,
    fastest: Flow,
    /// This has the figure of each round so far.
    shares: Vec<f64>,
}

#[derive(Debug)]
pub(super) struct LoneFlows {
    scale: Scale,
    /// These sides had slow flows with every side that they met.
    affected: BTreeSet<Side>,
    cases: Vec<Case>,
    rounds: usize,
}

impl LoneFlows {
    /// Takes at most one crossing of each side, so that no two flows share an uplink.
    pub(super) fn among(crossings: &[Crossing], scale: Scale) -> Self {
        let mut is_affected: BTreeMap<Side, bool> = BTreeMap::new();
        for crossing in crossings {
            for side in crossing.sides {
                *is_affected.entry(side).or_insert(true) &= crossing.has_slow_flows();
            }
        }
        let affected: BTreeSet<_> =
            is_affected.into_iter().filter(|&(_, is)| is).map(|(side, _)| side).collect();
        let (mut cases, mut taken) = (Vec::new(), BTreeSet::new());
        for Crossing { sides, flows, .. } in crossings {
            if sides.iter().any(|side| affected.contains(side))
                && sides.iter().all(|side| !taken.contains(side))
            {
                taken.extend(*sides);
                cases.push(Case {
                    slowest: flows[0].clone(),
                    fastest: flows[flows.len() - 1].clone(),
                    shares: Vec::new(),
                });
            }
        }
        Self { scale, affected, cases, rounds: 0 }
    }

    pub(super) fn next(&self) -> Vec<Flow> {
        self.cases
            .iter()
            .filter(|_| self.rounds < ROUNDS)
            .map(|case| case.flow_of(self.rounds).clone())
            .collect()
    }

    /// Drops each case that gave no figure, or whose slowest flow was not slow.
    pub(super) fn record(&mut self, flows: &[Flow]) {
        let shares: BTreeMap<_, _> = flows.iter().map(|flow| (flow.sides, flow.share)).collect();
        self.rounds += 1;
        self.cases.retain_mut(|case| {
            let Some(&share) = shares.get(&case.slowest.sides) else { return false };
            case.shares.push(share);
            let control = case.shares.get(ROUND_OF_THE_CONTROL).map_or(1.0, |control| control.min(1.0));
            case.shares.iter().step_by(2).all(|share| self.scale.is_lapse(share / control))
        });
    }

    /// Returns each affected side that has a flow which is slow by itself, with that flow.
    pub(super) fn confirmed(&self) -> impl Iterator<Item = (Side, Flow)> {
        let cases = self.cases.iter().filter(|_| self.rounds == ROUNDS);
        let with_sides = cases.flat_map(|case| {
            let flow =
                Flow { share: case.shares[0] / case.shares[ROUND_OF_THE_CONTROL], ..case.slowest.clone() };
            flow.sides.map(|side| (side, flow.clone()))
        });
        with_sides.filter(|(side, _)| self.affected.contains(side))
    }
}

impl Case {
    fn flow_of(&self, round: usize) -> &Flow {
        if round == ROUND_OF_THE_CONTROL { &self.fastest } else { &self.slowest }
    }
}
