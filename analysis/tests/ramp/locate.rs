//! `locate` on simulated fleets: each kind of part is named as what it is, in few rounds.

use fleetramp_analysis::simulation::{Shape, SimulatedFleet};
use fleetramp_analysis::strategy::RunInfo;
use fleetramp_model::finding::{Code, Status};
use fleetramp_model::plan::{Locate, Plan, Profile};
use fleetramp_model::result::RunResult;
use fleetramp_model::roster::Topology;

use crate::cluster::named;

fn standard(nodes: usize) -> Shape {
    Shape { nodes, ..Shape::standard() }
}

fn run(shape: Shape, faults: &str, locate: Option<Locate>, cabling: impl Fn(&mut Topology)) -> RunResult {
    let faults: Vec<_> = faults.split_whitespace().map(|fault| fault.parse().unwrap()).collect();
    let fleet = SimulatedFleet::new(shape, 1, &faults).unwrap();
    let (plan, mut topology) =
        (Plan { locate, ..Plan::new(Profile::Quick, fleet.names.clone(), 1) }, fleet.topology());
    cabling(&mut topology);
    fleet.simulate(plan, topology, &RunInfo::new("run".parse().unwrap(), String::new()))
}

fn locate(shape: Shape, faults: &str) -> RunResult {
    run(shape, faults, Some(Locate::Active), |_| ())
}

fn blamed(result: &RunResult) -> String {
    let mut each: Vec<_> =
        result.culprits.iter().map(|culprit| format!("{} {}", culprit.kind, culprit.name)).collect();
    each.sort();
    each.join(", ")
}

#[test]
fn each_kind_of_part_is_named_within_its_rounds() {
    for (faults, names, most_rounds) in [
        ("", "", 4),
        ("node:sim017 node:sim018 node:sim099", "node sim017, node sim018, node sim099", 5),
        ("device:sim003/5", "device sim003/gpu5", 5),
        ("rail:sim040/6", "rail sim040/rail6", 5),
        ("wrong:sim050 hang:sim070", "node sim050, node sim070", 5),
        ("switch:leaf3", "switch leaf3", 10),
        ("uplink:leaf2", "uplink leaf2", 10),
        (
            "switch:leaf3:20% rail:sim070/1:50% uplink:leaf1 node:sim002",
            "node sim002, rail sim070/rail1, switch leaf3, uplink leaf1",
            10,
        ),
    ] {
        let result = locate(standard(160), faults);
        assert_eq!((blamed(&result), result.unresolved.len()), (names.into(), 0), "{:#?}", result.findings);
        assert!(
            result.rounds <= most_rounds && (result.overall_status == Status::Pass) == faults.is_empty(),
            "{faults}: {}",
            result.rounds
        );
        assert_eq!(
            blamed(&run(standard(160), faults, None, |_| ())).replace("/gpu5", ""),
            names.replace("/gpu5", ""),
            "in a ramp"
        );
    }
}

#[test]
fn on_a_rail_optimised_fabric_a_switch_and_an_uplink_are_those_of_one_rail() {
    let shape = || Shape { is_rail_optimised: true, ..standard(128) };
    let faults = "switch:leaf2-rail3 uplink:leaf4-rail6 rail:sim005/3";
    assert_eq!(blamed(&locate(shape(), faults)), "rail sim005/rail3, switch leaf2-rail3, uplink leaf4-rail6");

    // Slurm's file has no ports.
    let result = run(shape(), "switch:leaf2-rail3", Some(Locate::Active), |topology| {
        for leaf in &mut topology.leaves {
            leaf.cables.clear();
        }
    });
    assert_eq!(
        (blamed(&result), result.exclude_nodes.as_str()),
        ("switch the leaf of rail3 among leaf2-rail0 to leaf2-rail7".into(), "sim[033-064]")
    );
}

#[test]
fn a_switchs_nodes_are_not_failed_and_two_leaves_cannot_tell_whose_uplink_it_is() {
    let result = locate(standard(128), "switch:leaf1");
    assert!(
        result.nodes.iter().all(|node| node.status != Status::Fail) && result.healthy_nodes == "sim[033-128]"
    );

    let result = locate(standard(64), "uplink:leaf1:30%");
    assert_eq!((blamed(&result), result.unresolved[0].name.as_str()), (String::new(), "leaf1, leaf2"));
}

#[test]
fn without_a_topology_a_fault_of_the_fabric_is_told_as_one_and_blames_no_node() {
    let blind = |faults| run(standard(128), faults, Some(Locate::Active), |topology| topology.leaves.clear());
    let (switch, uplink) = (blind("switch:leaf2:30%"), blind("uplink:leaf2:30%"));
    assert_eq!(
        (blamed(&switch), named(&switch, Code::SuspectUnresolved)),
        (String::new(), "sim[033-064]".into())
    );
    assert!(
        uplink.culprits.is_empty() && named(&uplink, Code::SlowPath).contains("033-064"),
        "{:#?}",
        uplink.findings
    );
    assert_eq!(blamed(&blind("node:sim077")), "node sim077");
}

