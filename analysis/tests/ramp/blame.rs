//! From suspect to culprit: who is named, and who is not.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::expand;
use fleetramp_model::outcome::FaultKind;
use fleetramp_model::plan::{Only, Plan, Profile};
use fleetramp_model::result::{CulpritKind, RunResult, StepState};
use fleetramp_model::roster::Leaf;
use fleetramp_model::round::Trial;

use crate::cluster::*;

fn when(is_hit: bool, end: End) -> End {
    if is_hit { end } else { HEALTHY }
}

/// The fault strikes the first trial that `is_hit`, and never again.
fn once(nodes: usize, is_hit: impl Fn(&Trial) -> bool, end: End) -> RunResult {
    let mut struck = false;
    Cluster::of(nodes).run(|_, trial| when(is_hit(trial) && !std::mem::replace(&mut struck, true), end))
}

fn failed_nodes(result: &RunResult) -> Vec<&str> {
    result.nodes.iter().filter(|node| node.status == Status::Fail).map(|node| node.name.as_str()).collect()
}

#[test]
fn a_slow_link_is_named_wherever_it_is_and_left_out() {
    // The last of 17 nodes is a case of its own, since with no topology it may be alone on a leaf.
    for nodes in [3, 4, 8, 9, 15, 16] {
        for slow in (1..=nodes).map(|number| format!("n{number}")) {
            let result = Cluster::of(nodes).run(|_, trial| when(crosses(trial, &slow), End::Speed(0.85)));
            assert_eq!(
                (culprits(&result), failed_nodes(&result)),
                (vec![&*slow], vec![&*slow]),
                "of {nodes}"
            );
            assert_near(result.scalability_score, 100.0);
        }
    }
}

#[test]
fn a_step_that_exclusions_make_a_repeat_is_skipped() {
    let result = Cluster::of(5).run(|_, trial| when(crosses(trial, "n1"), End::Speed(0.5)));
    let states: Vec<_> =
        result.steps[2..].iter().map(|step| (step.nodes.as_str(), step.state, step.ramp_total)).collect();
    assert_eq!(
        states,
        [("n[2-3]", StepState::Measured, 5), ("n[2-5]", StepState::Measured, 5), ("", StepState::Skipped, 5)]
    );
}

#[test]
fn a_kept_slow_node_makes_the_knee_where_it_joins() {
    for (slow, knee_nodes) in [("n2", 2), ("n3", 4), ("n8", 8)] {
        let mut cluster = Cluster::of(8);
        (cluster.plan.keep_failed, cluster.plan.only) = (true, Some(Only::Collective));
        let result = cluster.run(|_, trial| when(crosses(trial, slow), End::Speed(0.5)));
        assert_near(result.scalability_score, 50.0);
        assert_eq!(result.steps[result.knee_step.unwrap() as usize - 1].node_count, knee_nodes);
        assert_eq!(named(&result, Code::ScalingLoss), slow);
    }
}

#[test]
fn half_the_fleet_being_slow_does_not_hide_it() {
    let slow = ["n1", "n2", "n5", "n6"];
    let result =
        Cluster::of(8).run(|_, trial| when(slow.iter().any(|node| crosses(trial, node)), End::Speed(0.5)));
    assert_eq!(culprits(&result), slow);
}

#[test]
fn one_slow_rail_of_two_is_the_rail_and_both_are_the_node() {
    let mut cluster = Cluster::of(4);
    for (host, node) in (100..).zip(&mut cluster.roster.nodes) {
        node.rails.push(rail("eth1", host));
    }
    let on_eth1 = |trial: &Trial| trial.ranks[0].rail.as_deref() == Some("eth1");
    let result = cluster.run(|_, trial| when(crosses(trial, "n2") && on_eth1(trial), End::Speed(0.5)));
    assert_eq!((culprits(&result), result.culprits[0].kind), (vec!["n2/eth1"], CulpritKind::Rail));
    assert_eq!(culprits(&cluster.run(|_, trial| when(crosses(trial, "n2"), End::Speed(0.5)))), ["n2"]);
}

#[test]
fn one_slow_figure_blames_nobody() {
    for result in [
        once(4, |trial| crosses(trial, "n2"), End::Speed(0.5)),
        once(4, |trial| computes_on(trial, "n2", 1), End::Speed(0.3)),
    ] {
        assert_eq!(result.overall_status, Status::Pass, "{:?}", result.findings);
        assert!(named(&result, Code::SuspectCleared).contains('2'));
    }
}

#[test]
fn a_slowdown_of_the_whole_fabric_during_the_retests_blames_nobody() {
    let mut began = false;
    let result = Cluster::of(12).run(|round, trial| {
        let first =
            round.label.contains("screen") && crosses(trial, "n1") && !std::mem::replace(&mut began, true);
        when(first || round.label.contains("retesting"), End::Speed(0.5))
    });
    assert_eq!(result.overall_status, Status::Pass, "{:?}", result.findings);
}

