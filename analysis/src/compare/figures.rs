//! Like figures of two runs, each with the least change that is more than noise.

use std::collections::BTreeMap;

use fleetramp_model::comparison::{Change, Scope, StatusChange, Trend};
use fleetramp_model::finding::Code;
use fleetramp_model::inventory::DeviceKind;
use fleetramp_model::name::NodeName;
use fleetramp_model::ranking::{Arm, ArmStatus, SweepResult};
use fleetramp_model::result::{RunResult, Stage, Step, StepState};
use fleetramp_model::sweep::Goal;
use fleetramp_model::text::count;
use fleetramp_model::workload::Backend;

use crate::import::rung;
use crate::scores::is_about_as_many;
use crate::stats::robust_sigma;

/// The room's temperature moves all GPUs together by about this much, however many there are.
const LEAST_FOR_MANY_GPUS_PCT: f64 = 3.0;
const MANY_DEVICES: usize = 8;
const LEAST_FOR_AN_ARM_PCT: f64 = 2.0;
/// In standard deviations. Nodes get more, since there are thousands of them.
const STEP_SIGMAS: f64 = 3.0;
const NODE_SIGMAS: f64 = 4.5;

#[derive(Default)]
pub struct Found {
    pub changes: Vec<Change>,
    pub statuses: Vec<StatusChange>,
    /// What the earlier run measured, and the later one does not let us judge.
    pub gaps: Vec<String>,
}

/// By metric, each node's figure before and after.
type Paired<'a> = BTreeMap<String, Vec<(&'a NodeName, f64, f64)>>;

pub fn compare(before: &RunResult, after: &RunResult) -> Found {
    let mut found = Found::default();
    if let Some((old, new)) = before.sweep.as_ref().zip(after.sweep.as_ref()) {
        found.arms(old, new);
        return found;
    }
    let (least, paired) = (Least::of(after), paired(before, after));
    found.steps(before, after, &least, &paired);
    for (metric, nodes) in &paired {
        let noise = least.of_node(metric).max(NODE_SIGMAS * sigma_pct(nodes).unwrap_or(0.0));
        nodes.iter().for_each(|&(node, old, new)| {
            found.push((Scope::Node, node.to_string(), metric), [old, new], noise, Goal::Max)
        });
    }
    found
}

/// The least effects of the fault search, for each kind of figure.
struct Least {
    compute: f64,
    inside: f64,
    between: f64,
    is_on_gpus: bool,
}

impl Least {
    fn of(run: &RunResult) -> Self {
        let marks = &run.plan.thresholds;
        let pick = |is_dedicated: bool| {
            if is_dedicated { marks.least_effect_pct } else { marks.cpu_least_effect_pct }
        };
        let is_on_gpus = run.devices.iter().all(|device| device.kind == DeviceKind::Gpu);
        let is_off_the_cpus = run.simulated || run.backend == Some(Backend::Nccl);
        let shares_cores = run.findings.iter().any(|finding| finding.code == Code::SharedMachine);
        Self {
            compute: pick(is_on_gpus),
            inside: pick(is_off_the_cpus),
            between: pick(is_off_the_cpus || !shares_cores),
            is_on_gpus,
        }
    }

    fn of_node(&self, metric: &str) -> f64 {
        match metric {
            INSIDE => self.inside,
            IN_A_PAIR => self.between,
            _ => self.compute,
        }
    }
}

const INSIDE: &str = "busbw_bytes_per_s";
const IN_A_PAIR: &str = "pair_busbw_bytes_per_s";

/// A node's compute is that of the device that changed for the worst.
fn paired<'a>(before: &'a RunResult, after: &'a RunResult) -> Paired<'a> {
    let [old, new] = [before, after].map(|run| {
        let mut figures = BTreeMap::new();
        for device in &run.devices {
            let key = |precision| (format!("{precision}_flops_per_s"), &device.node, device.index);
            figures.extend(
                device.precisions.iter().map(|detail| (key(detail.precision), device.figure(detail))),
            );
        }
        let is_by_median = run.backend == Some(Backend::Nccl);
        let inside = run.nodes.iter().filter_map(|node| {
            Some((
                &node.name,
                if is_by_median {
                    node.busbw_bytes_per_s?
                } else {
                    node.interconnect.as_ref()?.peak_busbw_bytes_per_s
                },
            ))
        });
        figures.extend(inside.map(|(node, busbw)| ((INSIDE.into(), node, 0), busbw)));
        figures.extend(
            run.pair_figures()
                .into_iter()
                .filter(|_| !run.is_of_logs())
                .map(|(node, busbw)| ((IN_A_PAIR.into(), node, 0), busbw)),
        );
        figures
    });
    let mut paired = Paired::new();
    for (key @ (metric, node, _), &now) in &new {
        let Some(&then) = old.get(key).filter(|then| **then > 0.0) else { continue };
        let nodes = paired.entry(metric.clone()).or_default();
        match nodes.last_mut().filter(|last| last.0 == *node) {
            Some(last) if now / then < last.2 / last.1 => *last = (node, then, now),
            Some(_) => {}
            None => nodes.push((node, then, now)),
        }
    }
    paired
}

/// Of one node's change, judged by how the nodes' changes differ from each other.
fn sigma_pct(nodes: &[(&NodeName, f64, f64)]) -> Option<f64> {
    robust_sigma(&nodes.iter().map(|(_, old, new)| 100.0 * new / old).collect::<Vec<_>>())
        .filter(|_| nodes.len() > 4)
}

