//! Which steps and rounds a ramp has.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::gpu::{Unused, UnusedGpu};
use fleetramp_model::hostlist::expand;
use fleetramp_model::inventory::{Rail, RailKind};
use fleetramp_model::plan::{Plan, Profile};
use fleetramp_model::result::{RunResult, Stage};
use fleetramp_model::roster::Leaf;
use fleetramp_model::round::Role;
use fleetramp_model::workload::Backend;

use crate::cluster::*;

fn sizes(result: &RunResult) -> Vec<(usize, usize)> {
    result.steps.iter().map(|step| (step.node_count, step.device_count)).collect()
}

#[test]
fn steps_double_up_to_all_devices_and_then_all_nodes() {
    let result = Cluster::of(11).run(|_, _| HEALTHY);
    assert_eq!(sizes(&result), [(1, 1), (1, 2), (2, 4), (4, 8), (8, 16), (11, 22)]);
    assert_eq!((result.overall_status, &result.findings, result.knee_step), (Status::Pass, &vec![], None));
    assert_near(result.scalability_score, 100.0);
    assert_near(result.steps[1].compute_flops_per_s, 2.0 * FLOPS);
    assert_near(result.steps[5].compute_flops_per_s, 22.0 * FLOPS);
    assert_near(result.steps[5].busbw_bytes_per_s, BUSBW);
    assert_eq!(result.steps[1].collective_efficiency_pct, None);
    assert!(result.nodes.iter().all(|node| result.pairs.iter().any(|pair| pair.nodes.contains(&node.name))));
}

#[test]
fn workers_on_one_machine_take_turns_and_max_parallel_holds() {
    let mut cluster = Cluster::of(6);
    cluster.roster.nodes[1].boot_id = "n1".into();
    cluster.plan.max_parallel = Some(3);
    cluster.run(|_, _| HEALTHY);
    let node_stage: Vec<_> = cluster.rounds.iter().filter(|round| round.label.contains("device")).collect();
    assert_eq!(node_stage.len(), 8);
    for round in node_stage {
        assert_eq!(round.nodes().len(), 3);
        assert!(!["n1", "n2"].iter().all(|node| round.trials.iter().any(|trial| has(trial, node))));
    }
}

#[test]
fn the_fleet_fills_leaf_by_leaf() {
    let mut cluster = Cluster::of(5);
    let leaf = |nodes| Leaf { name: "leaf".into(), nodes: expand(nodes).unwrap(), cables: Vec::new() };
    cluster.roster.topology.leaves = vec![leaf("n2.example.org,n4"), leaf("n1,n5")];
    let result = cluster.run(|_, _| HEALTHY);
    assert_eq!([&result.steps[2].nodes, &result.steps[3].nodes], ["n[2,4]", "n[1-2,4-5]"]);
    assert_eq!(named(&result, Code::TopologyIncomplete), "n3");
}

#[test]
fn prolog_is_the_full_step_only_and_has_no_score() {
    for nodes in [1, 8] {
        let mut cluster = Cluster::of(nodes);
        cluster.plan = Plan::new(Profile::Prolog, cluster.plan.nodes, 1);
        let result = cluster.run(|_, _| HEALTHY);
        assert_eq!((sizes(&result), result.rounds), (vec![(nodes, 2 * nodes)], 2));
        assert_eq!((result.overall_status, result.scalability_score), (Status::Pass, None));
    }
}

#[test]
fn burn_in_ends_by_loading_the_spines_and_then_everything_for_an_hour() {
    let mut cluster = Cluster::of(4);
    cluster.plan = Plan::new(Profile::BurnIn, cluster.plan.nodes, 1);
    let result = cluster.run(|_, _| HEALTHY);
    let mut rounds = cluster.rounds.iter().rev().filter(|round| !round.label.starts_with("training"));
    let (soak, across) = (rounds.next().unwrap(), rounds.next().unwrap());
    assert!(has(&across.trials[0], "n1") && has(&across.trials[0], "n3") && across.trials.len() == 2);
    assert_eq!(
        (soak.timing.window.as_secs(), soak.trials.len(), soak.trials[8].role),
        (3600, 9, Role::Background)
    );
    assert_near(result.soaks[0].compute_flops_per_s, 8.0 * FLOPS);
    assert_eq!(result.steps[0].precisions.len(), 2);
}

#[test]
fn each_class_ramps_by_itself_and_the_lowest_score_counts() {
    let mut cluster = Cluster::of(5);
    for node in &mut cluster.roster.nodes[3..] {
        node.devices.truncate(1);
    }
    let result = cluster.run(|round, trial| {
        if has(trial, "n5") && round.label.contains("fp32 on 2 nodes") { End::Speed(0.8) } else { HEALTHY }
    });
    assert_eq!(sizes(&result), [(1, 1), (1, 2), (2, 4), (3, 6), (1, 1), (2, 2)]);
    assert_near(result.scalability_score, 90.0);
    assert_eq!(named(&result, Code::MissingDevice), "n[4-5]");
}

