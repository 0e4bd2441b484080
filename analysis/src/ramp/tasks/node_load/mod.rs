//! The workloads that load a whole node and name their own figures: the host's memory, and the site's script.

mod against_baseline;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::measurement::{Bottleneck, HOST_MEMORY};
use fleetramp_model::name::NodeName;
use fleetramp_model::result::Stage;
use fleetramp_model::round::{Rank, Role, Trial};
use fleetramp_model::script_plan::{SCRIPT_PREFIX, ScriptPlan};
use fleetramp_model::sweep::Goal;
use fleetramp_model::workload::{HostMemory, Workload, WorkloadName};

use self::against_baseline::AgainstBaseline;
use super::retests::retest;
use crate::evidence::Findings;
use crate::fleet::{ClassId, Fleet, training};
use crate::judge::confirmation::has_a_healthy_majority;
use crate::judge::{Judge, Threshold};
use crate::ramp::state::RampState;
use crate::ramp::task::{FollowUps, Task};
use crate::retest::{Part, Suspect, Test};
use crate::schedule::{GroupResults, RoundQueue, Sharing};
use crate::trial_result::TrialResult;
use crate::trials::{self, TrialGroup, first_node};

#[derive(Debug, Clone)]
pub(crate) enum Load {
    Memory,
    Script(ScriptPlan),
}

#[derive(Debug, Clone)]
pub(crate) struct NodeLoad {
    pub class: ClassId,
    pub load: Load,
}

