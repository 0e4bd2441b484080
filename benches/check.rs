//! How long `check` takes here, and whether noise ever fails it: `cargo bench --bench check`.
#![allow(clippy::disallowed_methods, clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Instant;

use fleetramp_model::result::RunResult;

const CHECKS: usize = 200;

fn main() {
    let folder = tempfile::tempdir().unwrap();
    // With no environment, as in a prolog.
    let run = |words: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fleetramp"));
        command.args(words.split(' ')).current_dir(&folder).env_clear().output().unwrap()
    };
    assert!(
        run("check --out first").status.success()
            && run("baseline first --out baseline.toml").status.success()
    );
    println!("| Check | Median | Longest | Statuses |\n|---|---|---|---|");
    for flags in ["--level passive", "--baseline baseline.toml"] {
        let (mut times, mut statuses) = (Vec::new(), BTreeMap::<_, usize>::new());
        for _ in 0..CHECKS {
            let began = Instant::now();
            let output = run(&format!("check --json {flags}"));
            times.push(began.elapsed());
            let result: RunResult = serde_json::from_slice(&output.stdout).unwrap();
            for finding in &result.findings {
                eprintln!("{}: {}", finding.status, finding.message);
            }
            *statuses.entry(result.overall_status.word()).or_default() += 1;
        }
        times.sort();
        println!("| `{flags}` | {:.1?} | {:.1?} | {statuses:?} |", times[CHECKS / 2], times[CHECKS - 1]);
    }
}