#[test]
fn a_pair_that_is_slow_only_together_is_unresolved() {
    let result = Cluster::of(4).run(|_, trial| {
        when(trial.ranks.len() == 4 && has(trial, "n1") && has(trial, "n3"), End::Speed(0.5))
    });
    assert_eq!((result.overall_status, culprits(&result)), (Status::Warn, vec![]));
    assert_eq!(result.unresolved[0].name, "n[1,3]");
}

#[test]
fn a_slow_cpu_warns_and_fails_only_under_half() {
    let at = |speed| Cluster::of(3).run(|_, trial| when(computes_on(trial, "n2", 1), End::Speed(speed)));
    assert_eq!(at(0.8).overall_status, Status::Pass);
    let (slow, very_slow) = (at(0.6), at(0.4));
    assert_eq!(
        (slow.overall_status, slow.devices[3].status, culprits(&slow)),
        (Status::Warn, Status::Warn, vec![])
    );
    assert_eq!((very_slow.overall_status, culprits(&very_slow)), (Status::Fail, vec!["n2/cpu1"]));
    assert_eq!([very_slow.devices[2].status, very_slow.devices[3].status], [Status::Pass, Status::Fail]);
}

#[test]
fn one_wrong_product_fails_its_device() {
    let result = once(2, |trial| computes_on(trial, "n2", 0), End::All(FaultKind::Wrong));
    assert_eq!((culprits(&result), result.overall_status), (vec!["n2/cpu0"], Status::Fail));
}

#[test]
fn wrong_data_that_every_rank_sees_is_traced_to_its_source() {
    let result = Cluster::of(6).run(|_, trial| when(crosses(trial, "n4"), End::All(FaultKind::Wrong)));
    assert_eq!((culprits(&result), result.findings.len()), (vec!["n4"], 1));
    assert_eq!(named(&result, Code::WrongResult), "n4");
}

#[test]
fn a_fault_that_begins_in_the_fleet_stage_is_found_and_the_step_run_again() {
    for end in [End::All(FaultKind::Wrong), End::All(FaultKind::Waited), End::Fault("n1", FaultKind::Hung)] {
        let mut broken = false;
        let result = Cluster::of(6).run(|round, trial| {
            broken |= round.label.starts_with("step 3");
            when(broken && crosses(trial, "n1"), end)
        });
        assert_eq!((culprits(&result), result.steps[2].nodes.as_str()), (vec!["n1"], "n[2-3]"));
        assert_eq!(result.findings.len(), 1, "{:?}", result.findings);
    }
}

#[test]
fn wrong_data_that_never_returns_fails_the_run_and_no_node() {
    let result = once(4, |trial| trial.nodes().count() == 4, End::All(FaultKind::Wrong));
    assert_eq!((result.overall_status, failed_nodes(&result)), (Status::Fail, vec![]));
    assert_eq!(result.unresolved[0].name, "n[1-4]");
}

#[test]
fn a_hang_that_never_returns_names_its_node_and_is_inconclusive() {
    let result = once(4, |trial| trial.nodes().count() == 4, End::Fault("n3", FaultKind::Hung));
    assert_eq!((result.overall_status, named(&result, Code::RankHung)), (Status::Inconclusive, "n3".into()));
    assert_eq!(result.nodes.iter().filter(|node| node.status == Status::Pass).count(), 3);
    assert_near(result.scalability_score, 100.0);
}

#[test]
fn two_nodes_have_no_healthy_pair_to_be_held_against() {
    let between = |end| Cluster::of(2).run(|_, trial| when(crosses(trial, "n1"), end));
    let (stalled, hung) = (between(End::All(FaultKind::Waited)), between(End::Fault("n2", FaultKind::Hung)));
    assert_eq!(
        (stalled.overall_status, named(&stalled, Code::TrafficFailed)),
        (Status::Inconclusive, "n[1-2]".into())
    );
    assert_eq!((hung.overall_status, named(&hung, Code::RankHung)), (Status::Inconclusive, "n2".into()));
}

#[test]
fn our_own_errors_and_crashes_everywhere_blame_no_node() {
    for kind in [FaultKind::Error, FaultKind::Crashed, FaultKind::Disconnected] {
        let result = Cluster::of(3).run(|_, trial| when(trial.workload.traffic().is_some(), End::All(kind)));
        assert_eq!((result.overall_status, culprits(&result)), (Status::Inconclusive, vec![]), "{kind}");
    }
    let result = Cluster::of(3).run(|_, trial| when(has(trial, "n2"), End::Fault("n2", FaultKind::Error)));
    assert_eq!(
        (result.overall_status, named(&result, Code::TrialError)),
        (Status::Inconclusive, "n2".into())
    );
}

