//! A wall clock that jumps during a run.

use fleetramp_model::result::RunResult;

use super::Nodes;

/// The stand-in GPUs' figures are fixed numbers, so any that the clock touched would differ.
#[test]
#[ignore = "needs the stand-in libraries"]
fn a_wall_clock_that_keeps_jumping_changes_no_figure() {
    let mut nodes = Nodes::with("");
    let library = nodes.0.compile("clock", "-shared -fPIC");
    let ramp = |nodes: &Nodes| {
        nodes.ramp("n1", "--profile prolog --duration 1s --size 64K --deadline 10m").wait().result(0)
    };
    let figures = |result: &RunResult| {
        let devices: Vec<_> = result
            .devices
            .iter()
            .map(|device| device.scores.compute.map(|score| format!("{score:.4e}")))
            .collect();
        (
            devices,
            result.steps[0].busbw_bytes_per_s.map(|busbw| format!("{busbw:.4e}")),
            result.overall_status,
            result.rounds,
        )
    };
    let steady = ramp(&nodes);
    nodes.0.prefix = vec!["env".into(), format!("LD_PRELOAD={}", library.display())];
    let began = std::time::Instant::now();
    let jumping = ramp(&nodes);
    assert_eq!(figures(&jumping), figures(&steady));
    let windows =
        jumping.devices.iter().map(|device| device.precisions[0].telemetry.as_ref().unwrap().duration_s);
    let mut times = jumping
        .timeline
        .iter()
        .map(|round| round.duration_s)
        .chain(windows)
        .chain(jumping.steps[0].start_skew_s);
    assert!(times.all(|seconds| (0.0..began.elapsed().as_secs_f64()).contains(&seconds)));

    let samples = nodes.0.read("run/telemetry/n1/gpu0.csv");
    assert_eq!(samples.lines().next().unwrap().rsplit(',').nth(6), Some("unix_time_s"));
    let labels: Vec<f64> =
        samples.lines().skip(1).map(|row| row.rsplit(',').nth(6).unwrap().parse().unwrap()).collect();
    let own = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    assert!(
        !labels.is_empty() && labels.iter().all(|label| (label - own).abs() > 3600.0),
        "the clock did not jump"
    );
}
