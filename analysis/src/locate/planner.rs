//! Turning the screens of one group of rails into suspects: rails, switches, and the paths between two nodes.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use fleetramp_model::measurement::BUSBW;
use fleetramp_model::name::NodeName;

use super::partners::Partners;
use super::rail_group::RailGroup;
use super::rail_screen::{LEAST_PORTS_FOR_LEAF_SPEED, RailScreen, Suspicion};
use crate::fleet::{Fleet, LeafId, RailId};
use crate::judge::Shortfall;
use crate::judge::confirmation::TRIALS;
use crate::retest::{Part, Priority, Suspect, Test, Vote};
use crate::trials::{TrialGroup, ends};

pub(crate) struct RetestPlanner<'a> {
    fleet: &'a Fleet,
    group: &'a RailGroup,
    /// There is one screen for each of the group's rails.
    screens: &'a [RailScreen<'a>],
    nodes: &'a [NodeName],
    partners: Partners<'a>,
    /// A rail that had no good pair has no control, and so no suspects.
    controls: HashMap<RailId, Test>,
}

impl<'a> RetestPlanner<'a> {
    /// Chooses a control for each rail. `nodes` are in leaf order, and other retests need those that are
    /// `busy`.
    pub(crate) fn new(
        fleet: &'a Fleet,
        group: &'a RailGroup,
        screens: &'a [RailScreen<'a>],
        nodes: &'a [NodeName],
        busy: &'a HashSet<NodeName>,
        is_blamed: impl Fn(&NodeName) -> bool,
    ) -> Self {
        let mut partners = Partners::new(fleet, screens, nodes, is_blamed);
        for node in busy {
            partners.book_in_every_pass(node);
        }
        let mut controls = HashMap::new();
        for screen in screens {
            // The control is the good pair whose worse end has the fewest drawbacks, the gravest counted
            // first.
            let drawbacks = |node: &NodeName| {
                let is_on_a_slow_leaf = screen.is_on_a_slow_leaf(fleet, node);
                (
                    !partners.is_trusted(node),
                    is_on_a_slow_leaf,
                    partners.is_weakly_suspected(node),
                    busy.contains(node),
                )
            };
            let Some(pair) =
                screen.good_pairs.iter().min_by_key(|pair| pair.trial.nodes().map(drawbacks).max())
            else {
                continue;
            };
            partners.book_control(ends(&pair.trial));
            if let Some(control) =
                Test::on_rail(fleet, &Arc::new(group.trials(fleet, ends(&pair.trial))), screen.rail)
            {
                controls.insert(screen.rail, control);
            }
        }
        Self { fleet, group, screens, nodes, partners, controls }
    }

    pub(crate) fn control(&self, rail: RailId) -> Option<&Test> {
        self.controls.get(&rail)
    }

    /// Returns a suspect for each suspected rail of each node. All rails of a node meet the same partners, so
    /// that one group of trials retests them all.
    pub(crate) fn rail_suspects(&mut self) -> Vec<Suspect> {
        let fleet = self.fleet;
        let pairs_screened = self.screens.iter().map(|screen| screen.pairs.len()).sum();
        let mut suspects = Vec::new();
        for (position, node) in self.nodes.iter().enumerate() {
            let suspicions = suspicions_of(self.screens, node);
            if suspicions.is_empty() {
                continue;
            }
            let is_weak = suspicions.iter().all(|(_, suspicion)| suspicion.is_weak);
            let chosen = self.partners.choose(position, is_weak);
            let groups: Vec<_> = chosen
                .partners
                .iter()
                .map(|partner| Arc::new(self.group.trials(fleet, [node, partner])))
                .collect();
            let leaf_group = fleet.leaf_group(node);
            for (screen, suspicion) in suspicions {
                let rail = screen.rail;
                let Some((tests, control)) = self.tests_and_control(&groups, rail) else { continue };
                let threshold = screen.threshold_for(fleet, node);
                suspects.push(Suspect {
                    first_shortfall: suspicion.shortfall,
                    co_suspects: suspicion
                        .co_suspects
                        .iter()
                        .map(|&other| Part::Rail(other.clone(), rail))
                        .collect(),
                    figures_screened: pairs_screened,
                    priority: match (is_weak, rail == RailId::All) {
                        (false, false) => Priority::Likely,
                        (true, false) | (false, true) => Priority::LessLikely,
                        (true, true) => Priority::LeastLikely,
                    },
                    vote: chosen.vote,
                    crosses_uplink: leaf_group.is_some()
                        && leaf_group != fleet.leaf_group(chosen.partners[0]),
                    ..Suspect::new(Part::Rail(node.clone(), rail), &BUSBW, tests, control, threshold)
                });
            }
        }
        suspects
    }

    /// Returns a suspect for each leaf whose ports were all slow alike. It is retested by pairing its own
    /// ports in other ways, which keeps the traffic off its uplink.
    pub(crate) fn switch_suspects(&self) -> Vec<Suspect> {
        // Rails that have the same ports share their groups.
        let mut groups_by_ports: HashMap<Vec<&NodeName>, Vec<Arc<TrialGroup>>> = HashMap::new();
        let mut suspects = Vec::new();
        for screen in self.screens {
            let rail = screen.rail;
            for leaf in screen.slow_leaves() {
                let ports = self.ports_to_retest(leaf, rail);
                let groups =
                    groups_by_ports.entry(ports.clone()).or_insert_with(|| self.pairings_inside_leaf(&ports));
                let Some((tests, control)) = self.tests_and_control(groups, rail) else { continue };
                // Among few ports, it takes all the pairings for any two good ones to meet.
                let is_small = ports.len() < 2 * LEAST_PORTS_FOR_LEAF_SPEED;
                let vote = if is_small { Vote::Unanimous { bad_retests: TRIALS } } else { Vote::Majority };
                suspects.push(Suspect {
                    vote,
                    ..Suspect::new(Part::Switch { leaf, rail }, &BUSBW, tests, control, screen.threshold)
                });
            }
        }
        suspects
    }

    /// Returns each slow pair as a suspect of its own, in case neither of its ends turns out to be the cause.
    /// A pair inside a known leaf is left out, since there is nothing between its ends to suspect.
    pub(crate) fn path_suspects(&self) -> Vec<Suspect> {
        let fleet = self.fleet;
        let mut seen = BTreeSet::new();
        let mut suspects = Vec::new();
        for screen in self.screens.iter().filter(|screen| self.control(screen.rail).is_some()) {
            for pair in screen.bad_pairs.iter().filter(|pair| pair.is_measured()) {
                let [near, far] = ends(&pair.trial);
                let is_inside_a_leaf =
                    fleet.leaf_group(near).is_some() && fleet.leaf_group(near) == fleet.leaf_group(far);
                if is_inside_a_leaf || !seen.insert([near, far]) {
                    continue;
                }
                let groups = [Arc::new(self.group.trials(fleet, [near, far]))];
                let Some((tests, control)) = self.tests_and_control(&groups, screen.rail) else { continue };
                suspects.push(Suspect {
                    first_shortfall: Shortfall::Slight,
                    priority: Priority::Path,
                    ..Suspect::new(
                        Part::Path([near.clone(), far.clone()]),
                        &BUSBW,
                        tests,
                        control,
                        screen.threshold,
                    )
                });
            }
        }
        suspects
    }

    /// Makes a test of each group that has a trial on the rail. It returns `None` if no group has one, or if
    /// the rail has no control.
    fn tests_and_control(&self, groups: &[Arc<TrialGroup>], rail: RailId) -> Option<(Vec<Test>, Test)> {
        let tests: Vec<_> =
            groups.iter().filter_map(|group| Test::on_rail(self.fleet, group, rail)).collect();
        if tests.is_empty() { None } else { Some((tests, self.control(rail)?.clone())) }
    }

    /// Returns the trusted nodes on the leaf. It leaves out those that other retests need, if enough remain.
    fn ports_to_retest(&self, leaf: LeafId, rail: RailId) -> Vec<&'a NodeName> {
        let on_leaf: Vec<_> =
            self.partners.trusted().filter(|node| self.fleet.leaf(node, rail) == Some(leaf)).collect();
        let free: Vec<_> = on_leaf.iter().copied().filter(|node| self.partners.is_free(node)).collect();
        if free.len() >= LEAST_PORTS_FOR_LEAF_SPEED { free } else { on_leaf }
    }

    /// Pairs the first half of the ports with the second, once for each retest and shifted by one each time.
    fn pairings_inside_leaf(&self, ports: &[&NodeName]) -> Vec<Arc<TrialGroup>> {
        let (near, far) = ports.split_at(ports.len() / 2);
        let pairing = |shift: usize| {
            let pairs = near.iter().zip(far.iter().cycle().skip(shift));
            Arc::new(pairs.flat_map(|(near, far)| self.group.trials(self.fleet, [near, far])).collect())
        };
        (0..TRIALS).map(pairing).collect()
    }
}

/// Returns the rails on which the node is to be retested, and why. A node that is suspected on most of its
/// rails is retested on all of them, since it may be slow on the others too, by a little less.
fn suspicions_of<'a>(
    screens: &'a [RailScreen<'a>],
    node: &NodeName,
) -> Vec<(&'a RailScreen<'a>, Suspicion<'a>)> {
    let suspected_rails = screens.iter().filter(|screen| screen.suspicions.contains_key(node)).count();
    let retests_all = 2 * suspected_rails > screens.len();
    let mut suspicions = Vec::new();
    for screen in screens {
        match screen.suspicions.get(node) {
            Some(suspicion) => suspicions.push((screen, suspicion.clone())),
            None if retests_all => suspicions.push((screen, Suspicion::default())),
            None => {}
        }
    }
    suspicions
}
