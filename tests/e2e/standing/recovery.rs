use fleetramp_model::finding::Code;
use fleetramp_model::result::{Stage, StepState};
use rustix::process::Signal;

use super::{LIGHT, Site};
use crate::harness::{Scratch, named};
use crate::processes::{Process, wait_for};

#[test]
fn a_restarted_coordinator_finishes_the_run_with_no_step_lost_or_counted_twice() {
    for signal in [Signal::KILL, Signal::TERM] {
        let scratch = Scratch::for_load();
        let site = Site::start(&scratch, "");
        let _workers = [site.worker("n1", ""), site.worker("n2", "")];
        let mut ramp = site.start_as(
            "first",
            &format!("ramp --json --ramp-run-id weekly --only compute --duration 50ms --soak 5s {LIGHT}"),
        );
        ramp.wait_for_line("the soak");
        let before = site.run_as("guest", "report weekly --json --out before").result(3);
        site.run_as(
            "first",
            &format!("ramp --detach --ramp-run-id next --profile prolog --duration 20ms {LIGHT}"),
        )
        .json();
        site.coordinator.signal(signal);
        site.coordinator.wait();

        let site = Site::listen(&scratch, &site.address, "");
        let after = ramp.wait().result(0);
        assert_eq!(
            (after.ramp_run_id.as_str(), &after.steps, after.soaks.len()),
            ("weekly", &before.steps, 1)
        );
        // A coordinator that is told to stop keeps the round that it cut short on record.
        assert!((1..=1 + u32::from(signal == Signal::TERM)).contains(&(after.rounds - before.rounds)));
        assert!(site.run_as("guest", "watch next --json").result(0).complete);
    }
}

#[test]
fn with_the_coordinator_dead_the_lease_ends_the_load_and_restores_the_settings() {
    let scratch = Scratch::for_load();
    let site = Site::start(&scratch, "--lease 3s");
    let knob = scratch.path("knob").display().to_string();
    scratch.write("knob", "old\n");
    let worker = site.worker("n1", &format!("--files {knob}"));
    let set = format!("--set file:{knob}=new --allow-fabric-changes");
    site.run_as("first", &format!("ramp --detach --profile prolog --only compute --duration 1h {set}"))
        .json();
    worker.find(Process::is_live_rank);
    assert_eq!(scratch.read("knob"), "new");

    site.coordinator.signal(Signal::KILL);
    site.coordinator.wait();
    wait_for("only the worker to be left", || {
        (scratch.processes().len() == 1 && scratch.read("knob") == "old\n").then_some(())
    });
}

#[test]
fn a_worker_that_is_killed_and_restarted_gets_its_trial_again() {
    let scratch = Scratch::for_load();
    let site = Site::start(&scratch, "");
    let (_other, worker) = (site.worker("n1", ""), site.worker("n2", ""));
    let ramp = site
        .start_as("first", &format!("ramp --json --profile prolog --only collective --duration 2s {LIGHT}"));
    wait_for("all four ranks", || {
        (scratch.processes().iter().filter(|process| process.is_live_rank()).count() == 4).then_some(())
    });
    worker.signal(Signal::KILL);
    worker.wait();
    let _again = site.worker("n2", "");
    let result = ramp.wait().result(0);
    assert_eq!((named(&result, Code::WorkerLost), result.lost_attempts.len()), ("n2".into(), 1));
    assert_eq!(
        (result.steps[0].stage, result.steps[0].state, result.coverage.tested),
        (Stage::Fleet, StepState::Measured, 2)
    );
}

#[test]
fn a_node_that_comes_back_changed_is_kept_out_of_the_run() {
    let scratch = Scratch::new();
    let site = Site::start(&scratch, "--worker-grace 3s");
    let fleet = site.simulate(2, "--real-time");
    let mut ramp = site.start_as("first", "ramp --json --duration 1h");
    ramp.wait_for_line("step 1");
    fleet.signal(Signal::KILL);
    let _changed = site.start_as("first", "simulate --workers 2 --devices 4");
    assert_eq!(named(&ramp.wait().result(3), Code::WorkerLost), "sim[1-2]");
}
