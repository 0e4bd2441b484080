//! A pair screen, which runs collectives in pairs on all rails at once, and the search that follows it.

use std::time::Duration;

use fleetramp_model::name::NodeName;
use fleetramp_model::result::{PairStage, TierKind};

use super::best_pairs::BestPairsAgain;
use super::cables::CableRounds;
use super::faster::retest_faster_parts;
use super::rail_findings;
use super::screen_rounds::Purpose;
use super::search::Search;
use super::tiers::TierRounds;
use crate::fleet::{Class, ClassId, Fleet};
use crate::judge::Judge;
use crate::links::{bottleneck_between_nodes, joins_two_machines, pair_link_share_pct};
use crate::locate::{CableSearch, LinkSearch, RailGroup, RailScreen, Scope, TierSearch, inside_nodes};
use crate::ramp::healthy_links::{HealthyLink, LinkKind};
use crate::ramp::state::RampState;
use crate::ramp::task::{FollowUps, Task};
use crate::schedule::{GroupResults, RoundQueue};
use crate::trial_result::TrialResult;
use crate::trials::is_on_rail;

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

    pub(super) fn window(&self, fleet: &Fleet) -> Duration {
        self.purpose.window(fleet)
    }

    pub(crate) fn diagnosis(class: ClassId, nodes: Vec<NodeName>, window: Duration) -> Self {
        Self::new(class, Purpose::Diagnosis(nodes, window))
    }

    /// Records the screen's results, and returns the searches that they call for.
    pub(super) fn conclude(&self, results: &[GroupResults], state: &mut RampState) -> FollowUps {
        let screens = self.judge_rails(state, results);
        self.record_pairs(state, &screens);

        let mut tasks = FollowUps::new();
        // A failure across leaves may be an uplink's. Only pairs inside leaves can pin it on a node.
        let failed: Vec<_> = results
            .iter()
            .flatten()
            .filter(|pair| pair.may_have_failed_in_hardware())
            .flat_map(TrialResult::nodes)
            .collect();
        if self.purpose == Purpose::CrossLeaf && !failed.is_empty() {
            tasks.push(Box::new(Self::diagnosis(self.class, failed, state.fleet.plan.phases.solo)));
        }
        tasks.extend(self.plan_searches(state, &screens));
        tasks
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
                rails.push(RailScreen::new(fleet, rail, pairs, bottleneck));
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
                    (PairStage::CrossLeaf, false) | (PairStage::Nvlink, _) => {}
                }
            }
        }
        rail_findings::report_slow_rails(fleet, class, &single_rails, &mut evidence.findings);
    }

    /// Keeps a healthy pair of each rail, for a baseline to be held against.
    fn record_healthy_pairs(&self, state: &mut RampState, screen: &GroupScreen) {
        let example = |rail: &RailScreen| {
            let test = rail.test_of(&state.fleet, screen.group, rail.typical_pair()?)?;
            let (speed, bottleneck) = (rail.threshold?.reference(), rail.bottleneck);
            Some(HealthyLink { kind: LinkKind::Pair, rail: rail.rail, speed, bottleneck, test })
        };
        let examples: Vec<_> = screen.rails.iter().filter_map(example).collect();
        state.healthy_links.entry(self.class).or_default().extend(examples);
    }

    /// Returns the main search with those above the leaves around it. The cables come first, so that it knows which
    /// uplinks to keep off. The tiers come last, when every slow link is known.
    fn across_the_fabric(
        &self,
        fleet: &Fleet,
        screen: &GroupScreen,
        main: Search,
        window: Duration,
    ) -> FollowUps {
        let mut tasks = FollowUps::new();
        if fleet.has_routes
            && let Some(search) = CableSearch::new(fleet, screen.group, &screen.rails)
        {
            tasks.push(Box::new(CableRounds { search, window }));
        }
        tasks.push(Box::new(main));
        for &kind in TierKind::ALL {
            if let Some(search) = TierSearch::new(kind, self.class, screen.group, &screen.rails) {
                tasks.push(Box::new(TierRounds { search, window }));
            }
        }
        tasks
    }

    /// Returns the searches that follow the screen: one among any parts that were faster than most, and one for
    /// each group of rails. The first of those also takes the suspects that a step has left for it.
    fn plan_searches(&self, state: &mut RampState, screens: &[GroupScreen]) -> FollowUps {
        let mut inside = std::mem::take(&mut state.results_awaiting_screen);
        let (nodes, window) =
            (self.purpose.nodes(state, self.class), self.purpose.retest_window(&state.fleet));
        let mut faster = inside_nodes::faster_than_most(&state.fleet, &inside);
        let mut searches = FollowUps::new();
        for screen in screens {
            let is_main = self.purpose == Purpose::Reference && !screen.group.is_all_rails_as_one();
            if repeats_a_rail(state.fleet.class(self.class), screen.group) {
                continue;
            } else if is_main {
                self.record_healthy_pairs(state, screen);
            }
            let (fleet, class) = (&state.fleet, state.fleet.class(self.class));
            let scope = match self.purpose {
                Purpose::CrossLeaf => Scope::Paths,
                Purpose::Reference | Purpose::Diagnosis(..) => Scope::Links {
                    doubts_the_majority: is_main
                        && screen.rails.iter().any(|rail| may_be_slow_all_over(fleet, class, rail)),
                },
            };
            let links = LinkSearch::new(fleet, class, &nodes, screen.group, &screen.rails, scope);
            let search = Search::new(self.class, window, links, std::mem::take(&mut inside));
            if !is_main {
                searches.push(Box::new(search));
            } else {
                searches.extend(self.across_the_fabric(
                    fleet,
                    screen,
                    search.into_the_main_one(fleet),
                    window,
                ));
                faster.extend(
                    screen.rails.iter().filter_map(|rail| rail.faster_than_most(fleet, screen.group, &nodes)),
                );
            }
        }
        searches.insert(0, retest_faster_parts(faster, window));
        searches
    }
}

impl Task for PairScreen {
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        let (fleet, class) = (&state.fleet, state.fleet.class(self.class));
        let mut groups = RailGroup::covering_all_rails(fleet, class);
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
        let results = done.into_results();
        let screens = self.judge_rails(state, &results);
        let to_repeat = screens.iter().flat_map(|screen| &screen.rails).flat_map(RailScreen::pairs_to_repeat);
        let trials: Vec<_> = to_repeat.map(|pair| pair.trial.clone()).collect();
        if trials.is_empty() {
            self.conclude(&results, state)
        } else {
            vec![Box::new(BestPairsAgain::new(*self, results, trials))]
        }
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

/// Says whether the rail's typical pair could be a slow one. It could if the link's rate is unknown or is far
/// above it, unless the cores are what holds it back.
fn may_be_slow_all_over(fleet: &Fleet, class: &Class, screen: &RailScreen) -> bool {
    let Some((pair, threshold)) = screen.typical_pair().zip(screen.threshold) else { return false };
    let share_pct = pair_link_share_pct(fleet, class, screen.rail, pair, threshold.reference());
    !screen.bottleneck.is_bound_by_cores() && share_pct.is_none_or(Judge::leaves_room_on_the_link)
}
