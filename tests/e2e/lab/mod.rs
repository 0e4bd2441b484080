//! Hosts in network namespaces, with links of 200 Mbit/s, and what must hold on each backend.

mod gpu;
mod kubernetes;
mod locate;
mod long;
mod mishaps;
mod mpi;
mod opensm;
mod other_mpis;
mod power;
mod rdma;
mod routes;
mod slurm;
mod soak;
mod ssh;
mod sweep;
mod tcp;
mod time;
mod training;
mod tree;

use std::process::Command;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::result::{RunResult, Stage};

use crate::harness::*;

const FABRIC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/fabric.sh");
/// 200 Mbit/s of 1,514-byte frames, each with 1,448 bytes of payload.
const LINK_BYTES_PER_S: f64 = 200e6 / 8.0 * 1448.0 / 1514.0;

const MOST_RUNS: usize = 3;

/// Returns the variable that gives a script of `tests/lab` a name that no other running test has.
fn own_name(prefix: &str) -> String {
    format!("NAME={prefix}{}", rustix::thread::gettid().as_raw_nonzero())
}

struct Lab {
    scratch: Scratch,
    name: String,
}

impl Lab {
    /// fleetramp runs on h1.
    fn up() -> Self {
        Self::of(4, &[])
    }

    /// `shape` has variables for the fabric, such as `LEAVES=3`.
    fn of(hosts: usize, shape: &[&str]) -> Self {
        let mut lab = Self { scratch: Scratch::for_load(), name: own_name("e2e") };
        lab.scratch.prefix = ["env", &lab.name, FABRIC, "exec", "h1"].map(String::from).into();
        lab.scratch.write("rsh", format!("export TEST_HOST=$1; exec '{FABRIC}' exec \"$@\""));
        assert!(
            Command::new("env")
                .arg(&lab.name)
                .args(shape)
                .args([FABRIC, "up", &hosts.to_string()])
                .status()
                .unwrap()
                .success()
        );
        lab.scratch.write("topology.conf", lab.command("topology").output().unwrap().stdout);
        lab
    }

    fn command(&self, words: &str) -> Command {
        let mut command = Command::new("env");
        command.args([&self.name, FABRIC]).args(words.split(' '));
        command
    }

    fn fabric(&self, words: &str) {
        assert!(self.command(words).status().unwrap().success(), "{words}");
    }

    fn start(&self, flags: &str) -> Running<'_> {
        self.scratch.start(&format!("ramp --json --nodes h[1-4] --rsh 'sh rsh' {WIDE_MARGIN} {flags}"))
    }

    fn ramp(&self, flags: &str, code: i32) -> RunResult {
        let result = self.until_resolved(code, || self.start(flags).wait());
        self.scratch.assert_no_process_is_left();
        result
    }

    /// Runs a command that is to end with `code`. When the machine stalls, a suspect's controls are slow too, and
    /// the run rightly leaves it unresolved. Like a user, this then runs again. A wrong blame or a pass stands.
    #[track_caller]
    fn until_resolved(&self, code: i32, run: impl Fn() -> Ended) -> RunResult {
        for _ in 1..MOST_RUNS {
            let ended = run();
            let is_unresolved = code != 3 && ended.code == Some(3) && !ended.result(3).unresolved.is_empty();
            if !is_unresolved {
                return ended.result(code);
            }
            eprintln!("It runs again, after: {:#?}", ended.result(3).findings);
            let _ = std::fs::remove_dir_all(self.scratch.path("run"));
        }
        run().result(code)
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        let _ = self.command("down").status();
    }
}

/// Returns each fleet step's busbw as a share of the link's rate.
fn all_reduce_runs_at_the_links_rate(backend: &str) -> Vec<f64> {
    let result = Lab::up().ramp(&format!("--backend {backend} --only collective --duration 1s"), 0);
    let fleet: Vec<_> = result.steps.iter().filter(|step| step.stage == Stage::Fleet).collect();
    assert_eq!(fleet.iter().map(|step| step.node_count).collect::<Vec<_>>(), [2, 4]);
    let shares: Vec<_> =
        fleet.iter().map(|step| step.busbw_bytes_per_s.unwrap() / LINK_BYTES_PER_S).collect();
    assert!(shares.iter().all(|share| (share - 1.0).abs() < 0.08), "{fleet:#?}");
    assert_eq!(result.overall_status, Status::Pass, "{:#?}", result.findings);
    shares
}

fn a_halved_link_is_named_and_makes_the_knee(backend: &str, host: &str, joins_at: usize) {
    let lab = Lab::up();
    lab.fabric(&format!("rate {host} 100mbit"));
    let result = lab
        .ramp(&format!("--backend {backend} --only collective --keep-failed --duration 500ms --size 4M"), 1);
    assert_eq!(culprits(&result), [host], "{:#?}", result.findings);
    assert!((45.0..=55.0).contains(&result.scalability_score.unwrap()), "{:#?}", result.steps);
    assert_eq!(
        result.steps[result.knee_step.unwrap() as usize - 1].node_count,
        joins_at,
        "{:#?}",
        result.steps
    );
}

fn wrong_data_on_one_hosts_link_is_traced_to_it(backend: &str) {
    let lab = Lab::up();
    lab.scratch.corrupt("h3", "CORRUPT_BETWEEN_HOSTS=1");
    let result = lab.ramp(&format!("--backend {backend} --only collective --duration 50ms --size 1M --least-effect 100 --worker-setup corrupt.sh"), 1);
    assert_eq!((culprits(&result), named(&result, Code::WrongResult)), (vec!["h3"], "h3".into()));
}
