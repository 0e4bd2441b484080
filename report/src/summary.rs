//! `summary.txt`: `key=value` lines for shell scripts. What was not measured is `null`.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::inventory::DeviceKind;
use fleetramp_model::result::{CulpritKind, RunResult, StepState};
use fleetramp_model::text::one_line;

pub fn render(result: &RunResult) -> String {
    let number =
        |figure: Option<f64>, decimals| figure.map_or("null".into(), |figure| format!("{figure:.decimals$}"));
    let composite = result.devices.iter().filter_map(|device| device.scores.composite).reduce(f64::max);
    let busbw = result.steps.iter().filter_map(|step| step.busbw_bytes_per_s).reduce(f64::max);
    let lines = [
        ("run_at_utc", one_line(&result.run_at_utc)),
        ("ramp_run_id", result.ramp_run_id.to_string()),
        ("benchmark_profile", result.plan.profile.to_string()),
        ("overall_status", result.overall_status.to_string()),
        ("scalability_score", number(result.scalability_score, 1)),
        (
            "gpu_count",
            result.devices.iter().filter(|device| device.kind == DeviceKind::Gpu).count().to_string(),
        ),
        ("normalization_status", "not_requested".into()),
        ("best_composite_score", number(composite, 4)),
        ("interconnect_status", interconnect_status(result).into()),
        ("interconnect_max_busbw_bytes_per_s", number(busbw, 0)),
        ("interconnect_max_busbw_gbps", number(busbw.map(|bytes| bytes / 1e9), 4)),
        ("simulated", result.simulated.to_string()),
    ];
    lines.iter().map(|(key, value)| format!("{key}={value}\n")).collect()
}

/// The run's status, leaving out what concerns only compute.
fn interconnect_status(result: &RunResult) -> &'static str {
    if !result.plan.runs_collectives() {
        return "not_requested";
    }
    let of_compute = |code| {
        let mut culprits = result.culprits.iter().filter(|culprit| culprit.code == code).peekable();
        matches!(
            code,
            Code::SlowDevice
                | Code::BelowMinFlops
                | Code::BelowMinScore
                | Code::ScalingLoss
                | Code::NodeScalingLoss
        ) || (culprits.peek().is_some() && culprits.all(|culprit| culprit.kind == CulpritKind::Device))
    };
    let findings =
        result.findings.iter().filter(|finding| !of_compute(finding.code)).map(|finding| finding.status);
    let knee_pct = result.plan.thresholds.knee_pct;
    let steps = result.steps.iter().map(|step| match step.collective_efficiency_pct {
        _ if step.state == StepState::NotRun => Status::Inconclusive,
        Some(pct) if pct < knee_pct => Status::Warn,
        _ => Status::Pass,
    });
    let measured = result.steps.iter().any(|step| step.busbw_bytes_per_s.is_some());
    let least = if measured { Status::Pass } else { Status::Inconclusive };
    findings.chain(steps).fold(least, Status::max).word()
}
