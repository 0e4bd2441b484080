//! A shaped tree of three leaves under two spines, with static routes, and the prediction on delayed links.

use fleetramp_analysis::simulation::{Shape, SimulatedFleet};
use fleetramp_analysis::strategy::RunInfo;
use fleetramp_model::finding::Status;
use fleetramp_model::plan::{Only, Plan, Profile};
use fleetramp_model::result::{CulpritKind, LossCause, RunResult, Stage};

use super::Lab;
use crate::harness::culprits;

const ON_THE_TREE: &str = "--json --nodes h[1-6] --rsh 'sh rsh' --only collective --backend tcp --size 4M --duration 500ms \
                           --topology topology.conf --routes routes";

fn tree() -> Lab {
    let lab = Lab::of(6, &["LEAVES=3", "SPINES=2"]);
    lab.scratch.write("routes", lab.command("routes").output().unwrap().stdout);
    lab
}

fn assert_named_alone(lab: &Lab, cable: &str) {
    lab.fabric(&format!("rate {cable} 100mbit"));
    let result = lab.scratch.run(&format!("locate {ON_THE_TREE}")).result(1);
    assert_eq!((culprits(&result), result.unresolved.len()), (vec![cable], 0), "{:#?}", result.findings);
    assert_eq!(result.culprits[0].kind, CulpritKind::Cable);
    lab.fabric(&format!("rate {cable} 200mbit"));
}

/// Returns each fleet step, the leaves' tier and each culprit, as shares of a healthy pair.
fn shares(result: &RunResult) -> Vec<f64> {
    let steps = result.steps.iter().filter_map(|step| step.collective_efficiency_pct);
    let tiers =
        result.fabric.iter().flat_map(|fabric| &fabric.tiers).map(|tier| 100.0 / tier.oversubscription);
    steps
        .chain(tiers)
        .chain(result.culprits.iter().filter_map(|culprit| culprit.share_of_peers_pct))
        .collect()
}

fn simulated(faults: &[&str]) -> RunResult {
    let shape = Shape { nodes: 6, nodes_per_leaf: 2, devices: 1, rails: 1, spines: 2, ..Shape::standard() };
    let fleet =
        SimulatedFleet::new(shape, 1, &faults.iter().map(|fault| fault.parse().unwrap()).collect::<Vec<_>>())
            .unwrap();
    let plan = Plan { only: Some(Only::Collective), ..Plan::new(Profile::Quick, fleet.names.clone(), 1) };
    fleet.simulate(
        plan,
        fleet.topology_with_routes(0.0),
        &RunInfo::new("run".parse().unwrap(), String::new()),
    )
}

mod quiet {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn a_halved_cable_is_named_and_the_simulator_gives_the_same_rates() {
        let lab = tree();
        for (faults, code) in [(&[][..], 0), (&["cable:leaf2/spine1:50%"], 1)] {
            if code == 1 {
                lab.fabric("rate leaf2/spine1 100mbit");
            }
            let (real, model) = (
                lab.until_resolved(code, || lab.scratch.run(&format!("ramp {ON_THE_TREE}"))),
                simulated(faults),
            );
            assert_eq!(
                (culprits(&real), real.unresolved.len()),
                (culprits(&model), 0),
                "{:#?}",
                real.findings
            );
            let [real, model] = [&real, &model].map(shares);
            println!("The lab gave {real:.0?}, and the simulator {model:.0?}.");
            assert_eq!(real.len(), model.len());
            assert!(
                real.iter().zip(&model).all(|(real, model)| (model / real - 1.0).abs() < 0.1),
                "{real:?} {model:?}"
            );
        }
    }

    #[test]
    #[ignore = "needs root"]
    fn on_healthy_hosts_with_delay_each_step_is_within_a_tenth_of_its_prediction() {
        // The usual burst would let a whole iteration through unshaped.
        let lab = Lab::of(6, &["RATE=40mbit", "BURST=4kb"]);
        for host in 1..=6 {
            lab.fabric(&format!("delay h{host} 20"));
        }
        // Each delay is a process that waits its turn on the cores, so the hosts are not held against each other.
        let flags = "--nodes h[1-6] --rsh 'sh rsh' --only collective --backend tcp --size 128K --duration 500ms \
                     --least-effect 100";
        let result = lab.scratch.run(&format!("ramp --json {flags}")).result(0);
        let steps: Vec<_> = result.steps.iter().filter(|step| step.stage == Stage::Fleet).collect();
        for step in &steps {
            let of_predicted = step.busbw_bytes_per_s.unwrap() / step.predicted_busbw_bytes_per_s.unwrap();
            println!(
                "{} nodes gave {:.1?}% of a pair, and {of_predicted:.3} of the prediction.",
                step.node_count, step.collective_efficiency_pct
            );
            assert!((of_predicted - 1.0).abs() < 0.1, "{step:#?}");
        }
        assert_eq!((steps.len(), steps[2].loss_cause), (3, Some(LossCause::Latency)));
    }
}

mod long {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn each_cable_that_is_halved_in_turn_is_named_and_nothing_else() {
        let lab = tree();
        for leaf in 1..=3 {
            for spine in 1..=2 {
                assert_named_alone(&lab, &format!("leaf{leaf}/spine{spine}"));
            }
        }
        assert_eq!(lab.scratch.run(&format!("locate {ON_THE_TREE}")).result(0).overall_status, Status::Pass);
    }
}
