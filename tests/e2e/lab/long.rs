//! The longer suite, which only `tests/run --long` runs.

mod quiet {
    use fleetramp_model::finding::Status;

    use crate::harness::culprits;
    use crate::lab::Lab;

    /// Runs the command this many times on one healthy lab, and lists the runs that did not pass.
    fn passes_every_time(runs: usize, command: &str) {
        let (lab, mut alarms) = (Lab::up(), Vec::new());
        for run in 1..=runs {
            let flags =
                "--json --strict --nodes h[1-4] --rsh 'sh rsh' --backend tcp --size 4M --duration 500ms";
            let ended = lab.scratch.run(&format!("{command} {flags}"));
            let result = ended.result(ended.code.unwrap());
            println!("run {run}: {}, in {} rounds", result.overall_status, result.rounds);
            if result.overall_status != Status::Pass {
                alarms.push((run, result.findings));
            }
        }
        assert!(alarms.is_empty(), "{} of {runs}: {alarms:#?}", alarms.len());
    }

    #[test]
    #[ignore = "needs root"]
    fn a_link_at_a_quarter_of_its_rate_four_seconds_in_eight_is_named() {
        let result = Lab::up().locate_while_h3_cycles([("200mbit", 4), ("50mbit", 4)], "8s");
        assert_eq!(culprits(&result), ["h3"], "{:#?}", result.findings);
    }

    /// The hosts share two cores, so a ramp of compute would rightly find that it does not scale.
    #[test]
    #[ignore = "needs root"]
    fn a_healthy_lab_passes_20_ramps_with_a_soak() {
        passes_every_time(
            20,
            "ramp --only collective --node-counts 4 --soak 4s --min-busbw 150Mbit/s --min-score 85",
        );
    }

    #[test]
    #[ignore = "needs root"]
    fn a_healthy_lab_passes_5_soaks_of_compute_and_traffic_together() {
        passes_every_time(5, "ramp --profile prolog --soak 6s");
    }

    #[test]
    #[ignore = "needs root"]
    fn a_healthy_lab_passes_20_searches() {
        passes_every_time(20, "locate");
    }
}
