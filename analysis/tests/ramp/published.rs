//! Nodes against the published figures of their GPUs, and the ways that NCCL should have taken.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::gpu::{Gpu, GpuLibraries, Library};
use fleetramp_model::inventory::{Device, Rail, RailKind};
use fleetramp_model::knob::Knob;
use fleetramp_model::outcome::FaultKind;
use fleetramp_model::plan::{Locate, Profile};
use fleetramp_model::result::RunResult;
use fleetramp_model::round::{Round, Trial};
use fleetramp_model::workload::WorkloadName;

use crate::baseline::{gpus, set};
use crate::cluster::*;

/// Nodes of eight H100s at their full power limit, with NCCL and one RDMA port.
fn h100s(count: usize) -> Cluster {
    let mut cluster = gpus(count);
    for node in &mut cluster.roster.nodes {
        node.devices[0].model = "NVIDIA H100 80GB HBM3".into();
        node.devices[0].gpu = Some(Gpu {
            compute_capability_major: 9,
            memory_bytes: 80 << 30,
            power_limit_w: Some(700),
            default_power_limit_w: Some(700),
            ..Gpu::default()
        });
        node.devices = vec![node.devices[0].clone(); 8];
        node.gpu_libraries = Some(GpuLibraries { nccl: Some(Library::default()), ..GpuLibraries::default() });
        node.rails = vec![Rail { kind: RailKind::Rdma, address: None, ..rail("mlx5_0:1", 0) }];
    }
    cluster
}

fn change_gpus(cluster: &mut Cluster, change: impl Fn(&mut Device)) {
    cluster.roster.nodes.iter_mut().flat_map(|node| &mut node.devices).for_each(change);
}

/// Ends a trial at these shares of 616 TFLOP/s and of 466 GB/s.
fn at(compute: f64, nvlink: f64) -> impl Fn(&Round, &Trial) -> End {
    move |_, trial| match trial.workload.traffic() {
        None => End::Speed(compute * 616e12 / FLOPS),
        Some(_) if trial.nodes().count() == 1 => End::Speed(nvlink * 466e9 / BUSBW),
        Some(_) => End::Speed(45e9 / BUSBW),
    }
}

fn has_code(result: &RunResult, code: Code) -> bool {
    result.findings.iter().any(|finding| finding.code == code)
}

#[test]
fn a_lone_node_warns_under_85_percent_and_fails_under_60() {
    for profile in [Profile::Prolog, Profile::Quick] {
        let mut cluster = h100s(1);
        cluster.plan.profile = profile;
        for (share, status) in
            [(0.86, Status::Pass), (0.84, Status::Warn), (0.61, Status::Warn), (0.59, Status::Fail)]
        {
            for result in [cluster.run(at(share, 1.0)), cluster.run(at(1.0, share))] {
                assert_eq!(result.overall_status, status, "{share}: {:?}", result.findings);
                assert_eq!(culprits(&result), if status == Status::Fail { vec!["n1"] } else { vec![] });
            }
        }
    }
}

#[test]
fn one_run_names_every_slow_gpu_and_the_slow_nvlink_beside_them() {
    let result = h100s(1).run(at(0.2, 1.0 / 30.0));
    assert_eq!(culprits(&result), ["n1"]);
    let evidence = &result.culprits[0].evidence;
    for text in [
        "20% of a healthy GPU's 616 TFLOP/s",
        "gpu7 at 20%",
        "3% of a healthy node's 466 GB/s (source: github.com/Azure",
    ] {
        assert!(evidence.contains(text), "no {text} in {evidence}");
    }
    assert!(result.devices.iter().all(|device| device.status == Status::Fail));
    assert_near(result.nodes[0].published_shares_pct.get("bf16_flops_per_s").copied(), 20.0);
}

