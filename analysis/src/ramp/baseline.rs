//! Holding a class against `--baseline`, which catches what is slow all over.
//!
//! There are no healthy peers to go by, so a figure counts only if it is short three times running.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::baseline::{BaselineClass, Expected};
use fleetramp_model::environment::{Difference, LOCKED_CLOCK, Layer, UNKNOWN, differences, listed};
use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{CulpritKind, Stage};
use fleetramp_model::text::count;
use fleetramp_model::units::{show_bandwidth, show_flops};
use fleetramp_model::workload::{Algorithm, Backend, Workload};

use super::Ramp;
use super::agenda::Task;
use super::step::compute_job;
use crate::batch::{Batch, Company, Job};
use crate::reading::Observed;
use crate::scores::is_about_as_many;
use crate::search::{CPU_FAILS_UNDER, Limit, TRIALS};

const SPREADS: f64 = 3.0;
/// A window up to this many times the baseline's is like it.
const LIKE_WINDOWS_WITHIN: f64 = 2.5;

/// The trials of one job that are short of the baseline.
#[derive(Debug)]
pub struct Shortfall {
    job: Job,
    limit: Limit,
    expected: Expected,
    /// By its place in the job, each one's best figure.
    best: BTreeMap<usize, f64>,
    trials: usize,
}

impl Ramp {
    fn baseline_of(&self, class: usize) -> Option<&BaselineClass> {
        self.fleet
            .plan
            .baseline
            .as_ref()?
            .class_for(&self.fleet.inventory(&self.fleet.classes[class].nodes[0]).devices)
    }

    fn is_short(&self, figure: f64, expected: Expected, limit: Limit) -> bool {
        let marks = &self.fleet.plan.thresholds;
        let least = if limit == Limit::Cpu { marks.cpu_least_effect_pct } else { marks.least_effect_pct };
        figure < expected.value * (1.0 - least.max(SPREADS * expected.spread_pct) / 100.0)
    }

    /// The first figures: each node's worst precision, its own collective, and the first fleet step that is short.
    pub(super) fn hold_against_the_baseline(&mut self, class: usize) -> Vec<Task> {
        let own = &self.fleet.classes[class];
        let (mut shortfalls, mut compared, mut unchecked) = (Vec::new(), 0, Vec::new());
        if let Some(baseline) = self.baseline_of(class) {
            let is_in = |node: &NodeName| !self.ledger.is_out(node, false);
            let limit =
                if self.fleet.inventory(&own.nodes[0]).loads_gpus() { Limit::Dedicated } else { Limit::Cpu };
            let known = || {
                own.precisions
                    .iter()
                    .filter_map(|precision| Some((*precision, *baseline.flops_per_s.get(precision)?)))
            };
            unchecked.extend(
                own.precisions
                    .iter()
                    .filter(|precision| !baseline.flops_per_s.contains_key(precision))
                    .map(ToString::to_string),
            );
            for (full, node) in self
                .full_step(class)
                .into_iter()
                .flat_map(|full| full.members.iter().map(move |node| (full, node)))
                .filter(|(_, node)| is_in(node))
            {
                let of_precision = |(precision, expected): (_, Expected)| {
                    let figures = full.of_node(node).filter_map(|((_, device), windows)| {
                        Some((*device as usize, &windows.get(&precision)?.figures))
                    });
                    let figures = figures.map(|(device, own)| {
                        (device, if limit == Limit::Cpu { own.fastest_flops_per_s } else { own.flops_per_s })
                    });
                    let best = figures
                        .inspect(|_| compared += 1)
                        .filter(|&(_, figure)| self.is_short(figure, expected, limit))
                        .collect();
                    Shortfall {
                        job: compute_job(std::slice::from_ref(node), 0..own.devices, precision),
                        limit,
                        expected,
                        best,
                        trials: 1,
                    }
                };
                shortfalls.extend(
                    known()
                        .map(of_precision)
                        .filter(|short| !short.best.is_empty())
                        .min_by(|a, b| a.share().total_cmp(&b.share())),
                );
            }
            let mut has_fleet_step = false;
            let steps = self.steps.iter().filter(|step| {
                step.class == class && (step.stage == Stage::Fleet || step.size == own.devices)
            });
            for observed in
                steps.flat_map(|step| &step.traffic).filter(|observed| observed.trial.nodes().all(is_in))
            {
                let (limit, nodes) = (self.limit_of_traffic(class, observed), observed.trial.nodes().count());
                let Some(figure) = limit.figure(observed) else { continue };
                let Some(expected) =
                    expected_busbw(baseline, observed, nodes, own.devices, self.fleet.plan.algorithm)
                else {
                    unchecked.push(format!("{} on {}", self.fleet.plan.collective, count(nodes, "node")));
                    continue;
                };
                compared += 1;
                if self.is_short(figure, expected, limit)
                    && (nodes == 1 || !std::mem::replace(&mut has_fleet_step, true))
                {
                    shortfalls.push(Shortfall {
                        job: vec![observed.trial.clone()],
                        limit,
                        expected,
                        best: [(0, figure)].into(),
                        trials: 1,
                    });
                }
            }
        }
        unchecked.dedup();
        self.note_what_is_unlike(class, compared, &unchecked);
        Vec::from_iter((!shortfalls.is_empty()).then_some(Task::Shortfalls { class, shortfalls }))
    }

