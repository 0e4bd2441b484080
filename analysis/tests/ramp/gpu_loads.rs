//! The workloads that run once on each node's GPUs, and above all whom the pairs of GPUs blame.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::gpu::Gpu;
use fleetramp_model::outcome::FaultKind;
use fleetramp_model::plan::{Only, Profile};
use fleetramp_model::result::RunResult;
use fleetramp_model::round::Trial;
use fleetramp_model::workload::WorkloadName::{self, Collective, Copy, Gemm, Memory, Peer, Pulse};

use crate::baseline::gpus;
use crate::cluster::*;

/// This share of NVLink's speed is that of PCIe.
const PCIE: f64 = 0.06;

fn nodes_of(node_count: usize, gpu_count: usize, model: &str, named: &[WorkloadName]) -> Cluster {
    let mut cluster = gpus(node_count);
    for node in &mut cluster.roster.nodes {
        node.devices[0].model = model.into();
        node.devices[0].gpu = Some(Gpu { compute_capability_major: 9, ..Gpu::default() });
        node.devices = vec![node.devices[0].clone(); gpu_count];
    }
    cluster.plan.workloads = Some(named.to_vec());
    cluster
}

/// Runs the pairs. Each ends as `rule` says, given whether it is on n1, and its two GPUs.
fn pairs(
    node_count: usize,
    gpu_count: usize,
    model: &str,
    mut rule: impl FnMut(bool, [u32; 2]) -> End,
) -> RunResult {
    let gpus_of = |trial: &Trial| [0, 1].map(|rank| trial.ranks[rank].device.unwrap());
    nodes_of(node_count, gpu_count, model, &[Peer]).run(|_, trial| rule(has(trial, "n1"), gpus_of(trial)))
}

fn end_if(is_bad: bool, end: End) -> End {
    if is_bad { end } else { HEALTHY }
}