#[test]
fn auto_never_scores_the_management_network_of_an_rdma_cluster() {
    let mut cluster = Cluster::of(2);
    let port = Rail { kind: RailKind::Rdma, address: None, ..rail("mlx5_0:1", 0) };
    for node in &mut cluster.roster.nodes {
        node.rails.push(port.clone());
    }
    let result = cluster.run(|_, _| HEALTHY);
    assert_eq!((result.overall_status, result.backend), (Status::Inconclusive, None));

    for node in &mut cluster.roster.nodes {
        node.mpi = Some("Open MPI".into());
    }
    let result = cluster.run(|_, _| HEALTHY);
    assert_eq!((result.backend, result.pairs[0].rail.as_str()), (Some(Backend::Mpi), "mlx5_0:1"));
}

#[test]
fn a_container_bridge_is_no_rail_and_a_missing_port_is_a_finding() {
    let mut cluster = Cluster::of(3);
    for (host, node) in (100..).zip(&mut cluster.roster.nodes) {
        node.rails.push(rail("docker0", 99));
        node.rails.extend((host != 101).then(|| rail("eth1", host)));
    }
    let result = cluster.run(|_, _| HEALTHY);
    assert_eq!(
        result.pairs.iter().map(|pair| pair.rail.as_str()).collect::<Vec<_>>(),
        ["eth0", "eth0", "eth1"]
    );
    assert_eq!(named(&result, Code::MissingRail), "n2");
}

#[test]
fn what_cannot_be_measured_is_never_a_pass() {
    type Change = fn(&mut Cluster);
    let cases: [(Change, Code); 5] = [
        (|cluster| cluster.plan.interfaces = vec!["eth0".into(), "eht1".into()], Code::MissingRail),
        (
            |cluster| {
                cluster.roster.nodes[0].unused_gpus.push(UnusedGpu {
                    bus_id: None,
                    kind: Unused::Hidden,
                    reason: String::new(),
                })
            },
            Code::GpusUntested,
        ),
        (|cluster| cluster.plan.interfaces.push("ib9".into()), Code::MissingRail),
        (|cluster| cluster.plan.size_bytes = Some(1 << 40), Code::NotMeasured),
        (|cluster| cluster.plan.backend = Some(Backend::Mpi), Code::NodesUntested),
    ];
    for (change, code) in cases {
        let mut cluster = Cluster::of(2);
        change(&mut cluster);
        let result = cluster.run(|_, _| HEALTHY);
        assert_eq!(
            (result.overall_status, finding(&result, code).status),
            (Status::Inconclusive, Status::Inconclusive)
        );
    }
}

#[test]
fn a_run_that_stops_early_keeps_its_steps_and_has_no_score() {
    let result = Cluster::of(4).run_for(4, |_, _| HEALTHY);
    assert_eq!(
        (result.overall_status, result.complete, result.scalability_score),
        (Status::Inconclusive, false, None)
    );
    assert!(
        result.steps.iter().all(|step| step.compute_flops_per_s.is_some() == (step.stage == Stage::Node))
    );
    assert!(result.nodes.iter().all(|node| node.status == Status::Inconclusive));
}

#[test]
fn the_same_outcomes_give_the_same_rounds() {
    let mut cluster = Cluster::of(40);
    let mut run = || {
        let result =
            cluster.run(
                |_, trial| if crosses(trial, "n7") || has(trial, "n30") { End::Speed(0.3) } else { HEALTHY },
            );
        (result, cluster.rounds.clone())
    };
    assert_eq!(run(), run());
}

#[test]
fn a_node_whose_fast_port_is_down_is_not_tested_on_its_management_port() {
    let mut cluster = Cluster::of(3);
    for (host, node) in (100..).zip(&mut cluster.roster.nodes[..2]) {
        node.rails.push(Rail { kind: RailKind::Physical, ..rail("ib0", host) });
    }
    let result = cluster.run(|_, _| HEALTHY);
    assert_eq!(
        (result.overall_status, named(&result, Code::MissingRail)),
        (Status::Inconclusive, "n3".into())
    );
    assert!(cluster.rounds.iter().flat_map(|round| &round.trials).all(|trial| !crosses(trial, "n3")));

    cluster.roster.nodes[2].rails = vec![rail("ibp3s0", 103)];
    assert_eq!(cluster.run(|_, _| HEALTHY).overall_status, Status::Pass);
}
