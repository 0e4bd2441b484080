//! Which uplinks the pairings across leaves point at, and against which leaves each is retested.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fleetramp_model::measurement::{BUSBW, Bottleneck};
use fleetramp_model::stats::mean;

use super::cross_leaf::{CrossLeafTest, InsideLeaf};
use super::uplinks::{Pairing, Side, UplinkLoad};
use crate::fleet::{Fleet, RailId};
use crate::judge::Judge;
use crate::judge::confirmation::TRIALS;
use crate::retest::{Part, Suspect, Test};
use crate::trial_result::TrialResult;
use crate::trials::TrialGroup;

/// One pairing's flows on one rail.
struct Crossing<'a> {
    pairing: Pairing,
    flows: Vec<&'a TrialResult>,
}

impl Crossing<'_> {
    /// Returns the mean busbw of the flows, if each of them has one.
    fn mean_busbw(&self, bottleneck: Bottleneck) -> Option<f64> {
        mean(&self.flows.iter().map(|flow| flow.busbw(bottleneck)).collect::<Option<Vec<_>>>()?)
    }

    fn has_failed(&self) -> bool {
        self.flows.iter().any(|flow| flow.failure().is_some())
    }
}

pub(super) struct UplinkSuspects<'a> {
    fleet: &'a Fleet,
    load: &'a UplinkLoad,
    test: &'a CrossLeafTest,
    /// Suspects on different rails share the trials of a pairing, so that those run only once.
    groups: BTreeMap<Pairing, Arc<TrialGroup>>,
}

impl<'a> UplinkSuspects<'a> {
    /// Returns the suspects on every rail, once all the pairings have run.
    pub(super) fn find(fleet: &'a Fleet, load: &'a UplinkLoad, test: &'a CrossLeafTest) -> Vec<Suspect> {
        let mut finder = Self { fleet, load, test, groups: BTreeMap::new() };
        let mut suspects = Vec::new();
        for inside in &test.inside {
            match (&finder.crossings(inside)[..], &inside.control) {
                ([only], Some(control)) if load.has_only_two_sides() => {
                    suspects.extend(finder.of_two_leaves(only, inside, control))
                }
                (crossings, _) => suspects.extend(finder.among_peers(crossings, inside)),
            }
        }
        suspects
    }

    /// Returns the pairings whose flows on this rail went from one known leaf to another.
    fn crossings(&self, inside: &InsideLeaf) -> Vec<Crossing<'a>> {
        let mut crossings = Vec::new();
        for (pairing, results) in self.load.results() {
            let leaves = pairing.map(|side| self.load.leaf(self.fleet, side, inside.rail));
            let flows = inside.on_this_rail(self.fleet, results);
            if matches!(leaves, [Some(near), Some(far)] if near != far) && !flows.is_empty() {
                crossings.push(Crossing { pairing, flows });
            }
        }
        crossings
    }

    /// Suspects the uplinks of both leaves, if the single flow between them failed or was slower than a pair
    /// inside a leaf. There is no third leaf to tell the two apart.
    fn of_two_leaves(&mut self, crossing: &Crossing, inside: &InsideLeaf, control: &Test) -> Option<Suspect> {
        let flow = crossing.flows[0];
        let is_slow = inside
            .threshold
            .zip(flow.busbw(inside.bottleneck()))
            .is_some_and(|(threshold, busbw)| threshold.is_slow(busbw));
        if flow.failure().is_none() && !is_slow {
            return None;
        }
        let [near, far] = crossing.pairing.map(|side| self.load.leaf(self.fleet, side, inside.rail));
        let test = self.test_of(crossing.pairing, inside.rail)?;
        Some(Suspect::new(
            Part::BothUplinks([near?, far?]),
            &BUSBW,
            vec![test],
            control.clone(),
            inside.threshold,
        ))
    }

    /// Compares the pairings with each other, and suspects each side that was in a bad pairing and in no good
    /// one.
    fn among_peers(&mut self, crossings: &[Crossing], inside: &InsideLeaf) -> Vec<Suspect> {
        let (rail, bottleneck) = (inside.rail, inside.bottleneck().across_uplink());
        let is_at_full_load = |crossing: &Crossing| crossing.flows.len() == self.load.flows_per_pairing();
        let at_full_load = crossings.iter().filter(|crossing| is_at_full_load(crossing));
        let figures: Vec<_> = at_full_load.filter_map(|crossing| crossing.mean_busbw(bottleneck)).collect();
        let threshold = Judge::of(&self.fleet.plan).against_peers(&figures, bottleneck);

        let (mut good, mut bad) = (Vec::new(), Vec::new());
        for crossing in crossings {
            let busbw = crossing.mean_busbw(bottleneck);
            if crossing.has_failed()
                || threshold.zip(busbw).is_some_and(|(threshold, busbw)| threshold.is_slow(busbw))
            {
                bad.push(crossing.pairing);
            } else if is_at_full_load(crossing) && busbw.is_some() {
                good.push(crossing.pairing);
            }
        }
        let Some(&control) = good.last() else { return Vec::new() };
        let healthy: BTreeSet<Side> = good.into_iter().flatten().collect();

        let mut booked: [BTreeSet<Side>; TRIALS] = std::array::from_fn(|_| control.into());
        let mut suspects = Vec::new();
        for (side, bad_partners) in suspected_sides(&bad, &healthy) {
            let partners = choose_partners(side, &healthy, &mut booked);
            let tests = partners
                .into_iter()
                .map(|partner| self.test_of([side, partner], rail))
                .collect::<Option<Vec<_>>>();
            let (Some(part), Some(tests), Some(control)) =
                (self.uplink(side, rail), tests, self.test_of(control, rail))
            else {
                continue;
            };
            suspects.push(Suspect {
                co_suspects: bad_partners
                    .into_iter()
                    .filter_map(|partner| self.uplink(partner, rail))
                    .collect(),
                figures_screened: crossings.len(),
                ..Suspect::new(part, &BUSBW, tests, control, threshold)
            });
        }
        suspects
    }

    fn uplink(&self, side: Side, rail: RailId) -> Option<Part> {
        Some(Part::Uplink { leaf: self.load.leaf(self.fleet, side, rail)?, rail })
    }

    fn test_of(&mut self, pairing: Pairing, rail: RailId) -> Option<Test> {
        let group = self
            .groups
            .entry(pairing)
            .or_insert_with(|| Arc::new(self.load.flows(self.fleet, self.test, pairing)));
        Test::on_rail(self.fleet, group, rail)
    }
}

/// Returns each side of a bad pairing that is not known to be healthy, with the sides that it was bad beside.
fn suspected_sides(bad: &[Pairing], healthy: &BTreeSet<Side>) -> BTreeMap<Side, Vec<Side>> {
    let mut suspected: BTreeMap<Side, Vec<Side>> = BTreeMap::new();
    for &[near, far] in bad {
        for (side, partner) in [(near, far), (far, near)] {
            if !healthy.contains(&side) {
                suspected.entry(side).or_default().push(partner);
            }
        }
    }
    suspected
}

/// Chooses and books a healthy side for each pass. It prefers one that the suspect has not met, then one that
/// is not booked in that pass, and then the nearest.
fn choose_partners(suspect: Side, healthy: &BTreeSet<Side>, booked: &mut [BTreeSet<Side>]) -> Vec<Side> {
    let mut partners = Vec::new();
    for pass in booked {
        let best = healthy
            .iter()
            .min_by_key(|side| (partners.contains(*side), pass.contains(side), side.distance(suspect)));
        if let Some(&partner) = best {
            pass.insert(partner);
            partners.push(partner);
        }
    }
    partners
}