#[test]
fn each_profile_runs_its_own_workloads_and_an_older_plan_none_of_the_new() {
    let labels = |profile, change: fn(&mut Cluster)| {
        let mut cluster = nodes_of(1, 2, "GPU", &[]);
        cluster.plan.profile = profile;
        change(&mut cluster);
        assert_eq!(cluster.run(|_, _| HEALTHY).overall_status, Status::Pass);
        let workloads = cluster.rounds.iter().map(|round| &round.trials[0].workload);
        let own = workloads.filter(|workload| workload.precision().is_none() && !workload.is_collective());
        own.map(|workload| workload.label()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(labels(Profile::Prolog, |_| ()), "");
    assert_eq!(labels(Profile::Quick, |_| ()), "memory");
    assert_eq!(labels(Profile::Standard, |_| ()), "peer memory copy copy");
    assert_eq!(labels(Profile::BurnIn, |_| ()), "peer memory copy copy pulse");
    assert_eq!(labels(Profile::BurnIn, |cluster| cluster.plan.workloads = None), "");
    assert_eq!(labels(Profile::BurnIn, |cluster| cluster.plan.only = Some(Only::Compute)), "");
}

#[test]
fn a_workload_that_no_node_can_run_or_that_gives_no_result_is_no_pass() {
    let mut cpus = Cluster::of(2);
    cpus.plan.workloads = Some(vec![Pulse]);
    assert_eq!(cpus.run(|_, _| HEALTHY).overall_status, Status::Inconclusive);
    assert_eq!(nodes_of(1, 1, "GPU", &[Peer]).run(|_, _| HEALTHY).overall_status, Status::Inconclusive);
    assert_eq!(nodes_of(1, 1, "GPU", &[Gemm, Peer]).run(|_, _| HEALTHY).overall_status, Status::Pass);

    let stopped = End::All(FaultKind::Aborted);
    let result =
        nodes_of(2, 2, "GPU", &[Memory]).run(|_, trial| end_if(computes_on(trial, "n2", 1), stopped));
    assert_eq!(
        (result.overall_status, named(&result, Code::NotMeasured)),
        (Status::Inconclusive, "n2".into())
    );
}

#[test]
fn a_gpu_that_hangs_in_its_copies_fails_although_their_speed_only_warns() {
    let with = |end| nodes_of(1, 4, "GPU", &[Copy]).run(|_, trial| end_if(computes_on(trial, "n1", 2), end));
    assert_eq!(culprits(&with(End::All(FaultKind::Hung))), ["n1/gpu2"]);
    assert_eq!(with(End::Speed(0.5)).overall_status, Status::Warn);
}

#[test]
fn eight_healthy_gpus_take_seven_rounds_and_each_gets_its_figure() {
    let result = pairs(3, 8, "GPU", |_, _| HEALTHY);
    assert_eq!((result.overall_status, result.rounds), (Status::Pass, 7));
    assert!(result.devices.iter().all(|device| device.figures["peer_bytes_per_s"] == NVLINK));
}

#[test]
fn bad_pairs_are_traced_to_their_gpus_their_link_or_their_node() {
    for end in [End::Speed(0.85), End::Speed(PCIE), End::All(FaultKind::Wrong), End::All(FaultKind::Hung)] {
        let blamed = |node_count, gpu_count, is_bad: fn([u32; 2]) -> bool| {
            let result =
                pairs(node_count, gpu_count, "GPU", |is_n1, gpus| end_if(is_n1 && is_bad(gpus), end));
            culprits(&result).join(" ")
        };
        assert_eq!(blamed(1, 8, |gpus| gpus.contains(&5)), "n1/gpu5");
        assert_eq!(blamed(1, 4, |gpus| gpus.contains(&0)), "n1/gpu0");
        assert_eq!(blamed(1, 8, |gpus| gpus.contains(&2) || gpus.contains(&6)), "n1/gpu2 n1/gpu6");
        assert_eq!(blamed(1, 4, |gpus| gpus == [1, 3]), "n1/gpu1-gpu3");
        assert_eq!(blamed(3, 8, |_| true), "n1");
        assert_eq!(blamed(2, 2, |_| true), "n1/gpu0-gpu1");
    }
}

#[test]
fn a_link_that_was_slow_once_is_cleared() {
    let mut speeds = [0.5].into_iter();
    let result = pairs(1, 4, "GPU", |_, gpus| {
        End::Speed(if gpus == [0, 2] { speeds.next().unwrap_or(1.0) } else { 1.0 })
    });
    assert_eq!((result.overall_status, named(&result, Code::SuspectCleared)), (Status::Pass, "n1".into()));
}

#[test]
fn pairs_that_no_bridge_joins_are_not_slow_and_a_bridge_that_is_slow_is_named() {
    for (model, gpu_count, bridged) in
        [("A100 PCIe", 8, 2), ("A30", 3, 2), ("H200 NVL", 8, 4), ("H200 NVL", 5, 4)]
    {
        let by_design = |[a, b]: [u32; 2]| if a / bridged == b / bridged { 1.0 } else { PCIE };
        for node_count in [1, 3] {
            let result = pairs(node_count, gpu_count, model, |_, gpus| End::Speed(by_design(gpus)));
            assert_eq!((result.overall_status, result.suspects.len()), (Status::Pass, 0), "{model}");
        }
        let result = pairs(3, gpu_count, model, |is_n1, gpus| {
            End::Speed(if is_n1 && gpus == [0, 1] { PCIE } else { by_design(gpus) })
        });
        assert_eq!(culprits(&result), ["n1/gpu0-gpu1"], "{model}");
    }
}

#[test]
fn a_slow_pair_on_pcie_only_warns_and_a_lone_node_says_that_it_had_no_reference() {
    let on_pcie = |is_n1, gpus| End::Speed(if is_n1 && gpus == [0, 3] { PCIE / 2.0 } else { PCIE });
    let result = pairs(3, 4, "L40S", on_pcie);
    assert_eq!((result.overall_status, named(&result, Code::SlowCopy)), (Status::Warn, "n1".into()));
    let result = pairs(1, 4, "L40S", on_pcie);
    assert_eq!((result.overall_status, named(&result, Code::NoPeers)), (Status::Pass, "n1".into()));
}

#[test]
fn a_lone_node_that_has_become_slower_all_over_is_short_of_its_baseline() {
    for workload in [Memory, Peer] {
        let mut cluster = nodes_of(1, 5, "GPU", &[workload]);
        cluster.plan.baseline = Some(fleetramp_analysis::baseline::of(&cluster.run(|_, _| HEALTHY)).unwrap());
        assert_eq!(cluster.run(|_, _| HEALTHY).overall_status, Status::Pass);
        let result = cluster.run(|_, _| End::Speed(0.7));
        assert_eq!((culprits(&result), result.culprits[0].code), (vec!["n1"], Code::BelowBaseline));
        cluster.plan.workloads = Some(vec![Copy]);
        assert_eq!(finding(&cluster.run(|_, _| HEALTHY), Code::LimitUnchecked).status, Status::Inconclusive);
    }
}

#[test]
fn memory_that_is_short_of_the_baseline_is_retested_by_its_own_workload_and_not_by_the_burn() {
    let mut cluster = nodes_of(1, 2, "GPU", &[Gemm, Memory]);
    cluster.plan.baseline = Some(fleetramp_analysis::baseline::of(&cluster.run(|_, _| HEALTHY)).unwrap());
    let result = cluster.run(|_, trial| end_if(trial.workload.label() == "memory", End::Speed(0.7)));
    assert_eq!(culprits(&result), ["n1"]);
    assert!(!result.findings.iter().any(|finding| finding.code == Code::SuspectUnresolved));
}

#[test]
fn an_older_worker_is_sent_no_workload_that_it_lacks() {
    for (named_workloads, status) in [(&[][..], Status::Pass), (&[Gemm, Memory], Status::Inconclusive)] {
        let mut cluster = nodes_of(2, 2, "GPU", named_workloads);
        cluster.roster.nodes[1].workloads.clear();
        let result = cluster.run(|_, trial| {
            assert!(trial.workload.label() != "memory" || has(trial, "n1"));
            HEALTHY
        });
        assert_eq!((result.overall_status, named(&result, Code::NotMeasured)), (status, "n2".into()));
    }
}

#[test]
fn wrong_data_between_the_only_two_gpus_of_a_run_fails_it() {
    assert_eq!(pairs(1, 2, "GPU", |_, _| End::All(FaultKind::Wrong)).overall_status, Status::Fail);
    assert!(pairs(1, 4, "GPU", |_, _| End::All(FaultKind::Hung)).overall_status >= Status::Inconclusive);
}

#[test]
fn a_gpu_that_is_slow_in_its_pulses_is_retested_for_whole_cycles_and_fails() {
    let mut cluster = nodes_of(1, 4, "GPU", &[Pulse]);
    let result = cluster.run(|_, trial| end_if(computes_on(trial, "n1", 2), End::Speed(0.8)));
    assert_eq!(culprits(&result), ["n1/gpu2"]);
    assert!(cluster.rounds.iter().all(|round| round.timing.window.as_secs_f64() == 3.0));
}

/// Runs the workloads on a lone node of eight GPUs, and returns its culprits in order.
fn faults_found(named: &[WorkloadName], mut rule: impl FnMut(&str, &[u32]) -> End) -> String {
    let result = nodes_of(1, 8, "GPU", named).run(|_, trial| {
        rule(trial.workload.label(), &Vec::from_iter(trial.ranks.iter().filter_map(|rank| rank.device)))
    });
    let mut blamed = culprits(&result);
    blamed.sort_unstable();
    blamed.join(" ")
}

#[test]
fn a_node_with_a_failed_gpu_gets_every_workload_on_its_others_and_none_on_that_one() {
    let found = faults_found(&[Gemm, Memory, Peer, Pulse], |workload, gpus| match (workload, gpus) {
        ("memory" | "peer" | "pulse", _) if gpus.contains(&0) => panic!("{workload} loaded gpu0 again"),
        ("pulse", [5]) => panic!("the pulses loaded gpu5 again"),
        (_, [0]) | ("peer", [2, 3]) | ("memory", [5]) | ("pulse", [6]) => End::Speed(0.7),
        _ => HEALTHY,
    });
    assert_eq!(found, "n1/gpu0 n1/gpu2-gpu3 n1/gpu5 n1/gpu6");
}

#[test]
fn a_gpu_that_has_just_failed_is_not_loaded_beside_a_suspect_of_the_same_round() {
    let mut ends = [End::All(FaultKind::Wrong)].into_iter();
    let found = faults_found(&[Memory], |_, gpus| match gpus {
        [0] => ends.next().expect("gpu0 was loaded again"),
        _ => end_if(gpus == [4], End::Speed(0.7)),
    });
    assert_eq!(found, "n1/gpu0 n1/gpu4");
}

#[test]
fn a_node_with_a_bad_link_has_each_gpu_tested_by_itself_and_no_collective() {
    let found = faults_found(&[Collective, Memory, Peer], |workload, gpus| match (workload, gpus) {
        ("all_reduce", _) => panic!("a collective ran over the bad link"),
        ("peer", [2, 3]) | ("memory", [5]) => End::Speed(0.7),
        _ => HEALTHY,
    });
    assert_eq!(found, "n1/gpu2-gpu3 n1/gpu5");
}

#[test]
fn wrong_words_blame_a_gpu_only_if_a_like_one_was_right_or_there_is_none() {
    const WRONG: End = End::All(FaultKind::Wrong);
    for workload in [Memory, Copy] {
        let result = nodes_of(3, 4, "GPU", &[workload]).run(|_, _| WRONG);
        assert_eq!((result.overall_status, culprits(&result)), (Status::Inconclusive, vec![]));
        assert_eq!((named(&result, Code::WrongResult), result.healthy_nodes.as_str()), ("n[1-3]".into(), ""));

        let result = nodes_of(2, 2, "GPU", &[workload]).run(|_, trial| end_if(has(trial, "n2"), WRONG));
        assert_eq!(culprits(&result), ["n2/gpu0", "n2/gpu1"]);
        assert_eq!(faults_found(&[workload], |_, gpus| end_if(gpus == [0], WRONG)), "n1/gpu0");
        assert_eq!(culprits(&nodes_of(1, 1, "GPU", &[workload]).run(|_, _| WRONG)), ["n1/gpu0"]);
    }
}

#[test]
fn nodes_that_fail_in_the_soak_still_have_their_other_suspects_retested() {
    let (mut cluster, mut is_hot) = (nodes_of(2, 4, "GPU", &[Gemm]), false);
    (cluster.plan.phases.soak, cluster.plan.max_parallel) = (std::time::Duration::from_secs(600), Some(1));
    let result = cluster.run(|round, trial| {
        is_hot |= round.label == "the soak";
        match trial.ranks[0].device {
            Some(0) => end_if(is_hot, End::All(FaultKind::Wrong)),
            gpu => end_if(is_hot && gpu == Some(2), End::Speed(0.7)),
        }
    });
    assert_eq!(culprits(&result), ["n1/gpu0", "n2/gpu0", "n1/gpu2", "n2/gpu2"]);
}
