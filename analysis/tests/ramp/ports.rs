//! The verdicts on RDMA ports: the verbs backend, the loopback and the latency.

use fleetramp_analysis::compare::compare;
use fleetramp_model::comparison::Trend;
use fleetramp_model::finding::{Code, Status};
use fleetramp_model::inventory::{Port, Rail, RailKind};
use fleetramp_model::outcome::FaultKind;
use fleetramp_model::plan::Profile;
use fleetramp_model::round::Trial;
use fleetramp_model::workload::{Backend, Workload, WorkloadKind, WorkloadName};

use crate::cluster::*;

/// Each node has this many ports, named p0:1 and so on, and runs these workloads.
fn cluster(nodes: usize, ports: usize, workloads: &[WorkloadName]) -> Cluster {
    let mut cluster = Cluster::of(nodes);
    let port = |number| Rail {
        name: format!("p{number}:1"),
        kind: RailKind::Rdma,
        address: None,
        rate_bits_per_s: Some(8 * BUSBW as u64),
        port: Port { has_verbs: true, pcie_bits_per_s: Some(10 * BUSBW as u64), ..Port::default() },
    };
    for node in &mut cluster.roster.nodes {
        node.rails.extend((0..ports).map(port));
    }
    cluster.plan.workloads = Some(workloads.to_vec());
    cluster
}

fn target(trial: &Trial) -> Option<&str> {
    if let Workload::Loopback(loopback) = &trial.workload { loopback.target.as_deref() } else { None }
}

fn uses(trial: &Trial, node: &str, port: &str) -> bool {
    has(trial, node) && (trial.ranks[0].rail.as_deref() == Some(port) || target(trial) == Some(port))
}

const LOOPBACK: &[WorkloadName] = &[WorkloadName::Loopback];

#[test]
fn without_mpi_the_collectives_run_on_verbs_with_one_rank_a_node_and_one_rail_at_a_time() {
    let mut cluster = cluster(4, 2, &[]);
    let result = cluster.run(|_, trial| {
        if crosses(trial, "n3") && uses(trial, "n3", "p1:1") { End::Speed(0.5) } else { HEALTHY }
    });
    assert_eq!((result.backend, culprits(&result)), (Some(Backend::Verbs), vec!["n3/p1:1"]));
    for round in cluster.rounds.iter().filter(|round| round.trials[0].workload.is_collective()) {
        assert!(
            round
                .trials
                .iter()
                .all(|trial| trial.ranks.len() == trial.nodes().count() && trial.ranks.len() > 1)
        );
    }
    assert_near(result.steps.last().unwrap().link_share_pct, 100.0);
}

#[test]
fn a_node_whose_worker_lacks_verbs_is_not_tested_and_does_not_pass() {
    let mut cluster = cluster(4, 1, &[]);
    cluster.roster.nodes[1].rails[1].port.has_verbs = false;
    let result = cluster.run(|_, _| HEALTHY);
    assert_eq!(result.overall_status, Status::Inconclusive);
    assert!(result.coverage.skipped[0].reason.contains("cannot run verbs"), "{:?}", result.coverage);
}

#[test]
fn a_lone_nodes_port_fails_under_half_of_its_neighbours_and_warns_above_that() {
    let with_speed = |speed| {
        cluster(1, 4, LOOPBACK)
            .run(|_, trial| if uses(trial, "n1", "p2:1") { End::Speed(speed) } else { HEALTHY })
    };
    let (severe, slow, near) = (with_speed(0.3), with_speed(0.6), with_speed(0.85));
    assert_eq!((culprits(&severe), severe.culprits[0].code), (vec!["n1/p2:1"], Code::SlowLoopback));
    assert_eq!(
        (slow.overall_status, slow.findings.len(), named(&slow, Code::SlowLoopback)),
        (Status::Warn, 1, "n1".into())
    );
    assert_eq!(near.overall_status, Status::Pass);
}

#[test]
fn a_port_that_is_as_slow_on_every_node_is_no_culprit_and_is_held_against_its_rate() {
    let result = cluster(3, 4, LOOPBACK).run(|_, trial| {
        if trial.ranks[0].rail.as_deref() == Some("p3:1") { End::Speed(0.4) } else { HEALTHY }
    });
    assert_eq!((result.overall_status, named(&result, Code::BelowCeiling)), (Status::Warn, "n[1-3]".into()));
}

#[test]
fn a_bad_cable_shows_only_between_ports_and_is_laid_to_the_port_that_all_bad_pairs_share() {
    let with_ports = |ports| {
        cluster(2, ports, LOOPBACK).run(|_, trial| {
            if target(trial).is_some() && uses(trial, "n2", "p1:1") { End::Speed(0.2) } else { HEALTHY }
        })
    };
    assert_eq!(culprits(&with_ports(4)), ["n2/p1:1"]);
    let two = with_ports(2);
    assert_eq!((two.overall_status, named(&two, Code::SlowLoopback)), (Status::Warn, "n2".into()));
}

