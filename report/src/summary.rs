//! `summary.txt`: `key=value` lines for shell scripts. What was not measured is `null`.

use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::inventory::DeviceKind;
use fleetramp_model::power::RunPower;
use fleetramp_model::result::{CulpritKind, RunResult, StepState};
use fleetramp_model::scorecard::{DeviceResult, NodeResult, Normalization};
use fleetramp_model::text::one_line;

use crate::soak;

const XID_OF_NVLINK: u32 = 74;

/// What the run's summary and a node's differ in.
struct Scope<'a> {
    status: Status,
    score: Option<f64>,
    normalization: Normalization,
    devices: Vec<&'a DeviceResult>,
    interconnect_status: &'static str,
    busbw: Option<f64>,
}

pub(crate) fn number(figure: Option<f64>, decimals: usize) -> String {
    figure.map_or("null".into(), |figure| format!("{figure:.decimals$}"))
}

pub fn render(result: &RunResult) -> String {
    let of_pairs =
        result.pairs.iter().map(|pair| pair.busbw_bytes_per_s).filter(|_| result.plan.locate.is_some());
    let busbw =
        result.steps.iter().map(|step| step.busbw_bytes_per_s).chain(of_pairs).flatten().reduce(f64::max);
    let steps = result.steps.iter().map(|step| match step.collective_efficiency_pct {
        _ if step.state == StepState::NotRun => Status::Inconclusive,
        Some(pct) if pct < result.plan.thresholds.knee_pct => Status::Warn,
        _ => Status::Pass,
    });
    let least = steps.fold(if busbw.is_some() { Status::Pass } else { Status::Inconclusive }, Status::max);
    let scope = Scope {
        status: result.overall_status,
        score: result.scalability_score,
        normalization: result.normalization_status,
        devices: result.devices.iter().collect(),
        interconnect_status: interconnect_status(result, &result.findings, least),
        busbw,
    };
    let [joules, peak] = [|power: &RunPower| power.joules, |power: &RunPower| power.peak_w]
        .map(|figure| number(result.power.as_ref().and_then(figure), 1));
    lines(result, &scope)
        + &format!("energy_j={joules}\npeak_power_w={peak}\n")
        + &soak::summary(result).map(|(key, value)| format!("{key}={value}\n")).concat()
        + &crate::sweep::View::of(result).map(crate::sweep::View::summary).unwrap_or_default()
}

pub(crate) fn of_node(
    run: &RunResult,
    node: &NodeResult,
    devices: &[&DeviceResult],
    findings: &[&Finding],
) -> String {
    let is_in_fleet_step = node
        .ramp_step
        .and_then(|step| run.steps.iter().find(|own| own.ramp_step == step))
        .is_some_and(|step| step.node_count > 1 && step.busbw_bytes_per_s.is_some());
    let is_measured = run.complete
        && (node.busbw_bytes_per_s.is_some()
            || is_in_fleet_step
            || run
                .pairs
                .iter()
                .any(|pair| pair.busbw_bytes_per_s.is_some() && pair.nodes.contains(&node.name)));
    let least = if is_measured { Status::Pass } else { Status::Inconclusive };
    let scope = Scope {
        status: node.status,
        score: node.scalability_score,
        normalization: node.normalization_status,
        devices: devices.to_vec(),
        interconnect_status: interconnect_status(run, findings.iter().copied(), least),
        busbw: node.busbw_bytes_per_s,
    };
    let of_device = |device: &&DeviceResult| {
        let (name, score) =
            (format!("{}_{}", device.kind, device.number()), number(device.scores.composite, 4));
        format!("{name}_status={}\n{name}_composite_score={score}\n", device.status)
    };
    lines(run, &scope) + &devices.iter().map(of_device).collect::<String>()
}

fn lines(result: &RunResult, scope: &Scope) -> String {
    let composite = scope.devices.iter().filter_map(|device| device.scores.composite).reduce(f64::max);
    let lines = [
        ("run_at_utc", one_line(&result.run_at_utc)),
        ("ramp_run_id", result.ramp_run_id.to_string()),
        (
            "benchmark_profile",
            if result.is_of_logs() { "imported".into() } else { result.plan.profile.to_string() },
        ),
        ("overall_status", scope.status.to_string()),
        ("scalability_score", number(scope.score, 1)),
        (
            "gpu_count",
            scope.devices.iter().filter(|device| device.kind == DeviceKind::Gpu).count().to_string(),
        ),
        ("normalization_status", scope.normalization.to_string()),
        ("best_composite_score", number(composite, 4)),
        ("interconnect_status", scope.interconnect_status.into()),
        ("interconnect_max_busbw_bytes_per_s", number(scope.busbw, 0)),
        ("interconnect_max_busbw_gbps", number(scope.busbw.map(|bytes| bytes / 1e9), 4)),
        ("simulated", result.simulated.to_string()),
    ];
    lines.iter().map(|(key, value)| format!("{key}={value}\n")).collect()
}

/// The worst of the findings, leaving out what concerns only compute.
fn interconnect_status<'a>(
    result: &RunResult,
    findings: impl IntoIterator<Item = &'a Finding>,
    least: Status,
) -> &'static str {
    if !result.plan.runs_collectives() || result.sweep.is_some() {
        return "not_requested";
    }
    let of_compute = |code| match code {
        Code::TrafficFailed | Code::NvlinkErrors => false,
        Code::NvlinkDown | Code::NvlinkFabric | Code::Sxid => false,
        Code::BelowPublished => !has_short_collective(result),
        Code::SoakLoss => !soak::has_fallen_traffic(result),
        Code::Xid if result.devices.iter().any(|device| device.xids.contains(&XID_OF_NVLINK)) => false,
        Code::SlowDevice
        | Code::SlowCopy
        | Code::BelowMinFlops
        | Code::SlowHostMemory
        | Code::SlowScript
        | Code::ScriptFailed
        | Code::BelowMinScore
        | Code::ScalingLoss
        | Code::NodeScalingLoss => true,
        Code::EccCorrected
        | Code::EccUncorrected
        | Code::RowRemapping
        | Code::ThermalThrottling
        | Code::PowerBrake => true,
        Code::HwSlowdown | Code::LowClock | Code::SramErrors | Code::WornMemory | Code::InforomCorrupt => {
            true
        }
        Code::LowPowerLimit | Code::ClockNotHeld | Code::PrecisionUnsupported => true,
        _ => {
            let mut culprits = result.culprits.iter().filter(|culprit| culprit.code == code).peekable();
            culprits.peek().is_some()
                && culprits.all(|culprit| culprit.kind == CulpritKind::Device && !culprit.in_traffic)
        }
    };
    findings
        .into_iter()
        .filter(|finding| !of_compute(finding.code))
        .map(|finding| finding.status)
        .fold(least, Status::max)
        .word()
}

/// Says whether traffic is among what was short of the published figures. A GPU's own shortfall is marked on it.
fn has_short_collective(result: &RunResult) -> bool {
    let is_marked = |device: &DeviceResult| device.degradation_reasons.contains(&Code::BelowPublished);
    result.culprits.iter().any(|culprit| culprit.code == Code::BelowPublished && culprit.in_traffic)
        || !result.devices.iter().any(is_marked)
}