#[test]
fn a_lost_node_is_untested_and_its_peers_are_not_suspected() {
    let mut cluster = Cluster::of(4);
    let mut run = |allow_missing| {
        cluster.plan.allow_missing = allow_missing;
        cluster.run(|_, trial| when(trial.nodes().count() == 4, End::Lost("n2")))
    };
    let (strict, lenient) = (run(0), run(1));
    assert_eq!((strict.overall_status, lenient.overall_status), (Status::Inconclusive, Status::Warn));
    assert_eq!((named(&lenient, Code::WorkerLost), lenient.findings.len()), ("n2".into(), 1));
    assert_eq!((strict.coverage.tested, strict.steps[3].nodes.as_str()), (3, "n[1,3-4]"));
    assert_eq!(strict.lost_attempts.len(), 1);
}

#[test]
fn a_rank_that_outlives_sigkill_takes_its_node_out_even_when_failed_nodes_are_kept() {
    let mut cluster = Cluster::of(3);
    cluster.plan.keep_failed = true;
    let result = cluster.run(|_, trial| when(has(trial, "n3"), End::Fault("n3", FaultKind::Unkillable)));
    assert_eq!(culprits(&result), ["n3"]);
    assert!(cluster.rounds[1..].iter().flat_map(|round| &round.trials).all(|trial| !has(trial, "n3")));
}

#[test]
fn hangs_everywhere_blame_no_node() {
    for from in ["", "retesting"] {
        let result = Cluster::of(3).run(|round, trial| {
            when(computes_on(trial, "n2", 0) || round.label.starts_with(from), End::All(FaultKind::Hung))
        });
        assert_eq!((result.overall_status, failed_nodes(&result)), (Status::Inconclusive, vec![]), "{from}");
    }
}

#[test]
fn a_small_leaf_that_is_slow_on_all_ports_is_the_switch_from_three_and_unresolved_below() {
    for (leaves, slow, status) in [
        (&["n[1-8]", "n[9-12]"], "n[9-12]", Status::Fail),
        (&["n[1-4]", "n[5-6]"], "n[5-6]", Status::Inconclusive),
        (&["n[1-2]", "n3"], "n3", Status::Inconclusive),
    ] {
        let behind = expand(slow).unwrap();
        let mut cluster = Cluster::of(expand(&leaves.join(",")).unwrap().len());
        cluster.roster.topology.leaves = leaves
            .map(|nodes| Leaf { name: nodes.into(), nodes: expand(nodes).unwrap(), cables: Vec::new() })
            .into();
        let result = cluster
            .run(|_, trial| when(behind.iter().any(|node| crosses(trial, node.as_str())), End::Speed(0.5)));
        assert_eq!((result.overall_status, failed_nodes(&result)), (status, vec![]));
        let parts: Vec<_> = result
            .culprits
            .iter()
            .chain(&result.unresolved)
            .map(|part| (part.name.as_str(), part.kind == CulpritKind::Switch))
            .collect();
        assert_eq!(parts, [(slow, status == Status::Fail)]);
    }
}

#[test]
fn a_dead_uplink_blames_none_of_the_nodes_behind_it() {
    let mut cluster = Cluster::of(12);
    cluster.plan = Plan::new(Profile::Standard, cluster.plan.nodes, 1);
    let behind = expand("n[9-12]").unwrap();
    let spans = |trial: &Trial| {
        trial.nodes().any(|node| behind.contains(node)) && !trial.nodes().all(|node| behind.contains(node))
    };
    let result = cluster.run(|_, trial| when(spans(trial), End::All(FaultKind::Waited)));
    assert_eq!((result.overall_status, failed_nodes(&result)), (Status::Inconclusive, vec![]));
}

#[test]
fn two_workers_on_one_machine_do_not_set_the_mark_for_real_links() {
    let mut cluster = Cluster::of(4);
    cluster.roster.nodes[1].boot_id = "n1".into();
    let in_memory = |trial: &Trial| trial.ranks.len() == 4 && has(trial, "n1") && has(trial, "n2");
    let result = cluster.run(|_, trial| when(in_memory(trial), End::Speed(10.0)));
    assert_eq!(result.overall_status, Status::Pass, "{:?}", result.findings);
}

#[test]
fn tcp_that_the_cpus_hold_back_is_judged_as_a_cpu() {
    let mut cluster = Cluster::of(4);
    for node in &mut cluster.roster.nodes {
        node.rails[0].rate_bits_per_s = Some(12_000_000_000);
    }
    let mut at = |speed| cluster.run(|_, trial| when(crosses(trial, "n3"), End::Speed(speed)));
    assert_eq!((at(0.7).overall_status, at(0.3).overall_status), (Status::Warn, Status::Fail));
}

