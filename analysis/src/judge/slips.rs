//! Limits that were probably written in the wrong unit, such as `--min-score 0.9`, and so check nothing.
//!
//! A limit keeps the meaning that it was written with, since a script may have chosen a token one on purpose.
//! Each message says what that meaning is, and how to write the likely one.

use fleetramp_model::baseline::Baseline;
use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::metric;
use fleetramp_model::plan::{Plan, Thresholds};
use fleetramp_model::result::RunResult;
use fleetramp_model::sweep::{Goal, SweepPlan};
use fleetramp_model::units::{show_bandwidth, show_flops, show_watts};

/// No device computes as slowly as this.
const LEAST_FLOPS_PER_S: f64 = 1e6;
/// A rate under this was written with no prefix, and no link is so slow.
const LEAST_BYTES_PER_S: f64 = 1e3;
/// No node draws as much as this.
const MOST_WATTS_OF_A_NODE: f64 = 2e5;
/// No message takes as long as this on a fabric that works.
const MOST_LATENCY_S: f64 = 1.0;
/// A limit this many times under every figure of the run is probably short of one prefix, as with M for G.
const FAR_UNDER: f64 = 300.0;

pub(crate) fn is_far_under(smaller: f64, larger: f64) -> bool {
    smaller > 0.0 && larger > FAR_UNDER * smaller
}

/// Returns a sentence for each limit that the plan alone shows to be implausible. A limit of zero is taken to
/// be switched off on purpose.
pub fn in_plan(plan: &Plan) -> Vec<String> {
    let mut slips = Vec::from_iter(score_as_a_fraction(plan));
    let Thresholds { knee_pct, least_effect_pct, cpu_least_effect_pct, ceiling_pct } = plan.thresholds;
    for (flag, pct) in [("--knee", knee_pct), ("--ceiling-share", ceiling_pct)] {
        slips.extend(as_a_fraction(flag, pct, "which nothing will miss"));
    }
    for (flag, pct) in [("--least-effect", least_effect_pct), ("--cpu-least-effect", cpu_least_effect_pct)] {
        slips
            .extend(as_a_fraction(flag, pct, "which is within a healthy part's noise").filter(|_| pct < 1.0));
    }
    for (precision, &limit) in &plan.limits.min_flops_per_s {
        if limit > 0.0 && limit < LEAST_FLOPS_PER_S {
            slips.push(format!(
                "--min-flops {precision}={limit} means {limit} FLOP/s, which nothing will miss. Write \
                 {precision}={limit}T for TFLOP/s, or {precision}={limit}G for GFLOP/s."
            ));
        }
    }
    if let Some(limit) =
        plan.limits.min_busbw_bytes_per_s.filter(|&limit| limit > 0.0 && limit < LEAST_BYTES_PER_S)
    {
        slips.push(format!(
            "--min-busbw means {limit} bytes a second, which nothing will miss. Write {limit}GB/s for GB/s."
        ));
    }
    if let Some(watts) =
        plan.max_power_w.filter(|&watts| watts > MOST_WATTS_OF_A_NODE * plan.nodes.len() as f64)
    {
        slips.push(format!(
            "--max-power is {}, which these nodes cannot draw. Did you mean {}?",
            show_watts(watts),
            show_watts(watts / 1e3)
        ));
    }
    for (flag, spec) in [("--require", &plan.require), ("--expect", &plan.expect)] {
        slips.extend(spec.iter().flat_map(|spec| spec.likely_slips()).map(|slip| format!("{flag} {slip}")));
    }
    slips.extend(plan.baseline.iter().flat_map(in_baseline));
    slips.extend(plan.sweep.iter().flat_map(in_constraints));
    slips
}

fn score_as_a_fraction(plan: &Plan) -> Option<String> {
    as_a_fraction("--min-score", plan.limits.min_score_pct?, "which nothing will miss")
}

fn as_a_fraction(flag: &str, pct: f64, consequence: &str) -> Option<String> {
    let meant = (pct * 1e6).round() / 1e4;
    (pct > 0.0 && pct <= 1.0).then(|| {
        format!("{flag} {pct} means {pct}%, {consequence}. It is in percent, so write {meant} for {meant}%.")
    })
}

