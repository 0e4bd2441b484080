//! A pair screen, which runs collectives in pairs on all rails at once, and the search that follows it.

use std::collections::HashSet;
use std::time::Duration;

use fleetramp_model::name::NodeName;
use fleetramp_model::result::PairStage;

use super::rail_findings;
use super::screen_rounds::Purpose;
use crate::fleet::{Class, ClassId, Fleet};
use crate::links::{bottleneck_between_nodes, joins_two_machines};
use crate::locate::{CrossLeafTest, FabricSearch, RailGroup, RailScreen, RetestPlanner, blame, inside_nodes};
use crate::ramp::healthy_links::{HealthyLink, LinkKind};
use crate::ramp::state::RampState;
use crate::ramp::task::{FollowUps, Task};
use crate::retest::RetestQueue;
use crate::schedule::{GroupResults, RoundQueue};
use crate::trial_result::TrialResult;
use crate::trials::{first_node, is_on_rail};

/// The screen of each rail in one group.
struct GroupScreen<'a> {
    group: &'a RailGroup,
    rails: Vec<RailScreen<'a>>,
}

#[derive(Debug)]
pub(crate) struct PairScreen {
    class: ClassId,
    purpose: Purpose,
    /// This has each group of rails in the order of the rounds, with its number of pairs.
    planned: Vec<(RailGroup, usize)>,
}

impl PairScreen {
    pub(crate) fn new(class: ClassId, purpose: Purpose) -> Self {
        Self { class, purpose, planned: Vec::new() }
    }

    pub(crate) fn diagnosis(class: ClassId, nodes: Vec<NodeName>, window: Duration) -> Self {
        Self::new(class, Purpose::Diagnosis(nodes, window))
    }

    /// Splits the results by group of rails and by rail, and judges each rail's pairs against each other.
    fn judge_rails<'a>(&'a self, state: &RampState, mut results: &'a [GroupResults]) -> Vec<GroupScreen<'a>> {
        let (fleet, class) = (&state.fleet, state.fleet.class(self.class));
        let mut screens = Vec::new();
        for (group, pair_count) in &self.planned {
            let of_group = results.split_off(..*pair_count).unwrap_or_default();
            let mut rails = Vec::new();
            for &rail in &group.rails {
                let mut pairs: Vec<_> =
                    of_group.iter().flatten().filter(|pair| is_on_rail(fleet, &pair.trial, rail)).collect();
                drop_pairs_on_one_machine(fleet, &mut pairs);
                let bottleneck = bottleneck_between_nodes(fleet, class, rail, &pairs);
                rails.push(RailScreen::new(fleet, &state.evidence, rail, pairs, bottleneck));
            }
            screens.push(GroupScreen { group, rails });
        }
        screens
    }

    /// Lists the pairs for the result, and judges what no single pair shows. A diagnosis only looks for
    /// suspects.
    fn record_pairs(&self, state: &mut RampState, screens: &[GroupScreen]) {
        let stage = match self.purpose {
            Purpose::Reference => PairStage::Screen,
            Purpose::CrossLeaf => PairStage::CrossLeaf,
            Purpose::Diagnosis(..) => return,
        };
        let RampState { fleet, evidence, pairs, .. } = state;
        let class = fleet.class(self.class);
        let mut single_rails = Vec::new();
        for GroupScreen { group, rails } in screens {
            // A ramp's fleet stage is scored against these pairs. `locate` has no fleet stage.
            let is_for_fleet_stage = group.is_like_fleet_stage && fleet.plan.locate.is_none();
            for screen in rails {
                if !repeats_a_rail(class, group) {
                    pairs.list(fleet, class, stage, screen);
                }
                let Some(healthy) = screen.healthy_pair() else { continue };
                match (stage, is_for_fleet_stage) {
                    (PairStage::Screen, true) => pairs.set_reference(fleet, class, screen, healthy),
                    (PairStage::Screen, false) => single_rails.push((screen, healthy.value)),
                    (PairStage::CrossLeaf, true) => {
                        let neighbours = pairs.reference(class.id);
                        rail_findings::report_spine_loss(
                            fleet,
                            class,
                            healthy.value,
                            neighbours,
                            &mut evidence.findings,
                        );
                    }
                    (PairStage::CrossLeaf, false) => {}
                }
            }
        }
        rail_findings::report_slow_rails(fleet, class, &single_rails, &mut evidence.findings);
    }

    /// Gathers the suspects of all rails into one search, with any that a step has left for it. Pairs across
    /// leaves may be slow by design, so they only make suspects of paths.
    fn plan_search(&self, state: &mut RampState, screens: &[GroupScreen]) -> FabricSearch {
        let awaiting = std::mem::take(&mut state.results_awaiting_screen);
        let (fleet, evidence) = (&state.fleet, &state.evidence);
        let suspected_nodes =
            screens.iter().flat_map(|screen| &screen.rails).flat_map(|rail| rail.suspicions.keys().copied());
        let mut suspects = inside_nodes::suspects(fleet, &awaiting, &suspected_nodes.collect());
        let tests_inside_nodes =
            suspects.iter().flat_map(|suspect| [suspect.trial(), suspect.control.first_judged_trial()]);
        let busy: HashSet<_> = tests_inside_nodes.map(first_node).cloned().collect();

        let nodes = self.purpose.nodes(state, self.class);
        let mut cross_leaf_tests = Vec::new();
        for GroupScreen { group, rails } in
            screens.iter().filter(|screen| !repeats_a_rail(fleet.class(self.class), screen.group))
        {
            let mut planner = RetestPlanner::new(fleet, group, rails, &nodes, &busy, |node| {
                evidence.findings.is_blamed(node)
            });
            suspects.extend(planner.path_suspects());
            if self.purpose != Purpose::CrossLeaf {
                suspects.extend(planner.rail_suspects());
                suspects.extend(planner.switch_suspects());
                if !group.is_all_rails_as_one() {
                    cross_leaf_tests.push(CrossLeafTest::new(group, rails, &planner));
                }
            }
        }
        let mut retests = RetestQueue::new(match self.purpose {
            Purpose::Diagnosis(_, window) => window,
            Purpose::Reference | Purpose::CrossLeaf => fleet.plan.phases.solo,
        });
        retests.add(suspects.into_iter().filter(|suspect| evidence.is_worth_retesting(suspect)));
        FabricSearch::new(nodes, retests, cross_leaf_tests)
    }
}

