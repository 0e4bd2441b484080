//! The run that 0.1.0 left stopped: two stand-in GPUs on n1, with both steps done and the soak cut short.

use std::io::{Read, Write};

use fleetramp_coordinator::run::{Run, UNFINISHED};
use fleetramp_coordinator::store::Store;
use fleetramp_model::finding::{Code, Status};
use fleetramp_model::result::{RunResult, StepState};
use lz4_flex::frame::{FrameDecoder, FrameEncoder};
use serde_json::Value;

use super::RELEASED;
use crate::gpu::{assert_near, built};
use crate::harness::{Scratch, finding};

const RUN_ID: &str = "01a2af4b-5d6a-7026-bedf-e12d6142785e";
const STORED_ROUNDS: u32 = 4;
/// A stand-in GPU multiplies 64 × 256 by 256 × 64 in 2 ms.
const GPU_FLOPS_PER_S: f64 = 2.0 * 64.0 * 64.0 * 256.0 / 2e-3;

/// Makes a scratch folder with a copy of the run in `stopped`.
fn stopped_run() -> Scratch {
    let scratch = Scratch::for_load();
    assert_eq!(scratch.shell(&format!("cp -r '{RELEASED}/0.1.0/stopped' .")).code, Some(0));
    scratch
}

/// Changes one JSON cell of the copy. It avoids our own types, which would bring the JSON up to date.
fn edit(scratch: &Scratch, table: &str, column: &str, row: &str, change: impl FnOnce(&mut Value)) {
    let store = rusqlite::Connection::open(scratch.path("stopped/store.sqlite")).unwrap();
    let select = format!("SELECT {column} FROM {table} WHERE {row}");
    let packed: Vec<u8> = store.query_row(&select, [], |found| found.get(0)).unwrap();
    let mut text = Vec::new();
    FrameDecoder::new(&packed[..]).read_to_end(&mut text).unwrap();
    let mut json = serde_json::from_slice(&text).unwrap();
    change(&mut json);
    let mut encoder = FrameEncoder::new(Vec::new());
    encoder.write_all(json.to_string().as_bytes()).unwrap();
    let update = format!("UPDATE {table} SET {column} = ?1 WHERE {row}");
    store.execute(&update, [encoder.finish().unwrap()]).unwrap();
}

/// Makes a stored round one that this version would not have planned.
fn plan_differently(scratch: &Scratch, round: u32) {
    edit(scratch, "rounds", "round", &format!("position = {round}"), |round| {
        round["trials"][0]["workload"]["compute"]["precision"] = "fp64".into();
    });
}

/// Returns the result that a run saves after each step, which the released folder leaves out.
fn result_so_far(store: &Store) -> RunResult {
    let mut run = Run::new(store.open_runs().unwrap().remove(0));
    run.replay(store).unwrap();
    run.result(UNFINISHED)
}

#[track_caller]
fn assert_has_both_steps(result: &RunResult) {
    let steps: Vec<_> = result.steps.iter().map(|step| (step.state, step.device_count)).collect();
    assert_eq!(steps, [(StepState::Measured, 1), (StepState::Measured, 2)]);
    assert_near(result.steps[0].compute_flops_per_s, GPU_FLOPS_PER_S);
    assert_near(result.steps[1].compute_flops_per_s, 2.0 * GPU_FLOPS_PER_S);
    assert_eq!(result.ramp_run_id.as_str(), RUN_ID);
}

#[track_caller]
fn assert_ended_at(result: &RunResult, round: u32) {
    assert_has_both_steps(result);
    assert_eq!((result.overall_status, result.complete), (Status::Inconclusive, false));
    let message = &finding(result, Code::Interrupted).message;
    let why = format!(
        "round {round} is not what this version of fleetramp would run; resume with the version that began the run."
    );
    assert!(message.starts_with("The run stopped early") && message.ends_with(&why), "{message}");
}

#[test]
#[ignore = "needs tests/nvidia/build"]
fn the_stopped_run_resumes_and_finishes() {
    let mut scratch = stopped_run();
    let node = format!(
        "env -u CUDA_VISIBLE_DEVICES STANDIN_GPUS=2 STANDIN_STATE=gpus FLEETRAMP_LIBRARY_PATH='{}'",
        built("stand-ins").display()
    );
    scratch.prefix = shlex::split(&node).unwrap();
    // The soak would take an hour, and the node had another machine's kernel and CPU. The rounds stay as stored.
    edit(&scratch, "documents", "json", "name = 'plan'", |plan| plan["phases"]["soak_s"] = 0.3.into());
    let here = scratch.run("inventory --json").json();
    edit(&scratch, "documents", "json", "name = 'roster'", |roster| {
        for field in ["env", "env_hash"] {
            roster["nodes"][0][field] = here[field].clone();
        }
    });

    let result = scratch.run("resume stopped --json --deadline 5m").result(0);
    assert_has_both_steps(&result);
    assert_eq!(
        (result.overall_status, result.complete, result.rounds),
        (Status::Pass, true, STORED_ROUNDS + 1)
    );
    assert_near(result.soaks[0].compute_flops_per_s, 2.0 * GPU_FLOPS_PER_S);
    scratch.assert_no_process_is_left();
}

#[test]
fn a_run_whose_last_round_would_be_planned_differently_ends_with_the_steps_before_it() {
    let scratch = stopped_run();
    plan_differently(&scratch, 3);
    assert_ended_at(&scratch.run("resume stopped --json").result(3), 3);
    assert_ended_at(&scratch.run("report stopped --json").result(3), 3);

    // The version that began the run can still go on with it. SQLite's header has the store's format here.
    assert_eq!(std::fs::read(scratch.path("stopped/store.sqlite")).unwrap()[60..64], 1u32.to_be_bytes());
    let store = Store::open(&scratch.path("stopped")).unwrap();
    let open = store.open_runs().unwrap();
    assert_eq!(store.rounds(&open[0].id).count(), STORED_ROUNDS as usize);
}

#[test]
fn a_run_whose_first_round_would_be_planned_differently_keeps_the_steps_in_its_folder() {
    let scratch = stopped_run();
    let saved = result_so_far(&Store::open(&scratch.path("stopped")).unwrap());
    scratch.write("stopped/result.json", serde_json::to_string(&saved).unwrap());
    plan_differently(&scratch, 0);
    let result = scratch.run("resume stopped --json").result(3);
    assert_ended_at(&result, 0);
    assert_eq!(result.steps, saved.steps);
}

#[test]
fn a_coordinator_closes_a_run_that_it_would_plan_differently_with_the_steps_in_its_store() {
    let scratch = stopped_run();
    let store = Store::open(&scratch.path("stopped")).unwrap();
    store.save_result(&result_so_far(&store), false).unwrap();
    drop(store);
    plan_differently(&scratch, 0);
    let mut coordinator = scratch.start("coordinator --listen 127.0.0.1:0 --state stopped --insecure");
    let site = format!("--insecure --coordinator {}", coordinator.wait_for_line("listening on "));
    assert_ended_at(&scratch.run(&format!("watch {RUN_ID} --json {site}")).result(3), 0);
}
