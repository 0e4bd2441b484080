//! The ramp's result, from whatever has been measured so far.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::result::{RunResult, Step, StepState};
use fleetramp_model::text::count;

use super::Ramp;
use super::agenda::Task;
use crate::ledger::Ledger;
use crate::scores::{knee, scalability_score};
use crate::search::Verdict;
use crate::strategy::{RunInfo, Strategy};

impl Ramp {
    pub(super) fn result(&self, run: &RunInfo, why_stopped: &str) -> RunResult {
        let (plan, complete) = (&self.fleet.plan, self.next().is_none());
        let mut ledger = self.ledger.clone();
        if let Some((Task::Hunt(hunt), _)) = &self.current {
            ledger.enter_verdicts(&self.fleet, &hunt.search.closed);
            let open: Vec<_> =
                hunt.search.open.iter().map(|hearing| (hearing.clone(), Verdict::Unresolved)).collect();
            ledger.list_suspects(&self.fleet, &open);
        }
        ledger.close_incidents();
        if !complete {
            let (done, total) = (self.steps_done(), self.steps.len());
            let progress = if plan.locate.is_some() {
                format!("after {}", count(self.rounds as usize, "round"))
            } else {
                format!("with {done} of {} done", count(total, "step"))
            };
            let message = format!("The run stopped early, {progress}: {why_stopped}.");
            ledger.note(Status::Inconclusive, Code::Interrupted, &message, Vec::new());
            self.fleet.nodes().for_each(|node| ledger.mark_node(node, Status::Inconclusive));
        }

        if complete && !self.pairs.is_empty() {
            ledger.note_untested_uplinks(&self.fleet);
        }
        let steps: Vec<_> = (0..self.steps.len()).map(|index| self.step_result(&run.id, index)).collect();
        let (score, knee_step) = self.score(&steps, complete, &mut ledger);
        let mut devices = self.device_results(&mut ledger);
        ledger.close_concerns(&self.fleet);
        ledger.note_environments(&self.fleet, run);
        self.check_min_flops(&devices, &mut ledger);
        let coverage = ledger.coverage(&self.fleet, complete);
        // A gap with no other finding behind it must still not read as a pass.
        let gaps = steps.iter().filter(|step| step.state == StepState::Incomplete).count();
        if gaps > 0 && ledger.findings.iter().all(|finding| finding.status < Status::Inconclusive) {
            let message = format!("{} could not be measured in full.", count(gaps, "step"));
            ledger.note(Status::Inconclusive, Code::NotMeasured, &message, Vec::new());
        }
        for device in &mut devices {
            let unmeasured = plan.runs_compute() && device.scores.compute.is_none();
            let untested = unmeasured
                || !complete
                || !ledger.exercised.contains(&device.node)
                || ledger.has_dropped_out(&device.node);
            let least = if untested { Status::Inconclusive } else { Status::Pass };
            let marks = ledger.marks.remove(&(device.node.clone(), device.index)).unwrap_or_default();
            device.status = marks.reasons.iter().map(|&(status, _)| status).fold(least, Status::max);
            device.degradation_reasons = marks.reasons.iter().rev().map(|&(_, code)| code).collect();
            device.notes.extend(marks.notes);
        }

        RunResult {
            scalability_score: score,
            knee_step,
            steps,
            pairs: self.pairs.clone(),
            soaks: self.soaks.clone(),
            nodes: self.node_results(run, &ledger),
            devices,
            ..ledger.into_result(&self.fleet, run, coverage, complete, self.rounds)
        }
    }

    /// The lowest class's score, and the knee: that class's, or else the first of any.
    fn score(&self, steps: &[Step], complete: bool, ledger: &mut Ledger) -> (Option<f64>, Option<u32>) {
        let mut classes = Vec::new();
        for class in 0..self.fleet.classes.len() {
            let own: Vec<_> = steps
                .iter()
                .zip(&self.steps)
                .filter(|(_, record)| record.class == class)
                .map(|(step, _)| step)
                .collect();
            self.explain(class, &own, ledger);
            if complete {
                self.check_step_limits(&own, ledger);
            }
            let knee = knee(&own, self.fleet.plan.thresholds.knee_pct).map(|step| step.ramp_step);
            classes.push((scalability_score(&own), knee));
        }
        classes.sort_by(|a, b| a.0.unwrap_or(f64::MAX).total_cmp(&b.0.unwrap_or(f64::MAX)));
        let all_steps_done = self.steps_done() == steps.len();
        let score = classes.first().and_then(|&(score, _)| score).filter(|_| all_steps_done);

        (score, classes.iter().find_map(|&(_, knee)| knee))
    }
}
