//! Fleets that are built to fool the search: slow majorities, wrong topologies, and faults that come and go.

use fleetramp_analysis::simulation::{Shape, SimulatedFleet};
use fleetramp_analysis::strategy::RunInfo;
use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::expand;
use fleetramp_model::plan::{Locate, Only, Plan, Profile};
use fleetramp_model::result::RunResult;
use fleetramp_model::roster::{Leaf, Topology};

use crate::cluster::{Cluster, End, HEALTHY, crosses, culprits, finding, named};

/// One run on a simulated fleet. It is a `locate` with the right topology unless a test changes that.
struct Run {
    fleet: SimulatedFleet,
    plan: Plan,
    topology: Topology,
}

fn small(nodes: usize) -> Shape {
    Shape { nodes, nodes_per_leaf: 8, rails: 2, devices: 2, ..Shape::standard() }
}

impl Run {
    fn on(shape: Shape, faults: &str) -> Self {
        Self::seeded(shape, faults, 1)
    }

    fn seeded(shape: Shape, faults: &str, seed: u64) -> Self {
        let faults: Vec<_> = faults.split_whitespace().map(|fault| fault.parse().unwrap()).collect();
        let fleet = SimulatedFleet::new(shape, seed, &faults).unwrap();
        let plan =
            Plan { locate: Some(Locate::Active), ..Plan::new(Profile::Quick, fleet.names.clone(), seed) };
        Self { topology: fleet.topology(), fleet, plan }
    }

    fn into_a_ramp(mut self) -> Self {
        self.plan.locate = None;
        self
    }

    fn looking_for(mut self, seconds: f64) -> Self {
        self.plan.look_for_s = Some(seconds);
        self
    }

    fn with_leaves(mut self, leaves: &[&str]) -> Self {
        let leaf = |(number, nodes): (u32, &&str)| Leaf {
            name: format!("leaf{number}"),
            nodes: expand(nodes).unwrap(),
            cables: Vec::new(),
        };
        self.topology.leaves = (1..).zip(leaves).map(leaf).collect();
        self
    }

    fn result(self) -> RunResult {
        self.fleet.simulate(self.plan, self.topology, &RunInfo::new("run".parse().unwrap(), String::new()))
    }
}

/// Writes a fault for each of the nodes or leaves, with `{}` in place of its name.
fn each(pattern: &str, names: &str) -> String {
    expand(names)
        .unwrap()
        .iter()
        .map(|name| pattern.replace("{}", name.as_str()))
        .collect::<Vec<_>>()
        .join(" ")
}

#[track_caller]
fn assert_no_node_fails(result: &RunResult) {
    assert!(result.nodes.iter().all(|node| node.status != Status::Fail), "{:#?}", result.findings);
}

#[test]
fn a_slow_switch_with_no_topology_leaves_a_ramp_inconclusive() {
    let result = Run::on(small(32), "switch:leaf2:50%").into_a_ramp().with_leaves(&[]).result();
    assert_eq!(
        (result.overall_status, culprits(&result)),
        (Status::Inconclusive, vec![]),
        "{:#?}",
        result.findings
    );
    assert_eq!(named(&result, Code::SuspectUnresolved), "sim[09-16]");
}

#[test]
fn two_nodes_that_are_swapped_in_the_file_are_said_to_be_cabled_elsewhere() {
    let swapped = ["sim[01-02,04-08,20]", "sim[09-16]", "sim[03,17-19,21-24]", "sim[25-32]"];
    let result = Run::on(small(32), &each("uplink:{}:50%", "leaf[1-4]")).with_leaves(&swapped).result();
    assert_eq!(culprits(&result), [""; 0], "{:#?}", result.findings);
    for (node, true_leaf) in [("sim03:", "those of leaf1"), ("sim20:", "those of leaf3")] {
        let mut elsewhere = result.findings.iter().filter(|finding| finding.code == Code::CabledElsewhere);
        assert!(
            elsewhere.any(|finding| finding.message.starts_with(node) && finding.message.contains(true_leaf)),
            "{:#?}",
            result.findings
        );
    }
}

#[test]
fn a_slow_port_is_still_named_where_the_uplinks_are_just_as_slow() {
    let one_rail = Shape { rails: 1, ..small(32) };
    let all_uplinks = format!("rail:sim03/0:50% {}", each("uplink:{}:50%", "leaf[1-4]"));
    for run in [
        Run::on(one_rail.clone(), &all_uplinks),
        Run::on(Shape { oversubscription: 2.0, ..one_rail }, "rail:sim03/0:50%"),
    ] {
        let result = run.result();
        assert_eq!(culprits(&result), ["sim03"], "{:#?}", result.findings);
    }
}

#[test]
fn a_stale_file_blames_no_node_and_no_healthy_uplink() {
    let off_by_two = ["sim[03-10]", "sim[11-18]", "sim[19-26]", "sim[01-02,27-32]"];
    let result = Run::on(small(32), &each("uplink:{}:50%", "leaf[1-4]")).with_leaves(&off_by_two).result();
    assert_eq!(culprits(&result), [""; 0], "{:#?}", result.findings);

    for (fault, leaves) in [
        ("switch:leaf2:50%", &off_by_two[..]),
        ("switch:leaf2:50%", &["sim[01-32]"]),
        ("uplink:leaf2:50%", &["sim[01-32]"]),
    ] {
        let result = Run::on(small(32), fault).with_leaves(leaves).result();
        assert_no_node_fails(&result);
        assert_ne!(result.overall_status, Status::Pass, "{fault} on {leaves:?}");
    }
}

