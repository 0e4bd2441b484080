//! The search after a pair screen. Each pass retests the suspects, and loads the uplinks with the other
//! nodes.

use std::collections::{BTreeSet, HashSet};

use fleetramp_model::measurement::Bottleneck;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::Uplink;
use fleetramp_model::stats::mean;

use super::cross_leaf::{CrossLeafTest, InsideLeaf};
use super::free_nodes::{self, FreeNodes};
use super::pairing::{self, ALL_PAIRS_UP_TO};
use super::planner::RetestPlanner;
use super::rail_screen::RailScreen;
use super::uplink_suspects::UplinkSuspects;
use super::uplinks::UplinkLoad;
use crate::evidence::Evidence;
use crate::fleet::{Fleet, LeafGroupId, LeafId, RailId};
use crate::retest::{RetestQueue, Suspect, Test};
use crate::schedule::{GroupResults, RoundQueue};
use crate::trial_result::TrialResult;
use crate::trials::{TrialGroup, ends};

/// Trials across leaves that a lost worker spoiled are run again this many times.
const MOST_REPEATS: usize = 2;

/// How the uplinks are loaded in one pass.
#[derive(Debug)]
enum Across {
    Leaves(UplinkLoad),
    /// There is no topology, so each node of the first half of this list meets one of the second.
    Halves(Vec<NodeName>),
}

#[derive(Debug, Default)]
pub(crate) struct FabricSearch {
    /// These are the nodes of the screen, in leaf order.
    nodes: Vec<NodeName>,
    retests: RetestQueue,
    /// These have yet to run across leaves. The last runs first.
    cross_leaf_tests: Vec<CrossLeafTest>,
    across_in_this_pass: Option<Across>,
    /// The groups of this pass start with this many retests, and the rest are across leaves.
    retest_group_count: usize,
    /// This load has another turn to run.
    unfinished_load: Option<UplinkLoad>,
    repeats: usize,
    compared_groups: BTreeSet<LeafGroupId>,
    slow_best_share_pct: Option<f64>,
    pub uplinks: Vec<Uplink>,
    pub examples: Vec<Example>,
}

/// A healthy pair or, with its number of flows, a healthy crossing.
type Example = (Option<usize>, RailId, f64, Bottleneck, Test);

impl FabricSearch {
    pub(crate) fn new(
        nodes: Vec<NodeName>,
        retests: RetestQueue,
        cross_leaf_tests: Vec<CrossLeafTest>,
    ) -> Self {
        let examples = cross_leaf_tests
            .iter()
            .flat_map(|test| &test.inside)
            .filter_map(|inside| {
                Some((
                    None,
                    inside.rail,
                    inside.threshold?.reference(),
                    inside.bottleneck(),
                    inside.control.clone()?,
                ))
            })
            .collect();
        Self { nodes, retests, cross_leaf_tests, examples, ..Self::default() }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.retests.is_done() && self.cross_leaf_tests.is_empty()
    }

    pub(crate) fn nodes(&self) -> &[NodeName] {
        &self.nodes
    }

    pub(crate) fn retests(&self) -> &RetestQueue {
        &self.retests
    }

    /// Returns the leaves whose switch was suspected and then cleared. Their pairs were slow all the same, so
    /// the cause lies in their ports.
    pub(crate) fn cleared_switches(&self) -> impl Iterator<Item = LeafId> {
        self.retests
            .decided()
            .iter()
            .filter(|decided| decided.is_cleared())
            .filter_map(|decided| decided.part().switch_leaf())
    }

    /// Adds to the evidence which uplinks were compared with their peers, and any loss that they all share.
    pub(crate) fn record_uplink_tests(&self, evidence: &mut Evidence) {
        evidence.fabric.record_uplink_tests(&self.compared_groups, self.slow_best_share_pct);
    }

    /// Returns the rounds of the next pass: the retests, and the trials across leaves if they can run beside
    /// those.
    pub(crate) fn start_pass(&mut self, fleet: &Fleet, evidence: &Evidence) -> RoundQueue {
        let mut groups = self.retests.start_pass();
        self.retest_group_count = groups.len();
        self.across_in_this_pass = self.choose_across(fleet, evidence, &groups);
        match (&self.across_in_this_pass, self.cross_leaf_tests.last()) {
            (Some(Across::Leaves(load)), Some(test)) => groups.extend(load.next_groups(fleet, test)),
            (Some(Across::Halves(nodes)), Some(test)) => {
                groups.extend(
                    pairing::across(nodes).iter().map(|[near, far]| test.group.trials(fleet, [near, far])),
                );
            }
            // No retest is in the way and still the uplinks cannot be loaded, so they never can be.
            _ if groups.is_empty() => self.cross_leaf_tests.clear(),
            _ => {}
        }
        self.retests.rounds(fleet, groups)
    }

