//! The training step and the curves, on simulated fleets and made-up clusters.

use fleetramp_analysis::simulation::{Shape, SimulatedFleet};
use fleetramp_analysis::strategy::RunInfo;
use fleetramp_model::finding::{Code, Status};
use fleetramp_model::plan::{Locate, Only, Plan, Profile};
use fleetramp_model::result::{RunResult, Stage};
use fleetramp_model::round::Trial;
use fleetramp_model::workload::{Collective, WorkloadName};

use crate::cluster::{Cluster, End, HEALTHY, culprits, finding};

fn simulated(faults: &[&str], seed: u64, change: impl FnOnce(&mut Plan)) -> RunResult {
    let shape = Shape { nodes: 32, nodes_per_leaf: 8, devices: 4, rails: 1, ..Shape::standard() };
    let faults: Vec<_> = faults.iter().map(|text| text.parse().unwrap()).collect();
    let fleet = SimulatedFleet::new(shape, seed, &faults).unwrap();
    let mut plan = Plan::new(Profile::Quick, fleet.names.clone(), seed);
    plan.workloads = Some(vec![WorkloadName::Gemm, WorkloadName::Training]);
    change(&mut plan);
    fleet.simulate(plan, fleet.topology(), &RunInfo::new("run".parse().unwrap(), String::new()))
}

#[test]
fn a_gpu_or_a_link_that_is_slow_only_in_training_passes_apart_and_is_named_there() {
    let faults = ["device:sim07/2:25%@overlap", "rail:sim20/0:30%@overlap"];
    for seed in 0..10 {
        let apart = simulated(&faults, seed, |plan| plan.workloads = Some(Vec::new()));
        assert_eq!(apart.overall_status, Status::Pass, "{:#?}", apart.findings);
        for locate in [None, Some(Locate::Active)] {
            let result = simulated(&faults, seed, |plan| plan.locate = locate);
            assert_eq!(culprits(&result), ["sim07/gpu2", "sim20"], "{:#?}", result.findings);
            let [gpu, link] = &result.culprits[..] else { panic!() };
            assert!(gpu.evidence.contains("compute in training") && !gpu.in_traffic, "{gpu:?}");
            assert!(link.evidence.contains("training busbw") && link.in_traffic, "{link:?}");
            assert!(link.reproduce.as_ref().unwrap().contains("locate --workloads training"), "{link:?}");
        }
    }
}

#[test]
fn a_healthy_fleet_passes_and_a_kept_straggler_sets_the_pace_of_every_point_that_it_is_in() {
    for seed in 0..20 {
        let result = simulated(&[], seed, |_| {});
        assert_eq!(result.overall_status, Status::Pass, "{:#?}", result.findings);
    }
    let result = simulated(&["device:sim07/2:50%@overlap"], 1, |plan| plan.keep_failed = true);
    let points = &result.curves[0].points;
    assert_eq!(points.iter().map(|point| point.node_count).collect::<Vec<_>>(), [1, 2, 4, 8, 16, 32]);
    for point in points {
        let (step, has_it) = (point.training.as_ref().unwrap(), point.node_count >= 8);
        let expected = if has_it { 45.0..57.0 } else { 90.0..110.0 };
        assert!(expected.contains(&point.efficiency_pct.unwrap()), "{point:?}");
        assert_eq!(step.straggler == "sim07/gpu2", has_it, "{point:?}");
    }
    assert!(finding(&result, Code::CurveLoss).message.contains("on 8 nodes"));
}

#[test]
fn a_switch_that_is_slow_always_or_only_in_training_gets_none_of_its_nodes_blamed() {
    let always = simulated(&["switch:leaf2:40%"], 1, |_| {});
    assert_eq!(culprits(&always), ["leaf2"], "{:#?}", always.findings);
    let in_training = simulated(&["switch:leaf2:40%@overlap"], 1, |_| {});
    assert_eq!((culprits(&in_training), in_training.overall_status), (vec![], Status::Inconclusive));
    assert_eq!(in_training.unresolved[0].name, "sim[09-16]");
}

