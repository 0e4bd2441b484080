//! Simulated fat trees: which cable, spine or pod is named, and what is said of each tier and each step.

use fleetramp_analysis::simulation::{Routing, Shape, SimulatedFleet};
use fleetramp_analysis::strategy::RunInfo;
use fleetramp_analysis::{drain, verdict};
use fleetramp_model::finding::{Code, Status};
use fleetramp_model::plan::{Locate, Only, Plan, Profile};
use fleetramp_model::result::{LossCause, RunResult, TierKind};
use fleetramp_model::topology::Topology;
use fleetramp_model::workload::Collective;

use crate::cluster::finding;

/// It has 8 leaves of 8 nodes, under 8 spines.
fn two_tiers() -> Shape {
    Shape { nodes: 64, nodes_per_leaf: 8, devices: 1, rails: 1, spines: 8, ..Shape::standard() }
}

/// It has 4 pods of 4 leaves of 8 nodes. Each pod has 8 spines, and there are 32 cores.
fn three_tiers() -> Shape {
    Shape { nodes: 128, leaves_per_pod: Some(4), ..two_tiers() }
}

fn with_routes(fleet: &SimulatedFleet) -> Topology {
    fleet.topology_with_routes(0.0)
}

fn run(
    shape: Shape,
    faults: &str,
    topology: fn(&SimulatedFleet) -> Topology,
    change: impl Fn(&mut Plan),
) -> RunResult {
    let faults: Vec<_> = faults.split_whitespace().map(|fault| fault.parse().unwrap()).collect();
    let fleet = SimulatedFleet::new(shape, 1, &faults).unwrap();
    let mut plan = Plan { only: Some(Only::Collective), ..Plan::new(Profile::Quick, fleet.names.clone(), 1) };
    change(&mut plan);
    fleet.simulate(plan, topology(&fleet), &RunInfo::new("run".parse().unwrap(), String::new()))
}

fn locate(shape: Shape, faults: &str, topology: fn(&SimulatedFleet) -> Topology) -> RunResult {
    run(shape, faults, topology, |plan| plan.locate = Some(Locate::Active))
}

fn listed(result: &RunResult) -> String {
    let culprits = result.culprits.iter().map(|culprit| format!("{} {}", culprit.kind, culprit.name));
    let unresolved = result.unresolved.iter().map(|set| format!("perhaps {} {}", set.kind, set.name));
    let mut each: Vec<_> = culprits.chain(unresolved).collect();
    each.sort();
    each.join("; ")
}

#[test]
fn on_a_tiny_tree_the_retests_of_a_cable_leave_room_for_the_flow_that_clears_its_spine() {
    let shape = Shape { nodes: 6, nodes_per_leaf: 2, spines: 2, ..two_tiers() };
    let mut wrong = Vec::new();
    for cable in ["leaf1/spine1", "leaf2/spine1", "leaf3/spine2"] {
        for seed in 0..200 {
            let named = listed(&run(shape.clone(), &format!("cable:{cable}:50%"), with_routes, |plan| {
                plan.seed = seed
            }));
            if named != format!("cable {cable}") {
                wrong.push((cable, seed, named));
            }
        }
    }
    assert_eq!((wrong.len(), wrong.first()), (0, None));
}