#[test]
fn a_healthy_node_has_no_retest_and_a_shortfall_needs_one_that_agrees() {
    let mut cluster = h100s(1);
    let healthy = cluster.run(at(1.0, 1.0));
    assert!(cluster.rounds.iter().all(|round| !round.label.contains("published")));
    assert!(!has_code(&healthy, Code::NoReference), "{:?}", healthy.findings);

    let in_retest = |end: Option<End>| {
        move |round: &Round, trial: &Trial| {
            let is_retest = round.label.contains("published");
            end.filter(|_| is_retest).unwrap_or(at(1.0, if is_retest { 1.0 } else { 0.1 })(round, trial))
        }
    };
    assert_eq!(cluster.run(in_retest(None)).overall_status, Status::Pass);
    let result = cluster.run(in_retest(Some(End::All(FaultKind::Aborted))));
    assert_eq!((result.overall_status, culprits(&result)), (Status::Inconclusive, vec![]));
}

#[test]
fn a_fleet_that_was_never_right_fails_and_no_node_is_blamed() {
    for locate in [None, Some(Locate::Active)] {
        let mut cluster = h100s(4);
        cluster.plan.locate = locate;
        let result = cluster.run(at(0.5, 1.0));
        assert_eq!((result.overall_status, culprits(&result)), (Status::Fail, vec![]));
        assert_eq!(named(&result, Code::BelowPublished), "n[1-4]");
    }
}

#[test]
fn a_gpu_that_its_peers_have_shown_up_is_not_reported_twice() {
    let mut cluster = h100s(1);
    cluster.plan.keep_failed = true;
    let result = cluster
        .run(|round, trial| at(if computes_on(trial, "n1", 3) { 0.3 } else { 1.0 }, 0.3)(round, trial));
    assert_eq!((culprits(&result), has_code(&result, Code::BelowPublished)), (vec!["n1/gpu3"], false));
}

#[test]
fn a_failed_nodes_other_gpus_are_still_held_against_the_table() {
    let result = h100s(1).run(|round, trial| {
        let is_worst = computes_on(trial, "n1", 3);
        assert!(!(is_worst && round.label.contains("published")), "the failed GPU was loaded again");
        at(if is_worst { 0.2 } else { 0.5 }, 1.0)(round, trial)
    });
    let blamed: Vec<_> =
        result.culprits.iter().map(|culprit| (culprit.name.as_str(), culprit.code)).collect();
    assert_eq!(blamed, [("n1/gpu3", Code::SlowDevice), ("n1", Code::BelowPublished)]);
}

#[test]
fn under_unlike_conditions_the_result_says_that_there_is_no_reference() {
    type Change = fn(&mut Cluster);
    let changes: [(Change, &str); 5] = [
        (
            |cluster| change_gpus(cluster, |device| device.model = "NVIDIA H100 PCIe".into()),
            "none for this model",
        ),
        (|cluster| cluster.roster.nodes[0].devices.truncate(4), "busbw on 4 GPUs"),
        (|cluster| cluster.plan.size_bytes = Some(8 << 20), "larger messages"),
        (
            |cluster| change_gpus(cluster, |device| device.gpu.as_mut().unwrap().power_limit_w = Some(400)),
            "power limit",
        ),
        (|cluster| _ = cluster.plan.settings.insert(Knob::GpuClock, "900".into()), "locked"),
    ];
    for (change, reason) in changes {
        let mut cluster = h100s(1);
        change(&mut cluster);
        let result = cluster.run(at(1.0, 0.1));
        let gap = finding(&result, Code::NoReference);
        assert!(gap.message.contains(reason) && gap.status == Status::Pass, "{gap:?}");
        assert!(!has_code(&result, Code::BelowPublished), "{reason}");
    }
}

#[test]
fn what_the_user_chose_turns_a_failure_into_a_warning_that_names_it() {
    let mut cluster = h100s(1);
    set(&mut cluster, 0..1, "env:NCCL_P2P_DISABLE", "0");
    assert_eq!(cluster.run(at(1.0, 0.1)).overall_status, Status::Fail);
    set(&mut cluster, 0..1, "env:NCCL_P2P_DISABLE", "1");
    let result = cluster.run(at(1.0, 0.1));
    assert_eq!(result.overall_status, Status::Warn);
    assert!(finding(&result, Code::BelowPublished).message.contains("NCCL_P2P_DISABLE=1"));
    assert_eq!(cluster.run(at(0.1, 1.0)).overall_status, Status::Fail, "compute does not depend on it");

    let mut cluster = h100s(1);
    set(&mut cluster, 0..1, "env:NCCL_MAX_CTAS", "4");
    assert_eq!(cluster.run(at(1.0, 0.3)).overall_status, Status::Warn);
}

