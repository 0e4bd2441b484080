use std::fs;

use fleetramp_model::finding::Code;
use rustix::process::Signal;
use serde_json::json;

use super::{LIGHT, Site};
use crate::harness::{Scratch, finding};

#[test]
fn one_plan_gives_the_same_kind_of_folder_in_both_modes() {
    let scratch = Scratch::for_load();
    let site = Site::start(&scratch, "");
    scratch.write(
        "etc/n1.toml",
        format!(
            "coordinator = '{}'\r\ntls = '../certs/n1'\r\nstate = '../n1'\r\nvariables = ['A', 'B']",
            site.address
        ),
    );
    let _workers = (scratch.start("worker --config etc/n1.toml"), site.worker("n2", ""));
    scratch.write("plan.toml", "nodes = 'N1.example.org,n2'\nduration = '50ms'");

    let standing = site.run_as("first", &format!("ramp plan.toml --json --out standing {LIGHT}")).result(0);
    let embedded =
        scratch.run(&format!("ramp plan.toml --json --out embedded --launch local {LIGHT}")).result(0);
    assert_eq!(
        (standing.started_by.as_deref(), standing.coverage.tested, standing.steps.len()),
        (Some("first"), 2, embedded.steps.len())
    );
    let files = |folder: &str| {
        let entries = [folder.into(), format!("{folder}/steps")]
            .map(|folder| fs::read_dir(scratch.path(&folder)).unwrap());
        let mut names: Vec<_> = entries
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.retain(|name| !name.starts_with("store."));
        names.sort();
        names
    };
    assert_eq!(files("standing"), files("embedded"));

    // A viewer gets it again by the start of its id, into the same folder each time.
    let prefix = &standing.ramp_run_id.as_str()[..13];
    for command in ["report", "watch"] {
        assert_eq!(site.run_as("guest", &format!("{command} {prefix} --json")).result(0), standing);
    }
    assert_eq!(fs::read_dir(scratch.path("fleetramp-runs")).unwrap().count(), 1);
    let nodes = site.run_as("guest", "nodes --json").json();
    assert_eq!(
        [&nodes[1]["name"], &nodes[1]["eligible"], &nodes[1]["reasons"]],
        [&json!("n2"), &json!(true), &json!([])]
    );
}

#[test]
fn disjoint_runs_go_together_and_an_overlapping_one_waits_and_says_for_what() {
    let scratch = Scratch::new();
    let site = Site::start(&scratch, "");
    let _fleet = site.simulate(4, "--real-time --devices 1 --rails 1");
    for (who, id, nodes) in [("first", "left", "sim[1-2]"), ("second", "lower", "sim[3-4]")] {
        let detached =
            site.run_as(who, &format!("ramp --detach --duration 1h --ramp-run-id {id} --nodes {nodes}"));
        assert_eq!(detached.json(), json!({"ramp_run_id": id}));
    }
    let mut waiting = site.start_as(
        "first",
        "ramp --json --ramp-run-id both --nodes sim[2-3] --profile prolog --duration 10ms",
    );
    assert_eq!(
        waiting.wait_for_line("waiting for "),
        "the run left to be done with sim2, and the run lower to be done with sim3"
    );
    assert_eq!(
        ["left", "lower", "both"].map(|id| site.summary(id)["state"].take()),
        ["running", "running", "queued"]
    );

    site.run_as("first", "cancel l").assert_refused("could be lower or left");
    site.run_as("first", "cancel none").assert_refused("has no run \"none\"");
    site.run_as("first", "ramp --detach --ramp-run-id left").assert_refused("there is already a run left");
    for id in ["le", "lo"] {
        assert_eq!(site.run_as("second", &format!("cancel {id} --json")).json()["cancelled_by"], "second");
    }
    assert!(waiting.wait().result(0).complete);
    assert_eq!(site.summary("left")["started_by"], "first");
    let cancelled = site.run_as("guest", "report left --json").result(3);
    assert!(finding(&cancelled, Code::Interrupted).message.contains("cancelled by second"));
}

#[test]
fn ctrl_c_cancels_ones_own_run_and_a_deadline_counts_time_in_the_queue() {
    let scratch = Scratch::new();
    let site = Site::start(&scratch, "");
    let _fleet = site.simulate(2, "--real-time");
    let mut long = site.start_as("first", "ramp --json --duration 1h --ramp-run-id long");
    long.wait_for_line("step 1");
    let late = site.run_as("second", "ramp --json --deadline 1s").result(3);
    assert!(late.rounds == 0 && finding(&late, Code::Interrupted).message.contains("deadline"));

    long.signal(Signal::INT);
    assert!(!long.wait().result(3).complete);
    assert_eq!(site.summary("long")["cancelled_by"], "first");
}

#[test]
fn a_worker_looks_at_its_node_afresh_around_each_run_and_its_history_is_kept() {
    let mut scratch = Scratch::for_load();
    scratch.prefix = vec!["env".into(), format!("NCCL_CONF_FILE={}", scratch.path("nccl.conf").display())];
    let site = Site::start(&scratch, "");
    let _worker = site.worker("n1", "");
    let ramp = "ramp --json --profile prolog --only compute --cpu-least-effect 100 --knee 0";
    scratch.write("nccl.conf", "NCCL_ALGO=Ring\n");
    let first = site.run_as("first", &format!("{ramp} --duration 100ms --ramp-run-id first")).result(0);
    assert_eq!(first.environments[0].env["env:NCCL_ALGO"], "Ring");

    let running = site.start_as("first", &format!("{ramp} --duration 1s --ramp-run-id second"));
    // The run cannot end while its rank is stopped.
    let rank = running.find(|process| process.command.contains(" rank "));
    rank.signal(Signal::STOP);
    scratch.write("nccl.conf", "NCCL_ALGO=Tree\n");
    rank.signal(Signal::CONT);
    let second = running.wait().result(0);
    assert!(finding(&second, Code::EnvChanged).message.contains("env:NCCL_ALGO Ring → Tree"));

    let history = site.run_as("guest", "nodes --history n1 --json").json();
    assert_eq!([0, 1].map(|run| history[run]["ramp_run_id"].as_str()), [Some("second"), Some("first")]);
    assert!(history[0]["codes"][0] == "env_changed" && history[1]["flops_per_s"].as_f64() > Some(0.0));
    assert!(site.run_as("guest", "compare first second").stdout.contains("window 100 ms → 1 s"));
}

#[test]
fn a_run_keeps_out_of_a_folder_that_another_has_taken_meanwhile() {
    let scratch = Scratch::for_load();
    let site = Site::start(&scratch, "");
    let _fleet = site.simulate(2, "--real-time");
    let ramp = "ramp --json --out shared --profile prolog --only compute --progress-timeout 1m";
    let mut long = site.start_as("first", &format!("{ramp} --ramp-run-id long --nodes sim1 --duration 1h"));
    long.wait_for_line("Submitted");
    site.run_as("first", &format!("{ramp} --ramp-run-id short --nodes sim2 --duration 10ms")).result(0);
    site.run_as("first", "cancel long");
    long.wait().result(3);
    assert!(scratch.read("shared/result.json").contains("\"ramp_run_id\": \"short\""));
    assert!(scratch.read("fleetramp-runs/long/result.json").contains("\"ramp_run_id\": \"long\""));
}