impl Task for PairScreen {
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        let (fleet, class) = (&state.fleet, state.fleet.class(self.class));
        let mut groups = RailGroup::covering_all_rails(class);
        if fleet.plan.locate.is_none() {
            groups.extend(RailGroup::for_the_fleet_stage(class));
        }
        let nodes = self.purpose.nodes(state, self.class);
        let mut rounds = RoundQueue::default();
        self.planned.clear();
        for group in groups {
            let pair_count = self.purpose.add_rounds(fleet, &nodes, &group, &mut rounds);
            self.planned.push((group, pair_count));
        }
        rounds
    }

    fn finish(self: Box<Self>, done: RoundQueue, state: &mut RampState) -> FollowUps {
        let pairs = || done.results().iter().flatten();
        // A node that dropped out leaves its partners unscreened, so the rest are paired afresh.
        if pairs().any(|pair| pair.has_no_result() && pair.trial.nodes().any(|node| state.is_out(node))) {
            return vec![self];
        }
        let screens = self.judge_rails(state, done.results());
        self.record_pairs(state, &screens);
        let search = self.plan_search(state, &screens);

        let mut tasks = FollowUps::new();
        // A failure across leaves may be an uplink's. Only pairs inside leaves can pin it on a node.
        let failed: Vec<_> =
            pairs().filter(|pair| pair.may_have_failed_in_hardware()).flat_map(TrialResult::nodes).collect();
        if self.purpose == Purpose::CrossLeaf && !failed.is_empty() {
            tasks.push(Box::new(Self::diagnosis(self.class, failed, state.fleet.plan.phases.solo)));
        }
        tasks.push(Box::new(Search { class: self.class, search }));
        tasks
    }
}

/// Says whether the group's one rail has been screened with the others already, and ran again only to give
/// the fleet stage its reference.
fn repeats_a_rail(class: &Class, group: &RailGroup) -> bool {
    group.is_like_fleet_stage && class.rail_count > 1 && !group.is_all_rails_as_one()
}

/// Drops the pairs of two workers on one machine, if other pairs join two machines. They talk through memory,
/// which must not set the reference for real links. A pair that failed is kept.
fn drop_pairs_on_one_machine(fleet: &Fleet, pairs: &mut Vec<&TrialResult>) {
    if pairs.iter().any(|pair| joins_two_machines(fleet, &pair.trial)) {
        pairs.retain(|pair| joins_two_machines(fleet, &pair.trial) || pair.failure().is_some());
    }
}

/// Runs the search after a screen, one pass at a time.
#[derive(Debug)]
struct Search {
    class: ClassId,
    search: FabricSearch,
}

impl Task for Search {
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        let mut rounds = self.search.start_pass(&state.fleet, &state.evidence);
        rounds.leave_out(|node| state.is_out(node));
        rounds
    }

    /// Records the verdicts once the search is over. If it cleared a switch whose ports were all slow, the
    /// nodes are screened again, and this time those ports are judged against the whole fleet.
    fn finish(mut self: Box<Self>, done: RoundQueue, state: &mut RampState) -> FollowUps {
        self.search.finish_pass(&state.fleet, &state.evidence, done.results());
        if !self.search.is_done() {
            return vec![self];
        }
        blame::record_verdicts(&state.fleet, &mut state.evidence, self.search.retests().decided());
        self.search.record_uplink_tests(&mut state.evidence);
        if !state.healthy_links.contains_key(&self.class) {
            state.uplinks.extend(self.search.uplinks.iter().cloned());
            let links =
                self.search.examples.iter().map(|(flows, rail, speed, bottleneck, test)| HealthyLink {
                    kind: flows.map_or(LinkKind::Pair, |flows| LinkKind::Crossing { flows }),
                    rail: *rail,
                    speed: *speed,
                    bottleneck: *bottleneck,
                    test: test.clone(),
                });
            state.healthy_links.insert(self.class, links.collect());
        }
        let mut needs_another_screen = false;
        for leaf in self.search.cleared_switches() {
            needs_another_screen |= state.evidence.fabric.mark_uneven(leaf);
        }
        if needs_another_screen {
            vec![Box::new(PairScreen::diagnosis(
                self.class,
                self.search.nodes().to_vec(),
                state.fleet.plan.phases.solo,
            ))]
        } else {
            Vec::new()
        }
    }

    fn retests(&self) -> Option<&RetestQueue> {
        Some(self.search.retests())
    }
}