#[test]
fn a_few_healthy_parts_show_that_the_majority_is_slow() {
    let one_rail = Shape { rails: 1, ..small(64) };
    // No two of the healthy links are neighbours, so every pair of the screen is slow.
    let scattered = "sim[02-20,22-40,42-64]";
    for (shape, faults) in [
        (small(64), each("node:{}:30%", "sim[05-64]")),
        (one_rail.clone(), each("rail:{}/0:40%", "sim[05-64]")),
        (one_rail.clone(), each("rail:{}/0:40%", scattered)),
        (one_rail, each("rail:{}/0:15%", scattered)),
    ] {
        let result = Run::on(shape, &faults).result();
        assert_eq!(finding(&result, Code::SlowMajority).status, Status::Fail, "{faults}");
        assert_no_node_fails(&result);
    }
    let most_links = Run::on(
        Shape { rails: 1, ..small(64) },
        &each(
            "rail:{}/0:40%",
            "sim[02-04,06-09,11-14,16-19,21-24,26-29,31-34,36-39,41-44,46-49,51-54,56-59,61-64]",
        ),
    );
    assert_eq!(most_links.result().overall_status, Status::Fail);
}

#[test]
fn one_healthy_link_or_uplink_of_four_keeps_the_run_from_passing() {
    for (shape, faults, healthy) in [
        (small(32), each("uplink:{}:50%", "leaf[1,3-4]"), "leaf2/uplink "),
        (Shape { rails: 1, ..small(4) }, each("rail:{}/0:50%", "sim[1-3]"), "sim4 "),
    ] {
        let result = Run::on(shape, &faults).result();
        assert_eq!(result.overall_status, Status::Inconclusive, "{:#?}", result.findings);
        assert!(finding(&result, Code::SlowMajority).message.starts_with(healthy), "{:#?}", result.findings);
    }
}

#[test]
fn an_oversubscribed_fabric_passes_and_a_slow_uplink_in_it_is_named() {
    for nodes in [24, 32, 43, 64] {
        let shape = || Shape { oversubscription: 2.0, ..small(nodes) };
        assert_eq!(Run::on(shape(), "").result().overall_status, Status::Pass, "{nodes}");
        assert_eq!(Run::on(shape(), "").with_leaves(&[]).result().overall_status, Status::Pass, "{nodes}");
        assert_eq!(culprits(&Run::on(shape(), "uplink:leaf1:20%").result()), ["leaf1"], "{nodes}");
    }
}

#[test]
fn a_fault_of_ten_percent_is_mostly_named_as_what_it_is_or_listed() {
    for (fault, name, nodes) in [
        ("node:sim05:10%", "sim05", "sim05"),
        ("rail:sim05/1:10%", "sim05/rail1", "sim05"),
        ("switch:leaf2:10%", "leaf2", "sim[09-16]"),
    ] {
        let (nodes, mut found) = (expand(nodes).unwrap(), 0);
        for seed in 0..40 {
            let result = Run::seeded(small(32), fault, seed).result();
            let is_listed =
                result.unresolved.iter().any(|set| set.nodes.iter().any(|node| nodes.contains(node)));
            found += usize::from(culprits(&result) == [name] || is_listed);
        }
        assert!(found >= 28, "{fault} was found in {found} runs of 40");
    }
}

#[test]
fn a_part_that_is_slow_now_and_then_is_named_by_looking_for_longer() {
    for (fault, only, name) in [
        ("node:sim05:30%@20%", None, "sim05"),
        ("node:sim05:30%@20%", Some(Only::Collective), "sim05"),
        ("device:sim05/1:30%@20%", Some(Only::Compute), "sim05/gpu1"),
        ("rail:sim05/1:30%@20%", None, "sim05/rail1"),
        ("uplink:leaf2:30%@40%", None, "leaf2"),
        ("switch:leaf2:30%@40%", None, "leaf2"),
    ] {
        let mut run = Run::on(small(32), fault).looking_for(240.0);
        run.plan.only = only;
        let result = run.result();
        assert_eq!(culprits(&result), [name], "{fault}: {:#?}", result.findings);
    }
}

#[test]
fn looking_for_longer_takes_its_time_and_passes_a_healthy_fleet() {
    let result = Run::on(small(32), "").looking_for(120.0).result();
    // A round counts for its warm-up and its window, which are 2.3 s.
    assert!((52..62).contains(&result.rounds), "{}", result.rounds);
    assert_eq!((result.overall_status, result.complete), (Status::Pass, true), "{:#?}", result.findings);
}