#[test]
fn a_culprit_comes_with_its_evidence_its_port_and_a_command() {
    let result = locate(Shape { is_rail_optimised: true, ..standard(64) }, "rail:sim40/6:40%");
    let culprit = &result.culprits[0];
    assert!(
        (culprit.share_of_peers_pct.unwrap() - 60.0).abs() < 6.0
            && culprit.evidence.contains("2 of 2 retests")
    );
    assert_eq!(
        (culprit.components[1].switch.as_deref(), culprit.components[1].switch_port),
        (Some("leaf2-rail6"), Some(8))
    );
    assert_eq!(
        culprit.reproduce.as_deref(),
        Some(
            "fleetramp locate --only collective --nodes 'sim[38-41]' --coordinator \"$FLEETRAMP_COORDINATOR\""
        )
    );
    assert_eq!([result.exclude_nodes, result.healthy_nodes], ["sim40", "sim[01-39,41-64]"]);
}

fn small(nodes: usize, nodes_per_leaf: usize) -> Shape {
    Shape { nodes_per_leaf, rails: 2, devices: 2, ..standard(nodes) }
}

#[test]
fn several_faults_on_small_leaves_are_each_named_as_what_they_are() {
    for (nodes, leaf, faults, names) in [
        (32, 8, "uplink:leaf2:40% uplink:leaf3:40%", "uplink leaf2, uplink leaf3"),
        (32, 8, "uplink:leaf1:40% uplink:leaf3:20%", "uplink leaf1, uplink leaf3"),
        (
            14,
            8,
            "rail:sim09/1:40% rail:sim11/1:40% rail:sim13/1:40%",
            "rail sim09/rail1, rail sim11/rail1, rail sim13/rail1",
        ),
        (
            32,
            8,
            "node:sim09:40% node:sim11:40% node:sim13:40% node:sim15:40%",
            "node sim09, node sim11, node sim13, node sim15",
        ),
        (12, 3, "uplink:leaf1:40% node:sim05:40%", "node sim05, uplink leaf1"),
        (12, 3, "uplink:leaf2:40% wrong:sim05", "node sim05, uplink leaf2"),
        (12, 3, "switch:leaf2:40%", "switch leaf2"),
        (12, 3, "rail:sim04/0:15% rail:sim05/0:30% rail:sim06/0:60%", ""),
        (25, 8, "uplink:leaf1:40%", "uplink leaf1"),
        (3, 2, "rail:sim1/0:40%", "rail sim1/rail0"),
    ] {
        let result = locate(small(nodes, leaf), faults);
        assert_eq!(
            (blamed(&result), result.unresolved.is_empty()),
            (names.into(), !names.is_empty()),
            "{faults}: {:#?}",
            result.findings
        );
    }
}

#[test]
fn nodes_whose_leaf_is_unknown_are_not_blamed_for_it() {
    for (nodes, leaf, faults, omitted) in [
        (12, 3, "uplink:leaf2:40%", "sim[01-12]"),
        (60, 15, "uplink:leaf1:40%", "sim[01-60]"),
        (32, 4, "switch:leaf2:40%", "sim[01-32]"),
        (32, 8, "uplink:leaf2:40%", "sim[08,16,24,32]"),
    ] {
        let omitted = fleetramp_model::hostlist::expand(omitted).unwrap();
        let result = run(small(nodes, leaf), faults, Some(Locate::Active), |topology| {
            for leaf in &mut topology.leaves {
                leaf.nodes.retain(|node| !omitted.contains(node));
            }
        });
        let healthy = fleetramp_model::hostlist::expand(&result.healthy_nodes).unwrap();
        let behind = if faults.contains("leaf1") { 1 } else { leaf + 1 };
        assert!(!blamed(&result).contains("sim"), "{faults}: {:#?}", result.findings);
        assert!(!healthy.contains(&format!("sim{behind:02}").parse().unwrap()), "{faults}: {healthy:?}");
    }
}

#[test]
fn uplinks_that_could_not_be_compared_are_told_of() {
    let (lone, alike) = (locate(small(25, 8), ""), locate(small(24, 8), "uplink:leaf1:40% uplink:leaf2:40%"));
    assert!(crate::cluster::finding(&lone, Code::UplinkUntested).message.contains("of sim25 "));
    assert!(crate::cluster::finding(&alike, Code::SpineLoss).message.contains("only 6"));
}

#[test]
fn no_healthy_node_is_blamed_for_any_two_faults_of_a_small_fleet() {
    let mut wrong = Vec::new();
    for seed in 0..400 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let shape = small(rng.usize(6..40), rng.usize(2..9));
        let mut fault = || {
            let (node, leaf, pct) =
                (shape.name(rng.usize(..shape.nodes)), rng.usize(1..=shape.leaves()), rng.usize(20..60));
            let all = [
                format!("node:{node}:{pct}%"),
                format!("rail:{node}/1:{pct}%"),
                format!("wrong:{node}"),
                format!("switch:leaf{leaf}:{pct}%"),
                format!("uplink:leaf{leaf}:{pct}%"),
            ];
            all[rng.usize(..all.len())].clone()
        };
        let faults = format!("{} {}", fault(), fault());
        let result = locate(shape.clone(), &faults);
        let is_innocent =
            |name: &str| !faults.split([':', '/', ' ']).any(|part| Some(part) == name.split('/').next());
        if result.culprits.iter().any(|culprit| is_innocent(&culprit.name)) {
            wrong.push(format!("{} by {}, {faults}: {}", shape.nodes, shape.nodes_per_leaf, blamed(&result)));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
