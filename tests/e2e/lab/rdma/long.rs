//! The faults that four Soft-RoCE hosts can show. Only `tests/run --long rdma` runs these.

mod quiet {
    use fleetramp_model::finding::{Code, Status};
    use fleetramp_model::result::RunResult;
    use fleetramp_model::workload::Collective;

    use crate::harness::*;
    use crate::lab::rdma::{Guests, LINK_BYTES_PER_S};

    const SEARCH: &str = "locate --nodes h[1-4] --only collective --size 512K --duration 1s";

    /// Sees that the run has named h3 alone, and that one of these counters grew on its port.
    #[track_caller]
    fn assert_h3_is_named(result: &RunResult, code: Code, counters: &[&str]) {
        let failed: Vec<_> = result
            .nodes
            .iter()
            .filter(|node| node.status != Status::Pass)
            .map(|node| node.name.as_str())
            .collect();
        assert_eq!((culprits(result), failed), (vec!["h3"], vec!["h3"]), "{:#?}", result.findings);
        let (culprit, port) = (&result.culprits[0], &result.culprits[0].components[1]);
        println!("{} {:?}", culprit.evidence, port.errors);
        assert_eq!(culprit.code, code);
        assert!(
            counters.is_empty() || counters.iter().any(|&name| port.errors.contains_key(name)),
            "{port:?}"
        );
    }

    #[test]
    #[ignore = "needs root"]
    fn every_collective_is_verified_on_two_three_and_four_hosts() {
        let guests = Guests::up(4);
        let share = guests.share_of_the_link(4, "--size 1M");
        println!("all-reduce on four hosts: {share:.3} of the link's rate");
        assert!((0.9..1.1).contains(&share), "{share}");
        for hosts in 2..=4 {
            for collective in Collective::ALL {
                assert!(
                    guests.share_of_the_link(
                        hosts,
                        &format!("--collective {collective} --size 200001 --duration 10ms")
                    ) > 0.0
                );
            }
        }
    }

    #[test]
    #[ignore = "needs root"]
    fn a_step_of_two_collectives_trains_on_verbs() {
        let flags = "--workloads training --parallelism fsdp --layer-size small --size 256K";
        let result =
            Guests::up(2).run(&format!("ramp --nodes h[1-2] --profile prolog --duration 300ms {flags}"), 0);
        let step = result.curves[0].points.last().unwrap().training.clone().unwrap();
        assert_eq!(result.backend.unwrap().to_string(), "verbs");
        assert!(step.steps >= 3 && step.busbw_bytes_per_s.is_some(), "{step:?}");
    }

    #[test]
    #[ignore = "needs root"]
    fn a_wrong_byte_is_traced_to_its_host() {
        let result = Guests::up(4).run("locate --nodes h[1-4] --only collective --size 256K --duration 10ms --least-effect 100 --worker-setup corrupt.sh", 1);
        assert_eq!((culprits(&result), named(&result, Code::WrongResult)), (vec!["h2"], "h2".into()));
    }

    #[test]
    #[ignore = "needs root"]
    fn a_halved_link_and_a_lossy_one_are_named() {
        let guests = Guests::up(4);
        guests.lab("rate h3 5mbit");
        assert_h3_is_named(&guests.run(SEARCH, 1), Code::SlowNode, &[]);
        guests.lab("rate h3 10mbit");
        assert_eq!(guests.on("h3", "tc qdisc add dev eth0 root netem loss 1%").code, Some(0));
        let search = SEARCH.replace("1s", "4s");
        assert_h3_is_named(&guests.run(&search, 1), Code::SlowNode, &["rcvd_seq_err"]);
    }

    #[test]
    #[ignore = "needs root"]
    fn a_wrong_mtu_and_a_port_that_goes_down_in_a_trial_are_named() {
        let guests = Guests::up(4);
        guests.lab("mtu h3 1500");
        let result = guests.run(SEARCH, 1);
        assert_h3_is_named(&result, Code::TrafficFailed, &["retry_exceeded_err", "completer_retry_err"]);
        assert!(result.culprits[0].evidence.contains("compare the MTU"));
        guests.lab("mtu h3 4200");

        guests.on("h3", "ip link set eth0 mtu 1500");
        let result = guests.run("ramp --profile prolog --only collective --nodes h[1-4] --size 256K", 0);
        assert_eq!(named(&result, Code::LowMtu), "h3");
        guests.on("h3", "ip link set eth0 mtu 4200");

        let running = guests.start(SEARCH);
        let sent = "cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts";
        guests.on("h3", &format!("end=$(($({sent}) + 200)); until (($({sent}) > end)); do sleep 0.3; done; ip link set eth0 down"));
        let result = running.wait().result(1);
        assert_h3_is_named(&result, Code::TrafficFailed, &["link_downed"]);
        assert!(result.culprits[0].evidence.contains("h3/rxe0:1 has gone down"));
        for host in ["h1", "h2", "h3", "h4"] {
            guests.assert_nothing_is_left_on(host);
        }
    }

    #[test]
    #[ignore = "needs root"]
    fn an_incast_is_swept_over_the_depth_and_its_flows_share_one_link() {
        let guests = Guests::up(4);
        let sweep = "sweep --nodes h[1-4] --pattern incast --vary verbs:depth=1,32 --objective retransmits --size 1M \
                     --duration 1s --repeats 3";
        let result = guests.run(sweep, 0);
        let arms = &result.sweep.as_ref().unwrap().ranking.arms;
        let mean = |depth: &str, metric: &str| {
            arms.iter().find(|arm| arm.knobs.values().any(|value| value == depth)).unwrap().metrics[metric]
                .mean
        };
        for depth in ["1", "32"] {
            println!(
                "depth {depth}: {} B/s, {} retransmits",
                mean(depth, "goodput_bytes_per_s"),
                mean(depth, "retransmits")
            );
        }
        let share = mean("32", "goodput_bytes_per_s") / LINK_BYTES_PER_S;
        assert!((0.85..1.1).contains(&share), "{arms:#?}");
    }

    #[test]
    #[ignore = "needs root"]
    fn a_healthy_lab_passes_10_ramps() {
        let (guests, mut alarms) = (Guests::up(4), Vec::new());
        for run in 1..=10 {
            let flags =
                "--nodes h[1-4] --workloads collective,loopback --node-counts 4 --size 512K --duration 1s";
            let ended = guests.start(&format!("ramp {flags}")).wait();
            let result = ended.result(ended.code.unwrap());
            println!("run {run}: {}, in {} rounds", result.overall_status, result.rounds);
            if result.overall_status != Status::Pass {
                alarms.push((run, result.findings));
            }
        }
        assert!(alarms.is_empty(), "{alarms:#?}");
    }
}
