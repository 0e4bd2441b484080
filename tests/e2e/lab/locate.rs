//! `locate` on shaped links.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::result::{CulpritKind, RunResult};

use super::Lab;
use crate::harness::{Ended, culprits, finding};

impl Lab {
    fn locate(&self, hosts: usize, flags: &str, code: i32) -> RunResult {
        self.until_resolved(code, || self.run_locate(hosts, flags))
    }

    fn run_locate(&self, hosts: usize, flags: &str) -> Ended {
        let flags = format!(
            "--nodes h[1-{hosts}] --rsh 'sh rsh' --only collective --backend tcp --size 4M --duration 500ms {flags}"
        );
        self.scratch.run(&format!("locate --json {flags}"))
    }
}

#[test]
#[ignore = "needs root"]
fn a_passive_look_without_root_ranks_the_host_whose_link_flaps() {
    let mut lab = Lab::up();
    let program = lab.scratch.path("fleetramp");
    std::fs::copy(crate::harness::PROGRAM, &program).unwrap();
    std::fs::set_permissions(lab.scratch.path("."), std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .unwrap();
    lab.scratch.program = program.display().to_string();
    lab.scratch.write("rsh", format!("host=$1; shift; TEST_HOST=$host exec '{}' exec $host setpriv --reuid 65534 --regid 65534 --clear-groups \"$@\"", super::FABRIC));
    let running = lab.scratch.start("locate --passive --json --nodes h[1-4] --rsh 'sh rsh' --duration 8s");
    // More than once, since the window begins a moment after the ranks do.
    running.find(|process| process.is_on("h3") && process.is_live_rank());
    for _ in 0..3 {
        std::thread::sleep(std::time::Duration::from_secs(1));
        for state in ["down", "up"] {
            lab.fabric(&format!("exec sw ip link set h3-eth0 {state}"));
        }
    }
    let result = running.wait().result(0);
    let odd: Vec<_> = result.oddities.iter().map(|odd| (odd.name.as_str(), odd.metric.as_str())).collect();
    assert_eq!((odd, culprits(&result)), (vec![("h3/eth0", "carrier_down_count")], vec![]));
    assert!(finding(&result, Code::PortErrors).message.starts_with("On h3/eth0"));
}

mod quiet {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn two_hosts_of_five_slowed_by_a_quarter_are_named_and_the_command_shows_it_again() {
        let lab = Lab::of(5, &[]);
        for host in ["h1", "h4"] {
            lab.fabric(&format!("rate {host} 150mbit"));
        }
        let result = lab.locate(5, "--out run", 1);
        assert_eq!((culprits(&result), result.unresolved.len()), (vec!["h1", "h4"], 0));
        assert_eq!(
            [lab.scratch.read("run/exclude.txt"), lab.scratch.read("run/healthy.txt")],
            ["h[1,4]\n", "h[2-3,5]\n"]
        );

        let command = result.culprits[1].reproduce.as_ref().unwrap().strip_prefix("fleetramp ").unwrap();
        let again = lab.until_resolved(1, || lab.scratch.run(&format!("{command} --json --duration 500ms")));
        assert_eq!(culprits(&again), ["h4"]);
    }

    #[test]
    #[ignore = "needs root"]
    fn three_links_of_four_that_are_halved_do_not_pass_for_the_usual_speed() {
        let lab = Lab::up();
        for host in ["h1", "h2", "h3"] {
            lab.fabric(&format!("rate {host} 100mbit"));
        }
        let ended = lab.run_locate(4, "");
        let result = ended.result(ended.code.unwrap());
        assert!(
            result.overall_status != Status::Pass && !culprits(&result).contains(&"h4"),
            "{:#?}",
            result.findings
        );
    }

    #[test]
    #[ignore = "needs root"]
    fn two_halved_links_of_four_are_named_and_neither_is_said_to_have_passed() {
        let lab = Lab::up();
        for host in ["h1", "h3"] {
            lab.fabric(&format!("rate {host} 100mbit"));
        }
        let result = lab.ramp("--backend tcp --only collective --size 4M --duration 500ms", 1);
        assert_eq!(culprits(&result), ["h1", "h3"], "{:#?}", result.findings);
        let cleared = result.findings.iter().filter(|finding| finding.code == Code::SuspectCleared);
        let mut said_to_pass = cleared.flat_map(|finding| &finding.nodes);
        assert!(said_to_pass.all(|node| ["h2", "h4"].contains(&node.as_str())), "{:#?}", result.findings);
    }

    #[test]
    #[ignore = "needs root"]
    fn a_host_with_5_ms_of_delay_is_named_and_no_path_is() {
        let lab = Lab::up();
        lab.fabric("delay h3 5");
        // Large messages hide the delay, and the link is then within the margin.
        let result = lab.ramp("--backend tcp --only collective --size 64K --duration 500ms", 1);
        assert_eq!(culprits(&result), ["h3"], "{:#?}", result.findings);
        assert!(
            result.findings.iter().all(|finding| finding.code != Code::SlowPath),
            "{:#?}",
            result.findings
        );
    }

    #[test]
    #[ignore = "needs root"]
    fn a_halved_second_nic_is_named_as_that_rail() {
        let lab = Lab::of(3, &["NICS=2"]);
        lab.fabric("rate h2/eth1 100mbit");
        let result = lab.locate(3, "", 1);
        assert_eq!((culprits(&result), result.culprits[0].kind), (vec!["h2/eth1"], CulpritKind::Rail));
    }

    #[test]
    #[ignore = "needs root"]
    fn a_halved_uplink_is_named_among_three_leaves_and_unresolved_between_two() {
        let lab = Lab::of(6, &["LEAVES=3"]);
        lab.fabric("rate leaf2 100mbit");
        let result = lab.locate(6, "--topology topology.conf", 1);
        assert_eq!(
            (culprits(&result), result.culprits[0].kind, result.exclude_nodes.as_str()),
            (vec!["leaf2"], CulpritKind::Uplink, "h[3-4]")
        );

        let result = lab.locate(4, "--topology topology.conf", 0);
        assert_eq!((culprits(&result), result.unresolved[0].name.as_str()), (vec![], "leaf1, leaf2"));
    }

    #[test]
    #[ignore = "needs root"]
    fn uplinks_that_are_oversubscribed_alike_are_no_fault_and_a_node_that_the_topology_lacks_is_a_warning() {
        let lab = Lab::of(7, &["LEAVES=3"]);
        lab.scratch.write("topology.conf", lab.scratch.read("topology.conf").replace("h[1-3]", "h[1-2]"));
        let result = lab.locate(7, "--topology topology.conf", 0);
        assert!(
            result.unresolved.is_empty()
                && finding(&result, Code::TopologyIncomplete).message.starts_with("h3:"),
            "{:#?}",
            result.findings
        );
    }
}