impl NodeLoad {
    fn label(&self) -> &'static str {
        match self.load {
            Load::Memory => "memory of each NUMA node",
            Load::Script(_) => "the script on every node",
        }
    }

    fn window(&self, fleet: &Fleet) -> Duration {
        match &self.load {
            Load::Memory => fleet.plan.phases.solo,
            Load::Script(own) => own.timeout,
        }
    }

    fn workload(&self) -> WorkloadName {
        match self.load {
            Load::Memory => WorkloadName::Memory,
            Load::Script(_) => WorkloadName::Script,
        }
    }

    fn bottleneck(&self) -> Bottleneck {
        match self.load {
            Load::Memory => Bottleneck::HostMemory,
            Load::Script(_) => Bottleneck::Dedicated,
        }
    }

    /// A script may load something that the nodes share, such as a file system. So all of them are one group, and
    /// a retest has the same load as the trial that it repeats.
    fn groups(&self, state: &RampState) -> Vec<TrialGroup> {
        let nodes = state.nodes_for(self.class, Stage::Node);
        let trials: Vec<_> = match &self.load {
            Load::Script(own) => nodes.iter().map(|node| trials::script(&own.script, node)).collect(),
            Load::Memory => {
                // Both came in one release, and a worker before it would take `memory` for that of a GPU.
                let can_run =
                    |node: &NodeName| training::knows(state.fleet.inventory(node), WorkloadName::Training);
                let rank = |node| Rank { node, device: None, rail: None };
                let trial = |node| Trial {
                    workload: Workload::HostMemory(HostMemory {}),
                    role: Role::Measured,
                    ranks: vec![rank(node)],
                };
                nodes.into_iter().filter(can_run).map(trial).collect()
            }
        };
        let are_together = matches!(self.load, Load::Script(_)) && state.fleet.plan.max_parallel.is_none();
        let size = if are_together { trials.len().max(1) } else { 1 };
        trials.chunks(size).map(Vec::from).collect()
    }

    /// Returns the nodes that failed, and those that are slow by a figure. The NUMA nodes of all nodes are each
    /// other's peers, and a script's figure has only those of the same name.
    pub(super) fn suspects(&self, state: &mut RampState, results: &[GroupResults]) -> Vec<Suspect> {
        let (plan, mut failed) = (&state.fleet.plan, Vec::new());
        let mut alike: BTreeMap<&str, Vec<Figure>> = BTreeMap::new();
        for group in results {
            let trials = Arc::new(group.iter().map(|result| result.trial.clone()).collect());
            for (position, result) in group.iter().enumerate() {
                let place = Place { trials: Arc::clone(&trials), position, result };
                for name in result.named_figures().into_iter().flat_map(|figures| figures.keys()) {
                    let metric = plan.metric_of_node_figure(name);
                    let Some(speed) = result.named_speed(name, metric) else { continue };
                    let likeness = if *metric == HOST_MEMORY { metric.name } else { name };
                    alike.entry(likeness).or_default().push(Figure { place: place.clone(), name, speed });
                }
                failed.extend(result.may_have_failed_in_hardware().then_some(place));
            }
        }
        let mut suspects = Vec::new();
        for figures in alike.values() {
            let name = figures[0].name;
            let metric = plan.metric_of_node_figure(name);
            let threshold = self.threshold(Judge::of(plan), figures, &mut state.evidence.findings);
            let reference = threshold.map_or(figures[0].speed, |threshold| threshold.reference());
            let distance = |figure: &&Figure| (figure.speed - reference).abs().to_bits();
            let typical = figures.iter().min_by_key(distance).unwrap_or(&figures[0]);
            if typical.value() < 0.0 || (metric.goal == Goal::Max && typical.value() == 0.0) {
                let message = format!(
                    "The script's {name} is not above zero on most nodes, so they cannot be compared."
                );
                state.evidence.findings.note_for_run(Status::Inconclusive, Code::NotMeasured, &message);
                continue;
            }
            let suspect = |place: &Place, name: &str, speed: f64| Suspect {
                part: Part::Figure(first_node(&place.result.trial).clone(), name.into()),
                metric,
                tests: vec![place.test(name)],
                control: typical.place.test(typical.name),
                threshold,
                first_share: speed / reference,
                figures_screened: figures.len(),
            };
            let slow = figures.iter().filter(|figure| threshold.is_some_and(|own| own.is_slow(figure.speed)));
            suspects.extend(slow.map(|figure| suspect(&figure.place, figure.name, figure.speed)));
            // A failure is looked into once, under the first figure.
            suspects.extend(failed.drain(..).map(|place| suspect(&place, typical.name, 0.0)));
        }
        suspects
    }

    /// Hardware is never faster than it should be, but a script may be, as on the node that serves its files. So where a
    /// few nodes make half or more look slow, that is said, and the rest are held against each other.
    fn threshold(&self, judge: Judge, figures: &[Figure], findings: &mut Findings) -> Option<Threshold> {
        let mut peers: Vec<_> = figures.iter().collect();
        loop {
            let speeds: Vec<_> = peers.iter().map(|figure| figure.speed).collect();
            let threshold = judge.against_peers(&speeds, self.bottleneck())?;
            let (slow, fast): (Vec<_>, Vec<_>) =
                peers.into_iter().partition(|figure| threshold.is_slow(figure.speed));
            if matches!(self.load, Load::Memory) || has_a_healthy_majority(slow.len(), speeds.len()) {
                return Some(threshold);
            }
            let nodes = |figures: &[&Figure]| -> Vec<_> {
                figures.iter().map(|figure| first_node(&figure.place.result.trial).clone()).collect()
            };
            let what = format!(
                "{} is worse than on {}. Either those have an advantage, or these are slow.",
                figures[0].name,
                fold(&nodes(&fast))
            );
            findings.note_about(nodes(&slow), Status::Inconclusive, Code::SlowMajority, &what);
            peers = slow;
        }
    }

    /// Says which nodes gave neither figures nor a failure, or lack a figure that others have.
    fn report_gaps(&self, state: &mut RampState, results: &[GroupResults]) {
        let all = || results.iter().flatten();
        let most_figures = all().filter_map(|result| Some(result.named_figures()?.len())).max().unwrap_or(0);
        let is_whole = |result: &&TrialResult| match result.named_figures() {
            Some(figures) => figures.len() == most_figures,
            None => result.failure().is_some(),
        };
        let measured: std::collections::HashSet<_> =
            all().filter(is_whole).map(|result| first_node(&result.trial)).collect();
        let mut lacking = state.nodes_for(self.class, Stage::Node);
        lacking.retain(|node| !measured.contains(node) && !state.evidence.is_settled(node));
        let (status, what) = match self.load {
            Load::Script(_) => {
                (Status::Inconclusive, "the script gave fewer figures than on other nodes, or none.")
            }
            Load::Memory if results.is_empty() && !state.fleet.plan.names_workload(WorkloadName::Memory) => {
                (Status::Pass, "memory did not run, since the worker is of an older release.")
            }
            Load::Memory => (
                Status::Inconclusive,
                "memory gave figures of fewer NUMA nodes than on other nodes, or none.",
            ),
        };
        state.evidence.findings.note_about(lacking, status, Code::NotMeasured, what);
    }

    /// Says whether the figure of this name is one of this workload's.
    fn gives(&self, name: &str) -> bool {
        name.starts_with(SCRIPT_PREFIX) == (self.workload() == WorkloadName::Script)
    }
}

/// One node's trial, in the group that it ran in.
#[derive(Clone)]
struct Place<'a> {
    trials: Arc<TrialGroup>,
    position: usize,
    result: &'a TrialResult,
}

impl Place<'_> {
    fn test(&self, name: &str) -> Test {
        Test::of_figure(self.trials.clone(), self.position, name)
    }
}

struct Figure<'a> {
    place: Place<'a>,
    name: &'a str,
    speed: f64,
}

impl Figure<'_> {
    fn value(&self) -> f64 {
        self.place.result.named_figures().map_or(0.0, |figures| figures[self.name])
    }
}

impl Task for NodeLoad {
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        let fleet = &state.fleet;
        RoundQueue::of(fleet, self.label(), self.window(fleet), Sharing::OtherMachines, self.groups(state))
    }

    fn finish(self: Box<Self>, done: RoundQueue, state: &mut RampState) -> FollowUps {
        self.report_gaps(state, done.results());
        let mut tasks =
            vec![retest(self.class, self.suspects(state, done.results()), self.window(&state.fleet))];
        if state.fleet.plan.baseline.is_some() {
            tasks.push(Box::new(AgainstBaseline::new(*self)));
        }
        tasks
    }
}
