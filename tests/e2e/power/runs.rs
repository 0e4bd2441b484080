//! Power in ramps and sweeps, from a made-up meter.

use std::time::Duration;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::result::StepState;

use super::{Repeating, in_memory, set};
use crate::harness::{Scratch, TOLERANT, finding};
use crate::processes::marked;

const METER: &str = "--sysfs sys --power hwmon --power-interval 20ms --slow-read 9s";
const TWO_WORKERS: &str = "--launch local --nodes a,b --only compute";

/// 100 W, and 50 W more for each rank that is running.
fn meter(scratch: &Scratch) -> Repeating {
    let (root, mark) = (in_memory(scratch), scratch.path("").display().to_string());
    set(&root.path().join("class/hwmon/hwmon0/name"), "power_meter");
    Repeating::every(Duration::from_millis(10), move || {
        let ranks = marked(mark.trim_end_matches('/'))
            .iter()
            .filter(|process| process.command.contains("fleetramp rank"))
            .count();
        set(&root.path().join("class/hwmon/hwmon0/power1_average"), (100 + 50 * ranks) * 1_000_000);
    })
}

#[test]
fn a_load_under_a_limit_stops_when_its_readings_do() {
    let scratch = Scratch::for_load();
    let meter = meter(&scratch);
    let ramp = scratch.start(&format!("ramp --json {METER} --only compute --duration 1h --max-power 9kW"));
    ramp.find(|process| process.is_live_rank());
    drop(meter);
    assert!(
        finding(&ramp.wait().result(3), Code::Interrupted).message.contains("--max-power cannot be kept")
    );
}

#[test]
fn without_a_sensor_reports_say_why_and_max_power_loads_nothing() {
    let scratch = Scratch::for_load();
    let flags =
        format!("--profile prolog --only compute --duration 50ms --sysfs sys --power cray,hwmon {TOLERANT}");
    let ended = scratch.run(&format!("ramp --out run {flags}"));
    assert!(
        ended.stdout.contains("Node power was not measured")
            && scratch.read("run/summary.txt").contains("energy_j=null")
    );
    assert!(scratch.read("run/report.md").contains("hwmon: no power meter"));
    let result = scratch.run(&format!("ramp --json --max-power 1MW {flags}")).result(3);
    assert!(
        result.rounds == 0
            && finding(&result, Code::Interrupted).message.contains("--max-power cannot be kept")
    );
    let result = scratch.run(&format!("ramp --json --sensor BLADE {flags}")).result(3);
    assert!(result.coverage.skipped[0].reason.contains("matches no sensor"));
}

#[test]
fn a_sweep_can_take_the_least_energy_as_its_objective() {
    let scratch = Scratch::for_load();
    let _meter = meter(&scratch);
    scratch.write_script("job", "sleep ${PAUSE:-0.5}; echo figure 1");
    let flags =
        "--script job --metric 'figure=figure (1)' --vary env:PAUSE=0.1 --objective energy --repeats 2";
    let result = scratch.run(&format!("sweep --json {flags} {METER}")).result(0);
    let sweep = result.sweep.as_ref().unwrap();
    let joules: Vec<_> =
        sweep.ranking.arms.iter().map(|arm| (arm.is_control, arm.metrics["energy_j"].mean)).collect();
    assert!(!joules[0].0 && joules[0].1 < joules[1].1 && result.overall_status <= Status::Warn, "{joules:?}");
}

mod quiet {
    use super::*;

    #[test]
    fn a_step_has_its_idle_loaded_and_delta_power_and_workers_that_share_a_machine_count_once() {
        let scratch = Scratch::for_load();
        let _meter = meter(&scratch);
        let mut ramp = scratch
            .start(&format!("ramp --json --out run --profile prolog {TWO_WORKERS} {METER} {TOLERANT}"));
        ramp.wait_for_line("step 1");
        assert_eq!(
            scratch.processes().iter().filter(|process| process.command.contains("power-sampler")).count(),
            1
        );
        let result = ramp.wait().result(0);
        let (step, power) = (&result.steps[0], result.steps[0].power.as_ref().unwrap());
        let near = |figure: Option<f64>, expected: f64| (figure.unwrap() / expected - 1.0).abs() < 0.1;
        let figures = [
            (power.loaded_w, 300.0),
            (power.delta_w, 200.0),
            (power.total_w, 300.0),
            (power.joules, 300.0),
            (power.flops_per_joule, step.compute_flops_per_s.unwrap() / 300.0),
        ];
        assert!(
            figures.iter().all(|&(figure, expected)| near(figure, expected)) && near(power.idle_w, 100.0),
            "{power:#?}"
        );
        assert_eq!((power.machines, result.power.unwrap().not_measured), (1, None));
        assert!(scratch.read("run/report.md").contains("meter | node |"));
        scratch.assert_no_process_is_left();
    }

    #[test]
    fn max_power_starts_no_step_that_would_pass_it_and_stops_one_that_does() {
        let scratch = Scratch::for_load();
        let _meter = meter(&scratch);
        let ramp = |flags: &str| scratch.run(&format!("ramp --json {METER} {TOLERANT} {flags}"));
        let result = ramp("--only compute --duration 500ms --max-power 175W").result(3);
        assert!(finding(&result, Code::MaxPower).message.contains("during step 2 of 2"));
        assert_eq!(
            result.steps.iter().map(|step| step.state).collect::<Vec<_>>(),
            [StepState::Measured, StepState::NotRun]
        );

        let result = ramp("--only compute --duration 1h --max-power 125W").result(1);
        assert!(
            finding(&result, Code::MaxPower).message.contains("drew about 150 W during step 1 of 2")
                && result.culprits.is_empty()
        );
        scratch.assert_no_process_is_left();
    }
}
