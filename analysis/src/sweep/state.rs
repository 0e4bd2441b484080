//! Where a sweep stands between two rounds.

use std::collections::BTreeSet;

use fleetramp_model::knob::Knob;
use fleetramp_model::metric::Metrics;
use fleetramp_model::name::NodeName;
use fleetramp_model::ranking::ArmStatus;
use fleetramp_model::sweep::{Pattern, SweepPlan};

use super::arm::Arm;
use super::criteria::Criteria;
use super::stages::ScaleStages;
use crate::evidence::Evidence;
use crate::fleet::Fleet;
use crate::preflight;

/// The sample that is being taken. It may need more than one round.
#[derive(Debug, Default)]
pub(super) struct CurrentSample {
    /// This is what the victim measured by itself, before the congestion was added.
    pub quiet_metrics: Option<Metrics>,
    /// This many of the plan's patterns have run, and have given these metrics.
    pub patterns_done: usize,
    pub metrics: Metrics,
    /// The sample has failed once, and this is its only second try.
    pub is_second_try: bool,
}

#[derive(Debug)]
pub(super) struct SweepState {
    pub fleet: Fleet,
    pub plan: SweepPlan,
    pub evidence: Evidence,
    pub criteria: Criteria,
    pub stages: ScaleStages,
    /// These are the nodes of the current block.
    pub members: Vec<NodeName>,
    pub sample: CurrentSample,
    pub trials_done: u32,
    /// This many samples failed once without getting their arm dropped, which includes the current one.
    pub second_tries: usize,
    /// The control's sockets were seen to use these congestion-control algorithms.
    pub algorithms_as_found: BTreeSet<String>,
    /// This says why the sweep cannot go on.
    pub halted: Option<String>,
}

impl SweepState {
    pub(super) fn new(fleet: Fleet, plan: SweepPlan) -> Self {
        Self {
            evidence: preflight::inspect(&fleet),
            stages: ScaleStages::new(fleet.plan.node_counts.clone(), &plan, fleet.plan.seed),
            fleet,
            plan,
            criteria: Criteria::default(),
            members: Vec::new(),
            sample: CurrentSample::default(),
            trials_done: 0,
            second_tries: 0,
            algorithms_as_found: BTreeSet::new(),
            halted: None,
        }
    }

    /// Returns each knob's value in the arm, in the order of the axes. The control has none.
    pub(super) fn values(&self, arm: Arm) -> Vec<(&Knob, &str)> {
        match (self.stages.largest().schedule.search(), arm) {
            (Some(search), _) => search.values(arm),
            (None, Arm::Numbered(position)) => self.plan.arm(position),
            (None, Arm::Control) => Vec::new(),
        }
    }

    /// Returns the pattern of the next round.
    pub(super) fn pattern(&self) -> Pattern {
        self.plan.patterns().nth(self.sample.patterns_done).unwrap_or(self.plan.pattern)
    }

    /// Says whether the node takes no further part. A sweep never keeps a node that has failed.
    pub(super) fn is_out(&self, node: &NodeName) -> bool {
        self.evidence.is_blamed_or_dropped_out(node)
    }

    /// Says whether the next round is the victim's by itself, with no congestion. That runs once for each
    /// finalist, or in every block if the objective or a constraint uses its figures.
    pub(super) fn is_quiet_round_next(&self) -> bool {
        let has_victim = self.plan.script.is_none() && self.pattern() == Pattern::Victim;
        let mut deciding =
            self.plan.objective.iter().chain(self.plan.constraints.iter().map(|rule| &rule.metric));
        let is_wanted = self.stages.current().schedule.is_in_first_final_block()
            || deciding.any(|name| name.contains("quiet"));
        has_victim && is_wanted && self.sample.quiet_metrics.is_none()
    }

    /// Takes a round's metrics. One sample is made of a round of each pattern, and of the victim's quiet round
    /// if it has one. A sample that lacks the objective or a constraint's metric counts as a failure.
    pub(super) fn record_metrics(&mut self, of_round: Metrics) {
        if self.is_quiet_round_next() {
            self.sample.quiet_metrics = Some(of_round);
            return;
        }
        let pattern = self.pattern();
        let named =
            of_round.into_iter().map(|(name, figure)| (self.plan.metric_name(pattern, &name), figure));
        self.sample.metrics.extend(named);
        if self.sample.patterns_done < self.plan.further_patterns.len() {
            self.sample.patterns_done += 1;
            return;
        }
        self.sample.patterns_done = 0;
        let mut metrics = std::mem::take(&mut self.sample.metrics);
        metrics.extend(self.sample.quiet_metrics.clone().unwrap_or_default());
        if let Err(lacking) = self.criteria.resolve(&self.plan, &metrics) {
            self.record_failure(lacking);
            return;
        }
        self.evidence.attendance.mark_tested(self.members.iter().chain(&self.plan.sm_host));
        self.trials_done += 1;
        self.sample = CurrentSample::default();
        self.stages.current_mut().schedule.record(metrics, &self.criteria);
    }

    /// Gives a sample that failed one more try, and drops its arm if it fails again.
    pub(super) fn record_failure(&mut self, reason: String) {
        if self.sample.is_second_try {
            self.drop_arm(ArmStatus::Failed, reason);
        } else {
            self.sample.is_second_try = true;
            self.second_tries += 1;
        }
    }

    /// Takes the current arm out. If that is the control, the sweep halts, since there is nothing left to
    /// compare with.
    pub(super) fn drop_arm(&mut self, status: ArmStatus, reason: String) {
        self.second_tries -= usize::from(self.sample.is_second_try);
        self.trials_done += 1;
        self.sample = CurrentSample::default();
        if self.stages.next_arm() == Some(Arm::Control) {
            self.halted = Some(format!("the trial failed under the settings as found: {reason}"));
        } else {
            self.stages.current_mut().schedule.drop_next(status, reason, &self.criteria);
        }
    }
}