#[test]
fn ports_on_separate_networks_are_no_fault_unless_they_are_joined_on_like_nodes() {
    let cut = |is_cut: fn(&Trial) -> bool| {
        let mut cluster = cluster(2, 8, LOOPBACK);
        let result = cluster.run(|_, trial| {
            if target(trial).is_some() && is_cut(trial) { End::All(FaultKind::Error) } else { HEALTHY }
        });
        (result.overall_status, cluster.rounds.len())
    };
    assert_eq!(cut(|_| true), (Status::Pass, 8 + 1));
    assert_eq!(cut(|trial| uses(trial, "n1", "p5:1") || uses(trial, "n2", "p5:1")).0, Status::Pass);
    assert_eq!(
        [cut(|trial| has(trial, "n2")).0, cut(|trial| uses(trial, "n2", "p5:1")).0],
        [Status::Warn; 2]
    );
}

#[test]
fn a_lone_nodes_port_that_reaches_no_other_warns_and_one_that_breaks_off_fails() {
    let with_fault = |kind| {
        cluster(1, 4, LOOPBACK).run(|_, trial| {
            if target(trial).is_some() && uses(trial, "n1", "p1:1") { End::All(kind) } else { HEALTHY }
        })
    };
    assert_eq!(with_fault(FaultKind::Error).overall_status, Status::Warn);
    assert_eq!(culprits(&with_fault(FaultKind::Disconnected)), ["n1/p1:1"]);
}

#[test]
fn a_slower_management_port_is_left_alone_and_a_port_that_is_dead_on_every_node_blames_none() {
    let rule = |_: &_, trial: &Trial| {
        if trial.ranks[0].rail.as_deref() == Some("p2:1") {
            End::All(FaultKind::Disconnected)
        } else {
            HEALTHY
        }
    };
    let everywhere = cluster(3, 3, LOOPBACK).run(rule);
    assert_eq!((everywhere.overall_status, everywhere.culprits.len()), (Status::Inconclusive, 0));
    let mut lone = cluster(1, 3, LOOPBACK);
    lone.roster.nodes[0].rails[3].rate_bits_per_s = Some(BUSBW as u64);
    assert_eq!(lone.run(rule).overall_status, Status::Pass);
}

#[test]
fn a_nodes_only_port_warns_of_lost_pcie_lanes_and_not_of_a_slot_that_is_slow_by_design() {
    let with_lanes_lost = |is_pcie_narrowed| {
        let mut cluster = cluster(1, 1, LOOPBACK);
        let port = &mut cluster.roster.nodes[0].rails[1].port;
        (port.pcie_bits_per_s, port.is_pcie_narrowed) = (Some(4 * BUSBW as u64), is_pcie_narrowed);
        cluster.run(|_, _| End::Speed(0.45))
    };
    assert_eq!(named(&with_lanes_lost(true), Code::PcieNarrowed), "n1");
    assert_eq!(with_lanes_lost(false).overall_status, Status::Pass);
}

#[test]
fn a_latency_that_was_not_asked_for_keeps_to_the_rails_and_only_warns_when_it_cannot_run() {
    let on = |backend| {
        let mut cluster = cluster(4, 1, &[]);
        (cluster.plan.profile, cluster.plan.backend) = (Profile::Standard, Some(backend));
        let is_latency = |trial: &Trial| trial.workload.kind() == WorkloadKind::Latency;
        cluster
            .run(|_, trial| if is_latency(trial) { End::All(FaultKind::Disconnected) } else { HEALTHY })
            .overall_status
    };
    assert_eq!([on(Backend::Tcp), on(Backend::Verbs)], [Status::Pass, Status::Warn]);
}

#[test]
fn a_nodes_only_port_does_not_pass_when_it_is_dead_and_fails_when_it_is_wrong() {
    let with_fault = |kind| cluster(1, 1, LOOPBACK).run(|_, _| End::All(kind));
    assert_eq!(with_fault(FaultKind::Disconnected).overall_status, Status::Inconclusive);
    assert_eq!(culprits(&with_fault(FaultKind::Wrong)), ["n1/p0:1"]);
}

