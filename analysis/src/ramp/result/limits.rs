//! Which of a ramp's figures are held to the user's limits.

use std::collections::BTreeSet;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::result::{Stage, Step, StepState};
use fleetramp_model::scorecard::DeviceResult;
use fleetramp_model::text::count;
use fleetramp_model::units::show_flops;

use super::devices::id_of;
use crate::evidence::Findings;
use crate::judge::limits::{self, NamedFigure, misses};
use crate::ramp::state::RampState;
use crate::scores::scalability_score;

/// Checks one class's last step against `--min-score` and `--min-busbw`. Where the user asked for several
/// nodes, a figure from inside one node cannot meet a limit.
pub(super) fn check_last_step(state: &RampState, steps: &[&Step], findings: &mut Findings) {
    let plan = &state.fleet.plan;
    let is_about_the_fleet = plan.nodes.len() > 1 && plan.node_counts != [1];
    let last = steps.iter().rfind(|step| step.state != StepState::Skipped);
    let last = last.filter(|step| step.stage == Stage::Fleet || !is_about_the_fleet);

    let score =
        last.zip(scalability_score(steps)).map(|(step, value)| NamedFigure { of: step.nodes.clone(), value });
    let trials = last.iter().flat_map(|step| &state.steps.with_number(step.ramp_step).collectives);
    let slowest =
        trials.filter_map(|result| Some((result, result.figure()?))).min_by(|a, b| a.1.total_cmp(&b.1));
    let slowest = slowest.map(|(result, value)| NamedFigure { of: fold(result.trial.nodes()), value });
    for finding in limits::check_last_step(&plan.limits, score, slowest) {
        findings.add(finding);
    }
}

/// Checks every device against `--min-flops`. The limit counts as unchecked if a device that is still in the run
/// has no figure.
pub(super) fn check_min_flops(state: &RampState, devices: &[DeviceResult], findings: &mut Findings) {
    for (precision, &limit) in &state.fleet.plan.limits.min_flops_per_s {
        let (mut under, mut without_figure) = (Vec::new(), 0);
        for device in devices {
            match device.flops_for_limits(*precision) {
                Some(flops) if misses(flops, limit) => under.push((id_of(device), flops)),
                None if !state.evidence.is_blamed_or_dropped_out(&device.node) => without_figure += 1,
                Some(_) | None => {}
            }
        }
        if let Some((slowest, flops)) = under.iter().min_by(|a, b| a.1.total_cmp(&b.1)) {
            let nodes: BTreeSet<_> = under.iter().map(|(device, _)| device.node.clone()).collect();
            let message = format!(
                "{} on {} missed the {precision} limit of {}. The slowest is {}, with {}.",
                count(under.len(), "device"),
                fold(&nodes),
                show_flops(limit),
                state.fleet.device_name(slowest),
                show_flops(*flops)
            );
            for (device, _) in &under {
                findings.mark_device(device, Status::Fail, Code::BelowMinFlops);
            }
            findings.note(Status::Fail, Code::BelowMinFlops, &message, nodes.into_iter().collect());
        }
        if without_figure > 0 {
            let why = format!("{} gave no {precision} figure", count(without_figure, "device"));
            findings.add(limits::unchecked("--min-flops", &why));
        }
    }
}
