//! Each kind of result in each text format. The results are those of 0.1.0, and seeded simulated runs.

use fleetramp_model::plan::Locate;
use fleetramp_model::result::RunResult;

use super::{assert_snapshot, files, transcript, with_released_files};
use crate::harness::Scratch;
use crate::import::log;
use crate::reports::simulated;

/// Puts the result into a run's folder, with fixed values for what changes by itself.
fn save(scratch: &Scratch, folder: &str, mut result: RunResult) {
    result.fleetramp_version = "0.1.0".into();
    result.run_at_utc = "2026-01-05T03:00:00Z".into();
    result.ramp_run_id = folder.parse().unwrap();
    scratch.write(&format!("{folder}/result.json"), serde_json::to_string(&result).unwrap());
}

/// Checks every format of the run in the folder `name`. `more_files` are those that only its kind has.
fn assert_reports(scratch: &Scratch, name: &str, more_files: &[&str]) {
    let print = |flags: &str| transcript(scratch, &format!("report {name} {flags}"));
    assert_snapshot(scratch, &format!("{name}_terminal"), &print("--format text"));
    let names = [&["report.md", "summary.txt"], more_files].concat();
    assert_snapshot(scratch, &format!("{name}_files"), &files(scratch, name, &names));
    let tables = ["", " --table nodes", " --table steps", " --table findings"];
    let csv = tables.map(|table| print(&format!("--format csv{table}")));
    assert_snapshot(scratch, &format!("{name}_csv"), &csv.concat());
    assert_snapshot(scratch, &format!("{name}_junit"), &print("--format junit"));
}

fn assert_reports_of_released(name: &str, more_files: &[&str]) {
    let scratch = with_released_files();
    scratch.write(&format!("{name}/result.json"), scratch.read(&format!("{name}.json")));
    assert_reports(&scratch, name, more_files);
}

#[test]
fn a_ramp_with_a_slow_gpu() {
    let names = ["healthy.txt", "exclude.txt", "nodes/n2/report.md", "nodes/n2/summary.txt"];
    assert_reports_of_released("ramp", &names);
}

#[test]
fn a_sweep() {
    assert_reports_of_released("sweep", &["results.csv"]);
}

#[test]
fn a_search() {
    assert_reports_of_released("search", &["healthy.txt", "exclude.txt"]);
}

#[test]
fn a_healthy_fleet() {
    let scratch = Scratch::new();
    save(&scratch, "healthy", simulated(4, &[], None));
    assert_reports(&scratch, "healthy", &[]);
}

#[test]
fn imported_logs() {
    let scratch = Scratch::new();
    scratch.write("two.log", log(1..=2, 40.0));
    scratch.write("eight.log", log(1..=8, 20.0));
    save(&scratch, "logs", scratch.run("import nccl-tests --json two.log eight.log").result(0));
    assert_reports(&scratch, "logs", &[]);
}

#[test]
fn faults_in_the_fabric_and_more_findings_than_the_terminal_shows() {
    let scratch = Scratch::new();
    save(&scratch, "fabric", simulated(48, &["rail:sim05/1:40%", "uplink:leaf3:40%"], Some(Locate::Active)));
    let faults: Vec<_> = (1..=24).map(|node| format!("device:sim{:02}/1:{}%", node * 4, 20 + node)).collect();
    save(&scratch, "many", simulated(96, &faults.iter().map(String::as_str).collect::<Vec<_>>(), None));
    for name in ["fabric", "many"] {
        assert_snapshot(
            &scratch,
            &format!("{name}_terminal"),
            &transcript(&scratch, &format!("report {name}")),
        );
    }
}

#[test]
fn a_comparison_with_a_node_that_became_slow() {
    let scratch = Scratch::new();
    save(&scratch, "before", simulated(8, &[], None));
    save(&scratch, "after", simulated(8, &["node:sim3:30%"], None));
    let printed = transcript(&scratch, "compare before after --strict --out both");
    assert_snapshot(&scratch, "comparison", &(printed + &files(&scratch, "both", &["report.md"])));
}
