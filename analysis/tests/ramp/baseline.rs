//! A ramp against a baseline, and two ramps against each other.

use fleetramp_analysis::baseline;
use fleetramp_analysis::compare::compare;
use fleetramp_analysis::import::join;
use fleetramp_model::comparison::{Scope, Trend};
use fleetramp_model::finding::{Code, Status};
use fleetramp_model::inventory::DeviceKind;
use fleetramp_model::result::RunResult;
use fleetramp_model::round::Trial;
use fleetramp_model::workload::Collective;

use crate::cluster::*;

pub(crate) fn gpus(count: usize) -> Cluster {
    let mut cluster = Cluster::of(count);
    for node in &mut cluster.roster.nodes {
        for device in &mut node.devices {
            device.kind = DeviceKind::Gpu;
        }
        node.env =
            [("driver", "1"), ("gpu.count", "2")].map(|(key, value)| (key.into(), value.into())).into();
    }
    cluster
}

fn against_its_past(mut cluster: Cluster) -> Cluster {
    cluster.plan.baseline = Some(baseline::of(&cluster.run(|_, _| HEALTHY)).unwrap());
    cluster
}

fn slow_compute(trial: &Trial, speed: f64) -> End {
    End::Speed(if trial.workload.traffic().is_none() { speed } else { 1.0 })
}

fn set(cluster: &mut Cluster, nodes: std::ops::Range<usize>, key: &str, value: &str) {
    for node in &mut cluster.roster.nodes[nodes] {
        node.env.insert(key.into(), value.into());
    }
}

#[test]
fn a_baseline_has_only_the_healthy_nodes_figures() {
    let run = gpus(4).run(|_, trial| End::Speed(if has(trial, "n2") { 0.5 } else { 1.0 }));
    let class = &baseline::of(&run).unwrap().classes[0];
    let busbw = &class.traffic.as_ref().unwrap().busbw_bytes_per_s;
    assert_eq!((class.nodes, class.flops_per_s.values().next().unwrap().value), (3, FLOPS));
    assert_eq!(
        busbw.iter().map(|(nodes, own)| (*nodes, own.value)).collect::<Vec<_>>(),
        [(1, BUSBW), (2, BUSBW), (3, BUSBW)]
    );
}

#[test]
fn a_fleet_that_is_slow_all_over_fails_and_no_node_is_blamed() {
    let mut cluster = against_its_past(gpus(4));
    assert_eq!(cluster.run(|_, _| HEALTHY).overall_status, Status::Pass);
    for links in [false, true] {
        let result = cluster.run(|_, trial| {
            if links {
                End::Speed(if trial.nodes().count() > 1 { 0.8 } else { 1.0 })
            } else {
                slow_compute(trial, 0.8)
            }
        });
        assert_eq!((result.overall_status, culprits(&result)), (Status::Fail, vec![]));
        assert!(finding(&result, Code::BelowBaseline).message.contains("(80%)"));
    }
}

#[test]
fn a_shortfall_that_does_not_last_three_trials_is_none() {
    let (mut cluster, mut retests) = (against_its_past(gpus(1)), 0);
    let result = cluster.run(|round, trial| {
        retests += usize::from(round.label.contains("baseline") && computes_on(trial, "n1", 0));
        slow_compute(trial, if retests < 2 { 0.5 } else { 1.0 })
    });
    assert_eq!((result.overall_status, retests), (Status::Pass, 2));
}

#[test]
fn under_other_software_a_shortfall_warns_and_shows_the_difference() {
    let mut cluster = against_its_past(gpus(2));
    set(&mut cluster, 0..2, "driver", "2");
    let result = cluster.run(|_, trial| slow_compute(trial, 0.8));
    assert_eq!(result.overall_status, Status::Warn);
    assert!(finding(&result, Code::BelowBaseline).message.contains("driver 1 → 2"));
}

#[test]
fn a_node_that_lost_a_gpu_or_power_is_still_held_against_it() {
    let mut cluster = against_its_past(gpus(3));
    cluster.roster.nodes[2].devices.pop();
    set(&mut cluster, 2..3, "gpu.count", "1");
    set(&mut cluster, 2..3, "gpu.power_limit_w", "300");
    let result = cluster.run(|_, trial| slow_compute(trial, if has(trial, "n3") { 0.8 } else { 1.0 }));
    assert_eq!((culprits(&result), named(&result, Code::UnlikeBaseline)), (vec!["n3/gpu0"], "n3".into()));
    assert!(
        finding(&result, Code::UnlikeBaseline)
            .message
            .contains("gpu.count 2 → 1; gpu.power_limit_w none → 300")
    );
}

