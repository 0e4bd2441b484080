//! Made-up sensor readings, as many as a real GPU's. They load a coordinator, and say nothing of any card.

use fleetramp_model::protocol::Assignment;
use fleetramp_model::telemetry::{Counter, Phase, PhaseTelemetry, Sample, Spread, Telemetry, Throttle};

/// Makes up the readings for each of the node's ranks.
pub(super) fn of(assignment: &Assignment) -> Vec<Telemetry> {
    let window = assignment.workload.properties().phase;
    let phase = |phase: Phase| {
        let (watts, celsius, mhz, busy) =
            if phase == Phase::Idle { (70, 35, 300, 0) } else { (700, 70, 1500, 100) };
        // A mean of real readings has all its digits.
        let spread = |value: u32| {
            let value = f64::from(value);
            Some(Spread {
                mean: value * (1.0 - fastrand::f64() / 100.0),
                p95: value,
                max: value,
                cv_pct: Some(fastrand::f64()),
            })
        };
        let samples = assignment.oversight.samples as usize / if phase.is_measured() { 1 } else { 4 };
        let sample = Sample {
            power_mw: Some(watts * 1000),
            temperature_c: Some(celsius),
            sm_clock_mhz: Some(mhz),
            ..Sample::default()
        };
        PhaseTelemetry {
            phase,
            duration_s: if phase.is_measured() {
                assignment.timing.window
            } else {
                assignment.timing.warm_up
            }
            .as_secs_f64(),
            power_w: spread(watts),
            temperature_c: spread(celsius),
            memory_temperature_c: spread(celsius),
            sm_clock_mhz: spread(mhz),
            memory_clock_mhz: spread(2000),
            utilization_pct: spread(busy),
            throttle_s: Throttle::ALL.iter().map(|&cause| (cause, 0.0)).collect(),
            errors: Default::default(),
            pcie_width: Some(16),
            pcie_generation: Some(5),
            samples: vec![sample; samples],
        }
    };
    let of_rank = |rank| Telemetry {
        rank,
        phases: [Phase::Idle, Phase::WarmUp, window, Phase::CoolDown].map(phase).into(),
        totals: Counter::ALL.iter().map(|&counter| (counter, 0)).collect(),
        power_limit_w: Some(700),
        ..Telemetry::default()
    };
    (assignment.first_rank..).take(assignment.slots.len()).map(of_rank).collect()
}
