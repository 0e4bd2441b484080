//! A stream of ours beside `ib_write_bw`, on two Soft-RoCE guests: `cargo bench --bench rdma [20mbit|none]`.
//! It needs root and the package perftest.
//!
//! The contenders take turns, and the peer is represented by its best configuration. The guests are emulated, so
//! the figures say nothing of any adapter.
#![allow(clippy::disallowed_methods, clippy::unwrap_used)]

use std::process::Command;

use fleetramp_analysis::stats::median;
use fleetramp_model::result::RunResult;
use fleetramp_model::units::show_bandwidth;

const LAB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/rdma.sh");
const TURNS: usize = 5;
const PEER_DEPTHS: [u32; 2] = [8, 128];

struct Guests(tempfile::TempDir);

impl Guests {
    fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(LAB);
        command.env("NAME", "rdmabench").args(words).current_dir(&self.0);
        command
    }

    fn output(&self, words: &[&str]) -> String {
        let output = self.command(words).output().unwrap();
        assert!(output.status.success(), "{words:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Returns what a broadcast between the two sustains, which is all of its bytes over all of their time.
    fn ours(&self, size: &str) -> f64 {
        let rsh = format!("{LAB} exec");
        let flags = "locate --json --nodes h[1-2] --backend verbs --only collective --collective broadcast --duration 6s";
        let mut words = vec!["exec", "head", env!("CARGO_BIN_EXE_fleetramp")];
        words.extend(flags.split(' ').chain(["--size", size, "--rsh", &rsh]));
        let result: RunResult = serde_json::from_str(&self.output(&words)).unwrap();
        result.pairs[0].pace.as_ref().unwrap().sustained_busbw_bytes_per_s
    }

    fn ib_write_bw(&self, depth: u32) -> f64 {
        let command = format!("ib_write_bw -x 1 -F -D 8 -t {depth} --output=bandwidth");
        let mut server = self.command(&["exec", "h2", &format!("{command} >/dev/null")]).spawn().unwrap();
        self.output(&["exec", "h2", "until ss -Hltn sport 18515 | grep -q .; do sleep 0.5; done"]);
        let mebibytes_per_s: f64 = self.output(&["exec", "h1", &command, "h2"]).trim().parse().unwrap();
        assert!(server.wait().unwrap().success());
        mebibytes_per_s * f64::from(1 << 20)
    }
}

impl Drop for Guests {
    fn drop(&mut self) {
        self.output(&["down"]);
    }
}

fn main() {
    let guests = Guests(tempfile::tempdir().unwrap());
    assert!(guests.command(&["up", "2"]).status().unwrap().success());
    println!("| Link | fleetramp | ib_write_bw | Ratio |\n|---|---|---|---|");
    for (rate, size) in [("20mbit", "4M"), ("none", "16M")] {
        if std::env::args().nth(1).is_some_and(|wanted| !wanted.starts_with('-') && wanted != rate) {
            continue;
        }
        for host in ["h1", "h2"] {
            guests.output(&["rate", host, rate]);
        }
        let turns =
            [(); TURNS].map(|()| (guests.ours(size), PEER_DEPTHS.map(|depth| guests.ib_write_bw(depth))));
        eprintln!("{rate}: {turns:.0?}");
        let ours = median(&turns.map(|(ours, _)| ours)).unwrap();
        let peer = |configuration: usize| median(&turns.map(|(_, peer)| peer[configuration])).unwrap();
        let best = (0..PEER_DEPTHS.len()).map(peer).fold(0.0, f64::max);
        println!("| {rate} | {} | {} | {:.2} |", show_bandwidth(ours), show_bandwidth(best), ours / best);
    }
}
