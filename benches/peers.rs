//! fleetramp beside OpenBLAS, iperf3 and likwid-bench: `cargo bench --bench peers [gemm|tcp|memory]`.
//!
//! The contenders take turns, several times over, so that a noisy spell hits both. Each peer runs
//! in several configurations, and is represented by the one with the best median.
#![allow(clippy::disallowed_methods, clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use fleetramp_analysis::stats::median;
use fleetramp_model::result::RunResult;
use fleetramp_model::text::count;
use fleetramp_model::units::{show_bandwidth, show_flops};
use fleetramp_model::workload::Precision;

const TURNS: usize = 11;
const SECONDS: &str = "1";
const OURS: &str = "fleetramp";

/// Figures by case and contender.
#[derive(Default)]
struct Figures(BTreeMap<String, BTreeMap<String, Vec<f64>>>);

impl Figures {
    fn add(&mut self, case: &str, contender: &str, figure: f64) {
        self.0.entry(case.into()).or_default().entry(contender.into()).or_default().push(figure);
    }

    fn print(&self, show: fn(f64) -> String) {
        for (case, contenders) in &self.0 {
            let ours = median(&contenders[OURS]).unwrap();
            let peers = contenders.iter().filter(|(name, _)| *name != OURS);
            let (peer, best) = peers
                .map(|(name, figures)| (name, median(figures).unwrap()))
                .max_by(|a, b| a.1.total_cmp(&b.1))
                .unwrap();
            println!("| {case} | {} | {} ({peer}) | {:.2} |", show(ours), show(best), ours / best);
        }
    }
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn ramp(flags: &str) -> RunResult {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_fleetramp"));
    command.args(["ramp", "--json", "--duration", &format!("{SECONDS}s")]).args(flags.split(' '));
    serde_json::from_str(&output(command.current_dir(&folder))).unwrap()
}

fn gemm() {
    let peer = concat!(env!("CARGO_TARGET_TMPDIR"), "/openblas");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/openblas.c");
    output(Command::new("cc").args(["-O2", source, "-o", peer, "-lopenblas"]));
    print!("{}", output(&mut Command::new(peer)));
    let mut figures = Figures::default();
    for precision in (0..TURNS).flat_map(|_| Precision::ON_CPU) {
        let result = ramp(&format!("--only compute --precision {precision}"));
        // Both run on the same cores: the last device's alone, and then all.
        let (last, all) =
            (result.devices.last().unwrap(), result.devices.iter().flat_map(|device| device.cores.clone()));
        let together = result.steps.last().unwrap().compute_flops_per_s.unwrap();
        for (cores, ours) in
            [(last.cores.clone(), last.solo_flops_per_s[&precision]), (all.collect(), together)]
        {
            let case = format!("{precision} GEMM on {}", count(cores.len(), "core"));
            let list = cores.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
            figures.add(&case, OURS, ours);
            for size in ["1024", "2048", "4096"] {
                let mut command = Command::new("taskset");
                command.args(["-c", &list, peer, precision.word(), size, SECONDS]);
                let flops = output(command.env("OPENBLAS_NUM_THREADS", cores.len().to_string()));
                figures.add(&case, &format!("n = {size}"), flops.trim().parse().unwrap());
            }
        }
    }
    figures.print(show_flops);
}

/// A broadcast between two ranks is one stream, one way.
fn tcp() {
    println!("{}", output(Command::new("iperf3").arg("--version")).lines().next().unwrap());
    let (mut figures, case) = (Figures::default(), "One TCP stream on loopback");
    for _ in 0..TURNS {
        let result = ramp("--only collective --backend tcp --collective broadcast");
        figures.add(case, OURS, result.steps[0].busbw_bytes_per_s.unwrap());
        let pinned = format!("-A {},{}", result.devices[0].cores[0], result.devices[1].cores[0]);
        for flags in
            ["-l 128K".into(), "-l 1M".into(), format!("-l 128K {pinned}"), format!("-l 1M {pinned}")]
        {
            figures.add(case, &flags, iperf3(&flags));
        }
    }
    figures.print(show_bandwidth);
}

fn iperf3(flags: &str) -> f64 {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let mut server = Command::new("iperf3");
    let mut server = server
        .args(["-s", "-1", "--forceflush", "-B", "127.0.0.1", "-p", &port])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    lines.find(|line| line.as_ref().unwrap().contains("listening"));
    let report = output(
        Command::new("iperf3")
            .args(["-J", "-c", "127.0.0.1", "-p", &port, "-t", SECONDS])
            .args(flags.split(' ')),
    );
    server.wait().unwrap();
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    report["end"]["sum_received"]["bits_per_second"].as_f64().unwrap() / 8.0
}

/// likwid-bench's `stream` kernels are STREAM's triad, and count the same 24 bytes for each element. Those that end in
/// `_mem` bypass the cache for their stores, which neither STREAM nor fleetramp does.
fn memory() {
    let (mut figures, listed) = (Figures::default(), output(Command::new("likwid-bench").arg("-a")));
    let is_a_triad =
        |name: &&str| ["stream", "stream_avx_fma", "stream_avx512_fma", "stream_sve"].contains(name);
    for _ in 0..TURNS {
        let result = ramp("--workloads memory");
        let cores: usize = result.devices.iter().map(|device| device.cores.len()).sum();
        let case = format!("Triad on {}", count(cores, "core"));
        figures.add(&case, OURS, result.nodes[0].figures.values().sum());
        for kernel in listed.lines().filter_map(|line| line.split(' ').next()).filter(is_a_triad) {
            let mut command = Command::new("likwid-bench");
            let printed = command
                .args(["-t", kernel, "-s", SECONDS, "-W", &format!("N:2GB:{cores}")])
                .output()
                .unwrap();
            // A kernel for instructions that the CPU lacks prints no figure.
            let text = String::from_utf8_lossy(&printed.stdout);
            if let Some(rate) = text.lines().find_map(|line| line.strip_prefix("MByte/s:")) {
                figures.add(&case, kernel, rate.trim().parse::<f64>().unwrap() * 1e6);
            }
        }
    }
    figures.print(show_bandwidth);
}

fn main() {
    let wanted = std::env::args().skip(1).find(|word| !word.starts_with('-'));
    for (name, benchmark) in [("gemm", gemm as fn()), ("tcp", tcp), ("memory", memory)] {
        if wanted.as_ref().is_none_or(|wanted| wanted == name) {
            benchmark();
        }
    }
}
