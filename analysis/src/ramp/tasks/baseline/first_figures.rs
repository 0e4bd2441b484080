//! Comparing the figures of a class's steps with the baseline's, before anything is measured again.

use fleetramp_model::baseline::{BaselineClass, Expected};
use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::measurement::{BUSBW, FLOPS};
use fleetramp_model::name::NodeName;
use fleetramp_model::result::Stage;
use fleetramp_model::round::Trial;
use fleetramp_model::text::count;

use super::below::BelowBaseline;
use super::conditions::baseline_of;
use crate::evidence::Findings;
use crate::fleet::{Class, Fleet};
use crate::judge::Judge;
use crate::links::{bottleneck_between_nodes, bottleneck_inside_node};
use crate::ramp::state::RampState;
use crate::ramp::steps::StepRecord;
use crate::scores::is_about_as_many;
use crate::trials;

#[derive(Default)]
pub(super) struct FirstFigures {
    /// This has each node's worst precision, each node's own collective, and the first fleet step that is
    /// slow.
    pub slow: Vec<BelowBaseline>,
    has_compared_any: bool,
    /// The baseline has no figure for these, which are named in words.
    unchecked: Vec<String>,
}

impl FirstFigures {
    /// Compares every figure of the nodes that are still in the run and not blamed.
    pub(super) fn compare(state: &RampState, class: &Class) -> Self {
        let mut figures = Self::default();
        let Some(baseline) = baseline_of(&state.fleet, class) else {
            figures.unchecked.push(class.name.clone());
            return figures;
        };
        let unknown = class.precisions().filter(|precision| !baseline.flops_per_s.contains_key(precision));
        figures.unchecked.extend(unknown.map(|precision| precision.to_string()));
        if let Some(step) = state.steps.at_full_load(class.id) {
            for node in step.members.iter().filter(|node| !state.evidence.is_blamed_or_dropped_out(node)) {
                figures.compare_compute(&state.fleet, baseline, step, node);
            }
        }
        figures.compare_collectives(state, class, baseline);
        figures.unchecked.dedup();
        figures
    }

    /// Compares each of the node's devices in each precision. Only the precision that falls furthest short is
    /// kept, since one is enough to retest the node by.
    fn compare_compute(
        &mut self,
        fleet: &Fleet,
        baseline: &BaselineClass,
        step: &StepRecord,
        node: &NodeName,
    ) {
        let class = fleet.class(step.class);
        let mut slow = Vec::new();
        for workload in &class.device_workloads {
            let Some((precision, &expected)) =
                workload.precision().and_then(|precision| baseline.flops_per_s.get_key_value(&precision))
            else {
                continue;
            };
            let group = trials::on_devices(std::slice::from_ref(node), 0..class.device_count, workload);
            let bottleneck = bottleneck_inside_node(fleet, &group[0], &FLOPS);
            let mut speeds = Vec::new();
            for (device, windows) in step.compute.of_node(node) {
                if let Some(window) = windows.get(precision) {
                    speeds.push((device.index as usize, window.flops_per_s(bottleneck.statistic())));
                    self.has_compared_any = true;
                }
            }
            slow.push(BelowBaseline::new(
                group,
                &FLOPS,
                Judge::of(&fleet.plan).against_baseline(expected, bottleneck),
                speeds,
            ));
        }
        let worst = slow
            .into_iter()
            .filter(BelowBaseline::is_slow)
            .min_by(|a, b| a.share_pct().total_cmp(&b.share_pct()));
        self.slow.extend(worst);
    }

    /// Compares each collective that had a rank on every device of its nodes. Of the fleet steps that are
    /// slow only the first is kept, since the larger ones contain its nodes.
    fn compare_collectives(&mut self, state: &RampState, class: &Class, baseline: &BaselineClass) {
        let fleet = &state.fleet;
        let steps = state
            .steps
            .of_class(class.id)
            .filter(|step| step.stage == Stage::Fleet || step.planned_size == class.device_count);
        let mut has_a_slow_fleet_step = false;
        for result in steps.flat_map(|step| &step.collectives) {
            let (trial, node_count) = (&result.trial, result.trial.nodes().count());
            if trial.nodes().any(|node| state.evidence.is_blamed_or_dropped_out(node)) {
                continue;
            }
            let bottleneck = match node_count {
                1 => bottleneck_inside_node(fleet, trial, &BUSBW),
                _ => bottleneck_between_nodes(fleet, class, class.main_rail(), &[result]),
            };
            let Some(busbw) = result.busbw(bottleneck) else { continue };
            let Some(expected) = expected_busbw(baseline, trial, class.device_count) else {
                self.unchecked.push(format!("{} on {}", fleet.plan.collective, count(node_count, "node")));
                continue;
            };
            self.has_compared_any = true;
            let threshold = Judge::of(&fleet.plan).against_baseline(expected, bottleneck);
            if threshold.is_slow(busbw) && (node_count == 1 || !has_a_slow_fleet_step) {
                has_a_slow_fleet_step |= node_count > 1;
                self.slow.push(BelowBaseline::new(vec![trial.clone()], &BUSBW, threshold, vec![(0, busbw)]));
            }
        }
    }

    /// Says what the baseline had no figure for. If it had none that applied, the nodes are inconclusive.
    pub(super) fn report_unchecked(&self, fleet: &Fleet, class: &Class, findings: &mut Findings) {
        if self.unchecked.is_empty() {
            return;
        }
        let (status, extent) = if !self.has_compared_any {
            (Status::Inconclusive, "")
        } else if fleet.plan.kind().gates_a_job() {
            // A check has whichever devices its job has, and a baseline cannot have a figure for each such
            // set.
            (Status::Pass, " in full")
        } else {
            (Status::Warn, " in full")
        };
        let (nodes, lacking) = (fold(&class.nodes), self.unchecked.join(", "));
        let message =
            format!("--baseline could not be checked{extent} on {nodes}: it has no figure for {lacking}.");
        findings.note(status, Code::LimitUnchecked, &message, class.nodes.clone());
    }
}

/// Returns the baseline's busbw for a collective like this one. Between nodes, a step of more nodes is no
/// faster, so it can stand in for a number of nodes that the baseline lacks. So can one of about as many.
fn expected_busbw(baseline: &BaselineClass, trial: &Trial, device_count: usize) -> Option<Expected> {
    let (own, known) = (trial.workload.traffic()?, baseline.traffic.as_ref()?);
    let is_like = own.backend == known.backend
        && own.collective == known.collective
        && own.sizes_bytes.last() == Some(&known.size_bytes)
        && device_count == baseline.devices;
    let (by_node_count, node_count) = (&known.busbw_bytes_per_s, trial.nodes().count());
    if !is_like {
        return None;
    }
    if node_count == 1 {
        return by_node_count.get(&1).copied();
    }
    if own.algorithm != known.algorithm {
        return None;
    }
    let at_least_as_many = by_node_count.range(node_count as u32..).next();
    let about_as_many =
        by_node_count.last_key_value().filter(|&(&most, _)| is_about_as_many(most as usize, node_count));
    at_least_as_many.or(about_as_many).map(|(_, expected)| *expected)
}
