//! Packing groups of trials into as few rounds as they allow, and collecting their results.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use fleetramp_model::name::NodeName;
use fleetramp_model::outcome::RoundOutcome;
use fleetramp_model::round::{KnobSetting, Round, Timing, Trial};
use fleetramp_model::telemetry::Oversight;

use crate::fleet::Fleet;
use crate::trial_result::TrialResult;
use crate::trials::TrialGroup;

/// The devices of a round share this many telemetry samples. So a small round, such as a retest, brings back
/// each device's window in detail, and a large one brings back only summaries.
const SAMPLES_PER_ROUND: usize = 10_240;
const MOST_SAMPLES_PER_DEVICE: usize = 600;

/// These are guesses at the time that ranks need before their warm-up.
const GPU_LAUNCH: Duration = Duration::from_secs(4);
/// NCCL has been reported to need 9 s on one node of eight GPUs, and 150 s on several thousand. The square root
/// of the number of ranks joins the two.
const NCCL_LAUNCH_PER_ROOT_OF_RANKS: Duration = Duration::from_millis(3000);
/// The default time-out for setting up is at least this many times that guess.
const NCCL_LAUNCH_MARGIN: u32 = 2;
const MPIRUN_LAUNCH: Duration = Duration::from_millis(700);
const PLAIN_LAUNCH: Duration = Duration::from_millis(150);

/// Up to this many nodes warm up all at once.
const MOST_NODES_UNSTAGGERED: usize = 8;
const STAGGER_PER_NODE: Duration = Duration::from_millis(10);
const LONGEST_STAGGER: Duration = Duration::from_secs(10);

/// Which groups may share a round.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sharing {
    /// Groups share a round unless they need the same node.
    OtherNodes,
    /// Groups share a round unless they need the same machine, and `--max-parallel` limits their number.
    OtherMachines,
}

/// The results of one group, in the order of its trials.
pub(crate) type GroupResults = Vec<TrialResult>;

/// Where a trial's result belongs in [`RoundQueue::results`].
#[derive(Debug, Clone, Copy)]
struct ResultSlot {
    group: usize,
    trial: usize,
}

#[derive(Debug)]
struct PendingRound {
    round: Round,
    /// There is one slot for each of the round's trials.
    slots: Vec<ResultSlot>,
    starts_cuda: bool,
}

#[derive(Debug, Default)]
pub(crate) struct RoundQueue {
    pending: VecDeque<PendingRound>,
    results: Vec<GroupResults>,
    widest_start_skew_s: Option<f64>,
}

impl RoundQueue {
    pub(crate) fn of(
        fleet: &Fleet,
        label: &str,
        window: Duration,
        sharing: Sharing,
        groups: Vec<TrialGroup>,
    ) -> Self {
        let mut queue = Self::default();
        queue.add(fleet, label, window, sharing, groups);
        queue
    }

    /// Makes one round of trials that must all run together, or none if there are no trials.
    pub(crate) fn at_once(fleet: &Fleet, label: &str, window: Duration, trials: TrialGroup) -> Self {
        let groups = if trials.is_empty() { Vec::new() } else { vec![trials] };
        Self::of(fleet, label, window, Sharing::OtherNodes, groups)
    }

    /// Adds rounds for the groups, after all rounds that were added before.
    pub(crate) fn add(
        &mut self,
        fleet: &Fleet,
        label: &str,
        window: Duration,
        sharing: Sharing,
        groups: Vec<TrialGroup>,
    ) {
        let mut rounds: Vec<PendingRound> = Vec::new();
        let assigned = assign_rounds(fleet, sharing, &groups);
        for (group, round_number) in groups.into_iter().zip(assigned) {
            if round_number == rounds.len() {
                let round = empty_round(fleet, label, window);
                rounds.push(PendingRound { round, slots: Vec::new(), starts_cuda: false });
            }
            let pending = &mut rounds[round_number];
            pending
                .slots
                .extend((0..group.len()).map(|trial| ResultSlot { group: self.results.len(), trial }));
            pending.starts_cuda |= group.iter().any(|trial| starts_cuda(fleet, trial));
            let windows = group.iter().map(|trial| trial.workload.window(window));
            pending.round.timing.window = windows.fold(pending.round.timing.window, Duration::max);
            pending.round.trials.extend(group.iter().cloned());
            self.results.push(group.into_iter().map(TrialResult::not_run).collect());
        }
        for mut pending in rounds {
            complete_round(fleet, &mut pending.round);
            self.pending.push_back(pending);
        }
    }