    fn limit_of_traffic(&self, class: usize, observed: &Observed) -> Limit {
        match observed.trial.nodes().nth(1) {
            Some(_) => self.limit_of(class, self.fleet.classes[class].main_rail, &[observed]),
            None if self.fleet.is_simulated || observed.trial.workload.uses(Backend::Nccl) => {
                Limit::Dedicated
            }
            None => Limit::Cpu,
        }
    }

    /// How the node differs from the baseline's: in what a shortfall is the node's own affair, and in what excuses one.
    fn unlike(&self, class: usize, node: &NodeName) -> (Vec<Difference>, Vec<Difference>) {
        let (plan, node) = (&self.fleet.plan, self.fleet.inventory(node));
        let Some((whole, baseline)) = plan.baseline.as_ref().zip(self.baseline_of(class)) else {
            return Default::default();
        };
        let mut all = if baseline.env.is_empty() {
            Vec::new()
        } else {
            differences(&baseline.env, &self.fleet.under_the_plan(node, &node.env))
        };
        all.retain(|own| {
            ![&own.before, &own.after].into_iter().flatten().any(|value| value.contains(UNKNOWN))
        });
        let is_of_the_run =
            |key: &str| Layer::of(key) == Layer::Software || key.starts_with("env:") || key == LOCKED_CLOCK;
        let (mut excuses, own): (Vec<_>, Vec<_>) = all.into_iter().partition(|own| is_of_the_run(&own.key));
        let [then, now] = [&whole.settings, &plan.settings].map(|settings| {
            settings.iter().map(|(knob, value)| (format!("--set {knob}"), value.clone())).collect()
        });
        excuses.extend(differences(&then, &now));
        let window_s = plan.phases.steady.as_secs_f64();
        let window = || Difference {
            key: "window_s".into(),
            before: Some(whole.window_s.to_string()),
            after: Some(window_s.to_string()),
        };
        excuses.extend((node.loads_gpus() && window_s > LIKE_WINDOWS_WITHIN * whole.window_s).then(window));
        (own, excuses)
    }

    fn note_what_is_unlike(&mut self, class: usize, compared: usize, unchecked: &[String]) {
        let nodes = self.fleet.classes[class].nodes.clone();
        let mut groups: BTreeMap<String, Vec<NodeName>> = BTreeMap::new();
        nodes.iter().for_each(|node| {
            groups.entry(listed(&self.unlike(class, node).0)).or_default().push(node.clone())
        });
        for (unlike, nodes) in groups.into_iter().filter(|(unlike, _)| !unlike.is_empty()) {
            self.ledger.note(
                Status::Warn,
                Code::UnlikeBaseline,
                &format!("{}: not as the baseline's nodes were: {unlike}.", fold(&nodes)),
                nodes,
            );
        }
        let lacking = if self.baseline_of(class).is_some() {
            unchecked.join(", ")
        } else {
            self.fleet.classes[class].name.clone()
        };
        // A check has whichever devices its job has, and a baseline cannot have a figure for each set.
        let status = match (compared, self.fleet.plan.check) {
            (0, _) => Status::Inconclusive,
            (_, Some(_)) => Status::Pass,
            (_, None) => Status::Warn,
        };
        if !lacking.is_empty() {
            let message = format!(
                "--baseline could not be checked{} on {}: it has no figure for {lacking}.",
                if compared == 0 { "" } else { " in full" },
                fold(&nodes)
            );
            self.ledger.note(status, Code::LimitUnchecked, &message, nodes);
        }
    }

