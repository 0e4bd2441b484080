//! `check`, which tests one node by itself. It is a ramp of one step or a passive look, and adds the findings
//! that the node made while it took its inventory.

use std::time::Duration;

use fleetramp_model::finding::{Finding, Status};
use fleetramp_model::inventory::Inventory;
use fleetramp_model::outcome::{FaultKind, RoundOutcome};
use fleetramp_model::plan::Plan;
use fleetramp_model::result::{RunKind, RunResult};
use fleetramp_model::roster::{Roster, Skipped};
use fleetramp_model::round::Round;
use fleetramp_model::scorecard::NodeResult;

#[allow(deprecated)]
pub use crate::compat::without_a_look;
use crate::evidence::node_culprit;
use crate::policy;
use crate::strategy::{self, RunInfo, Strategy};

pub struct Check {
    inner: Box<dyn Strategy>,
    /// The node made these findings before any load.
    early_findings: Vec<Finding>,
    /// A wedged GPU hangs again while it is set up, and that could take the whole budget. So after a hang, a
    /// set-up gets only as long as the whole round with the hang took.
    setup_timeout_after_hang: Option<Duration>,
    round: Option<Round>,
}

impl Check {
    pub fn new(plan: Plan, node: Inventory, early_findings: Vec<Finding>) -> Self {
        let inner = strategy::without_policy(plan, Roster { nodes: vec![node], ..Roster::default() });
        Self { round: inner.next().cloned(), inner, early_findings, setup_timeout_after_hang: None }
    }

    /// Says whether the node has failed already, before any round. The caller should then take the inventory
    /// again and go by that, since a driver that is busy for a moment must not get a node drained.
    pub fn needs_a_second_look(&self, run: &RunInfo) -> bool {
        self.rounds() == 0 && self.conclude(run, "").overall_status == Status::Fail
    }
}

/// Builds the result of a check that could not take the node's inventory, for the reason in this finding.
pub fn result_without_inventory(run: &RunInfo, plan: Plan, why: Finding) -> RunResult {
    let mut result = RunResult::new(RunKind::Check, run.id.clone(), run.run_at_utc.clone(), plan);
    for name in &result.plan.nodes {
        result.nodes.push(NodeResult::new(name.clone(), Status::Pass));
        result.coverage.skipped.push(Skipped { name: name.clone(), reason: why.message.clone() });
    }
    result.complete = why.status == Status::Fail;
    with_early_findings(result, &[why])
}

/// Holds the findings against the result's one node, which becomes a culprit for each that is a failure. The
/// site's policy then applies to them and to the rest of the result.
fn with_early_findings(mut result: RunResult, findings: &[Finding]) -> RunResult {
    for finding in findings {
        for node in &mut result.nodes {
            node.status = node.status.max(finding.status);
            if finding.status == Status::Fail {
                result.exclude_nodes = node.name.to_string();
                result.culprits.push(node_culprit(&node.name, finding.code, &finding.message));
            }
        }
        if finding.status > Status::Warn {
            result.healthy_nodes.clear();
        }
        result.findings.push(finding.clone());
    }
    policy::finish(&mut result);
    // The usual command to reproduce a fault is a `locate`, which would not run what this check ran.
    for culprit in &mut result.culprits {
        culprit.reproduce = None;
    }
    result
}

impl Strategy for Check {
    fn next(&self) -> Option<&Round> {
        self.round.as_ref()
    }

    /// Passes the outcome on. Once a rank has hung, it shortens the set-up time of every later round.
    fn observe(&mut self, outcome: &RoundOutcome) {
        self.inner.observe(outcome);
        let mut ranks =
            outcome.trials.iter().flat_map(|trial| &trial.attempts).flat_map(|attempt| &attempt.ranks);
        let has_hung = ranks.any(|rank| rank.end.fault().is_some_and(|fault| fault.kind == FaultKind::Hung));
        if has_hung && self.setup_timeout_after_hang.is_none() {
            self.setup_timeout_after_hang = Duration::try_from_secs_f64(outcome.elapsed_s).ok();
        }
        self.round = self.inner.next().cloned();
        if let (Some(round), Some(timeout)) = (&mut self.round, self.setup_timeout_after_hang) {
            round.timing.setup_timeout = timeout.min(round.timing.setup_timeout);
        }
    }

    fn rounds(&self) -> u32 {
        self.inner.rounds()
    }

    fn milestones(&self) -> usize {
        self.inner.milestones()
    }

    fn nodes_still_in(&self) -> Vec<&Inventory> {
        self.inner.nodes_still_in()
    }

    fn time_left(&self) -> Duration {
        self.inner.time_left()
    }

    fn conclude(&self, run: &RunInfo, why_stopped: &str) -> RunResult {
        with_early_findings(self.inner.conclude(run, why_stopped), &self.early_findings)
    }
}
