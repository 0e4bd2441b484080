//! Real workers: what one costs while it waits, and how closely two in the lab start together.
//! `cargo bench --bench workers` needs root, and an idle machine.
#![allow(clippy::disallowed_methods, clippy::unwrap_used)]

mod site;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::{Duration, Instant};

use fleetramp_model::result::{RunResult, Stage};
use site::{PROGRAM, Site, status_mib};

const FABRIC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/fabric.sh");
const STARTS: usize = 200;
/// A worker's readers of sensors leave 30 s after its last trial.
const TO_COME_TO_REST: Duration = Duration::from_secs(40);
const WATCHED: Duration = Duration::from_secs(60);

fn main() {
    idle();
    skew();
}

fn threads(pid: u32, file: &str) -> Vec<String> {
    let tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    tasks.filter_map(|task| fs::read_to_string(task.ok()?.path().join(file)).ok()).collect()
}

/// After a run, with the stand-in GPUs if they are built.
fn idle() {
    let site = Site::start("127.0.0.1:0");
    // The ranks run as nobody, and the stand-ins keep their state in it.
    let state = tempfile::NamedTempFile::new().unwrap();
    fs::set_permissions(&state, fs::Permissions::from_mode(0o666)).unwrap();
    let stand_ins = concat!(env!("CARGO_TARGET_TMPDIR"), "/../nvidia/stand-ins");
    let mut worker = site.as_holder(&format!("worker --state n1 --library-path {stand_ins}"), "n1");
    let mut worker =
        worker.env("STANDIN_STATE", state.path()).stderr(std::process::Stdio::null()).spawn().unwrap();
    site.wait_for_workers(1);
    let loaded = site.result("ramp --profile prolog --only compute").devices;
    std::thread::sleep(TO_COME_TO_REST);
    let on_a_core = || {
        threads(worker.id(), "schedstat")
            .iter()
            .map(|line| line.split(' ').next().unwrap().parse::<f64>().unwrap())
            .sum::<f64>()
    };
    let (before_ns, began) = (on_a_core(), Instant::now());
    std::thread::sleep(WATCHED);
    println!(
        "An idle worker, after loading {} × {}: {:.1} MiB, {:.3}% of a core, {} child processes, GPU libraries mapped: {}",
        loaded.len(),
        loaded[0].model,
        status_mib(worker.id(), "VmRSS:"),
        100.0 * (on_a_core() - before_ns) / began.elapsed().as_nanos() as f64,
        threads(worker.id(), "children").concat().split_whitespace().count(),
        ["libcuda", "libnvidia"]
            .iter()
            .any(|name| fs::read_to_string(format!("/proc/{}/maps", worker.id())).unwrap().contains(name)),
    );
    let _ = (worker.kill(), worker.wait());
}

/// Each host gets one core, and so has one rank.
fn skew() {
    let (folder, name) = (tempfile::tempdir().unwrap(), format!("skew{}", std::process::id()));
    let fabric = |words: &str| {
        Command::new(FABRIC).env("NAME", &name).args(words.split(' ')).current_dir(&folder).output().unwrap()
    };
    assert!(fabric("up 2").status.success(), "the lab needs root");
    fs::write(
        folder.path().join("rsh"),
        format!("host=$1; shift; exec {FABRIC} exec $host taskset -c $((${{host#h}} - 1)) \"$@\""),
    )
    .unwrap();
    fs::write(folder.path().join("plan.toml"), "rsh = 'sh rsh'\nnodes = 'h[1-2]'\nprofile = 'prolog'\nbackend = 'tcp'\nsize = '64K'\nduration = '100ms'\n").unwrap();
    for only in ["compute", "collective"] {
        let run = |_| {
            serde_json::from_slice::<RunResult>(
                &fabric(&format!("exec h1 {PROGRAM} ramp plan.toml --json --only {only}")).stdout,
            )
            .unwrap()
        };
        let steps =
            (0..STARTS).map(run).flat_map(|result| result.steps).filter(|step| step.stage == Stage::Fleet);
        let mut skews: Vec<_> = steps
            .inspect(|step| assert_eq!(step.device_count, 2))
            .map(|step| 1e3 * step.start_skew_s.unwrap())
            .collect();
        skews.sort_by(f64::total_cmp);
        let [median, p99, most] = [50, 99, 100].map(|pct| skews[(skews.len() * pct).div_ceil(100) - 1]);
        println!(
            "Start skew of {} starts, {only}: median {median:.3} ms, p99 {p99:.3} ms, most {most:.3} ms",
            skews.len()
        );
    }
    fabric("down");
}
