//! A GPU's copy rates are judged, retested and compared as its compute is.

use fleetramp_analysis::compare::compare;
use fleetramp_model::comparison::Trend;
use fleetramp_model::finding::{Code, Status};
use fleetramp_model::gpu::Gpu;
use fleetramp_model::outcome::FaultKind;
use fleetramp_model::plan::{Level, Profile};
use fleetramp_model::result::RunResult;
use fleetramp_model::timeline::Verdict;

use crate::baseline::gpus;
use crate::cluster::*;

const WELL: End = End::Copies { memory: 1.0, from_host: 1.0 };

/// Runs four nodes, on which n2/gpu1 ends each of its compute trials as `end` says.
fn with_one_gpu(mut end: impl FnMut() -> End) -> RunResult {
    gpus(4).run(|_, trial| if computes_on(trial, "n2", 1) { end() } else { WELL })
}

#[test]
fn slow_memory_fails_its_gpu_after_retests_although_compute_is_at_full_speed() {
    let result = with_one_gpu(|| End::Copies { memory: 0.8, from_host: 1.0 });
    assert_eq!((culprits(&result), result.overall_status), (vec!["n2/gpu1"], Status::Fail));
    assert_eq!(
        finding(&result, Code::SlowDevice).message,
        "n2/gpu1 was slow in 2 of 2 retests: memory bandwidth of 2.40 TB/s against its peers' 3.00 TB/s \
         (80%)."
    );
    assert_eq!(
        (result.suspects[0].metric.as_str(), result.suspects[0].verdict),
        ("memory_bytes_per_s", Verdict::Confirmed)
    );
}

#[test]
fn one_slow_copy_is_cleared_and_a_shortfall_well_inside_the_margin_is_no_suspect() {
    let mut shares = [0.5].into_iter();
    let once = with_one_gpu(|| End::Copies { memory: shares.next().unwrap_or(1.0), from_host: 1.0 });
    assert_eq!((once.overall_status, named(&once, Code::SuspectCleared)), (Status::Pass, "n2".into()));

    let slightly = with_one_gpu(|| End::Copies { memory: 0.95, from_host: 0.8 });
    assert_eq!((slightly.overall_status, slightly.suspects.len()), (Status::Pass, 0));
}

#[test]
fn a_slow_link_to_the_host_only_warns_and_is_not_retested() {
    let result = with_one_gpu(|| End::Copies { memory: 1.0, from_host: 0.5 });
    assert_eq!((result.overall_status, result.culprits.len(), result.suspects.len()), (Status::Warn, 0, 0));
    assert_eq!(
        finding(&result, Code::SlowCopy).message,
        "n2/gpu1 has a host-to-device bandwidth of 25.0 GB/s at best, against its peers' 50.0 GB/s."
    );
}

#[test]
fn a_check_whose_gpus_copy_at_once_only_notes_a_slow_link_to_the_host() {
    let mut cluster = gpus(1);
    (cluster.plan.profile, cluster.plan.check) = (Profile::Prolog, Some(Level::Active));
    let shared = End::Copies { memory: 1.0, from_host: 0.5 };
    let result = cluster.run(|_, trial| if computes_on(trial, "n1", 1) { shared } else { WELL });
    assert_eq!(
        (result.overall_status, finding(&result, Code::SlowCopy).status),
        (Status::Pass, Status::Pass)
    );
}

#[test]
fn a_gpu_that_crashes_is_one_suspect_and_not_one_for_each_metric() {
    let result = with_one_gpu(|| End::Fault("n2", FaultKind::Crashed));
    assert_eq!((culprits(&result), result.suspects.len()), (vec!["n2/gpu1"], 1));
}

#[test]
fn memory_that_has_become_slower_everywhere_is_a_regression() {
    let before = gpus(4).run(|_, _| WELL);
    let after = gpus(4).run(|_, _| End::Copies { memory: 0.8, from_host: 0.8 });
    assert_eq!(after.overall_status, Status::Pass, "no peer is faster");
    let worse =
        compare(&before, &after, false).figures.into_iter().filter(|change| change.trend == Trend::Worse);
    assert_eq!(worse.map(|change| change.metric).collect::<Vec<_>>(), ["memory_bytes_per_s"; 4]);
}

#[test]
fn a_gpu_without_ecc_is_no_reference_for_those_with_it() {
    let mut cluster = gpus(2);
    for (node, has_ecc) in cluster.roster.nodes.iter_mut().zip([false, true]) {
        for device in &mut node.devices {
            let gpu = Gpu { ecc: Some(has_ecc), compute_capability_major: 8, ..Gpu::default() };
            device.gpu = Some(gpu);
        }
    }
    let result = cluster
        .run(|_, trial| if has(trial, "n1") { WELL } else { End::Copies { memory: 0.85, from_host: 1.0 } });
    assert_eq!((culprits(&result), result.suspects.len()), (vec![], 0));
}

#[test]
fn a_link_that_falls_far_under_its_rate_is_a_regression_although_it_then_looks_cpu_bound() {
    let at = |speed| {
        let mut cluster = Cluster::of(4);
        for node in &mut cluster.roster.nodes {
            node.rails[0].rate_bits_per_s = Some((8.0 * BUSBW / 0.94) as u64);
        }
        cluster.run(|_, trial| End::Speed(if trial.nodes().count() > 1 { speed } else { 1.0 }))
    };
    assert_eq!(compare(&at(1.0), &at(0.77), true).overall_status, Status::Fail);
}