/// A baseline's figures are bare numbers, and its file may be edited.
fn in_baseline(baseline: &Baseline) -> Vec<String> {
    let mut slips = Vec::new();
    for class in &baseline.classes {
        for (precision, expected) in class.flops_per_s.iter().filter(|(_, own)| own.value < LEAST_FLOPS_PER_S)
        {
            let value = expected.value;
            slips.push(format!(
                "The baseline's {precision} of {} is {value} FLOP/s, which nothing will miss. Write {value}e12 \
                 for TFLOP/s.",
                class.model
            ));
        }
        let mut busbws = class.traffic.iter().flat_map(|traffic| traffic.busbw_bytes_per_s.values());
        if let Some(value) = busbws.find(|own| own.value < LEAST_BYTES_PER_S).map(|own| own.value) {
            slips.push(format!(
                "A busbw in the baseline of {} is {value} bytes a second, which nothing will miss. Write \
                 {value}e9 for GB/s.",
                class.model
            ));
        }
    }
    slips
}

/// Only our own metrics have known units, so a script's are left alone.
fn in_constraints(sweep: &SweepPlan) -> Vec<String> {
    let known = if sweep.script.is_some() { Vec::new() } else { sweep.pattern_metrics() };
    let mut slips = Vec::new();
    for constraint in &sweep.constraints {
        let (given, limit) = (&constraint.metric, constraint.limit);
        let Some(name) = metric::resolve(given, known.iter().map(String::as_str)) else { continue };
        let is_a_rate = name.ends_with("bytes_per_s");
        match constraint.goal {
            Goal::Max if is_a_rate && limit > 0.0 && limit < LEAST_BYTES_PER_S => slips.push(format!(
                "--constraint {given}>={limit} means {limit} bytes a second, which no arm will miss. Write \
                 {limit}GB/s for GB/s."
            )),
            Goal::Min if !is_a_rate && name.ends_with("_s") && limit >= MOST_LATENCY_S => slips.push(format!(
                "--constraint {given}<={limit} means {limit} seconds, which no arm will miss. Write {limit}ms \
                 or {limit}us."
            )),
            Goal::Max | Goal::Min => {}
        }
    }
    slips
}

/// Returns a finding for each implausible limit. It is information, unless the run misses the score that was
/// surely meant.
pub(crate) fn findings(result: &RunResult) -> Vec<Finding> {
    let plan = &result.plan;
    let misses_meant_score = plan
        .limits
        .min_score_pct
        .zip(result.scalability_score)
        .is_some_and(|(limit, score)| score < 100.0 * limit);
    let warning = score_as_a_fraction(plan).filter(|_| misses_meant_score);
    let finding = |message: String| {
        let status = if warning.as_ref() == Some(&message) { Status::Warn } else { Status::Pass };
        Finding::new(status, Code::LimitImplausible, &message, Vec::new())
    };
    in_plan(plan).into_iter().chain(far_under_the_figures(result)).map(finding).collect()
}

/// Finds the limits that are plausible for some hardware, but not for this.
fn far_under_the_figures(result: &RunResult) -> Vec<String> {
    let mut slips = Vec::new();
    let mut check = |flag: &str, limit: f64, lowest: Option<f64>, show: fn(f64) -> String| {
        if let Some(lowest) = lowest.filter(|&lowest| lowest > FAR_UNDER * limit) {
            let (given, lowest, meant) = (show(limit), show(lowest), show(1e3 * limit));
            slips
                .push(format!("{flag} is {given}, and the lowest figure is {lowest}. Did you mean {meant}?"));
        }
    };
    let limits = &result.plan.limits;
    if let Some(limit) = limits.min_busbw_bytes_per_s.filter(|&limit| limit >= LEAST_BYTES_PER_S) {
        let lowest = result.steps.iter().filter_map(|step| step.busbw_bytes_per_s).reduce(f64::min);
        check("--min-busbw", limit, lowest, show_bandwidth);
    }
    for (precision, &limit) in limits.min_flops_per_s.iter().filter(|(_, limit)| **limit >= LEAST_FLOPS_PER_S)
    {
        let figures = result.devices.iter().filter_map(|device| device.loaded_flops_per_s.get(precision));
        check(&format!("--min-flops {precision}"), limit, figures.copied().reduce(f64::min), show_flops);
    }
    slips
}