#[test]
fn a_sites_figure_replaces_the_built_in_one_and_can_hold_under_its_own_power_limit() {
    let file = r#"[[gpu]]
        models = ["H100*"]
        power_limit_w = 400
        figures = [
            { metric = "flops_per_s", precision = "bf16", value = "308T" },
            { metric = "busbw_bytes_per_s", collective = "all_reduce", gpus = 8, value = "none" },
        ]"#;
    for limit_w in [400, 700] {
        let mut cluster = h100s(1);
        cluster.plan.figures = fleetramp_formats::figures::read(file).unwrap();
        change_gpus(&mut cluster, |device| device.gpu.as_mut().unwrap().power_limit_w = Some(limit_w));
        let statuses = [0.5, 0.25].map(|share| cluster.run(at(share, 0.1)).overall_status);
        assert_eq!(statuses, [Status::Pass, Status::Fail]);
    }
}

#[test]
fn memory_can_fail_and_a_host_link_only_warns_if_it_is_slow_by_itself() {
    let mut cluster = h100s(1);
    let file = "[[gpu]]\nmodels = ['H100*']\nfigures = [{ metric = 'flops_per_s', precision = 'bf16', value = '100G' }]";
    cluster.plan.figures = fleetramp_formats::figures::read(file).unwrap();
    let copies = |memory, alone, together| {
        move |round: &Round, trial: &Trial| match trial.workload.traffic() {
            None => End::Copies { memory, from_host: if round.trials.len() == 1 { alone } else { together } },
            Some(_) => at(1.0, 1.0)(round, trial),
        }
    };
    assert_eq!(cluster.run(copies(0.4, 1.0, 1.0)).overall_status, Status::Fail);
    assert_eq!(cluster.run(copies(1.0, 0.25, 0.25)).overall_status, Status::Warn);
    assert_eq!(cluster.run(copies(1.0, 1.0, 0.5)).overall_status, Status::Pass);
    cluster.plan.profile = Profile::Prolog;
    let result = cluster.run(copies(1.0, 1.0, 0.5));
    assert_eq!(result.overall_status, Status::Pass);
    assert!(finding(&result, Code::NoReference).message.contains("copies alone"));
}

#[test]
fn copies_between_gpus_that_are_all_slow_fail_a_lone_node() {
    let mut cluster = h100s(1);
    cluster.plan.workloads = Some(vec![WorkloadName::Peer]);
    // The made-up pairs have one figure for one way and for both, and an H100 gives 671 GB/s both ways.
    assert_eq!(cluster.run(|_, _| End::Speed(671e9 / NVLINK)).overall_status, Status::Pass);
    let result = cluster.run(|_, _| End::Speed(25e9 / NVLINK));
    assert_eq!((culprits(&result), result.culprits[0].code), (vec!["n1"], Code::BelowPublished));
}

#[test]
fn shared_memory_and_rdma_without_gpudirect_are_findings_only_where_there_is_a_faster_way() {
    let named_on = |model: &'static str, transports: fn(&str) -> &'static [&'static str]| {
        let mut cluster = h100s(3);
        change_gpus(&mut cluster, |device| device.model = model.into());
        let result = cluster.run(|_, _| End::Via(transports));
        [Code::NcclSharedMemory, Code::NcclNoGpudirect]
            .map(|code| if has_code(&result, code) { named(&result, code) } else { String::new() })
    };
    let (sxm, pcie) = ("NVIDIA H800", "NVIDIA L40S");
    assert_eq!(named_on(sxm, |_| &["P2P", "NET/IB", "NET/IB/GDRDMA"]), ["", ""]);
    assert_eq!(named_on(sxm, |_| &["SHM", "NET/IB"]), ["n[1-3]", "n[1-3]"]);
    assert_eq!(named_on(pcie, |_| &["SHM", "NET/IB"]), ["", ""]);
    assert_eq!(
        named_on(pcie, |node| if node == "n2" { &["NET/IB"] } else { &["NET/IB/GDRDMA"] }),
        ["", "n2"]
    );
}