    /// Lets the nodes idle for this long before the first round.
    pub(crate) fn rest_first(&mut self, idle: Duration) {
        if let Some(pending) = self.pending.front_mut() {
            pending.round.settle = idle;
        }
    }

    /// Lets a task set what is its own about the coming rounds. Their trials must stay as they are.
    pub(crate) fn coming_mut(&mut self) -> impl Iterator<Item = &mut Round> {
        self.pending.iter_mut().map(|pending| &mut pending.round)
    }

    pub(crate) fn next(&self) -> Option<&Round> {
        self.pending.front().map(|pending| &pending.round)
    }

    /// Takes the outcome of the round that [`Self::next`] gave, and moves on to the one after it.
    pub(crate) fn observe(&mut self, outcome: &RoundOutcome) {
        let Some(PendingRound { round, slots, .. }) = self.pending.pop_front() else { return };
        for ((trial, outcome), slot) in round.trials.into_iter().zip(&outcome.trials).zip(slots) {
            self.results[slot.group][slot.trial] = TrialResult::new(trial, outcome);
        }
        self.widest_start_skew_s =
            self.widest_start_skew_s.into_iter().chain(outcome.start_skew_s).reduce(f64::max);
    }

    /// Drops every coming trial that needs a node that is out. Such a trial ends with no result.
    pub(crate) fn leave_out(&mut self, is_out: impl Fn(&NodeName) -> bool) {
        self.leave_out_unless(is_out, |_| false);
    }

    /// Does the same, but keeps the trials that are `spared`, and the settings of their nodes.
    pub(crate) fn leave_out_unless(
        &mut self,
        is_out: impl Fn(&NodeName) -> bool,
        spared: impl Fn(&Trial) -> bool,
    ) {
        for PendingRound { round, slots, .. } in &mut self.pending {
            let trials = std::mem::take(&mut round.trials).into_iter().zip(std::mem::take(slots));
            (round.trials, *slots) =
                trials.filter(|(trial, _)| !trial.nodes().any(&is_out) || spared(trial)).unzip();
            let has_a_trial = |node| round.trials.iter().any(|trial| trial.nodes().any(|own| *own == node));
            round.knobs.retain(|setting| !is_out(&setting.node) || has_a_trial(setting.node.clone()));
        }
        self.pending.retain(|pending| !pending.slots.is_empty());
    }

    /// Estimates how long the coming rounds take on a healthy fleet with fast links.
    pub(crate) fn estimate(&self) -> Duration {
        let mut total = Duration::ZERO;
        for PendingRound { round, starts_cuda, .. } in &self.pending {
            let mut backends = round.trials.iter().filter_map(|trial| trial.workload.backend());
            let launch = if *starts_cuda {
                GPU_LAUNCH.max(nccl_launch(round))
            } else if backends.any(|backend| backend.is_launched_by_mpirun) {
                MPIRUN_LAUNCH
            } else {
                PLAIN_LAUNCH
            };
            // Both the warm-ups and the cool-downs are staggered.
            total += round.settle + launch + 2 * round.stagger + round.timing.warm_up + round.timing.window;
        }
        total
    }

    /// Returns the results of each group, in the order in which the groups were added.
    pub(crate) fn results(&self) -> &[GroupResults] {
        &self.results
    }

    pub(crate) fn into_results(self) -> Vec<GroupResults> {
        self.results
    }

    pub(crate) fn widest_start_skew_s(&self) -> Option<f64> {
        self.widest_start_skew_s
    }
}

fn starts_cuda(fleet: &Fleet, trial: &Trial) -> bool {
    let stays_on_the_host =
        trial.workload.uses_verbs() && trial.ranks.iter().all(|rank| rank.device.is_none());
    !stays_on_the_host && trial.nodes().any(|node| fleet.inventory(node).gpu_libraries.is_some())
}

