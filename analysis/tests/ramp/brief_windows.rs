//! Which rounds of `standard` are brief, and when they get more time.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetramp_analysis::simulation::{Shape, SimulatedFleet};
use fleetramp_analysis::strategy::RunInfo;
use fleetramp_model::finding::{Code, Status};
use fleetramp_model::outcome::FaultKind;
use fleetramp_model::plan::{Plan, Profile};
use fleetramp_model::result::StepState;
use fleetramp_model::telemetry::{Phase, PhaseTelemetry, Telemetry, Throttle};
use fleetramp_model::workload::Precision;

use crate::cluster::*;

fn standard(nodes: usize) -> Cluster {
    Cluster::of_servers(nodes, Profile::Standard)
}

#[test]
fn standard_is_planned_at_35_minutes_or_less_on_256_servers_and_45_on_1024() {
    for (nodes, minutes) in [(256, 35), (1024, 45)] {
        let estimate = standard(nodes).dry_run();
        assert!(estimate <= Duration::from_secs(60 * minutes), "{nodes} nodes: {estimate:?}");
    }
}

#[test]
fn the_last_step_of_each_stage_heats_the_gpus_and_has_every_precision() {
    let mut cluster = standard(8);
    let result = cluster.run(|_, _| HEALTHY);
    assert_eq!(result.overall_status, Status::Pass, "{:#?}", result.findings);
    assert_eq!(cluster.windows_s("on 8 devices"), [60, 1, 1, 1, 1, 1, 1, 60]);
    assert_eq!(cluster.windows_s("on 8 nodes"), [60, 60]);
    assert_eq!([cluster.windows_s("on 4 devices"), cluster.windows_s("on 4 nodes")], [[1, 1]; 2]);
    assert_eq!(cluster.windows_s("bf16, each device alone"), [10; 8]);
    let device = &result.devices[63];
    for figures in [&device.solo_flops_per_s, &device.loaded_flops_per_s, &device.in_fleet_flops_per_s] {
        assert_eq!(figures.len(), Precision::ALL.len());
    }
}

#[test]
fn a_plan_without_brief_windows_and_a_precision_that_is_named_run_in_every_step() {
    let mut cluster = standard(8);
    cluster.plan.precisions = vec![Precision::Bf16, Precision::Fp64];
    cluster.run(|_, _| HEALTHY);
    assert_eq!(cluster.windows_s("fp64 on 4 nodes"), [1]);
    assert_eq!([cluster.windows_s("fp64 on 8 devices"), cluster.windows_s("fp64 on 8 nodes")], [[60]; 2]);

    let mut cluster = standard(8);
    cluster.plan.phases.brief = Duration::ZERO;
    cluster.run(|_, _| HEALTHY);
    assert_eq!(cluster.windows_s("on 4 nodes"), [60; 8]);
}

#[test]
fn a_step_that_has_all_the_nodes_that_are_left_gets_the_whole_window() {
    let mut cluster = standard(5);
    let result = cluster.run(|_, trial| End::Speed(if computes_on(trial, "n2", 0) { 0.5 } else { 1.0 }));
    assert_eq!((culprits(&result), cluster.windows_s("all_reduce on 4 nodes")), (vec!["n2/gpu0"], vec![60]));
    assert!(result.scalability_score.is_some());
}

#[test]
fn one_unsteady_gpu_has_its_round_run_again_for_longer_but_only_once() {
    for (cv_pct, windows_s) in [(3.0, &[1][..]), (5.0, &[1, 10])] {
        let mut cluster = standard(8);
        let result =
            cluster.run(|_, trial| if computes_on(trial, "n3", 1) { End::Varying(cv_pct) } else { HEALTHY });
        assert_eq!(
            (&cluster.windows_s("bf16 on 4 nodes")[..], result.overall_status),
            (windows_s, Status::Pass)
        );
        assert_eq!(cluster.windows_s("bf16 on 8 nodes"), [60]);
    }
}

#[test]
fn a_hang_in_an_unsteady_round_is_retested_and_not_replaced_by_a_longer_try() {
    let mut cluster = standard(8);
    let result = cluster.run(|round, trial| match round.label.contains("bf16 on 4 nodes") {
        true if computes_on(trial, "n2", 0) => End::All(FaultKind::Hung),
        true => End::Varying(20.0),
        false => HEALTHY,
    });
    assert!(cluster.windows_s("for longer").is_empty() && !cluster.windows_s("retesting").is_empty());
    assert_ne!(result.overall_status, Status::Pass);
}

