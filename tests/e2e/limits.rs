//! Input past a limit is refused, and damaged input is refused or read. Neither ends in a panic.

use fleetramp_analysis::compare::compare;
use fleetramp_analysis::import::Logs;
use fleetramp_analysis::strategy::RunInfo;
use fleetramp_mangle::each;
use fleetramp_model::plan::{Plan, Profile};
use fleetramp_model::result::RunResult;
use fleetramp_report::{comparison, csv, html, junit, markdown, node, summary, sweep, terminal};

use crate::harness::Scratch;
use crate::released::RELEASED;

#[test]
fn what_is_too_large_or_too_deep_is_refused() {
    let scratch = Scratch::new();
    let nested = |open: &str, close: &str, depth: usize| open.repeat(depth) + &close.repeat(depth);
    scratch.write("deep.toml", format!("nodes = {}", nested("[", "]", 100_000)));
    scratch.write(
        "deep.json",
        format!("{{\"format\": 1, \"name\": \"a\", \"gpus\": {}}}", nested("[", "]", 100_000)),
    );
    scratch.write("long.toml", "# a comment\n".repeat(400_000));
    let cable = |number: usize| {
        let (port, switch) = (number % 200 + 1, 1_000_000 + number / 200);
        format!(
            "SW 1 {port} {switch:#x} 4x HDR - CA 4 1 {number:#x} ( 'leaf' - '{} mlx5_0' )\n",
            "n".repeat(240)
        )
    };
    scratch.write("cables", (1..65_000).map(cable).collect::<String>());
    let (groups, site) = (nested("(", ")", 1000), "--insecure --coordinator 127.0.0.1:0");
    for (words, refusal) in [
        ("ramp deep.toml".into(), "recurs"),
        ("ramp long.toml".into(), "larger than the limit of 4 MiB"),
        ("ramp --baseline deep.json".into(), "recursion limit"),
        ("parse redfish deep.json".into(), "recursion limit"),
        ("nodes --from deep.json".into(), "deep.json"),
        ("report deep.json".into(), "not a fleetramp result"),
        (format!("ramp --require 'model~{groups}'"), "--require"),
        (format!("sweep tcp --script deep.toml --metric 'a={groups}'"), "nested"),
        ("ramp --nodes a[1-400]b[1-400]".into(), "more than 100000 hosts"),
        ("sweep tcp --vary env:A=1..99999999999".into(), "100000"),
        (format!("ramp --nodes n1 --topology cables {site}"), "over the limit of 16 MiB"),
    ] {
        let words: String = words;
        scratch.run(&words).assert_refused(refusal);
    }
}

fn released(name: &str) -> String {
    std::fs::read_to_string(format!("{RELEASED}/0.1.0/{name}")).unwrap()
}

#[test]
fn no_damage_to_a_result_makes_a_report_panic() {
    for name in ["ramp.json", "sweep.json", "search.json", "../0.1.0+guided/guided.json"] {
        let whole: RunResult = serde_json::from_str(&released(name)).unwrap();
        let mut read = 0;
        each(&[&serde_json::to_string(&whole).unwrap()], 150, |text| {
            let Ok(result) = RunResult::from_json(text) else { return };
            read += 1;
            drop((
                html::run(&result),
                markdown::render(&result),
                terminal::render(&result),
                junit::render(&result),
            ));
            drop((
                summary::render(&result),
                node::files(&result, &[]),
                sweep::files::all(&result),
                csv::render(&result, None),
            ));
            let found = compare(&whole, &result, false);
            drop((
                html::comparison(&found),
                comparison::terminal(&found),
                fleetramp_analysis::baseline::of(&result),
            ));
        });
        assert!(read > 5, "only {read} of {name} got as far as the reports");
    }
}

#[test]
fn no_damage_to_logs_makes_their_import_panic() {
    let (small, large) = (crate::import::log(1..=2, 40.0), crate::import::log(1..=4, 20.0));
    each(&[&(small + &large)], 500, |text| {
        let mut logs = Logs::new(None, None);
        let runs = fleetramp_formats::nccl_tests::read(text);
        if !runs.is_empty() && runs.iter().all(|run| logs.add("log", run).is_ok()) {
            let result = logs.conclude(
                &RunInfo::new("r".parse().unwrap(), String::new()),
                Plan::new(Profile::Quick, Vec::new(), 1),
            );
            drop((html::run(&result), terminal::render(&result)));
        }
    });
}

#[test]
fn no_damage_to_a_baseline_or_a_journal_makes_the_program_panic() {
    let scratch = Scratch::new();
    let ends_in_order = |words: &str| {
        let ended = scratch.run(words);
        assert!(matches!(ended.code, Some(0..=3)), "{ended:?}");
    };
    each(&[&released("baseline.toml")], 40, |text| {
        scratch.write("baseline.toml", text);
        ends_in_order("ramp --dry-run --only compute --baseline baseline.toml");
    });
    // Only the value and the time are damaged, so that no other file can be named.
    let entry = released("journal-entry.json").replace("FOLDER", &scratch.path("").display().to_string());
    let (target, rest) = entry.split_at(entry.find("\"old\"").unwrap());
    scratch.shell("mkdir -m 700 journal");
    each(&[rest], 40, |text| {
        scratch.write("journal/entry.json", format!("{target}{text}"));
        ends_in_order("restore");
    });
}
