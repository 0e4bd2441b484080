//! `locate --passive` and a passive `check`, which read the nodes' sensors with no load of ours.
//!
//! A job loads its nodes unevenly. So a reading that stands out is a hint to follow up, and never makes a
//! culprit.

mod readings;

use std::collections::BTreeSet;
use std::time::Duration;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::inventory::{Inventory, RailKind};
use fleetramp_model::outcome::RoundOutcome;
use fleetramp_model::plan::Plan;
use fleetramp_model::result::{Oddity, RunResult};
use fleetramp_model::roster::Roster;
use fleetramp_model::round::{Rank, Role, Round, Trial};
use fleetramp_model::text::count;
use fleetramp_model::workload::{Watch, Workload};

use self::readings::Readings;
use crate::conclusion::{node_result, report_coverage, report_environments, run_result};
use crate::evidence::{Evidence, Findings};
use crate::fleet::Fleet;
use crate::preflight;
use crate::run::{RunInfo, Strategy};
use crate::schedule::empty_round;

#[derive(Debug)]
pub(crate) struct Passive {
    fleet: Fleet,
    evidence: Evidence,
    /// This is the only round, until it has run.
    round: Option<Round>,
    rounds_done: u32,
    readings: Readings,
}

impl Passive {
    /// Plans one round that watches every node. A check has no peers to compare ports and CPUs with, so it
    /// watches only the GPUs, and needs no round at all on a node without any.
    pub(crate) fn new(plan: Plan, roster: Roster) -> Self {
        let fleet = Fleet::new(plan, roster);
        let mut evidence = preflight::inspect(&fleet);
        let mut round = empty_round(&fleet, "watching", fleet.plan.phases.steady);
        round.oversight.allow_busy = true;
        round.timing.warm_up = Duration::ZERO;
        for node in fleet.nodes() {
            let mut ranks = watching_ranks(fleet.inventory(node));
            if fleet.plan.kind().gates_a_job() {
                ranks.retain(|rank| rank.device.is_some());
            }
            if ranks.is_empty() {
                evidence.attendance.mark_tested([node]);
            } else {
                round.trials.push(Trial { workload: Workload::Watch(Watch {}), role: Role::Measured, ranks });
            }
        }
        let round = (!round.trials.is_empty()).then_some(round);
        Self { fleet, evidence, round, rounds_done: 0, readings: Readings::default() }
    }
}

/// Returns a rank for each GPU and for each port, or a single rank on a node that has neither. Software
/// interfaces, such as bridges, count as ports only on a node without a real NIC.
fn watching_ranks(node: &Inventory) -> Vec<Rank> {
    let rank = |device, rail| Rank { node: node.name.clone(), device, rail };
    let mut ranks = Vec::new();
    if node.loads_gpus() {
        ranks.extend((0..node.devices.len() as u32).map(|gpu| rank(Some(gpu), None)));
    }
    let has_nic = node.rails.iter().any(|rail| !matches!(rail.kind, RailKind::Software | RailKind::Loopback));
    for rail in &node.rails {
        if rail.kind != RailKind::Loopback && !(has_nic && rail.kind == RailKind::Software) {
            ranks.push(rank(None, Some(rail.name.clone())));
        }
    }
    if ranks.is_empty() {
        ranks.push(rank(None, None));
    }
    ranks
}

/// Writes one warning for all the outliers, which names the one that stands out most.
fn report_outliers(outliers: &[Oddity], findings: &mut Findings) {
    let Some(first) = outliers.first() else { return };
    let nodes: BTreeSet<_> = outliers.iter().map(|outlier| outlier.node.clone()).collect();
    let what = format!(
        "{} out of line with the peers, {} of {} most of all. Once the job is over, `fleetramp locate` can \
         test them.",
        count(outliers.len(), "reading"),
        first.metric,
        first.name
    );
    findings.note_about(nodes.into_iter().collect(), Status::Warn, Code::OddOneOut, &what);
}

impl Strategy for Passive {
    fn next(&self) -> Option<&Round> {
        self.round.as_ref()
    }

    /// Takes the readings of the one round. A round that was cancelled stays the next one.
    fn observe(&mut self, outcome: &RoundOutcome) {
        let Some(round) = self.round.take() else { return };
        self.evidence.record_round(&self.fleet, self.rounds_done, &round, outcome);
        self.rounds_done += 1;
        if outcome.cancelled {
            self.round = Some(round);
        } else if !self.fleet.plan.kind().gates_a_job() {
            self.readings.record(&self.fleet, &round, outcome);
        }
    }

    fn rounds(&self) -> u32 {
        self.rounds_done
    }

    fn milestones(&self) -> usize {
        0
    }

    fn nodes_still_in(&self) -> Vec<&Inventory> {
        self.fleet.nodes().map(|node| self.fleet.inventory(node)).collect()
    }

    fn time_left(&self) -> Duration {
        self.round.as_ref().map(|round| round.timing.window).unwrap_or_default()
    }

    /// The result lists no node as healthy, since none was tested under load.
    fn conclude(&self, run: &RunInfo, why_stopped: &str) -> RunResult {
        let (fleet, is_complete) = (&self.fleet, self.round.is_none());
        let (mut evidence, outliers) = (self.evidence.clone(), self.readings.outliers());
        evidence.incidents.report_unexplained(&mut evidence.findings);
        evidence.report_warnings(fleet);
        report_environments(fleet, run, &mut evidence.findings);
        if is_complete {
            report_outliers(&outliers, &mut evidence.findings);
        } else {
            evidence.findings.note_for_run(
                Status::Inconclusive,
                Code::Interrupted,
                &format!("The run stopped early: {why_stopped}."),
            );
        }
        let coverage = report_coverage(fleet, &mut evidence, is_complete);
        RunResult {
            nodes: fleet.plan.nodes.iter().map(|node| node_result(fleet, run, &evidence, node)).collect(),
            oddities: outliers,
            healthy_nodes: String::new(),
            ..run_result(fleet, run, evidence, coverage, is_complete, self.rounds_done)
        }
    }
}