#[test]
fn with_routes_each_kind_of_part_is_named_and_nothing_else() {
    let rail_optimised = Shape { devices: 2, rails: 2, is_rail_optimised: true, ..two_tiers() };
    for (shape, faults, names) in [
        (two_tiers(), "", ""),
        (two_tiers(), "cable:leaf3/spine2:25%", "cable leaf3/spine2"),
        (
            two_tiers(),
            "spine:spine5:30% cable:leaf1/spine1:50% cable:leaf2/spine1:25%",
            "cable leaf1/spine1; cable leaf2/spine1; spine spine5",
        ),
        (two_tiers(), "uplink:leaf4:30% node:sim09:40%", "node sim09; uplink leaf4"),
        (two_tiers(), "switch:leaf2:30% cable:leaf5/spine8:30%", "cable leaf5/spine8; switch leaf2"),
        (Shape { oversubscription: 2.0, spines: 4, ..two_tiers() }, "", ""),
        (
            Shape { oversubscription: 2.0, spines: 4, ..two_tiers() },
            "cable:leaf8/spine4:25%",
            "cable leaf8/spine4",
        ),
        (Shape { oversubscription: 2.0, ..two_tiers() }, "cable:leaf8/spine4:25%", "cable leaf8/spine4"),
        (
            Shape { devices: 4, rails: 4, spines: 2, ..two_tiers() },
            "cable:leaf3/spine2:50%",
            "cable leaf3/spine2",
        ),
        (rail_optimised, "cable:leaf2-rail1/spine11:30%", "cable leaf2-rail1/spine11"),
        (three_tiers(), "", ""),
        (
            three_tiers(),
            "cable:spine10/core7:30% spine:core20:30% spine:spine30:30%",
            "cable spine10/core7; spine core20; spine spine30",
        ),
        (three_tiers(), "pod:pod3:30%", "pod pod3"),
    ] {
        let result = locate(shape.clone(), faults, with_routes);
        assert_eq!(listed(&result), names, "{shape:?}: {:#?}", result.findings);
        assert_eq!(
            result.overall_status == Status::Pass,
            faults.is_empty(),
            "{faults}: {:#?}",
            result.findings
        );
    }
}

#[test]
fn a_cable_comes_with_both_of_its_ports_and_drains_no_node() {
    let mut result = locate(two_tiers(), "cable:leaf3/spine2:50% spine:spine7:50%", with_routes);
    let message = &finding(&result, Code::SlowCable).message;
    let start =
        "The cable from port 10 of leaf3 (0x0000010000000002) to port 3 of spine2 (0x0000010000000009) held";
    assert!(message.starts_with(start), "{message}");
    let ports: Vec<_> = result
        .culprits
        .iter()
        .flat_map(|culprit| &culprit.components)
        .map(|port| port.name.as_str())
        .collect();
    assert_eq!(
        (ports, result.exclude_nodes.as_str()),
        (vec!["spine7", "leaf3 port 10", "spine2 port 3"], "sim[17-24]")
    );
    result.simulated = false;
    assert!(
        drain::failed_nodes(&result).is_empty()
            && result.nodes.iter().all(|node| node.status <= Status::Warn)
    );
}

#[test]
fn a_broadcast_is_judged_only_by_the_direction_that_it_loads() {
    let result = run(two_tiers(), "cable:leaf3/spine2:30%", with_routes, |plan| {
        (plan.locate, plan.collective) = (Some(Locate::Active), Collective::Broadcast)
    });
    assert_eq!(listed(&result), "cable leaf3/spine2", "{:#?}", result.findings);
}

#[test]
fn between_two_leaves_a_cable_cannot_be_told_from_its_spine() {
    let result = locate(Shape { nodes: 16, ..two_tiers() }, "cable:leaf1/spine2:50%", with_routes);
    assert_eq!(result.overall_status, Status::Warn);
    assert!(
        ["leaf1/spine2", "leaf2/spine2", ", spine2"].iter().all(|name| listed(&result).contains(name)),
        "{}",
        listed(&result)
    );
}

#[test]
fn routes_that_the_flows_contradict_are_stale_and_name_no_cable() {
    let stale = locate(two_tiers(), "cable:leaf3/spine2:50%", |fleet| fleet.topology_with_routes(0.2));
    let hashed = locate(Shape { routing: Routing::Hashed, ..two_tiers() }, "spine:spine2:50%", with_routes);
    for result in [stale, hashed] {
        assert_eq!(finding(&result, Code::StaleRoutes).status, Status::Warn);
        assert!(!listed(&result).contains("spine"), "{}", listed(&result));
    }
}

#[test]
fn routes_that_know_none_of_the_ports_do_not_pass_for_a_test_of_the_cables() {
    let result = locate(two_tiers(), "", |fleet| {
        let mut topology = with_routes(fleet);
        for cable in topology.leaves.iter_mut().flat_map(|leaf| &mut leaf.cables) {
            cable.lid = None;
        }
        topology
    });
    assert_eq!((result.overall_status, result.fabric.unwrap().healthy_cable_count), (Status::Warn, None));
}

