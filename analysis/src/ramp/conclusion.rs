//! The ramp's result, from whatever has been measured so far.

use std::collections::{BTreeMap, HashMap};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::name::NodeName;
use fleetramp_model::outcome::ComputeFigures;
use fleetramp_model::result::{DeviceResult, NodeResult, RunKind, RunResult, SCHEMA_VERSION, Stage, Step};
use fleetramp_model::text::count;
use fleetramp_model::workload::Precision;

use super::agenda::Task;
use super::record::StepRecord;
use super::{Ramp, RunInfo};
use crate::fleet::Class;
use crate::ledger::Ledger;
use crate::scores::{knee, scalability_score, scorecard};

impl Ramp {
    /// `why_stopped` is used if the ramp is not over, and completes "The run stopped early: …".
    pub fn conclude(&self, run: &RunInfo, why_stopped: &str) -> RunResult {
        let (plan, complete) = (&self.fleet.plan, self.next().is_none());
        let mut ledger = self.ledger.clone();
        if let Some((Task::Search(search), _)) = &self.current {
            ledger.enter_verdicts(&self.fleet, &search.closed);
        }
        ledger.close_incidents();
        if !complete {
            let (done, total) = (self.steps_done(), self.steps.len());
            let message = format!(
                "The run stopped early, with {done} of {} done: {why_stopped}.",
                count(total, "step")
            );
            ledger.note(Status::Inconclusive, Code::Interrupted, &message, Vec::new());
            self.nodes().for_each(|node| ledger.mark_node(node, Status::Inconclusive));
        }

        let steps: Vec<_> = (0..self.steps.len()).map(|index| self.step_result(&run.id, index)).collect();
        let (score, knee_step) = self.score(&steps, complete, &mut ledger);
        let mut devices = self.device_results();
        self.check_min_flops(&devices, &mut ledger);
        let coverage = self.coverage(&steps, complete, &mut ledger);
        for device in &mut devices {
            let unmeasured = plan.runs_compute() && device.scores.compute.is_none();
            let untested = unmeasured
                || !complete
                || !ledger.exercised.contains(&device.node)
                || ledger.gone.contains_key(&device.node);
            let least = if untested { Status::Inconclusive } else { Status::Pass };
            device.status = ledger.device_status(&device.node, device.index).max(least);
        }

        let worst = ledger.findings.iter().map(|finding| finding.status).max().unwrap_or(Status::Pass);
        let nodes = self.node_results(&ledger);
        ledger.findings.sort_by_key(|finding| std::cmp::Reverse(finding.status));
        RunResult {
            schema_version: SCHEMA_VERSION,
            kind: RunKind::Ramp,
            ramp_run_id: run.id.clone(),
            fleetramp_version: env!("CARGO_PKG_VERSION").into(),
            run_at_utc: run.run_at_utc.clone(),
            overall_status: if plan.strict && worst == Status::Warn { Status::Fail } else { worst },
            simulated: self.fleet.is_simulated,
            complete,
            started_by: run.started_by.clone(),
            scalability_score: score,
            knee_step,
            findings: ledger.findings,
            culprits: ledger.culprits,
            unresolved: ledger.unresolved,
            coverage,
            rounds: self.rounds,
            backend: self.fleet.classes.iter().find_map(Class::traffic).map(|traffic| traffic.backend),
            steps,
            pairs: self.pairs.clone(),
            soaks: self.soaks.clone(),
            nodes,
            devices,
            lost_attempts: ledger.lost_attempts,
            plan: plan.clone(),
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

    /// The step in which the class's nodes had all their devices loaded: the last of the node stage,
    /// or the one step of a plan that has no node stage.
    fn full_step(&self, class: usize) -> Option<&StepRecord> {
        let own = || self.steps.iter().filter(move |step| step.class == class);
        own().rfind(|step| step.stage == Stage::Node).or(own().next())
    }

    fn device_results(&self) -> Vec<DeviceResult> {
        let mut results = Vec::new();
        for (index, class) in self.fleet.classes.iter().enumerate() {
            for node in &class.nodes {
                for (device, hardware) in (0..).zip(&self.fleet.inventory(node).devices) {
                    let figures = |step: Option<&StepRecord>| {
                        step.and_then(|step| step.compute.get(&(node.clone(), device)))
                            .cloned()
                            .unwrap_or_default()
                    };
                    let (solo, loaded) = (figures(self.solo(index)), figures(self.full_step(index)));
                    results.push(DeviceResult {
                        node: node.clone(),
                        index: device,
                        kind: hardware.kind,
                        model: hardware.model.clone(),
                        cores: hardware.cores.clone(),
                        uuid: None,
                        serial: None,
                        bus_id: None,
                        status: Status::Inconclusive,
                        scores: scorecard(if loaded.is_empty() { &solo } else { &loaded }),
                        solo_flops_per_s: throughputs(&solo),
                        loaded_flops_per_s: throughputs(&loaded),
                    });
                }
            }
        }
        results
    }

    /// In the order that the user listed them.
    fn node_results(&self, ledger: &Ledger) -> Vec<NodeResult> {
        let blank = |name: &NodeName| NodeResult {
            name: name.clone(),
            status: ledger.node_status(name),
            env_hash: None,
            class: None,
            scalability_score: None,
            busbw_bytes_per_s: None,
        };
        let mut results = HashMap::new();
        for (index, class) in self.fleet.classes.iter().enumerate() {
            let full = self.full_step(index).filter(|step| step.stage == Stage::Node && !step.is_solo());
            let traffic = full.iter().flat_map(|step| &step.traffic);
            let busbw: HashMap<_, _> =
                traffic.map(|observed| (&observed.trial.ranks[0].node, observed.figure())).collect();
            for node in &class.nodes {
                let result = NodeResult {
                    env_hash: Some(self.fleet.inventory(node).env_hash.clone()),
                    class: Some(class.name.clone()),
                    scalability_score: full
                        .and_then(|step| self.node_efficiency(step, node))
                        .map(|pct| pct.min(100.0)),
                    busbw_bytes_per_s: busbw.get(node).copied().flatten(),
                    ..blank(node)
                };
                results.insert(node, result);
            }
        }
        self.fleet.plan.nodes.iter().map(|node| results.remove(node).unwrap_or_else(|| blank(node))).collect()
    }
}

fn throughputs(figures: &BTreeMap<Precision, ComputeFigures>) -> BTreeMap<Precision, f64> {
    figures.iter().map(|(&precision, figures)| (precision, figures.flops_per_s)).collect()
}