#[test]
fn a_slow_node_is_found_among_slow_paths() {
    let upper = expand("n[5-8]").unwrap();
    let result =
        Cluster::of(8).run(|_, trial| match trial.nodes().filter(|node| upper.contains(node)).count() {
            _ if crosses(trial, "n8") => End::Speed(0.5),
            some => when(some > 0 && some < trial.nodes().count(), End::Speed(0.8)),
        });
    assert_eq!(culprits(&result), ["n8"]);
}

#[test]
fn a_link_that_slows_after_the_screen_is_still_found() {
    let mut slowed = false;
    let result = Cluster::of(16).run(|round, trial| {
        slowed |= round.label.contains("on 8 nodes");
        when(slowed && crosses(trial, "n3"), End::Speed(0.5))
    });
    assert_eq!((culprits(&result), result.knee_step), (vec!["n3"], None));
}

#[test]
fn a_device_that_was_merely_slow_can_still_fail() {
    let result = Cluster::of(3).run(|round, trial| {
        let is_alone = round.trials.iter().filter(|other| has(other, "n2")).count() == 1;
        when(computes_on(trial, "n2", 1), End::Speed(if is_alone { 0.7 } else { 0.2 }))
    });
    assert_eq!(culprits(&result), ["n2/cpu1"]);
}

#[test]
fn a_lost_nodes_partner_is_screened_beside_another() {
    let result = Cluster::of(12).run(|_, trial| match trial {
        _ if crosses(trial, "n11") => End::Lost("n11"),
        _ => when(crosses(trial, "n12"), End::Speed(0.5)),
    });
    assert!(result.pairs.iter().all(|pair| pair.busbw_bytes_per_s.is_some()));
    assert_eq!(culprits(&result), ["n12"]);
}

#[test]
fn a_node_that_cannot_launch_between_nodes_is_set_aside_and_the_rest_are_measured() {
    let result = Cluster::of(4).run(|_, trial| when(crosses(trial, "n2"), End::All(FaultKind::Error)));
    assert_eq!(
        (result.overall_status, named(&result, Code::TrialError), result.findings.len()),
        (Status::Inconclusive, "n2".into(), 1)
    );
    assert_near(result.scalability_score, 100.0);
}

#[test]
fn a_stop_in_mid_search_keeps_the_culprits_already_confirmed() {
    let rule = |_: &_, trial: &Trial| match trial {
        _ if computes_on(trial, "n1", 0) => End::All(FaultKind::Hung),
        _ => when(computes_on(trial, "n2", 0), End::Speed(0.1)),
    };
    // The two solo rounds, and two passes. The slow device needs a third.
    let result = Cluster::of(3).run_for(4, rule);
    assert_eq!((result.complete, culprits(&result)), (false, vec!["n1/cpu0"]));
}

#[test]
fn what_a_stop_itself_causes_is_not_held_against_a_resumed_run() {
    for end in [End::All(FaultKind::Disconnected), End::Lost("n2")] {
        let mut cluster = Cluster::of(3);
        cluster.cancelled_round = Some(4);
        let mut struck = false;
        let result =
            cluster.run(|_, trial| when(crosses(trial, "n2") && !std::mem::replace(&mut struck, true), end));
        assert_eq!(
            (result.overall_status, result.coverage.tested),
            (Status::Pass, 3),
            "{:?}",
            result.findings
        );
    }
}

#[test]
fn a_slow_node_is_told_from_its_switch_by_its_one_neighbour() {
    let mut cluster = Cluster::of(6);
    cluster.roster.topology.leaves = ["n[1-2]", "n[3-4]", "n[5-6]"]
        .map(|nodes| Leaf { name: nodes.into(), nodes: expand(nodes).unwrap(), cables: Vec::new() })
        .into();
    assert_eq!(culprits(&cluster.run(|_, trial| when(crosses(trial, "n4"), End::Speed(0.5)))), ["n4"]);
}

#[test]
fn a_checks_only_gpu_fails_when_it_hangs_twice_and_not_when_it_hangs_once() {
    for (hangs, status) in [(1, Status::Inconclusive), (2, Status::Fail)] {
        let (mut cluster, mut trials) = (Cluster::of(1), 0);
        cluster.roster.nodes[0].devices.truncate(1);
        cluster.roster.nodes[0].devices[0].kind = fleetramp_model::inventory::DeviceKind::Gpu;
        cluster.plan.check = Some(fleetramp_model::plan::Level::Active);
        let result = cluster.run(|_, _| {
            trials += 1;
            if trials <= hangs { End::Fault("n1", FaultKind::Hung) } else { HEALTHY }
        });
        assert_eq!((result.overall_status, result.culprits.len()), (status, hangs - 1));
    }
}
