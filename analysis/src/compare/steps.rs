//! Comparing each step of a ramp with the step of the same size in the later run.

use fleetramp_model::comparison::Scope;
use fleetramp_model::measurement::{BUSBW, Bottleneck, FLOPS, MeasuredPart};
use fleetramp_model::result::{RunResult, Stage, Step, StepState};
use fleetramp_model::text::count;

use super::changes::{BeforeAndAfter, Changes};
use super::nodes::NodeFigures;
use crate::judge::Judge;
use crate::scores::{is_about_as_many, size_rung};

/// Compares every step that the earlier run measured. A step that the later run lacks, or could not measure,
/// is a gap.
pub(super) fn compare(before: &RunResult, after: &RunResult, nodes: &NodeFigures, changes: &mut Changes) {
    let has_several_classes = before.steps.iter().any(|step| step.class != before.steps[0].class);
    for old in before.steps.iter().filter(|step| step.state == StepState::Measured) {
        let size = match old.stage {
            Stage::Node => count(old.device_count, "device"),
            Stage::Fleet => count(old.node_count, "node"),
        };
        let name = if has_several_classes { format!("{size}, {}", old.class) } else { size };
        match matching_step(old, after) {
            Some(new) if new.state == StepState::Measured => {
                let pair = StepPair {
                    name,
                    old,
                    new,
                    nodes,
                    bottlenecks: StepBottlenecks::of(before, old),
                    judge: Judge::of(&after.plan),
                };
                pair.compare_compute(changes);
                pair.compare_busbw(changes);
            }
            Some(_) => changes.gaps.push(format!("The later run could not measure {name}.")),
            None => changes.gaps.push(format!("The later run has no step of {name}.")),
        }
    }
}

/// Finds the later run's step of the same class, stage and size. A fleet step of about as many nodes will do,
/// since a node that has failed in between makes the last step a little smaller.
fn matching_step<'a>(old: &Step, after: &'a RunResult) -> Option<&'a Step> {
    let like = || {
        after
            .steps
            .iter()
            .filter(|new| new.state != StepState::Skipped && new.class == old.class && new.stage == old.stage)
    };
    let is_about_as_large =
        |new: &&Step| new.stage == Stage::Fleet && is_about_as_many(new.node_count, old.node_count);
    like().find(|new| new.device_count == old.device_count).or_else(|| like().rfind(is_about_as_large))
}

/// What limits a step's two kinds of figure.
struct StepBottlenecks {
    compute: Bottleneck,
    collective: Bottleneck,
}

impl StepBottlenecks {
    /// Takes them from the first node of the step's class. The steps of imported logs have no such node, and
    /// are of GPUs.
    fn of(run: &RunResult, step: &Step) -> Self {
        let Some(node) = run.nodes.iter().find(|node| node.class.as_ref() == Some(&step.class)) else {
            return Self { compute: Bottleneck::Dedicated, collective: Bottleneck::Dedicated };
        };
        let device = run.devices.iter().find(|device| device.node == node.name);
        Self {
            compute: device
                .map_or(Bottleneck::Dedicated, |device| Bottleneck::of_device(device.kind, &FLOPS)),
            collective: match step.stage {
                Stage::Node => run.bottleneck_inside(node),
                Stage::Fleet => {
                    run.bottlenecks_between_nodes().remove(&node.name).unwrap_or(Bottleneck::Dedicated)
                }
            },
        }
    }
}

/// One step in both runs. The nodes' own figures tell how noisy the step's are.
struct StepPair<'a> {
    name: String,
    old: &'a Step,
    new: &'a Step,
    nodes: &'a NodeFigures<'a>,
    bottlenecks: StepBottlenecks,
    judge: Judge,
}

impl StepPair<'_> {
    /// Compares the throughput in each precision that both ran. The later figure is scaled to the earlier
    /// step's number of devices, in case the steps differ a little in size.
    fn compare_compute(&self, changes: &mut Changes) {
        let (old, new) = (self.old, self.new);
        for then in &old.precisions {
            let Some(now) = new.precisions.iter().find(|now| now.precision == then.precision) else {
                continue;
            };
            let metric = MeasuredPart::Device(0).name_of(&FLOPS, Some(then.precision));
            // A node-stage figure is a mean over all the nodes.
            let devices = match old.stage {
                Stage::Node => old.device_count * self.nodes.node_count(&metric).unwrap_or(1),
                Stage::Fleet => old.device_count,
            };
            let bottleneck = self.bottlenecks.compute;
            let mut least_change_pct = self.judge.margin_pct(bottleneck);
            if bottleneck == Bottleneck::Dedicated {
                least_change_pct =
                    self.nodes.noise(&metric).for_a_sum_over_gpus_pct(devices, least_change_pct);
            }
            let scaled = now.flops_per_s * old.device_count as f64 / new.device_count as f64;
            changes.add(
                Scope::Step,
                &self.name,
                &metric,
                BeforeAndAfter::of_speed(then.flops_per_s, scaled),
                least_change_pct,
            );
        }
    }

    /// Compares the busbw at the largest message size that both steps have, since imported logs may end at
    /// different ones.
    fn compare_busbw(&self, changes: &mut Changes) {
        let in_later_step =
            |size_bytes| self.new.sizes.iter().find(|now| size_rung(now.size_bytes) == size_rung(size_bytes));
        let Some((then, now)) =
            self.old.sizes.iter().rev().find_map(|then| Some((then, in_later_step(then.size_bytes)?)))
        else {
            return;
        };
        let part = if self.old.stage == Stage::Fleet {
            MeasuredPart::SlowestRail
        } else {
            MeasuredPart::OwnCollective
        };
        let noise = self.nodes.noise(&part.name_of(&BUSBW, None));
        let least_change_pct = noise.for_a_collective_pct(self.judge.margin_pct(self.bottlenecks.collective));
        let figure = BeforeAndAfter::of_speed(then.busbw_bytes_per_s, now.busbw_bytes_per_s);
        changes.add(Scope::Step, &self.name, BUSBW.name, figure, least_change_pct);
    }
}