#[test]
fn without_routes_the_leaf_or_the_pod_is_named_with_what_it_lacks() {
    let sprayed = |shape| Shape { routing: Routing::Sprayed, ..shape };
    for (shape, faults, names, says) in [
        (two_tiers(), "cable:leaf3/spine2:40%", "perhaps uplink leaf3", "2 of 16 were slow"),
        (
            two_tiers(),
            "spine:spine2:40%",
            "perhaps uplink leaf1, leaf2, leaf3, leaf4, leaf5, leaf6, leaf7, leaf8",
            "above them",
        ),
        (
            sprayed(Shape { spines: 2, ..two_tiers() }),
            "cable:leaf3/spine2:50%",
            "uplink leaf3",
            "of its bandwidth is missing",
        ),
        (sprayed(three_tiers()), "pod:pod2:30%", "pod pod2", "of its bandwidth is missing"),
        (three_tiers(), "cable:spine10/core7:40%", "perhaps pod pod2", "2 of 64 were slow"),
    ] {
        let result = locate(shape, faults, SimulatedFleet::topology);
        assert_eq!(listed(&result), names, "{:#?}", result.findings);
        assert!(result.findings[0].message.contains(says), "{:#?}", result.findings);
    }
    for shape in [two_tiers(), three_tiers()] {
        for routing in [Routing::Static, Routing::Hashed, Routing::Sprayed] {
            let result = locate(Shape { routing, ..shape.clone() }, "", SimulatedFleet::topology);
            assert_eq!(result.overall_status, Status::Pass, "{routing:?}: {:#?}", result.findings);
        }
    }
}

#[test]
fn each_tier_has_its_measured_oversubscription_and_bisection() {
    let only_leaves =
        |fleet: &SimulatedFleet| Topology { leaves: fleet.topology().leaves, ..Topology::default() };
    let narrow = || Shape { oversubscription: 2.0, spines: 4, ..three_tiers() };
    let [whole, of_leaves] =
        [with_routes, only_leaves].map(|topology| locate(narrow(), "", topology).fabric.unwrap());
    let kinds: Vec<_> = whole.tiers.iter().chain(&of_leaves.tiers).map(|tier| tier.uplinks_of).collect();
    assert_eq!(kinds, [TierKind::Leaf, TierKind::Pod, TierKind::Leaf]);
    for tier in whole.tiers.iter().chain(&of_leaves.tiers) {
        // Half of the 128 ports send at half of 45 GB/s.
        assert!(
            (tier.oversubscription / 2.0 - 1.0).abs() < 0.05
                && (tier.bisection_bytes_per_s / 1440e9 - 1.0).abs() < 0.05,
            "{tier:?}"
        );
    }
    assert_eq!((whole.cable_count, whole.healthy_cable_count), (128, Some(128)));
}

#[test]
fn a_loss_is_put_down_to_the_design_only_if_no_fault_has_narrowed_the_tier() {
    let last_step = |shape, faults, collective| {
        let result = run(shape, faults, with_routes, |plan| plan.collective = collective);
        let step = result.steps.last().unwrap();
        (step.loss_cause, step.busbw_bytes_per_s.unwrap() / step.predicted_busbw_bytes_per_s.unwrap())
    };
    let narrow = || Shape { oversubscription: 2.0, spines: 4, ..two_tiers() };
    let (cause, of_predicted) = last_step(narrow(), "", Collective::Alltoall);
    assert!(cause == Some(LossCause::Design) && (of_predicted - 1.0).abs() < 0.1, "{cause:?} {of_predicted}");
    assert!((last_step(narrow(), "", Collective::AllReduce).1 - 1.0).abs() < 0.1);
    assert_eq!(last_step(two_tiers(), "spine:spine1:50%", Collective::AllReduce).0, Some(LossCause::Fault));
}