/// Returns the number of the round for each group. A group goes into the first round that has room, and that
/// comes after every earlier group that needs one of its nodes or machines.
fn assign_rounds(fleet: &Fleet, sharing: Sharing, groups: &[TrialGroup]) -> Vec<usize> {
    let most_groups = match sharing {
        Sharing::OtherNodes => usize::MAX,
        Sharing::OtherMachines => fleet.plan.max_parallel.unwrap_or(usize::MAX),
    };
    let claim = |node: &NodeName| match sharing {
        Sharing::OtherNodes => fleet.inventory(node).name.as_str(),
        Sharing::OtherMachines => fleet.inventory(node).boot_id.as_str(),
    };
    let mut free_from: HashMap<&str, usize> = HashMap::new();
    let mut groups_in_round: Vec<usize> = Vec::new();
    let mut first_with_room = 0;
    let mut assigned = Vec::new();
    for group in groups {
        let claims: Vec<&str> = group.iter().flat_map(Trial::nodes).map(claim).collect();
        while groups_in_round.get(first_with_room) == Some(&most_groups) {
            first_with_room += 1;
        }
        let mut round =
            claims.iter().filter_map(|claim| free_from.get(claim)).copied().fold(first_with_room, usize::max);
        while groups_in_round.get(round) == Some(&most_groups) {
            round += 1;
        }
        if round == groups_in_round.len() {
            groups_in_round.push(0);
        }
        groups_in_round[round] += 1;
        free_from.extend(claims.into_iter().map(|claim| (claim, round + 1)));
        assigned.push(round);
    }
    assigned
}

/// Builds a round with the plan's timing, and with no trials yet.
pub(crate) fn empty_round(fleet: &Fleet, label: &str, window: Duration) -> Round {
    let plan = &fleet.plan;
    Round {
        label: label.to_owned(),
        knobs: Vec::new(),
        settle: Duration::ZERO,
        stagger: Duration::ZERO,
        timing: Timing {
            warm_up: plan.phases.warm_up.min(window),
            window,
            setup_timeout: plan.phases.setup_timeout,
            progress_timeout: plan.phases.progress_timeout,
        },
        oversight: Oversight {
            allow_busy: plan.allow_busy,
            max_temperature_c: plan.max_temperature_c,
            samples: 0,
            series_slices: 0,
        },
        seed: plan.seed,
        trials: Vec::new(),
    }
}

/// Fills in what depends on the round's trials: its knob settings, its telemetry budget, its stagger and
/// its time to set up.
fn complete_round(fleet: &Fleet, round: &mut Round) {
    let nodes = round.nodes();
    let mut knobs = Vec::new();
    for &node in &nodes {
        for (knob, value) in &fleet.plan.settings {
            if fleet.inventory(node).can_have(knob) {
                knobs.push(KnobSetting {
                    node: node.clone(),
                    knob: knob.clone(),
                    value: value.clone(),
                    read_back: true,
                });
            }
        }
    }
    if round.trials.iter().any(|trial| trial.workload.properties().draws_peak_power) {
        round.stagger = stagger(fleet, nodes.len());
    }
    round.knobs = knobs;
    // A time-out that the user gave is kept.
    if fleet.plan.phases.setup_timeout == fleet.plan.profile.phases().setup_timeout {
        round.timing.setup_timeout = round.timing.setup_timeout.max(NCCL_LAUNCH_MARGIN * nccl_launch(round));
    }
    let ranks: usize = round.trials.iter().map(|trial| trial.ranks.len()).sum();
    round.oversight.samples = (SAMPLES_PER_ROUND / ranks.max(1)).min(MOST_SAMPLES_PER_DEVICE) as u32;
}

/// Guesses how long the round's largest collective on GPUs takes to connect.
fn nccl_launch(round: &Round) -> Duration {
    let is_on_gpus = |trial: &&Trial| trial.workload.backend().is_some_and(|backend| backend.needs_own_gpu);
    let ranks = round.trials.iter().filter(is_on_gpus).map(|trial| trial.ranks.len()).max().unwrap_or(0);
    NCCL_LAUNCH_PER_ROOT_OF_RANKS.mul_f64((ranks as f64).sqrt())
}

/// Returns the time over which the warm-ups of this many nodes are spread, so that the power rises gently.
fn stagger(fleet: &Fleet, nodes: usize) -> Duration {
    match fleet.plan.phases.stagger_s {
        _ if nodes < 2 => Duration::ZERO,
        Some(seconds) => Duration::try_from_secs_f64(seconds).unwrap_or_default(),
        None if nodes <= MOST_NODES_UNSTAGGERED => Duration::ZERO,
        None => (STAGGER_PER_NODE * nodes as u32).min(LONGEST_STAGGER),
    }
}