#[test]
fn a_node_whose_data_is_wrong_or_that_hangs_only_in_training_is_named_and_its_partner_is_not() {
    for (fault, code) in [("wrong:sim11@overlap", Code::WrongResult), ("hang:sim11@overlap", Code::RankHung)]
    {
        let result = simulated(&[fault], 1, |_| {});
        assert!(
            result.culprits.iter().all(|culprit| culprit.name.starts_with("sim11")),
            "{:#?}",
            result.findings
        );
        assert_eq!((result.culprits[0].code, result.unresolved.len()), (code, 0), "{:#?}", result.findings);
    }
}

#[test]
fn an_older_worker_is_sent_no_training_and_its_class_does_not_pass_for_having_had_it() {
    let mut cluster = Cluster::of(4);
    cluster.plan.workloads = Some(vec![WorkloadName::Training]);
    cluster.roster.nodes[2].workloads.clear();
    let result = cluster.run(|_, _| HEALTHY);
    assert!(
        cluster
            .rounds
            .iter()
            .flat_map(|round| &round.trials)
            .all(|trial| trial.workload.training().is_none())
    );
    assert_eq!(result.overall_status, Status::Inconclusive);
    assert!(finding(&result, Code::NotMeasured).message.contains("n3 is of an older release"));
}

fn is(trial: &Trial, collective: Collective) -> bool {
    trial.workload.traffic().is_some_and(|traffic| traffic.collective == collective)
}

fn with_several_collectives() -> Cluster {
    let mut cluster = Cluster::of(8);
    cluster.plan.further_collectives = vec![Collective::AllGather, Collective::Sendrecv];
    cluster
}

#[test]
fn each_of_several_collectives_has_a_curve_and_one_that_sags_warns_unless_it_recovers() {
    let healthy = with_several_collectives().run(|_, _| HEALTHY);
    let names: Vec<_> = healthy.curves.iter().map(|curve| curve.name.as_str()).collect();
    assert_eq!((names, healthy.overall_status), (vec!["all_reduce", "all_gather", "sendrecv"], Status::Pass));
    assert!(healthy.curves.iter().all(|curve| curve.points.len() == 4 && curve.points[3].sizes.len() == 5));

    for (slow_trials, status) in [(2, Status::Pass), (3, Status::Warn)] {
        let mut left = slow_trials;
        let result = with_several_collectives().run(|_, trial| {
            let is_slow = is(trial, Collective::AllGather) && trial.nodes().count() == 8 && left > 0;
            left -= i32::from(is_slow);
            End::Speed(if is_slow { 0.5 } else { 1.0 })
        });
        assert_eq!(
            (result.overall_status, result.scalability_score),
            (status, Some(100.0)),
            "{:#?}",
            result.findings
        );
    }
}

#[test]
fn a_dip_at_one_size_is_a_finding_only_if_it_stays_at_that_size() {
    for (moves, status) in [(false, Status::Warn), (true, Status::Pass)] {
        let mut place = 1;
        let result = with_several_collectives().run(|_, trial| {
            if !is(trial, Collective::Sendrecv) || trial.nodes().count() != 4 {
                return HEALTHY;
            }
            place += usize::from(moves);
            End::DipAt(place % 3 + 1)
        });
        assert_eq!(result.overall_status, status, "{:#?}", result.findings);
        if !moves {
            let message = &finding(&result, Code::SlowSize).message;
            assert!(message.starts_with("sendrecv on n[1-4] gave 250 MB/s at 512 KiB"), "{message}");
        }
    }
}

#[test]
fn a_soak_alone_has_one_step_at_full_size_before_it() {
    let mut cluster = Cluster::of(8);
    (cluster.plan.only, cluster.plan.phases.soak) = (Some(Only::Soak), std::time::Duration::from_secs(600));
    let result = cluster.run(|_, _| HEALTHY);
    let steps: Vec<_> = result.steps.iter().map(|step| (step.stage, step.node_count)).collect();
    assert_eq!(
        (steps, result.soaks.len(), result.overall_status),
        (vec![(Stage::Fleet, 8)], 1, Status::Pass)
    );
}