    pub(super) fn shortfall_batch(&self, shortfalls: &[Shortfall]) -> Batch {
        let (mut batch, jobs) =
            (Batch::default(), shortfalls.iter().map(|short| short.job.clone()).collect());
        batch.add(
            &self.fleet,
            "measuring again what is short of the baseline",
            self.fleet.plan.phases.steady,
            Company::OtherMachines,
            jobs,
        );
        batch
    }

    pub(super) fn finish_shortfalls(
        &mut self,
        class: usize,
        mut shortfalls: Vec<Shortfall>,
        batch: &Batch,
    ) -> Vec<Task> {
        for (short, results) in shortfalls.iter_mut().zip(&batch.results) {
            let again: Option<Vec<_>> = short
                .best
                .iter()
                .map(|(&place, best)| Some((place, best.max(short.limit.figure(&results[place])?))))
                .collect();
            if again.is_none() {
                let message = format!("{}, and could not be measured again.", short.account(self));
                self.ledger.note(Status::Inconclusive, Code::SuspectUnresolved, &message, short.nodes());
            }
            short.best = again
                .into_iter()
                .flatten()
                .filter(|&(_, best)| self.is_short(best, short.expected, short.limit))
                .collect();
            short.trials += 1;
        }
        shortfalls.retain(|short| !short.best.is_empty());
        if shortfalls.iter().any(|short| short.trials < TRIALS) {
            return vec![Task::Shortfalls { class, shortfalls }];
        }
        self.enter_shortfalls(class, &shortfalls);
        Vec::new()
    }

    /// What most of a class shares is no node's fault, and draining them all would mend nothing.
    fn enter_shortfalls(&mut self, class: usize, shortfalls: &[Shortfall]) {
        let alone: BTreeSet<_> =
            shortfalls.iter().map(Shortfall::nodes).filter(|nodes| nodes.len() == 1).collect();
        let is_all_over = alone.len() > 1 && 2 * alone.len() > self.fleet.classes[class].nodes.len();
        let mut groups: BTreeMap<_, Vec<&Shortfall>> = BTreeMap::new();
        for short in shortfalls {
            let nodes = short.nodes();
            let of_node = |node| {
                listed(self.unlike(class, node).1.iter().filter(|own| short.could_follow_from(&own.key)))
            };
            let excuses = nodes.iter().map(of_node).max().unwrap_or_default();
            // A check shares the host's memory with other jobs.
            let is_shared = self.fleet.plan.check.is_some() && short.job[0].workload.traffic().is_some();
            let is_grave = short.limit != Limit::Cpu || (short.share() < CPU_FAILS_UNDER && !is_shared);
            if is_grave && excuses.is_empty() && !is_all_over && nodes.len() == 1 {
                self.convict_short(short, &nodes[0]);
            } else {
                groups
                    .entry((is_grave, excuses, nodes.len(), short.job[0].workload.traffic().is_some()))
                    .or_default()
                    .push(short);
            }
        }
        for ((is_grave, excuses, ..), group) in groups {
            let nodes: Vec<_> = group.iter().flat_map(|short| short.nodes()).collect();
            let others =
                if group.len() > 1 { format!(" That holds on {}.", fold(&nodes)) } else { String::new() };
            let (status, cause) = match (is_grave, excuses.is_empty()) {
                (_, false) => {
                    (Status::Warn, format!("The baseline was taken under other conditions: {excuses}."))
                }
                (false, _) => (Status::Warn, "Something else may be using the cores.".into()),
                _ => (Status::Fail, "No one node is to blame, so look at what they share.".into()),
            };
            let message = format!("{}, at best in {TRIALS} trials.{others} {cause}", group[0].account(self));
            nodes.iter().for_each(|node| self.ledger.mark_node(node, Status::Warn));
            self.ledger.findings.push(Finding::new(status, Code::BelowBaseline, &message, nodes));
        }
    }