impl Found {
    fn push(
        &mut self,
        (scope, name, metric): (Scope, String, &str),
        [before, after]: [f64; 2],
        noise_pct: f64,
        goal: Goal,
    ) {
        let change_pct = 100.0 * (after - before) / before.abs();
        let trend = match (after > before) == (goal == Goal::Max) {
            _ if change_pct.abs() <= noise_pct => Trend::Same,
            true => Trend::Better,
            false => Trend::Worse,
        };
        self.changes.extend(change_pct.is_finite().then(|| Change {
            scope,
            name,
            metric: metric.into(),
            before,
            after,
            change_pct,
            noise_pct,
            trend,
        }));
    }

    fn steps(&mut self, before: &RunResult, after: &RunResult, least: &Least, paired: &Paired) {
        let has_classes = before.steps.iter().any(|step| step.class != before.steps[0].class);
        let ran = |step: &&Step| step.state != StepState::Skipped;
        for old in before.steps.iter().filter(|step| step.state == StepState::Measured) {
            let size = if old.stage == Stage::Fleet {
                count(old.node_count, "node")
            } else {
                count(old.device_count, "device")
            };
            let name = if has_classes { format!("{size}, {}", old.class) } else { size };
            let like = || {
                after
                    .steps
                    .iter()
                    .filter(ran)
                    .filter(|new| (&new.class, new.stage) == (&old.class, old.stage))
            };
            // A node that has failed since makes the last step a little smaller.
            let is_near =
                |new: &&Step| new.stage == Stage::Fleet && is_about_as_many(new.node_count, old.node_count);
            let Some(new) =
                like().find(|new| new.device_count == old.device_count).or_else(|| like().rfind(is_near))
            else {
                self.gaps.push(format!("The later run has no step of {name}."));
                continue;
            };
            if new.state != StepState::Measured {
                self.gaps.push(format!("The later run could not measure {name}."));
                continue;
            }
            for (then, now) in old.precisions.iter().filter_map(|then| {
                Some((then, new.precisions.iter().find(|now| now.precision == then.precision)?))
            }) {
                let metric = format!("{}_flops_per_s", then.precision);
                let devices = if old.stage == Stage::Fleet {
                    old.device_count
                } else {
                    old.device_count * paired.get(&metric).map_or(1, Vec::len)
                };
                let of_many = paired
                    .get(&metric)
                    .and_then(|nodes| sigma_pct(nodes))
                    .filter(|_| least.is_on_gpus && devices >= MANY_DEVICES);
                let noise = of_many.map_or(least.compute, |sigma| {
                    LEAST_FOR_MANY_GPUS_PCT.max(STEP_SIGMAS * 2.0 * sigma / (devices as f64).sqrt())
                });
                let scaled = now.flops_per_s * old.device_count as f64 / new.device_count as f64;
                self.push((Scope::Step, name.clone(), &metric), [then.flops_per_s, scaled], noise, Goal::Max);
            }
            // Logs may end at different sizes.
            let shared = old.sizes.iter().rev().find_map(|then| {
                Some((then, new.sizes.iter().find(|now| rung(now.size_bytes) == rung(then.size_bytes))?))
            });
            if let Some((then, now)) = shared {
                let (floor, metric) = if old.stage == Stage::Fleet {
                    (least.between, IN_A_PAIR)
                } else {
                    (least.inside, INSIDE)
                };
                let noise = floor
                    .max(STEP_SIGMAS * paired.get(metric).and_then(|nodes| sigma_pct(nodes)).unwrap_or(0.0));
                self.push(
                    (Scope::Step, name, INSIDE),
                    [then.busbw_bytes_per_s, now.busbw_bytes_per_s],
                    noise,
                    Goal::Max,
                );
            }
        }
    }

    /// Two arms differ when their intervals do not overlap.
    fn arms(&mut self, before: &SweepResult, after: &SweepResult) {
        let (Some(objective), label) = (&before.objective, |arm: &Arm| {
            if arm.is_control {
                arm.id.clone()
            } else {
                arm.knobs.iter().map(|(knob, value)| format!("{knob}={value}")).collect::<Vec<_>>().join(" ")
            }
        }) else {
            return;
        };
        let later: BTreeMap<_, _> = after.ranking.arms.iter().map(|arm| (label(arm), arm)).collect();
        for (old, new) in before.ranking.arms.iter().filter_map(|old| Some((old, *later.get(&label(old))?))) {
            let [was_out, is_out] = [old, new].map(|arm| {
                matches!(arm.status, ArmStatus::Disqualified | ArmStatus::Failed | ArmStatus::NotApplied)
            });
            if was_out != is_out {
                let trend = if is_out { Trend::Worse } else { Trend::Better };
                self.statuses.push(StatusChange {
                    name: label(old),
                    before: old.status.to_string(),
                    after: new.status.to_string(),
                    trend,
                });
            }
            let [then, now] = [old, new].map(|arm| {
                let figure =
                    arm.metrics.get(objective).filter(|_| arm.status <= ArmStatus::MissedConstraint)?;
                Some((figure.mean, (figure.ci_high? - figure.ci_low?) / 2.0))
            });
            match then.zip(now) {
                Some(((0.0, _), (now, margin))) if now.abs() > margin => {
                    let trend =
                        if (now > 0.0) == (before.goal == Goal::Max) { Trend::Better } else { Trend::Worse };
                    self.statuses.push(StatusChange {
                        name: label(old),
                        before: format!("{objective} 0"),
                        after: format!("{now:.3}"),
                        trend,
                    });
                }
                Some(((then, a), (now, b))) => self.push(
                    (Scope::Arm, label(old), objective),
                    [then, now],
                    LEAST_FOR_AN_ARM_PCT.max(100.0 * (a + b) / then.abs()),
                    before.goal,
                ),
                None => {}
            }
        }
    }
}