#[test]
fn a_loopback_that_cannot_run_warns_by_default_and_is_inconclusive_when_asked_for() {
    let status = |workloads| {
        let mut cluster = cluster(1, 2, workloads);
        let result = cluster
            .run(|_, trial| if trial.workload.uses_verbs() { End::All(FaultKind::Error) } else { HEALTHY });
        assert!(
            result.culprits.is_empty() && finding(&result, Code::PortUntested).message.contains("p0:1, p1:1")
        );
        result.overall_status
    };
    assert_eq!([status(&[]), status(LOOPBACK)], [Status::Warn, Status::Inconclusive]);
    assert_eq!(cluster(1, 0, LOOPBACK).run(|_, _| HEALTHY).overall_status, Status::Inconclusive);
}

#[test]
fn a_port_with_three_times_the_latency_is_warned_of_alone_and_a_comparison_sees_it() {
    let with_speed = |speed| {
        let mut cluster = cluster(12, 2, &[]);
        cluster.plan.profile = Profile::Standard;
        cluster.run(|_, trial| {
            let is_hit = trial.workload.kind() == WorkloadKind::Latency && uses(trial, "n5", "p1:1");
            if is_hit { End::Speed(speed) } else { HEALTHY }
        })
    };
    let (healthy, one_switch_further, late) = (with_speed(1.0), with_speed(0.6), with_speed(1.0 / 3.0));
    assert_eq!([healthy.overall_status, one_switch_further.overall_status], [Status::Pass; 2]);
    assert_eq!(
        (late.overall_status, late.findings.iter().filter(|finding| finding.status > Status::Pass).count()),
        (Status::Warn, 1)
    );
    let message = &finding(&late, Code::HighLatency).message;
    assert!(
        message.starts_with("n5/p1:1 ")
            && message.contains("median latency of 6.00 µs against its peers' 2.00 µs"),
        "{message}"
    );

    let changes = compare(&healthy, &late, false).figures;
    let worse: Vec<_> = changes
        .iter()
        .filter(|change| change.trend == Trend::Worse)
        .map(|change| (change.name.as_str(), change.metric.as_str()))
        .collect();
    assert_eq!(worse, [("n5", "latency_median_s"), ("n5", "latency_p99_s")]);
}

#[test]
fn an_adapter_that_is_missing_at_boot_shifts_the_names_and_each_rail_keeps_its_slot() {
    let mut cluster = cluster(4, 3, &[WorkloadName::Collective]);
    for node in &mut cluster.roster.nodes {
        let slots = if node.name.as_str() == "n2" { &["1a", "3c"][..] } else { &["1a", "2b", "3c"] };
        node.rails.truncate(1 + slots.len());
        for (rail, slot) in node.rails[1..].iter_mut().zip(slots) {
            rail.port.bus_id = Some(format!("0000:{slot}:00.0"));
        }
    }
    let result = cluster.run(|_, _| HEALTHY);
    assert_eq!(named(&result, Code::MissingRail), "n2");
    let trials = cluster.rounds.iter().flat_map(|round| &round.trials).filter(|trial| has(trial, "n2"));
    let mut meetings: Vec<_> = trials
        .map(|trial| {
            let port = |of_n2| {
                trial
                    .ranks
                    .iter()
                    .find(|rank| (rank.node.as_str() == "n2") == of_n2)
                    .unwrap()
                    .rail
                    .clone()
                    .unwrap()
            };
            format!("{} with {}", port(true), port(false))
        })
        .collect();
    meetings.sort();
    meetings.dedup();
    assert_eq!(meetings, ["p0:1 with p0:1", "p1:1 with p2:1"]);
}

#[test]
fn tcp_beside_a_fast_fabric_and_a_small_memlock_are_both_told_of() {
    let mut cluster = cluster(2, 1, &[WorkloadName::Collective]);
    assert_eq!(cluster.run(|_, _| HEALTHY).findings, []);
    cluster.plan.backend = Some(Backend::Tcp);
    cluster.roster.nodes[1].memlock_bytes = Some(8 << 20);
    let result = cluster.run(|_, _| HEALTHY);
    assert_eq!([Code::FabricUnused, Code::LowMemlock].map(|code| named(&result, code)), ["n[1-2]", "n2"]);
}

#[test]
fn an_mpi_that_the_system_merely_has_is_the_last_resort() {
    let backend_of = |ports, has_verbs| {
        let mut cluster = cluster(2, ports, &[WorkloadName::Collective]);
        for node in &mut cluster.roster.nodes {
            (node.mpi, node.is_mpi_only_the_systems) = (Some("MPICH".into()), true);
            for rail in &mut node.rails {
                rail.port.has_verbs &= has_verbs;
            }
        }
        cluster.run(|_, _| HEALTHY).backend
    };
    let chosen = [backend_of(0, false), backend_of(1, true), backend_of(1, false)];
    assert_eq!(chosen, [Backend::Tcp, Backend::Verbs, Backend::Mpi].map(Some));
}