#[test]
fn a_baseline_of_another_model_is_never_taken_as_met_and_a_slow_cpu_only_warns() {
    let mut cluster = against_its_past(Cluster::of(1));
    assert_eq!(cluster.run(|_, trial| slow_compute(trial, 0.6)).overall_status, Status::Warn);
    assert_eq!(cluster.run(|_, trial| slow_compute(trial, 0.4)).overall_status, Status::Fail);
    cluster.plan.baseline.as_mut().unwrap().classes[0].model = "other".into();
    assert_eq!(cluster.run(|_, _| HEALTHY).overall_status, Status::Inconclusive);
}

fn worse(before: &RunResult, after: &RunResult) -> Vec<String> {
    let figures =
        compare(before, after, false).figures.into_iter().filter(|change| change.trend == Trend::Worse);
    figures.map(|change| format!("{} {:.0}", change.name, change.change_pct)).collect()
}

#[test]
fn a_comparison_marks_what_is_beyond_the_noise_and_opens_with_the_environment() {
    let mut cluster = gpus(8);
    let before = cluster.run(|_, _| HEALTHY);
    assert!(worse(&before, &cluster.run(|_, _| End::Speed(0.98))).is_empty());
    set(&mut cluster, 0..8, "driver", "2");
    // Eight nodes' mean shows what one node's figure cannot.
    let after = cluster.run(|_, trial| slow_compute(trial, 0.95));
    assert_eq!(worse(&before, &after), ["1 device -5", "2 devices -5", "4 nodes -5", "8 nodes -5"]);
    let found = compare(&before, &after, true);
    assert_eq!((found.overall_status, found.same_environment), (Status::Fail, Some(false)));
    assert_eq!(found.environment_changes[0].differences[0].to_string(), "driver 1 → 2");
    assert_eq!(compare(&after, &before, true).overall_status, Status::Pass);

    let one = compare(
        &before,
        &cluster.run(|_, trial| slow_compute(trial, if has(trial, "n5") { 0.7 } else { 1.0 })),
        false,
    );
    assert_eq!(one.statuses.iter().map(|change| change.name.as_str()).collect::<Vec<_>>(), ["the run", "n5"]);
    assert!(
        one.figures
            .iter()
            .all(|change| change.scope != Scope::Node
                || (change.trend == Trend::Worse) == (change.name == "n5"))
    );
}

#[test]
fn different_workloads_are_not_compared_and_a_failed_probe_leaves_the_environment_unknown() {
    let mut cluster = gpus(2);
    set(&mut cluster, 0..1, "gpu.vbios", "unknown");
    let before = cluster.run(|_, _| HEALTHY);
    assert_eq!(compare(&before, &before, true).same_environment, None);
    cluster.plan.collective = Collective::Broadcast;
    let found = compare(&before, &cluster.run(|_, _| HEALTHY), true);
    assert_eq!(
        (found.comparable, found.figures.len(), found.overall_status),
        (false, 0, Status::Inconclusive)
    );
}

#[test]
fn runs_of_one_id_become_one_ramp() {
    let run = |nodes: usize| {
        (
            nodes.to_string(),
            gpus(nodes).run(|_, trial| End::Speed(if trial.nodes().count() == 8 { 0.75 } else { 1.0 })),
        )
    };
    let marks = gpus(1).plan;
    let result = join(vec![run(8), run(1), run(2), run(4), run(4)], &marks).unwrap();
    assert_eq!(result.steps.iter().map(|step| step.device_count).collect::<Vec<_>>(), [1, 2, 4, 8, 16]);
    assert_eq!((result.knee_step, result.overall_status, result.imported.len()), (Some(5), Status::Warn, 4));
    assert_near(result.scalability_score, 75.0);
    let mut stranger = run(2);
    stranger.1.ramp_run_id = "other".parse().unwrap();
    assert!(join(vec![stranger, run(4)], &marks).unwrap_err().to_string().contains("the same --ramp-run-id"));
}

