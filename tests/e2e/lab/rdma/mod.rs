//! Real verbs, on Soft-RoCE in emulated guests with links of 10 Mbit/s.

mod long;
mod stand_ins;

use std::fs::File;
use std::os::fd::AsFd;
use std::process::Command;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::result::RunResult;
use fleetramp_model::workload::Backend;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::{Lab, own_name};
use crate::harness::*;

const LAB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/rdma.sh");
/// Each frame has 4,096 bytes of payload, and 58 of Ethernet, IP, UDP and RoCE.
const LINK_BYTES_PER_S: f64 = 10e6 / 8.0 * 4096.0 / 4154.0;

struct Guests {
    scratch: Scratch,
    name: String,
}

impl Guests {
    /// The coordinator runs outside the guests, on their management network.
    fn up(count: usize) -> Self {
        let mut guests = Self { scratch: Scratch::for_load(), name: own_name("rdma") };
        // The guests read a copy without debugging data much faster, and it has no MPI program beside it.
        let program = guests.scratch.path("fleetramp");
        assert!(Command::new("strip").arg("-o").arg(&program).arg(PROGRAM).status().unwrap().success());
        guests.scratch.program = program.display().to_string();
        guests.scratch.prefix = ["env", &guests.name, LAB, "exec", "head"].map(String::from).into();
        guests.scratch.write("rsh", format!("exec '{LAB}' exec \"$@\""));
        let library = guests.scratch.compile("corrupt_rdma", "-shared -fPIC");
        guests.scratch.write(
            "corrupt.sh",
            format!("[ $(hostname) != h2 ] || export LD_PRELOAD={}\n", library.display()),
        );
        guests.lab(&format!("up {count}"));
        guests
    }

    fn lab(&self, words: &str) {
        assert!(
            Command::new("env").args([&self.name, LAB]).args(words.split(' ')).status().unwrap().success(),
            "{words}"
        );
    }

    /// Runs shell text on a guest.
    fn on(&self, host: &str, text: &str) -> Ended {
        self.scratch
            .start_after(&["env", &self.name, LAB, "exec", host, text, "#"].map(String::from), "")
            .wait()
    }

    fn start(&self, command: &str) -> Running<'_> {
        self.scratch
            .start(&format!("{command} --json --rsh 'sh rsh' --launch-timeout 3m --progress-timeout 30s"))
    }

    fn run(&self, command: &str, code: i32) -> RunResult {
        let result = self.start(command).wait().result(code);
        self.assert_nothing_is_left_on("h1");
        result
    }

    /// The kernel keeps one queue pair of its own, for management packets.
    fn assert_nothing_is_left_on(&self, host: &str) {
        let listed = self.on(host, "rdma resource show qp; rdma resource show mr").stdout;
        assert!(listed.lines().count() == 1 && listed.contains("GSI"), "{listed}");
    }

    /// Runs one collective over the hosts, and returns its busbw as a share of the link's rate.
    fn share_of_the_link(&self, hosts: usize, flags: &str) -> f64 {
        let result =
            self.run(&format!("ramp --profile prolog --only collective --nodes h[1-{hosts}] {flags}"), 0);
        assert_eq!(
            (result.backend, result.overall_status),
            (Some(Backend::Verbs), Status::Pass),
            "{:#?}",
            result.findings
        );
        result.steps[0].busbw_bytes_per_s.unwrap() / LINK_BYTES_PER_S
    }
}

impl Drop for Guests {
    fn drop(&mut self) {
        let _ = Command::new("env").args([&self.name, LAB, "down"]).status();
    }
}

/// No driver here counts pauses, but a veth's statistics start with the index of its other end.
#[test]
#[ignore = "needs root"]
fn the_statistics_of_a_real_driver_are_read_with_their_names() {
    let lab = Lab::of(1, &[]);
    let namespace = File::open(format!("/run/netns/{}-h1", lab.name.trim_start_matches("NAME="))).unwrap();
    let in_the_host = std::thread::spawn(move || {
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
        fleetramp_verbs::pauses::statistics("eth0").unwrap()
    });
    let other_end = lab.scratch.shell("ip -o link show eth0").stdout;
    let (name, index) = in_the_host.join().unwrap().remove(0);
    assert!(
        name == "peer_ifindex" && other_end.contains(&format!("eth0@if{index}:")),
        "{name} {index} {other_end}"
    );
}

mod quiet {
    use super::*;

    /// The guests take half a minute to boot, so one test shows all that two of them can.
    #[test]
    #[ignore = "needs root"]
    fn two_hosts_fill_their_link_find_a_wrong_byte_and_check_their_own_ports() {
        let guests = Guests::up(2);
        let share = guests.share_of_the_link(2, "--size 1M");
        assert!((0.9..1.1).contains(&share), "{share}");

        let corrupted =
            "ramp --profile prolog --only collective --nodes h[1-2] --size 256K --worker-setup corrupt.sh";
        assert!(finding(&guests.run(corrupted, 1), Code::WrongResult).message.contains("word 25 of the sum"));

        let check = format!("{} check --json --workloads loopback --budget 3m", guests.scratch.program);
        let checked = guests.on("h1", &check).result(0);
        assert!(checked.nodes[0].ports["rxe0:1"]["loopback_bytes_per_s"] > 0.0);

        let limited = format!("ulimit -l 64; setpriv --bounding-set -ipc_lock,-sys_resource {check}");
        let refused = guests.on("h1", &limited).result(3);
        let message = &finding(&refused, Code::PortUntested).message;
        assert!(
            message.contains("memlock limit is only 64 KiB") && message.contains("LimitMEMLOCK=infinity"),
            "{message}"
        );
        assert!(refused.culprits.is_empty());
    }
}
