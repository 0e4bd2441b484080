//! A standing coordinator under thousands of simulated workers, each on its own mutual-TLS connection:
//! `cargo bench --bench scale`, or `cargo bench --bench scale -- 1000` for one size.
#![allow(clippy::disallowed_methods, clippy::unwrap_used)]

mod site;

use std::process::Command;
use std::time::{Duration, Instant};

use site::{Site, median, peak_mib};

const SIZES: [usize; 3] = [100, 1000, 10_000];
/// The windows and rests are as short as they can be, so that a round is all overhead.
const RAMP: &str = "ramp --duration 10ms --stagger 0 --progress-timeout 5m --topology topology.conf";

fn main() {
    let given: Vec<usize> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    let sizes = if given.is_empty() { SIZES.into() } else { given };
    println!(
        "| Workers × 8 GPUs | Connected | After a restart | Round, 1 GPU each | Round, 8 GPUs each | Collective over all | Latest start | `clush` | Whole ramp | Peak memory |"
    );
    println!("|---|---|---|---|---|---|---|---|---|---|");
    for &workers in &sizes {
        measure(workers, "");
    }
    for &workers in sizes.iter().filter(|&&workers| workers >= 1000) {
        measure(workers, "--telemetry");
    }
}

fn measure(workers: usize, flags: &str) {
    let mut site = Site::start("127.0.0.1:0");
    let began = Instant::now();
    let _fleet =
        site.spawn(&format!("simulate --workers {workers} --write-topology topology.conf {flags}"), "ops");
    site.wait_for_workers(workers);
    let connected = began.elapsed();
    let began = Instant::now();
    site.kill_and_start_again();
    site.wait_for_workers(workers);
    let restarted = began.elapsed();

    let mut clush: Vec<_> = (0..3).filter(|_| workers <= 1000).map(|_| run_clush(workers)).collect();
    let began = Instant::now();
    let result = site.result(RAMP);
    let whole = began.elapsed();
    assert_eq!(
        (result.coverage.tested, result.lost_attempts.len()),
        (workers, 0),
        "{:?}",
        result.findings.first()
    );
    let rounds = site.committed_rounds();
    let of = |labels: &[&str]| {
        let like = rounds.iter().filter(|(label, _)| labels.iter().any(|words| label.contains(words)));
        seconds(median(&mut like.map(|(_, time)| *time).collect::<Vec<_>>()))
    };
    println!(
        "| {workers}{} | {} | {} | {} | {} | {} | {:.0} ms | {} | {}, {} rounds | {:.0} MiB |",
        if flags.is_empty() { "" } else { ", with telemetry" },
        seconds(Some(connected)),
        seconds(Some(restarted)),
        of(&["each device alone"]),
        of(&["bf16 on 8 devices", &format!("bf16 on {workers} nodes")]),
        of(&[&format!("all_reduce on {workers} nodes")]),
        1e3 * result.steps.iter().filter_map(|step| step.start_skew_s).fold(0.0, f64::max),
        seconds(median(&mut clush)),
        seconds(Some(whole)),
        result.rounds,
        peak_mib(site.coordinator.pid()),
    );
}

fn seconds(time: Option<Duration>) -> String {
    time.map_or("-".into(), |time| {
        format!("{:.1$} s", time.as_secs_f64(), if time.as_secs() < 10 { 2 } else { 0 })
    })
}

/// ClusterShell starts `true` once for each name, on this machine.
fn run_clush(names: usize) -> Duration {
    let began = Instant::now();
    let ended = Command::new("clush").args(["-R", "exec", "-w", &format!("n[1-{names}]"), "true"]).output();
    assert!(ended.expect("install clustershell").status.success());
    began.elapsed()
}
