//! Simulated racks of 72 GPUs, whose nodes have NVLink to each other as well as the network.

use fleetramp_analysis::simulation::{Shape, SimulatedFleet};
use fleetramp_analysis::strategy::RunInfo;
use fleetramp_model::finding::{Code, Status};
use fleetramp_model::plan::{Locate, Plan, Profile};
use fleetramp_model::result::{RunResult, Stage};

use crate::cluster::named;

fn run(faults: &[String], locate: Option<Locate>) -> RunResult {
    let shape = Shape {
        nodes: 72,
        nodes_per_leaf: 18,
        devices: 4,
        rails: 4,
        nodes_per_nvlink_domain: Some(18),
        ..Shape::standard()
    };
    let faults: Vec<_> = faults.iter().map(|fault| fault.parse().unwrap()).collect();
    let fleet = SimulatedFleet::new(shape, 1, &faults).unwrap();
    let plan = Plan { locate, ..Plan::new(Profile::Quick, fleet.names.clone(), 1) };
    fleet.simulate(plan, fleet.topology(), &RunInfo::new("run".parse().unwrap(), String::new()))
}

#[test]
fn the_domains_are_a_stage_between_the_nodes_and_the_fleet() {
    let result = run(&[], None);
    let mut stages: Vec<_> = result.steps.iter().map(|step| step.stage).collect();
    stages.dedup();
    assert_eq!(
        (stages, result.overall_status),
        (vec![Stage::Node, Stage::Domain, Stage::Fleet], Status::Pass),
        "{:#?}",
        result.findings
    );
    let of_domains: Vec<_> = result.steps.iter().filter(|step| step.stage == Stage::Domain).collect();
    assert_eq!(of_domains.iter().map(|step| step.device_count).collect::<Vec<_>>(), [8, 16, 32, 64, 72]);
    for step in of_domains {
        let (measured, predicted) =
            (step.busbw_bytes_per_s.unwrap(), step.predicted_busbw_bytes_per_s.unwrap());
        assert!(measured > 360e9 && (measured / predicted - 1.0).abs() < 0.1, "{step:#?}");
    }
    assert!(
        result.steps.last().unwrap().busbw_bytes_per_s < Some(50e9),
        "the fleet stage keeps to the network"
    );
}

#[test]
fn a_slow_nvlink_is_told_from_a_slow_nic_and_from_a_slow_node() {
    let faults =
        ["nvlink:sim17:25%", "rail:sim18/1:25%", "rail:sim40/0:25%", "node:sim60:25%"].map(String::from);
    for locate in [None, Some(Locate::Active)] {
        let result = run(&faults, locate);
        let of_nvlink = result.culprits.iter().filter(|culprit| culprit.code == Code::SlowNvlink);
        assert_eq!(
            of_nvlink.flat_map(|culprit| &culprit.components).map(|part| &part.name).collect::<Vec<_>>(),
            ["sim17"]
        );
        let mut blamed: Vec<_> =
            result.culprits.iter().map(|culprit| format!("{} {}", culprit.kind, culprit.name)).collect();
        blamed.sort();
        assert_eq!(
            blamed,
            ["node sim60", "nvlink sim17", "rail sim18/rail1", "rail sim40/rail0"],
            "{:#?}",
            result.findings
        );
    }
}

#[test]
fn a_rack_whose_nvlink_is_slow_all_over_fails_the_run_and_none_of_its_nodes() {
    let faults: Vec<_> = (19..=36).map(|node| format!("nvlink:sim{node}:30%")).collect();
    for locate in [None, Some(Locate::Active)] {
        let result = run(&faults, locate);
        assert_eq!((named(&result, Code::SlowNvlinkDomain), result.culprits.len()), ("sim[19-36]".into(), 0));
        assert!(
            result.overall_status == Status::Fail
                && result.nodes.iter().all(|node| node.status <= Status::Warn)
        );
    }
}

#[test]
fn where_most_of_a_rack_is_slow_its_one_fast_pair_convicts_no_node() {
    let faults: Vec<_> = (21..=36).map(|node| format!("nvlink:sim{node}:30%")).collect();
    let result = run(&faults, Some(Locate::Active));
    assert_eq!((named(&result, Code::SlowNvlinkDomain), result.culprits.len()), ("sim[19-36]".into(), 0));
}
