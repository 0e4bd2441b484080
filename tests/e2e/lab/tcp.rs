use fleetramp_model::finding::Code;

use super::Lab;
use crate::harness::named;

#[test]
#[ignore = "needs root"]
fn wrong_data_on_one_hosts_link_is_traced_to_it() {
    super::wrong_data_on_one_hosts_link_is_traced_to_it("tcp");
}

#[test]
#[ignore = "needs root"]
fn a_host_whose_cable_is_pulled_is_named_and_its_peers_are_not() {
    let lab = Lab::up();
    let running = lab.start(
        "--backend tcp --profile prolog --only collective --duration 3s --size 1M --progress-timeout 4s",
    );
    running.find(|process| process.is_on("h3") && process.is_live_rank());
    lab.fabric("exec sw ip link set h3-eth0 down");
    let result = running.wait().result(3);
    assert_eq!((named(&result, Code::WorkerLost), result.steps[0].nodes.as_str()), ("h3".into(), "h[1-2,4]"));
    assert!(result.unresolved.is_empty() && result.culprits.is_empty(), "{:#?}", result.findings);
    lab.scratch.assert_no_process_is_left();
}

mod quiet {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn all_reduce_runs_at_the_links_rate() {
        super::super::all_reduce_runs_at_the_links_rate("tcp");
    }

    #[test]
    #[ignore = "needs root"]
    fn a_halved_link_is_named_and_makes_the_knee() {
        super::super::a_halved_link_is_named_and_makes_the_knee("tcp", "h1", 2);
    }

    #[test]
    #[ignore = "needs root"]
    fn hosts_that_share_cores_show_the_efficiency_that_sharing_implies() {
        let result = Lab::up().ramp("--only compute --duration 1s", 0);
        for step in result.steps.iter().filter(|step| step.node_count > 1) {
            // Wide, since the machine's other users move both the solo and the shared figures.
            let of_expected = step.compute_efficiency_pct.unwrap() / (100.0 / step.node_count as f64);
            assert!((0.6..1.6).contains(&of_expected), "{step:#?}");
        }
    }
}
