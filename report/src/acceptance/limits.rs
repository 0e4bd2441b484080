//! The limits that the user gave, each with the figure that it was held against. A limit that was not given has
//! no measure.

use fleetramp_model::floor::Floor;
use fleetramp_model::measurement::NamedFigure;
use fleetramp_model::result::{RunResult, Stage, Step, StepState};
use fleetramp_model::script_plan::SCRIPT_PREFIX;
use fleetramp_model::sweep::Goal;
use fleetramp_model::text::{count, shortened};
use fleetramp_model::units::{show_bandwidth, show_flops, show_watts};
use fleetramp_model::workload::{Precision, WorkloadName};

use super::measure::Measure;
use crate::headline::size_of;

const MOST_OF_A_NAME: usize = 60;
pub(super) const AFTER_THE_REPAIR: &str = "Run the same plan on all nodes, once any failed node is repaired.";
const WHOLE_RAMP: &str = "Let `fleetramp ramp` finish on all nodes, with the same limit.";

pub(super) fn specification(result: &RunResult) -> Option<Measure> {
    let spec = result.plan.expect.as_ref()?;
    let nodes = result.nodes.iter().filter(|node| node.env_hash.is_some()).count();
    let read = (nodes > 0).then(|| format!("Read the inventory of {}.", count(nodes, "node")));
    let how = "Run again once every node can be reached.";
    Some(
        Measure::new(format!("Each node matches `--expect {spec}`."), read)
            .or_untested("No node was held against the specification.", how)
            .lacks_if(nodes < result.coverage.requested, "Some nodes' inventories were not read.", how),
    )
}

/// Returns each class's last step. Where the user asked for several nodes, a step inside one node is none.
fn last_steps(result: &RunResult) -> impl Iterator<Item = &Step> {
    let is_about_the_fleet = result.plan.nodes.len() > 1 && result.plan.node_counts != [1];
    let classes = result.steps.chunk_by(|a, b| a.class == b.class);
    classes
        .filter_map(|steps| steps.iter().rfind(|step| step.state != StepState::Skipped))
        .filter(move |step| step.stage == Stage::Fleet || !is_about_the_fleet || result.is_of_logs())
}

/// A fleet's figure says nothing of the failed nodes that its last step left out.
fn of_the_whole_fleet(result: &RunResult, measure: Measure) -> Measure {
    let together = last_steps(result).map(|step| step.node_count).sum::<usize>();
    let what = format!("The last step had only {together} of the {} tested nodes.", result.coverage.tested);
    measure.lacks_if(together < result.coverage.tested, &what, AFTER_THE_REPAIR)
}

pub(super) fn min_score(result: &RunResult) -> Option<Measure> {
    let limit = result.plan.limits.min_score_pct?;
    let largest = last_steps(result).max_by_key(|step| step.node_count);
    let score = result
        .scalability_score
        .zip(largest)
        .map(|(score, step)| format!("{score:.2} on {}.", size_of(step)));
    Some(of_the_whole_fleet(
        result,
        Measure::new(format!("At least {limit} out of 100 (`--min-score`)."), score)
            .or_untested("The fleet has no scalability score at its full size.", WHOLE_RAMP),
    ))
}

pub(super) fn min_busbw(result: &RunResult) -> Option<Measure> {
    let limit = show_bandwidth(result.plan.limits.min_busbw_bytes_per_s?);
    let figures = last_steps(result).filter_map(|step| Some((step.busbw_bytes_per_s?, step)));
    let slowest = figures.min_by(|a, b| a.0.total_cmp(&b.0));
    let busbw = slowest.map(|(busbw, step)| format!("{} on {}.", show_bandwidth(busbw), size_of(step)));
    Some(of_the_whole_fleet(
        result,
        Measure::new(format!("At least {limit} at the last step and in any soak (`--min-busbw`)."), busbw)
            .or_untested("No collective was measured at the fleet's full size.", WHOLE_RAMP),
    ))
}