#[test]
fn a_cable_stays_marked_until_a_run_with_routes_has_crossed_it() {
    let failed = locate(two_tiers(), "cable:leaf3/spine2:50% spine:spine7:50%", with_routes);
    let open = verdict::fabric::open_after(&failed, &[]);
    let left_after =
        |faults, topology| verdict::fabric::open_after(&locate(two_tiers(), faults, topology), &open).len();
    assert_eq!(
        [
            left_after("", SimulatedFleet::topology),
            left_after("spine:spine7:50%", with_routes),
            left_after("", with_routes)
        ],
        [2, 1, 0]
    );
}

#[test]
fn a_lone_pair_across_a_slow_cable_does_not_clear_it() {
    let fault = "cable:leaf3/spine1:50%";
    let open = verdict::fabric::open_after(&locate(two_tiers(), fault, with_routes), &[]);
    let fleet = SimulatedFleet::new(two_tiers(), 1, &[fault.parse().unwrap()]).unwrap();
    let nodes = vec![fleet.names[16].clone(), fleet.names[24].clone()];
    let plan = Plan { locate: Some(Locate::Active), ..Plan::new(Profile::Quick, nodes, 1) };
    let pair =
        fleet.simulate(plan, with_routes(&fleet), &RunInfo::new("run".parse().unwrap(), String::new()));
    assert_eq!((pair.coverage.tested, verdict::fabric::open_after(&pair, &open).len()), (2, 1));
}

#[test]
fn a_leafs_only_cable_is_named_as_a_cable() {
    let result = locate(
        Shape { spines: 1, oversubscription: 8.0, ..two_tiers() },
        "cable:leaf3/spine1:50%",
        with_routes,
    );
    assert_eq!(listed(&result), "cable leaf3/spine1", "{:#?}", result.findings);
}

#[test]
fn a_warning_about_one_leaf_does_not_hide_a_slow_pod() {
    let result = locate(three_tiers(), "cable:leaf1/spine2:40% pod:pod3:40%", SimulatedFleet::topology);
    assert_eq!(listed(&result), "perhaps uplink leaf1; pod pod3", "{:#?}", result.findings);
}

#[test]
fn a_missing_table_and_a_cable_that_came_up_at_half_its_width_are_warnings() {
    let result = locate(two_tiers(), "", |fleet| {
        let mut topology = with_routes(fleet);
        topology.switches[15].out_ports.clear();
        topology.switch_cables[0].rate = Some("2xNDR".into());
        topology
    });
    assert!(finding(&result, Code::SlowCable).message.contains("leaf1 port 9 to spine1 port 1 at 2xNDR"));
    assert!(finding(&result, Code::UplinkUntested).message.contains("no table for spine8,"));
    let fabric = result.fabric.unwrap();
    assert_eq!(fabric.switches[0].unproven_cables, ["leaf1/spine1", "leaf1/spine8"]);
    assert_eq!((result.overall_status, result.culprits.len()), (Status::Warn, 0));
}

#[test]
fn a_cable_to_a_core_is_crossed_upwards_although_its_spine_has_many_entries_that_no_leaf_uses() {
    let shape = Shape { nodes: 1024, nodes_per_leaf: 32, spines: 32, leaves_per_pod: Some(2), ..two_tiers() };
    let cables = [
        "spine1/core1",
        "spine34/core4",
        "spine67/core5",
        "spine100/core8",
        "spine133/core9",
        "spine166/core12",
    ];
    let result = locate(shape, &cables.map(|cable| format!("cable:{cable}:40%")).join(" "), with_routes);
    assert_eq!((result.culprits.len(), result.unresolved.len()), (6, 0), "{}", listed(&result));
}

#[test]
fn the_retest_of_an_uplink_keeps_to_the_runs_power_limit() {
    let result = run(two_tiers(), "uplink:leaf2:50%", with_routes, |plan| {
        (plan.locate, plan.max_power_w) = (Some(Locate::Active), Some(50_000.0))
    });
    let command = result.culprits[0].reproduce.as_ref().unwrap();
    assert!(command.contains(" --max-power 50000W"), "{command}");
}