#[test]
fn a_link_that_stalls_is_named_and_a_device_that_fades_with_heat_is_named_by_a_soak() {
    assert_eq!(culprits(&Run::on(small(32), "rail:sim05/1:33%@stall").result()), ["sim05/rail1"]);
    let hot = |soak_s| {
        let mut run = Run::on(small(16), "device:sim05/1:30%@heat").into_a_ramp();
        run.plan.phases.soak = std::time::Duration::from_secs(soak_s);
        run.result()
    };
    assert_eq!((culprits(&hot(0)), culprits(&hot(600))), (vec![], vec!["sim05/gpu1"]));
}

#[test]
fn a_knee_names_the_uplink_that_entered_at_its_step_and_no_other_culprit() {
    let mut run = Run::on(small(64), "uplink:leaf3:40% device:sim02/1:50% rail:sim30/1:50%").into_a_ramp();
    run.plan.keep_failed = true;
    let result = run.result();
    let knees: Vec<_> = result.findings.iter().filter(|finding| finding.code == Code::ScalingLoss).collect();
    assert!(
        knees[0].message.contains("(32 nodes)")
            && knees[0].message.contains("The cause is the uplink of leaf3: without it"),
        "{knees:#?}"
    );
    assert_eq!((knees.len(), knees[0].nodes.len()), (1, 0));
}

#[test]
fn a_step_that_was_under_the_knee_only_once_is_run_again() {
    for (first, status) in [(0.85, Status::Pass), (0.4, Status::Warn)] {
        let mut has_struck = false;
        let result = Cluster::of(8).run(|_, trial| {
            if trial.nodes().count() == 8 && !std::mem::replace(&mut has_struck, true) {
                End::Speed(first)
            } else {
                HEALTHY
            }
        });
        assert_eq!((result.overall_status, result.knee_step), (status, None));
    }
}

#[test]
fn a_node_whose_pairs_are_all_near_the_margin_is_named_and_its_paths_are_not() {
    let mut trials = 0;
    let result = Cluster::of(4).run(|_, trial| {
        trials += usize::from(crosses(trial, "n3"));
        if crosses(trial, "n3") { End::Speed(if trials % 4 == 0 { 0.93 } else { 0.89 }) } else { HEALTHY }
    });
    assert_eq!((culprits(&result), result.findings.len()), (vec!["n3"], 1), "{:#?}", result.findings);
}

#[test]
fn no_note_clears_a_node_that_a_later_search_blames() {
    let (mut has_struck, mut is_slow) = (false, false);
    let result = Cluster::of(8).run(|round, trial| {
        is_slow |= round.label.contains("on 8 nodes");
        let is_hit = crosses(trial, "n3") && (is_slow || !std::mem::replace(&mut has_struck, true));
        if is_hit { End::Speed(0.5) } else { HEALTHY }
    });
    assert_eq!(culprits(&result), ["n3"]);
    assert!(
        result.findings.iter().all(|finding| finding.code != Code::SuspectCleared),
        "{:#?}",
        result.findings
    );
}

#[test]
fn without_a_topology_the_last_node_may_be_alone_on_a_slow_leaf_and_the_others_are_named() {
    let lone = Run::on(small(17), "uplink:leaf3:30%").with_leaves(&[]).result();
    assert_no_node_fails(&lone);
    assert_eq!((lone.overall_status, lone.unresolved[0].name.as_str()), (Status::Inconclusive, "sim17"));

    let inside = Run::on(small(17), "rail:sim12/1:30%").with_leaves(&[]).result();
    assert_eq!(culprits(&inside), ["sim12/rail1"]);
}

#[test]
fn the_few_nodes_that_are_left_on_a_slow_switch_are_not_blamed_for_it() {
    let faults = format!("switch:leaf2:30% {}", each("device:{}/0:40%", "sim[09-11,13-15]"));
    let result = Run::on(small(32), &faults).with_leaves(&[]).into_a_ramp().result();
    let failed = result.nodes.iter().filter(|node| node.status == Status::Fail).map(|node| node.name.clone());
    assert_eq!(failed.collect::<Vec<_>>(), expand("sim[09-11,13-15]").unwrap(), "{:#?}", result.findings);
}

#[test]
fn a_switch_that_is_slow_now_and_then_gets_no_node_blamed() {
    for seed in 0..100 {
        let shape = Shape { nodes_per_leaf: 4, ..small(16) };
        assert_no_node_fails(&Run::seeded(shape, "switch:leaf2:30%@50%", seed).result());
    }
}

#[test]
fn a_leaf_of_slow_links_is_taken_for_neither_its_switch_nor_its_uplink_where_most_links_are_as_slow() {
    // In the second fleet, every pair of the screen has a slow link.
    for nodes in
        ["sim[01-04,07-10,15-18,23-26,31-32]", "sim[01-04,06-07,10-11,14-15,18-19,22-23,26-27,30-31]"]
    {
        let shape = Shape { nodes_per_leaf: 4, rails: 1, ..small(32) };
        let result = Run::on(shape, &each("rail:{}/0:50%", nodes)).result();
        assert!(
            result.culprits.iter().all(|culprit| culprit.kind.is_inside_a_node()),
            "{:#?}",
            result.culprits
        );
        assert!(result.overall_status >= Status::Inconclusive, "{:#?}", result.findings);
    }
}