pub(super) fn min_flops(result: &RunResult) -> Vec<Measure> {
    let measure = |(&precision, &limit): (&Precision, &f64)| {
        let figures: Vec<_> = result
            .devices
            .iter()
            .filter_map(|device| Some((device.flops_for_limits(precision)?, device)))
            .collect();
        let slowest = figures.iter().min_by(|a, b| a.0.total_cmp(&b.0)).map(|&(flops, device)| {
            let devices = count(figures.len(), "device");
            format!("{} on {}, the slowest of {devices}.", show_flops(flops), device.name())
        });
        let lacking = result.devices.len() - figures.len();
        let how = format!("Run `fleetramp ramp` with the same limit, on devices that have {precision}.");
        Measure {
            subject: Some(precision.to_string()),
            phrases: vec![format!(" the {precision} limit "), format!(" no {precision} figure")],
            ..Measure::new(
                format!(
                    "At least {} from each device while it runs alone (`--min-flops`).",
                    show_flops(limit)
                ),
                slowest,
            )
        }
        .or_untested(&format!("No device gave a {precision} figure."), &how)
        .lacks_if(
            lacking > 0,
            &format!("{} gave no {precision} figure.", count(lacking, "device")),
            &how,
        )
    };
    result.plan.limits.min_flops_per_s.iter().map(measure).collect()
}

/// Returns the phrases that a finding about this floor has, and one about a longer floor does not.
pub(super) fn phrases_of(floor: &Floor) -> Vec<String> {
    vec![format!("--floor {floor} "), format!("--floor {floor}. ")]
}

pub(super) fn floors(result: &RunResult, figures: &[NamedFigure]) -> Vec<Measure> {
    let measure = |floor: &Floor| {
        let held: Vec<_> = figures.iter().filter(|figure| figure.is_held_to(floor)).collect();
        let worst =
            held.iter().min_by(|a, b| (a.goal.sign() * a.value).total_cmp(&(b.goal.sign() * b.value)));
        let limit = match worst {
            Some(figure) => {
                let side = if figure.goal == Goal::Max { "least" } else { "most" };
                format!("At {side} {} (`--floor`).", figure.show(floor.value()))
            }
            None => format!("`--floor {floor}`"),
        };
        let worst = worst.map(|figure| {
            let (of, among) = (shortened(&figure.of, MOST_OF_A_NAME), count(held.len(), "figure"));
            format!("{} on {of}, the worst of {among}.", figure.show(figure.value))
        });
        Measure { subject: Some(floor.to_string()), phrases: phrases_of(floor), ..Measure::new(limit, worst) }
            .or_untested(
                &format!("The run has no figure for `--floor {floor}`."),
                "Check the floor's model, name and unit, and name its workload in `--workloads`.",
            )
    };
    result.plan.limits.floors.iter().map(measure).collect()
}

pub(super) fn baseline(result: &RunResult) -> Option<Measure> {
    let baseline = result.plan.baseline.as_ref()?;
    let marks = &result.plan.thresholds;
    let limit = format!(
        "Within {}%, or {}% for a CPU, of run {} of {}{} (`--baseline`).",
        marks.least_effect_pct,
        marks.cpu_least_effect_pct,
        baseline.ramp_run_id,
        baseline.run_at_utc,
        if baseline.simulated { ", which was simulated" } else { "" }
    );
    let tested = result.coverage.tested;
    let compared = (tested > 0 && result.complete && !result.plan.is_passive())
        .then(|| format!("Measured {}.", count(tested, "node")));
    Some(Measure::new(limit, compared).or_untested("No figure was held against the baseline.", WHOLE_RAMP))
}

pub(super) fn max_power(result: &RunResult) -> Option<Measure> {
    let limit = show_watts(result.plan.max_power_w?);
    let peak_w = result.power.as_ref().and_then(|power| power.peak_w);
    let peak = peak_w.map(|watts| format!("The peak was {}.", show_watts(watts)));
    Some(Measure::new(format!("At most {limit} for all nodes together (`--max-power`)."), peak).or_untested(
        "The fleet's power was not measured.",
        "Run `fleetramp power` on a node to see why its sensors give nothing.",
    ))
}

pub(super) fn script(result: &RunResult) -> Option<Measure> {
    result.plan.runs(WorkloadName::Script).then(|| {
        let is_of_it = |name: &String| name.starts_with(SCRIPT_PREFIX);
        let nodes = result.nodes.iter().filter(|node| node.figures.keys().any(is_of_it)).count();
        let limit = format!(
            "`--script` succeeds on each node, and is within {}% of the other nodes.",
            result.plan.thresholds.least_effect_pct
        );
        let how = "Run again with the same `--script`, on at least three nodes.";
        Measure::new(limit, (nodes > 0).then(|| format!("{} gave figures.", count(nodes, "node"))))
            .or_untested("The script gave no figure.", how)
            .lacks_if(nodes < result.coverage.tested.max(2), "Not every node's figures were compared.", how)
    })
}