#[test]
fn a_suspect_of_a_brief_window_is_retested_for_longer_and_one_of_a_hot_step_for_as_long() {
    for (step, window_s) in [("bf16 on 4 nodes", 10), ("fp8 on 8 devices", 60)] {
        let (mut cluster, mut has_begun) = (standard(8), false);
        let result = cluster.run(|round, trial| {
            has_begun |= round.label.contains(step);
            End::Speed(if has_begun && computes_on(trial, "n3", 1) { 0.7 } else { 1.0 })
        });
        assert_eq!((culprits(&result), cluster.windows_s("retesting")[0]), (vec!["n3/gpu1"], window_s));
    }
}

#[test]
fn a_suspect_that_is_only_just_slow_gets_the_hot_window_only_if_its_node_has_faded() {
    for (step, end, window_s) in [
        ("fp8 on 8 devices", End::Speed(0.9), 1),
        ("bf16 on 8 devices", End::Speed(0.9), 10),
        ("bf16 on 8 devices", End::Faded(0.9), 60),
    ] {
        let mut cluster = standard(8);
        cluster.run(
            |round, trial| {
                if round.label.contains(step) && computes_on(trial, "n3", 1) { end } else { HEALTHY }
            },
        );
        assert_eq!(cluster.windows_s("retesting"), [window_s], "{step}");
    }
}

#[test]
fn suspects_in_different_precisions_share_one_retest_in_which_each_node_runs_one_precision() {
    let suspects = [("fp16 on 8 devices", "n6"), ("fp8 on 8 devices", "n7"), ("int8 on 8 devices", "n8")];
    let mut cluster = standard(8);
    let result = cluster.run(|round, trial| {
        let is_slow = |(step, node)| round.label.contains(step) && computes_on(trial, node, 1);
        End::Speed(if suspects.into_iter().any(is_slow) { 0.9 } else { 1.0 })
    });
    assert_eq!((result.overall_status, cluster.windows_s("retesting")), (Status::Pass, vec![1]));

    let retest = cluster.rounds.iter().find(|round| round.label.contains("retesting")).unwrap();
    let mut loads: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for trial in &retest.trials {
        loads.entry(trial.ranks[0].node.as_str()).or_default().extend(trial.workload.precision());
    }
    for (suspect, precision) in [("n6", Precision::Fp16), ("n7", Precision::Fp8), ("n8", Precision::Int8)] {
        assert_eq!(loads[suspect], [precision; 8]);
        assert_eq!(loads.values().filter(|own| **own == [precision; 8]).count(), 2, "it has one control");
    }
    assert_eq!(loads.len(), 6);
}

#[test]
fn a_node_that_overheats_is_no_control_that_clears_a_gpu_which_is_slow_in_another_precision() {
    for hot in ["n1", "n2"] {
        let result = standard(8).run(|round, trial| {
            let is_at_full_load = round.label.contains("on 8 devices") || round.label.contains("retesting");
            let is_hot =
                has(trial, hot) && round.timing.window.as_secs() == 60 && !trial.workload.is_collective();
            let is_bad = computes_on(trial, "n6", 1) && trial.workload.precision() == Some(Precision::Fp8);
            End::Speed(if is_at_full_load && (is_hot || is_bad) { 0.7 } else { 1.0 })
        });
        assert!(culprits(&result).contains(&"n6/gpu1"), "{hot}: {:?}", culprits(&result));
    }
}

#[test]
fn a_node_with_a_bad_gpu_is_no_control_for_another_nodes_collective() {
    for (bad, gpu) in [("n1", "n1/gpu1"), ("n2", "n2/gpu1")] {
        let mut has_begun = false;
        let result = standard(8).run(|round, trial| {
            has_begun |= round.label.contains("on 8 devices");
            let is_n5_alone =
                trial.workload.is_collective() && trial.nodes().all(|node| node.as_str() == "n5");
            let is_bad_gpu =
                computes_on(trial, bad, 1) && trial.workload.precision() == Some(Precision::Bf16);
            End::Speed(if has_begun && (is_n5_alone || is_bad_gpu) { 0.7 } else { 1.0 })
        });
        assert_eq!(culprits(&result), [gpu, "n5"]);
    }
}

#[test]
fn each_rail_has_the_whole_window_across_leaves_and_only_the_repeat_on_all_rails_is_shorter() {
    let mut cluster = standard(8);
    cluster.run(|_, _| HEALTHY);
    assert_eq!(cluster.windows_s("pairs across leaves on each rail"), [60]);
    assert_eq!(cluster.windows_s("across leaves on all rails as one"), [10]);

    cluster.plan.phases.brief = Duration::ZERO;
    cluster.run(|_, _| HEALTHY);
    assert_eq!(cluster.windows_s("across leaves on all rails as one"), [60]);
}

