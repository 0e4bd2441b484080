//! What each release stored opens whole in this one. A release adds its folder to `tests/released`, and no
//! folder there is ever changed.

mod resume;

use std::fs;
use std::path::Path;

use fleetramp_coordinator::run::Run;
use fleetramp_coordinator::store::Store;
use fleetramp_model::finding::{Code, Status};
use fleetramp_model::result::RunResult;
use serde_json::Value;

use crate::harness::Scratch;

pub(crate) const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released");

/// Makes a scratch folder with a copy of each release's whole set of files. A folder that only adds to one has its own test.
fn releases() -> Vec<Scratch> {
    let folders = fs::read_dir(RELEASED).unwrap().map(|entry| entry.unwrap().path());
    let all: Vec<_> =
        folders.filter(|folder| folder.join("head").exists()).map(|folder| copy_of(&folder)).collect();
    assert!(!all.is_empty());
    all
}

fn copy_of(folder: &Path) -> Scratch {
    let scratch = Scratch::new();
    assert_eq!(scratch.shell(&format!("cp -r '{}'/. .", folder.display())).code, Some(0));
    scratch
}

/// Fields may have been added.
#[track_caller]
fn assert_is_within(old: &Value, new: &Value, path: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (key, own) in old {
                let path = format!("{path}/{key}");
                assert_is_within(own, new.get(key).unwrap_or_else(|| panic!("{path} is gone")), &path);
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (old, new) in old.iter().zip(new) {
                assert_is_within(old, new, path);
            }
        }
        _ => assert_eq!(old, new, "{path}"),
    }
}

#[track_caller]
fn assert_prints(scratch: &Scratch, words: &str, file: &str) {
    let (ended, old) = (scratch.run(words), serde_json::from_str(&scratch.read(file)).unwrap());
    assert_is_within(
        &old,
        &serde_json::from_str(&ended.stdout).unwrap_or_else(|_| panic!("{ended:?}")),
        file,
    );
}