#[test]
fn require_leaves_nodes_out_and_expect_fails_them() {
    let mut cluster = gpus(3);
    for node in &mut cluster.roster.nodes[..2] {
        node.gpus = vec![Default::default(); 2];
    }
    cluster.plan.require = "count=2".parse().ok();
    let result = cluster.run(|_, trial| if has(trial, "n3") { panic!("n3 was loaded") } else { HEALTHY });
    assert_eq!((result.overall_status, result.coverage.tested), (Status::Pass, 2));
    assert_eq!(result.coverage.skipped[0].reason, "it does not meet --require (count=2: it has 0)");

    cluster.plan.expect = cluster.plan.require.take();
    let result = cluster.run(|_, _| HEALTHY);
    assert_eq!(
        (result.overall_status, culprits(&result), result.healthy_nodes.as_str()),
        (Status::Fail, vec!["n3"], "n[1-2]")
    );

    cluster.plan.require = "count=9".parse().ok();
    assert_eq!(cluster.run(|_, _| HEALTHY).overall_status, Status::Inconclusive);
}

#[test]
fn a_step_of_one_node_more_or_less_is_still_judged_and_one_that_is_not_is_no_pass() {
    let slow_at = |nodes| {
        move |_: &_, trial: &Trial| End::Speed(if trial.nodes().count() == nodes { 0.5 } else { 1.0 })
    };
    let (mut eight, before) = (gpus(8), gpus(8).run(|_, _| HEALTHY));
    assert_eq!(compare(&before, &gpus(7).run(slow_at(7)), true).overall_status, Status::Fail);
    assert_eq!(compare(&before, &gpus(4).run(|_, _| HEALTHY), true).overall_status, Status::Inconclusive);

    eight.plan.baseline = against_its_past(gpus(7)).plan.baseline;
    assert_eq!(finding(&eight.run(slow_at(8)), Code::BelowBaseline).status, Status::Fail);
    eight.plan.collective = Collective::Broadcast;
    assert_eq!(finding(&eight.run(|_, _| HEALTHY), Code::LimitUnchecked).status, Status::Warn);
}

#[test]
fn software_that_a_figure_does_not_depend_on_excuses_nothing() {
    let mut cluster = against_its_past(gpus(1));
    set(&mut cluster, 0..1, "env:NCCL_ALGO", "Tree");
    set(&mut cluster, 0..1, "mpi", "other");
    assert_eq!(cluster.run(|_, trial| slow_compute(trial, 0.8)).overall_status, Status::Fail);
}

#[test]
fn a_comparison_gives_traffic_that_the_cpus_limit_the_margin_that_the_ramp_gives_it() {
    // The made-up nodes send 1 GB/s, which fills a link of 8 Gbit/s and is 40% of one of 20 Gbit/s.
    for (rate_bits_per_s, expected) in [(8e9, Status::Warn), (20e9, Status::Pass)] {
        let mut cluster = Cluster::of(4);
        for node in &mut cluster.roster.nodes {
            node.rails[0].rate_bits_per_s = Some(rate_bits_per_s as u64);
        }
        let before = cluster.run(|_, _| HEALTHY);
        let after = cluster.run(|_, trial| End::Speed(if trial.nodes().count() > 1 { 0.85 } else { 1.0 }));
        assert_eq!(compare(&before, &after, false).overall_status, expected, "at {rate_bits_per_s}");
    }
}

#[test]
fn cpu_nodes_in_the_fleet_do_not_widen_the_margin_of_its_gpus() {
    let mut cluster = gpus(4);
    for device in cluster.roster.nodes[2..].iter_mut().flat_map(|node| &mut node.devices) {
        device.kind = DeviceKind::Cpu;
    }
    let (before, after) = (cluster.run(|_, _| HEALTHY), cluster.run(|_, trial| slow_compute(trial, 0.85)));
    let of_nodes: Vec<_> =
        worse(&before, &after).into_iter().filter(|change| change.starts_with('n')).collect();
    assert_eq!(of_nodes, ["n1 -15", "n2 -15"]);
}

#[test]
fn the_slowest_of_several_joined_runs_at_the_last_size_has_to_meet_the_limit() {
    let run = |seed: u64, speed: f64| {
        let mut cluster = gpus(4);
        cluster.plan.seed = seed;
        (
            seed.to_string(),
            cluster.run(|_, trial| End::Speed(if trial.nodes().count() == 4 { speed } else { 1.0 })),
        )
    };
    for (limit, expected) in [(0.96, Status::Fail), (0.94, Status::Pass)] {
        let mut limits = gpus(1).plan;
        limits.limits.min_busbw_bytes_per_s = Some(limit * BUSBW);
        let joined = join(vec![run(1, 1.0), run(2, 0.95), run(3, 1.0)], &limits).unwrap();
        assert_eq!(joined.overall_status, expected, "under a limit of {limit}");
    }
}