#[test]
fn a_loss_at_full_load_in_a_further_precision_lowers_the_score() {
    for (max_parallel, windows_s) in [(None, &[][..]), (Some(4), &[1])] {
        let mut cluster = standard(8);
        cluster.plan.max_parallel = max_parallel;
        let is_at_full_load = |label: &str| label.contains("fp64 on 8");
        let result =
            cluster.run(|round, _| End::Speed(if is_at_full_load(&round.label) { 0.7 } else { 1.0 }));
        assert_near(result.scalability_score, 70.0);
        assert_eq!(cluster.windows_s("fp64 on 8 nodes"), windows_s);
    }
}

#[test]
fn a_link_that_stalls_has_its_brief_step_run_again() {
    let shape = Shape { nodes: 8, devices: 2, rails: 1, ..Shape::standard() };
    let fleet = SimulatedFleet::new(shape, 1, &["rail:sim2/0:30%@stall".parse().unwrap()]).unwrap();
    let plan = Plan { keep_failed: true, ..Plan::new(Profile::Standard, fleet.names.clone(), 1) };
    let result = fleet.simulate(plan, fleet.topology(), &RunInfo::new("run".parse().unwrap(), String::new()));
    assert!(result.timeline.iter().any(|round| round.label.ends_with("(all_reduce on 4 nodes), for longer")));
}

#[test]
fn under_a_power_limit_no_window_is_too_brief_for_a_slow_sensor() {
    let mut cluster = standard(8);
    cluster.plan.max_power_w = Some(1e6);
    cluster.run(|_, _| HEALTHY);
    assert_eq!(cluster.windows_s("on 4 nodes"), [10, 10]);
}

#[test]
fn the_power_rises_as_fast_with_one_gpu_of_each_node_as_with_all() {
    let mut cluster = standard(80);
    cluster.run(|_, _| HEALTHY);
    let stagger =
        |words| cluster.rounds.iter().find(|round| round.label.contains(words)).unwrap().stagger.as_millis();
    assert_eq!(["each device alone", "bf16 on 4 devices", "bf16 on 8 devices"].map(stagger), [100, 400, 800]);
}

#[test]
fn a_last_step_that_loses_a_node_runs_again_in_full_although_a_brief_one_had_the_same_nodes() {
    let mut cluster = standard(5);
    let result = cluster.run(|round, trial| {
        if round.label.contains("all_reduce on 5 nodes") && has(trial, "n5") {
            End::Lost("n5")
        } else {
            HEALTHY
        }
    });
    assert_eq!(cluster.windows_s("all_reduce on 4 nodes"), [1, 60]);
    assert_eq!(result.steps.last().unwrap().state, StepState::Measured);
}

#[test]
fn a_lapse_in_an_unsteady_round_is_retested_and_not_replaced_by_a_longer_try() {
    let mut cluster = standard(8);
    let result = cluster.run(|round, trial| match round.label.contains("bf16 on 4 nodes") {
        true if computes_on(trial, "n2", 0) => End::Speed(0.6),
        true => End::Varying(20.0),
        false => HEALTHY,
    });
    assert!(cluster.windows_s("for longer").is_empty());
    assert_eq!(result.suspects[0].name, "n2/gpu0");
}

#[test]
fn one_reading_of_the_power_brake_only_warns_in_a_brief_window_and_a_whole_second_fails() {
    fn braked(seconds: f64) -> Telemetry {
        let window = PhaseTelemetry {
            phase: Phase::Steady,
            duration_s: 1.0,
            power_w: None,
            temperature_c: None,
            memory_temperature_c: None,
            sm_clock_mhz: None,
            memory_clock_mhz: None,
            utilization_pct: None,
            throttle_s: [(Throttle::HwPowerBrake, seconds)].into(),
            errors: Default::default(),
            pcie_width: None,
            pcie_generation: None,
            samples: Vec::new(),
        };
        Telemetry { phases: vec![window], ..Telemetry::default() }
    }
    let readings: [fn() -> Telemetry; 2] = [|| braked(0.1), || braked(1.0)];
    let statuses = readings.map(|readings| {
        let result = standard(2).run(|round, trial| {
            if round.label.contains("fp8 on 8") && computes_on(trial, "n2", 0) {
                End::Reads(readings)
            } else {
                HEALTHY
            }
        });
        finding(&result, Code::PowerBrake).status
    });
    assert_eq!(statuses, [Status::Warn, Status::Fail]);
}