    /// Decides how to load the uplinks beside these retests. They have to wait while a retest crosses an
    /// uplink itself, or while the retests need too many nodes of one leaf.
    fn choose_across(
        &mut self,
        fleet: &Fleet,
        evidence: &Evidence,
        retests: &[TrialGroup],
    ) -> Option<Across> {
        let test = self.cross_leaf_tests.last()?;
        let a_retest_crosses = retests
            .iter()
            .flatten()
            .map(ends)
            .any(|[near, far]| fleet.leaf_group(near) != fleet.leaf_group(far));
        if a_retest_crosses {
            return None;
        }
        if let Some(load) = self.unfinished_load.take() {
            return Some(Across::Leaves(load));
        }
        let groups = free_nodes::by_leaf_group(
            fleet,
            evidence,
            &self.nodes,
            &test.group.rails,
            &self.retests,
            retests,
        );
        // Without a topology, any node that a retest needs may be the only one behind a slow uplink.
        let has_topology = self.nodes.iter().any(|node| fleet.leaf_group(node).is_some());
        if !retests.is_empty() && (!has_topology || groups.iter().any(FreeNodes::are_too_few)) {
            return None;
        }
        let mut sides: Vec<_> =
            groups.into_iter().map(|group| group.free).filter(|free| !free.is_empty()).collect();
        match sides.len() {
            // A smaller fleet has run all its pairs in the screen.
            1 if !has_topology && self.nodes.len() > ALL_PAIRS_UP_TO => sides.pop().map(Across::Halves),
            0 | 1 => None,
            _ => Some(Across::Leaves(UplinkLoad::new(sides))),
        }
    }

    /// Records the results of the pass. Once a test across leaves is over, its suspects join the retests.
    pub(crate) fn finish_pass(&mut self, fleet: &Fleet, evidence: &Evidence, results: &[GroupResults]) {
        self.retests.finish_pass(results);
        let (Some(across), Some(test)) = (self.across_in_this_pass.take(), self.cross_leaf_tests.last())
        else {
            return;
        };
        let results = &results[self.retest_group_count..];
        let is_spoiled = results.iter().flatten().any(TrialResult::has_no_result);
        if is_spoiled && self.repeats < MOST_REPEATS {
            self.repeats += 1;
            return;
        }
        let (best_share_pct, suspects) = match across {
            Across::Leaves(mut load) => {
                load.record(results);
                if load.plan_another_turn(fleet, test) {
                    self.unfinished_load = Some(load);
                    return;
                }
                if !is_spoiled {
                    for inside in &test.inside {
                        let (bottleneck, flows) =
                            (inside.bottleneck().across_uplink(), load.flows_per_pairing());
                        let mut figures = Vec::new();
                        for (pairing, results) in load.results() {
                            let on_rail = inside.on_this_rail(fleet, results);
                            let speeds: Vec<_> =
                                on_rail.iter().filter_map(|flow| flow.busbw(bottleneck)).collect();
                            let Some(speed) = mean(&speeds).filter(|_| speeds.len() == flows) else {
                                continue;
                            };
                            figures.push((speed, pairing));
                            for leaf in pairing.iter().filter_map(|&side| load.leaf(fleet, side, inside.rail))
                            {
                                let rail = on_rail[0].trial.ranks[0].rail.clone().unwrap_or_default();
                                self.uplinks.push(Uplink {
                                    leaf: fleet.leaf_name(leaf).into(),
                                    rail,
                                    flows,
                                    busbw_bytes_per_s: speed,
                                });
                            }
                        }
                        figures.sort_by(|a, b| a.0.total_cmp(&b.0));
                        if let Some(&(speed, pairing)) = figures.get(figures.len() / 2)
                            && let Some(again) =
                                Test::on_rail(fleet, &load.flows(fleet, test, pairing).into(), inside.rail)
                        {
                            self.examples.push((Some(flows), inside.rail, speed, bottleneck, again));
                        }
                    }
                    self.compared_groups
                        .extend(load.fully_loaded_sides().filter_map(|node| fleet.leaf_group(node)));
                }
                (
                    test.slow_best_share_pct(fleet, &load.results_at_full_load()),
                    UplinkSuspects::find(fleet, &load, test),
                )
            }
            Across::Halves(nodes) => {
                let pairs: Vec<_> = results.iter().map(Vec::as_slice).collect();
                (test.slow_best_share_pct(fleet, &pairs), slow_paths(fleet, evidence, test, &nodes, results))
            }
        };
        self.slow_best_share_pct = best_share_pct.or(self.slow_best_share_pct);
        self.cross_leaf_tests.pop();
        self.retests.add(suspects.into_iter().filter(|suspect| evidence.is_worth_retesting(suspect)));
    }
}

/// Suspects the path of each slow pair between the two halves of a fleet. Without a topology no uplink has a
/// name.
fn slow_paths(
    fleet: &Fleet,
    evidence: &Evidence,
    test: &CrossLeafTest,
    nodes: &[NodeName],
    results: &[GroupResults],
) -> Vec<Suspect> {
    let screen_of = |inside: &InsideLeaf| {
        let pairs = inside.on_this_rail(fleet, results.iter().flatten());
        RailScreen::new(fleet, evidence, inside.rail, pairs, inside.bottleneck())
    };
    let screens: Vec<_> = test.inside.iter().map(screen_of).collect();
    RetestPlanner::new(fleet, &test.group, &screens, nodes, &HashSet::new(), |_| false).path_suspects()
}