    fn convict_short(&mut self, short: &Shortfall, node: &NodeName) {
        let (message, in_traffic) = (
            format!("{}, at best in {TRIALS} trials.", short.account(self)),
            short.job[0].workload.traffic().is_some(),
        );
        let (kind, name) = match Vec::from_iter(short.best.keys())[..] {
            [&device] if !in_traffic => (CulpritKind::Device, self.fleet.device_name(node, device as u32)),
            _ => (CulpritKind::Node, node.to_string()),
        };
        short.best.keys().filter(|_| !in_traffic).for_each(|&device| {
            self.ledger.mark_device(node, device as u32, Status::Fail, Code::BelowBaseline)
        });
        if let Some(culprit) = self.ledger.convict(kind, name, node, Code::BelowBaseline, &message) {
            (culprit.in_traffic, culprit.share_of_peers_pct) = (in_traffic, Some(100.0 * short.share()));
        }
    }
}

/// A step of more nodes is no faster, so it can stand in for a size that the baseline lacks.
fn expected_busbw(
    baseline: &BaselineClass,
    observed: &Observed,
    nodes: usize,
    devices: usize,
    algorithm: Algorithm,
) -> Option<Expected> {
    let (own, known) = (observed.trial.workload.traffic()?, baseline.traffic.as_ref()?);
    let is_like = (own.backend, own.collective, own.sizes_bytes.last(), devices)
        == (known.backend, known.collective, Some(&known.size_bytes), baseline.devices);
    let (_, expected) = known
        .busbw_bytes_per_s
        .range(nodes as u32..)
        .next()
        .or_else(|| {
            known
                .busbw_bytes_per_s
                .last_key_value()
                .filter(|&(&size, _)| is_about_as_many(size as usize, nodes))
        })
        .filter(|&(&size, _)| if nodes == 1 { size == 1 } else { algorithm == known.algorithm })?;
    is_like.then_some(*expected)
}

impl Shortfall {
    fn nodes(&self) -> Vec<NodeName> {
        self.job[0].nodes().cloned().collect()
    }

    /// Whether a change of this key could have made it slow.
    fn could_follow_from(&self, key: &str) -> bool {
        let (workload, name) =
            (&self.job[0].workload, key.trim_start_matches("--set ").trim_start_matches("env:"));
        match name.split('_').next().unwrap_or_default() {
            "nccl" | "NCCL" => workload.uses(Backend::Nccl),
            "mpi" | "OMPI" => workload.uses(Backend::Mpi),
            // NCCL has plugins for both.
            "UCX" | "FI" => {
                workload.uses(Backend::Mpi) || (workload.uses(Backend::Nccl) && self.nodes().len() > 1)
            }
            "nic.firmware" => self.nodes().len() > 1,
            "cublas" | "NVIDIA" => workload.traffic().is_none(),
            _ => true,
        }
    }

    /// Of its slowest trial.
    fn share(&self) -> f64 {
        self.best.values().copied().fold(f64::MAX, f64::min) / self.expected.value
    }

    fn account(&self, ramp: &Ramp) -> String {
        let slowest = self.best.iter().min_by(|a, b| a.1.total_cmp(b.1)).map_or(0, |(&place, _)| place);
        let (who, what, show): (_, _, fn(f64) -> String) = match &self.job[slowest].workload {
            Workload::Compute(compute) => (
                ramp.fleet.device_name(&self.job[0].ranks[0].node, slowest as u32),
                compute.precision.to_string(),
                show_flops,
            ),
            _ => (fold(&self.nodes()), format!("{} busbw", ramp.fleet.plan.collective), show_bandwidth),
        };
        let (value, share) = (self.expected.value, self.share());
        format!(
            "{who} gave {what} of {} against the baseline's {} ({:.0}%)",
            show(share * value),
            show(value),
            100.0 * share
        )
    }
}