#[test]
fn a_store_has_all_its_runs_results_rounds_and_histories() {
    for scratch in releases() {
        let store = Store::open(&scratch.path("head")).unwrap();
        for run in ["ramp", "sweep", "search"] {
            let result: RunResult = serde_json::from_str(&scratch.read(&format!("{run}.json"))).unwrap();
            assert_eq!(store.rounds(&result.ramp_run_id).map(Result::unwrap).count(), result.rounds as usize);
        }
        assert_eq!(store.verdicts(false).unwrap()[&"n2".parse().unwrap()].codes, ["slow_device"]);
        drop(store);
        let mut coordinator = scratch.start("coordinator --listen 127.0.0.1:0 --state head --insecure");
        let address = coordinator.wait_for_line("listening on ");
        let site = format!("--json --insecure --coordinator {address}");
        assert_prints(&scratch, &format!("runs {site}"), "runs.json");
        assert_prints(&scratch, &format!("nodes --history n2 {site}"), "history.json");
        for run in ["ramp", "sweep", "search"] {
            // The client writes the coordinator's address into each command that retests a part.
            let file = format!("{run}.json");
            let then = scratch
                .read(&file)
                .replace(r#"\"$FLEETRAMP_COORDINATOR\""#, &format!("{address} --insecure"));
            scratch.write(&file, then);
            assert_prints(&scratch, &format!("report {run} {site}"), &file);
        }
        assert!(scratch.read("fleetramp-runs/ramp/telemetry/n2/gpu0.csv").contains(",steady,"));
    }
}

/// Opens a coordinator on the store, and returns all that it says of its runs and of one node's history.
fn runs_and_history(scratch: &Scratch) -> [Value; 2] {
    let mut coordinator = scratch.start("coordinator --listen 127.0.0.1:0 --state head --insecure");
    let site = format!("--json --insecure --coordinator {}", coordinator.wait_for_line("listening on "));
    let said = ["runs", "history n2"].map(|words| scratch.run(&format!("{words} {site}")).json());
    coordinator.signal(rustix::process::Signal::TERM);
    coordinator.wait();
    said
}

#[test]
fn the_first_releases_store_migrates_whole_wherever_its_migration_is_killed() {
    let folder = Path::new(RELEASED).join("0.1.0");
    let whole = runs_and_history(&copy_of(&folder));
    assert_eq!(whole[1]["nodes"][0]["flags"][0]["kind"], "failed_once", "{}", whole[1]);
    let builder = Scratch::new();
    let library = builder.compile("killed-at-sync", "-shared -fPIC -ldl");
    for syncs in 1.. {
        let scratch = copy_of(&folder);
        let prefix =
            ["env".into(), format!("LD_PRELOAD={}", library.display()), format!("KILLED_AT_SYNC={syncs}")];
        let mut killed =
            scratch.start_after(&prefix, "coordinator --listen 127.0.0.1:0 --state head --insecure");
        let has_died = crate::processes::wait_for("the kill or the start", || {
            let is_listening = killed.output("stderr").contains("listening on ");
            (is_listening || killed.has_ended()).then_some(!is_listening)
        });
        if !has_died {
            assert!(syncs > 10, "the migration had only {syncs} syncs");
            break;
        }
        assert_eq!(runs_and_history(&scratch), whole, "killed at sync {syncs}");
    }
}

#[test]
fn a_store_keeps_its_marked_uplink_and_the_policy_of_the_run_that_found_it() {
    let scratch = Scratch::new();
    assert_eq!(scratch.shell(&format!("cp -r '{RELEASED}/0.1.0+store-2/head' .")).code, Some(0));
    let store = Store::open(&scratch.path("head")).unwrap();
    let faults = store.fabric_faults().unwrap();
    assert_eq!((faults.len(), faults[0].name.as_str(), faults[0].code), (1, "leaf3", Code::SlowUplink));
    let result: RunResult = store.result(&faults[0].ramp_run_id).unwrap().unwrap().unpack().unwrap();
    assert_eq!((result.plan.fail_on, result.plan.ignore), (vec![Code::PowerBrake], vec![Code::SlowRail]));
    let lowered = result.findings.iter().find(|finding| finding.code == Code::SlowRail).unwrap();
    assert_eq!((lowered.status, lowered.status_before_policy), (Status::Pass, Some(Status::Fail)));
}

#[test]
fn a_store_keeps_its_routes_its_nvlink_domains_and_its_marked_cable() {
    let scratch = copy_of(&Path::new(RELEASED).join("0.1.0+fabric"));
    assert_prints(&scratch, "report fabric.json --json", "fabric.json");
    let store = Store::open(&scratch.path("fabric")).unwrap();
    let faults = store.fabric_faults().unwrap();
    assert_eq!((faults.len(), faults[0].name.as_str(), faults[0].code), (1, "leaf3/spine2", Code::SlowCable));
    let id = &faults[0].ramp_run_id;
    let (roster, result): (_, RunResult) =
        (store.run(id).unwrap().roster, store.result(id).unwrap().unwrap().unpack().unwrap());
    assert_eq!(store.rounds(id).map(Result::unwrap).count(), result.rounds as usize);
    assert_eq!((roster.topology.switch_cables.len(), roster.topology.switches[0].out_ports[4]), (48, 4));
    assert_eq!(roster.nodes[0].gpus[0].nvlink_clique.as_deref(), Some("rack1.1"));
    assert_eq!(result.fabric.unwrap().healthy_cable_count, Some(47));
}

#[test]
fn a_store_keeps_its_history_and_a_run_its_curves_its_script_and_its_floors() {
    let scratch = copy_of(&Path::new(RELEASED).join("0.1.0+store-3"));
    let mut coordinator = scratch.start("coordinator --listen 127.0.0.1:0 --state history --insecure");
    let site = format!("--json --insecure --coordinator {}", coordinator.wait_for_line("listening on "));
    assert_prints(&scratch, &format!("history sim2 {site}"), "history.json");

    assert_prints(&scratch, "report curves.json --json", "curves.json");
    let result: RunResult = serde_json::from_str(&scratch.read("curves.json")).unwrap();
    let store = Store::open(&scratch.path("curves")).unwrap();
    assert_eq!(store.rounds(&result.ramp_run_id).map(Result::unwrap).count(), result.rounds as usize);
    assert_eq!((result.curves.len(), result.plan.limits.floors[0].value()), (4, 50.0));

    let planned = scratch.run("ramp --dry-run --json --baseline baseline.toml").json();
    let baseline = toml::from_str(&scratch.read("baseline.toml")).unwrap();
    assert_is_within(&baseline, &planned["plan"]["baseline"], "baseline");
    assert_eq!(baseline["classes"][0]["node_figures"]["script/rate"]["value"], 100.0);
}

/// On another machine than the store's, this also shows that the model's arithmetic is the same everywhere.
#[test]
fn a_guided_sweep_replays_with_the_proposals_that_it_was_stored_with() {
    let scratch = copy_of(&Path::new(RELEASED).join("0.1.0+guided"));
    assert_prints(&scratch, "report guided.json --json", "guided.json");
    let stored: RunResult = serde_json::from_str(&scratch.read("guided.json")).unwrap();
    let store = Store::open(&scratch.path("guided")).unwrap();
    let mut run = Run::new(store.run(&stored.ramp_run_id).unwrap());
    run.replay(&store).unwrap();
    let [replayed, stored] = [run.result(""), stored].map(|result| result.sweep.unwrap());
    assert!(stored.ranking.winner.is_some() && stored.model.is_some());
    assert_eq!((replayed.ranking.winner, replayed.model), (stored.ranking.winner, stored.model));
}

#[test]
fn imports_keep_their_doubts_about_their_logs() {
    let scratch = copy_of(&Path::new(RELEASED).join("0.1.0+sites"));
    for name in ["dip-at-one-size", "abridged-ranks", "unsteady-cycles", "no-mpi-interleaved"] {
        assert_prints(&scratch, &format!("report {name}.json --json"), &format!("{name}.json"));
    }
}

#[test]
fn results_plans_and_baselines_mean_what_they_did() {
    for scratch in releases() {
        for run in ["ramp", "sweep", "search"] {
            assert_prints(&scratch, &format!("report {run}.json --json"), &format!("{run}.json"));
        }
        for kind in ["ramp", "sweep"] {
            let planned = scratch.run(&format!("{kind} {kind}-plan.toml --dry-run --json")).json();
            let mut old: Value = serde_json::from_str(&scratch.read(&format!("{kind}-plan.json"))).unwrap();
            // It has this machine's paths.
            old.as_object_mut().unwrap().remove("launch");
            assert_is_within(&old, &planned["plan"], kind);
        }
        let planned = scratch.run("ramp --dry-run --json --baseline baseline.toml").json();
        assert_is_within(
            &toml::from_str(&scratch.read("baseline.toml")).unwrap(),
            &planned["plan"]["baseline"],
            "baseline",
        );
        let stored = Store::open(&scratch.path("stopped")).unwrap().open_runs().unwrap();
        assert_is_within(
            &serde_json::from_str(&scratch.read("stopped.json")).unwrap(),
            &serde_json::to_value(&stored[0].plan).unwrap(),
            "stopped",
        );
        assert!(stored[0].roster.nodes[0].devices[0].gpu.is_some());
    }
}

#[test]
fn a_setting_that_a_dead_worker_left_changed_is_put_back() {
    for scratch in releases() {
        scratch.write("knob", "new\n");
        let entry =
            scratch.read("journal-entry.json").replace("FOLDER", &scratch.path("").display().to_string());
        scratch.write("journal/entry.json", entry);
        scratch.shell("chmod 700 journal");
        assert_eq!((scratch.run("restore").code, scratch.read("knob").trim()), (Some(0), "old"));
    }
}

#[test]
fn what_a_newer_release_stored_is_refused_untouched() {
    let scratch = releases().pop().unwrap();
    // SQLite keeps user_version at this place in its header.
    let mut store = fs::read(scratch.path("head/store.sqlite")).unwrap();
    store[60..64].copy_from_slice(&99u32.to_be_bytes());
    scratch.write("head/store.sqlite", &store);
    scratch
        .run("coordinator --listen 127.0.0.1:0 --state head --insecure")
        .assert_refused("format 99, from a newer fleetramp");
    scratch.run("resume head").assert_refused("format 99, from a newer fleetramp");
    assert!(fs::read(scratch.path("head/store.sqlite")).unwrap() == store);

    let mut result: Value = serde_json::from_str(&scratch.read("ramp.json")).unwrap();
    (result["fleetramp_version"], result["findings"][0]["code"]) = ("99.0.0".into(), "not_yet_known".into());
    scratch.write("later.json", result.to_string());
    scratch.run("report later.json").assert_refused("is from fleetramp 99.0.0");
    scratch.write("later.toml", scratch.read("baseline.toml").replace("format = ", "format = 9"));
    scratch.run("ramp --dry-run --baseline later.toml").assert_refused("from a newer fleetramp");
}

#[test]
fn a_shortened_burn_in_with_packed_readings_replays_to_the_same_result() {
    let scratch = copy_of(&Path::new(RELEASED).join("0.1.0+time"));
    let store = Store::open(&scratch.path("time")).unwrap();
    let stored = store.run(&"time".parse().unwrap()).unwrap();
    let then: RunResult = store.result(&stored.id).unwrap().unwrap().unpack().unwrap();
    let mut run = Run::new(stored);
    run.replay(&store).unwrap();
    let now = run.result("");
    assert!(now.complete && now.plan.shortened.is_some() && now.plan.keeps_fleet_loaded);
    assert_eq!((now.usage, &now.timeline, &now.steps), (then.usage, &then.timeline, &then.steps));
    assert_eq!(now.devices[0].precisions[0].telemetry.as_ref().unwrap().temperature_c.unwrap().max, 70.0);
}

#[test]
fn a_result_keeps_the_paths_of_its_baseline_and_its_figures() {
    let scratch = copy_of(&Path::new(RELEASED).join("0.1.0+references"));
    assert_prints(&scratch, "report references.json --json", "references.json");
    let result: RunResult = serde_json::from_str(&scratch.read("references.json")).unwrap();
    assert_eq!(result.plan.baseline_file.as_deref(), Some("/opt/example/baseline.toml"));
    assert_eq!(result.plan.figures_file.as_deref(), Some("/opt/example/figures.toml"));
}

#[test]
fn a_result_keeps_the_serial_numbers_of_its_servers() {
    let scratch = copy_of(&Path::new(RELEASED).join("0.1.0+serial"));
    assert_prints(&scratch, "report serial.json --json", "serial.json");
    let result: RunResult = serde_json::from_str(&scratch.read("serial.json")).unwrap();
    assert_eq!(result.nodes[0].server_serial.as_deref(), Some("EXAMPLE-0001"));
}
