//! A standing coordinator under thousands of simulated workers with telemetry, each on its own mutual-TLS connection,
//! beside release 0.1.0: `cargo bench --bench scale`. Numbers choose other sizes, and `alone` leaves the release out.
#![allow(clippy::disallowed_methods, clippy::unwrap_used)]

mod site;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use fleetramp_model::result::RunResult;
use site::{PROGRAM, Process, Site, median, peak_mib};

const SIZES: [usize; 3] = [1000, 4000, 10_000];
/// The windows and rests are as short as they can be, so that a round is all overhead.
const TIMING: &str = "--duration 10ms --stagger 0 --progress-timeout 5m --topology topology.conf";
const CLUSH_NAMES: usize = 1000;
/// The median of these counts. They take seconds, and so vary more than a ramp.
const RUNS_OF_A_COMMAND: usize = 5;

fn main() {
    let given: Vec<usize> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    let sizes = if given.is_empty() { SIZES.into() } else { given };
    let release = (!std::env::args().any(|word| word == "alone")).then(site::release::program);
    println!(
        "| Workers × 8 GPUs | Version | Connected | After a restart | Round, 1 GPU each | Round, 8 GPUs each | Collective over all | Latest start | Whole ramp | Peak memory |"
    );
    println!("|---|---|---|---|---|---|---|---|---|---|");
    let mut commands = Vec::new();
    for (position, &workers) in sizes.iter().enumerate() {
        // The release takes minutes at each size, so it runs only at the first and the last.
        if let Some(release) = release.as_ref().filter(|_| position == 0 || position == sizes.len() - 1) {
            measure(release.clone(), "0.1.0", workers, |_, _| ());
        }
        measure(PROGRAM.into(), "This", workers, |site, fleet| {
            commands.push(other_commands(site, fleet, workers))
        });
        if workers == CLUSH_NAMES {
            commands.insert(
                0,
                format!(
                    "`clush` takes {} for {CLUSH_NAMES} names.\n",
                    seconds(median(&mut [(); 5].map(|()| run_clush())))
                ),
            );
        }
    }
    println!("\nThe other commands are `locate`, `report`, `compare` and `history`.");
    println!("{}", commands.join("\n"));
}

fn measure(program: PathBuf, version: &str, workers: usize, afterwards: impl FnOnce(&Site, Process)) {
    let mut site = Site::start_with(program, "127.0.0.1:0");
    let began = Instant::now();
    let fleet = site
        .spawn(&format!("simulate --workers {workers} --write-topology topology.conf --telemetry"), "ops");
    site.wait_for_workers(workers);
    let connected = began.elapsed();
    let began = Instant::now();
    site.kill_and_start_again();
    site.wait_for_workers(workers);
    let restarted = began.elapsed();

    let (whole, _) = run(site.as_holder(&format!("ramp {TIMING} --out ramp"), "ops"));
    let result: RunResult =
        serde_json::from_slice(&fs::read(site.folder.path().join("ramp/result.json")).unwrap()).unwrap();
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
        "| {workers} | {version} | {} | {} | {} | {} | {} | {:.0} ms | {}, {} rounds | {:.0} MiB |",
        seconds(Some(connected)),
        seconds(Some(restarted)),
        of(&["each device alone"]),
        of(&["bf16 on 8 devices", &format!("bf16 on {workers} nodes")]),
        of(&[&format!("all_reduce on {workers} nodes")]),
        1e3 * result.steps.iter().filter_map(|step| step.start_skew_s).fold(0.0, f64::max),
        seconds(Some(whole)),
        result.rounds,
        peak_mib(site.coordinator.pid()),
    );
    drop(result);
    afterwards(&site, fleet);
}

/// Returns a row with the time and the peak memory of each command. `locate`'s memory is the coordinator's.
fn other_commands(site: &Site, fleet: Process, workers: usize) -> String {
    // This resets the process's peak to what it holds now.
    fs::write(format!("/proc/{}/clear_refs", site.coordinator.pid()), "5").unwrap();
    let (time, _) = run(site.as_holder(&format!("locate {TIMING} --out locate"), "ops"));
    let mut costs = vec![(time, peak_mib(site.coordinator.pid()))];
    // The other commands only read files, and the fleet's heartbeats would take some of the cores from them.
    drop(fleet);
    for words in ["report ramp", "compare ramp ramp", "history --from ramp"] {
        let mut runs = [(); RUNS_OF_A_COMMAND].map(|()| run(site.command(words)));
        runs.sort_by_key(|&(time, _)| time);
        costs.push(runs[RUNS_OF_A_COMMAND / 2]);
    }
    let cells = costs.into_iter().map(|(time, mib)| format!(" {}, {mib:.0} MiB |", seconds(Some(time))));
    format!("| {workers} |{}", cells.collect::<String>())
}

/// Returns the command's time, and its peak memory in MiB.
fn run(mut command: Command) -> (Duration, f64) {
    let (began, mut peak_kib) = (Instant::now(), 0.0);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    loop {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let peak =
            status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
        peak_kib = peak.unwrap_or(peak_kib);
        if let Some(ended) = child.try_wait().unwrap() {
            // Among so many healthy parts, one may be slow enough by chance to fail the run.
            assert!(matches!(ended.code(), Some(0 | 1)), "{command:?} ended with {ended}");
            return (began.elapsed(), peak_kib / 1024.0);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn seconds(time: Option<Duration>) -> String {
    time.map_or("-".into(), |time| {
        format!("{:.1$} s", time.as_secs_f64(), if time.as_secs() < 10 { 2 } else { 0 })
    })
}

/// ClusterShell starts `true` once for each name, on this machine.
fn run_clush() -> Duration {
    let began = Instant::now();
    let ended =
        Command::new("clush").args(["-R", "exec", "-w", &format!("n[1-{CLUSH_NAMES}]"), "true"]).output();
    assert!(ended.expect("install clustershell").status.success());
    began.elapsed()
}
