//! Scores, their explanations, and the user's limits.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::plan::Only;
use fleetramp_model::round::{Round, Trial};
use fleetramp_model::workload::{Collective, Precision};

use crate::cluster::*;

/// Published all-reduce runs on ALCF's Polaris scale like this from 2 to 540 nodes.
fn sagging(_: &Round, trial: &Trial) -> End {
    End::Speed(match trial.nodes().count() {
        8 => 0.993,
        256 => 0.844,
        540 => 0.795,
        _ => 1.0,
    })
}

#[test]
fn the_score_is_the_last_steps_and_the_knee_the_first_under_ninety() {
    let mut cluster = Cluster::of(540);
    cluster.plan.node_counts = vec![2, 8, 256, 540];
    let result = cluster.run(sagging);
    assert_near(result.scalability_score, 79.5);
    assert_eq!(
        (result.steps[result.knee_step.unwrap() as usize - 1].node_count, result.overall_status),
        (256, Status::Warn)
    );
    assert!(finding(&result, Code::ScalingLoss).message.contains("Bandwidth was lost"));
    assert!(result.culprits.is_empty());

    cluster.plan.strict = true;
    assert_eq!(cluster.run(sagging).overall_status, Status::Fail);
}

#[test]
fn latency_is_told_from_lost_bandwidth() {
    let result =
        Cluster::of(8).run(|_, trial| if trial.nodes().count() == 8 { End::Latency(0.01) } else { HEALTHY });
    assert!(finding(&result, Code::ScalingLoss).message.contains("Latency grows"));
}

#[test]
fn alltoall_counts_only_what_crosses_the_fabric() {
    let mut cluster = Cluster::of(8);
    cluster.plan.collective = Collective::Alltoall;
    // With the links full at every size, busbw falls as more of each rank's peers are elsewhere.
    let result = cluster.run(|_, trial| match trial.ranks.len() as f64 {
        ranks @ 4.0.. => End::Speed((ranks - 1.0) / (ranks - 2.0)),
        _ => HEALTHY,
    });
    assert_near(result.steps.last().unwrap().collective_efficiency_pct, 100.0);
}

#[test]
fn a_lone_pair_is_not_its_own_reference() {
    let mut cluster = Cluster::of(2);
    cluster.plan.only = Some(Only::Collective);
    let result = cluster.run(|_, _| HEALTHY);
    assert_near(result.steps[1].busbw_bytes_per_s, BUSBW);
    assert_eq!((result.steps[1].collective_efficiency_pct, result.scalability_score), (None, None));
}

#[test]
fn a_fleet_that_is_slow_all_over_is_held_against_its_link_rate() {
    let mut cluster = Cluster::of(4);
    for node in &mut cluster.roster.nodes {
        node.rails[0].rate_bits_per_s = Some(25_000_000_000);
    }
    let result = cluster.run(|_, _| HEALTHY);
    assert_near(result.steps[3].link_share_pct, 32.0);
    assert_eq!(finding(&result, Code::BelowCeiling).status, Status::Warn);
}

#[test]
fn one_node_that_sags_under_its_own_load_is_not_hidden_by_the_mean() {
    let result = Cluster::of(20).run(|round, trial| {
        if has(trial, "n9") && round.label.contains("fp32 on") { End::Speed(0.7) } else { HEALTHY }
    });
    assert_eq!(named(&result, Code::NodeScalingLoss), "n9");
    assert_near(result.nodes[8].scalability_score, 70.0);
}

#[test]
fn each_limit_fails_just_above_the_figure_and_not_below_it() {
    for (factor, status) in [(0.99, Status::Pass), (1.01, Status::Fail)] {
        let run = |set: &dyn Fn(&mut Cluster)| {
            let mut cluster = Cluster::of(4);
            set(&mut cluster);
            cluster
                .run(|_, trial| if trial.nodes().count() == 4 { End::Speed(0.95) } else { HEALTHY })
                .overall_status
        };
        assert_eq!(run(&|cluster| cluster.plan.limits.min_score_pct = Some(95.0 * factor)), status);
        assert_eq!(
            run(&|cluster| cluster.plan.limits.min_busbw_bytes_per_s = Some(0.95 * BUSBW * factor)),
            status
        );
        assert_eq!(
            run(&|cluster| cluster.plan.limits.min_flops_per_s = [(Precision::Fp32, FLOPS * factor)].into()),
            status
        );
    }
}

#[test]
fn a_limit_that_could_not_be_checked_is_not_met() {
    let mut cluster = Cluster::of(1);
    cluster.plan.limits.min_flops_per_s = [(Precision::Bf16, 1.0)].into();
    let result = cluster.run(|_, _| HEALTHY);
    assert_eq!(
        (result.overall_status, result.findings[0].code),
        (Status::Inconclusive, Code::LimitUnchecked)
    );
}

#[test]
fn a_limit_on_the_fleet_is_not_met_inside_the_one_node_that_is_left() {
    let mut cluster = Cluster::of(2);
    (cluster.plan.allow_missing, cluster.plan.limits.min_busbw_bytes_per_s) = (1, Some(1.0));
    cluster.plan.limits.min_score_pct = Some(1.0);
    let result = cluster.run(|_, trial| if has(trial, "n2") { End::Lost("n2") } else { HEALTHY });
    assert_eq!(result.findings.iter().filter(|finding| finding.code == Code::LimitUnchecked).count(), 2);
}

#[test]
fn a_rail_that_is_slow_on_every_node_is_held_against_the_others() {
    let mut cluster = Cluster::of(4);
    for (host, node) in (100..).zip(&mut cluster.roster.nodes) {
        node.rails.push(rail("eth1", host));
    }
    let result =
        cluster.run(
            |_, trial| if trial.ranks[0].rail.as_deref() == Some("eth1") { End::Speed(0.1) } else { HEALTHY },
        );
    assert_eq!((result.overall_status, named(&result, Code::SlowRail)), (Status::Warn, String::new()));
}

#[test]
fn a_soak_that_sags_or_is_cut_short_is_a_finding() {
    let soaked = |end| {
        let mut cluster = Cluster::of(4);
        (cluster.plan.phases.soak, cluster.plan.allow_missing) = (std::time::Duration::from_secs(60), 1);
        let hit = |round: &Round, trial: &Trial| {
            round.label == "the soak" && (matches!(end, End::Speed(_)) || has(trial, "n2"))
        };
        cluster.run(|round, trial| if hit(round, trial) { end } else { HEALTHY })
    };
    assert_eq!(soaked(End::Speed(0.5)).overall_status, Status::Pass, "the traffic may take one core of two");
    assert_eq!(soaked(End::Speed(0.3)).findings[0].code, Code::SoakLoss);
    assert_eq!(soaked(End::Lost("n2")).overall_status, Status::Inconclusive);
}

#[test]
fn of_two_nodes_a_node_stage_step_reports_the_slower_collective() {
    let inside_n2 =
        |trial: &Trial| trial.workload.is_collective() && trial.nodes().count() == 1 && has(trial, "n2");
    let result = Cluster::of(2).run(|_, trial| End::Speed(if inside_n2(trial) { 0.9 } else { 1.0 }));
    assert_near(result.steps[1].busbw_bytes_per_s, 0.9 * BUSBW);
}
