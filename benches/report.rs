//! The size of `report.html` and how long it takes to write, open and use: `cargo bench --bench report`.
#![allow(clippy::disallowed_methods, clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "../tests/e2e/browser.rs"]
mod browser;

use std::process::Command;
use std::time::{Duration, Instant};

use fleetramp_analysis::simulation::{Shape, SimulatedFleet};
use fleetramp_analysis::strategy::RunInfo;
use fleetramp_model::plan::{Plan, Profile};
use fleetramp_model::result::RunResult;
use serde_json::json;

const TURNS: usize = 5;
/// The second frame begins once the first is drawn.
const DRAWN: &str = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))";

/// One node in a hundred is slow. Each GPU gets the identity and the readings that a real one has.
fn ramp(nodes: usize) -> RunResult {
    let shape = Shape { nodes, ..Shape::standard() };
    let faults =
        (0..nodes).step_by(100).map(|node| format!("device:{}/3:30%", shape.name(node)).parse().unwrap());
    let fleet = SimulatedFleet::new(shape.clone(), 1, &faults.collect::<Vec<_>>()).unwrap();
    let info = RunInfo::new("bench".parse().unwrap(), "2026-01-01T00:00:00Z".into());
    let mut result =
        fleet.simulate(Plan::new(Profile::Quick, fleet.names.clone(), 1), fleet.topology(), &info);
    for (number, device) in result.devices.iter_mut().enumerate() {
        let spread = |mean: usize| json!({"mean": mean + number % 9, "p95": mean + 9, "max": mean + 10, "cv_pct": 1.0});
        let window = json!({
            "phase": "steady", "duration_s": 2.0, "throttle_s": {}, "errors": {},
            "power_w": spread(690), "temperature_c": spread(70), "sm_clock_mhz": spread(1700),
        });
        (device.serial, device.uuid) = (Some(format!("{number:013}")), Some(format!("GPU-{number:036}")));
        device.scores.stability = Some(99.0);
        for run in &mut device.precisions {
            run.telemetry = serde_json::from_value(window.clone()).unwrap();
        }
    }
    result
}

fn median(mut work: impl FnMut() -> Duration) -> String {
    let mut times: Vec<_> = (0..TURNS).map(|_| work()).collect();
    times.sort();
    format!("{:.2} s", times[TURNS / 2].as_secs_f64())
}

fn timed(work: impl FnOnce()) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

fn main() {
    println!(
        "| Nodes × 8 GPUs | `report.html` | Drawn and written | `fleetramp report` | Opened | Evidence | Sorting the GPUs |"
    );
    println!("|---|---|---|---|---|---|---|");
    for nodes in [1024, 10_000] {
        let (folder, result, browser) =
            (tempfile::tempdir().unwrap(), ramp(nodes), browser::Browser::start());
        let page = folder.path().join("report.html");
        std::fs::write(folder.path().join("result.json"), serde_json::to_string_pretty(&result).unwrap())
            .unwrap();
        let written =
            median(|| timed(|| std::fs::write(&page, fleetramp_report::html::run(&result)).unwrap()));
        let command = median(|| {
            std::fs::remove_file(&page).unwrap();
            timed(|| {
                _ = Command::new(env!("CARGO_BIN_EXE_fleetramp"))
                    .arg("report")
                    .arg(folder.path())
                    .output()
                    .unwrap()
            })
        });
        let open = || {
            browser.open("about:blank");
            timed(|| {
                browser.open(&format!("file://{}", page.display()));
                browser.eval(DRAWN);
            })
        };
        let after_opening = |selector: &str, shown: &str| {
            open();
            timed(|| {
                browser.click(selector);
                while browser.eval(&format!("{DRAWN}.then(() => !!document.querySelector('{shown}'))"))
                    != true
                {}
            })
        };
        println!(
            "| {nodes} | {:.1} MB | {written} | {command} | {} | {} | {} |",
            std::fs::metadata(&page).unwrap().len() as f64 / 1e6,
            median(open),
            median(|| after_opening(".heat svg a.fail", "dialog[open]")),
            median(|| after_opening("#devices th:nth-child(5) button", "#devices [aria-sort]")),
        );
    }
}
