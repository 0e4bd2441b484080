//! Real processes that are killed, stopped, corrupted and interrupted.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::result::{RunResult, StepState};
use rustix::process::Signal;

use crate::harness::*;
use crate::processes::Process;

/// Does something to a process of n2 in a collective over three hosts.
fn strike(chosen: fn(&Process) -> bool, signal: Signal) -> RunResult {
    let scratch = Scratch::for_load();
    let flags = "--profile prolog --only collective --duration 1500ms --progress-timeout 4s --deadline 2m";
    let running = scratch.start(&format!("ramp --json --nodes n[1-3] {BY_RSH} {TOLERANT} {flags}"));
    running.find(|process| process.is_on("n2") && process.is_live_rank());
    running.find(|process| process.is_on("n2") && chosen(process)).signal(signal);
    let result = running.wait().result(3);
    scratch.assert_no_process_is_left();
    let statuses: Vec<_> = result.nodes.iter().map(|node| node.status).collect();
    assert_eq!(
        (statuses, result.complete),
        (vec![Status::Pass, Status::Inconclusive, Status::Pass], true),
        "{:#?}",
        result.findings
    );
    result
}

#[test]
fn a_killed_worker_is_named_and_the_step_goes_on_without_it() {
    let result = strike(Process::is_worker, Signal::KILL);
    assert_eq!((named(&result, Code::WorkerLost), result.steps[0].nodes.as_str()), ("n2".into(), "n[1,3]"));
}

#[test]
fn a_stopped_worker_is_named() {
    assert_eq!(named(&strike(Process::is_worker, Signal::STOP), Code::WorkerLost), "n2");
}

#[test]
fn a_stopped_rank_is_named_and_those_that_waited_for_it_are_not() {
    assert_eq!(named(&strike(Process::is_live_rank, Signal::STOP), Code::RankHung), "n2");
}

#[test]
fn a_killed_rank_is_named() {
    assert_eq!(named(&strike(Process::is_live_rank, Signal::KILL), Code::RankCrashed), "n2");
}

#[test]
fn a_host_whose_ranks_send_wrong_data_fails() {
    let scratch = Scratch::for_load();
    scratch.corrupt("n2", "");
    let flags = "--only collective --duration 50ms --worker-setup corrupt.sh";
    let result = scratch.run(&format!("ramp --json --nodes n[1-3] {BY_RSH} {TOLERANT} {flags}")).result(1);
    assert_eq!((culprits(&result), named(&result, Code::WrongResult)), (vec!["n2"], "n2".into()));
}

/// Flips a bit in each page of the process that holds nothing but random operands.
fn flip_operand_bits(pid: i32) {
    let memory = File::options().read(true).write(true).open(format!("/proc/{pid}/mem")).unwrap();
    for line in fs::read_to_string(format!("/proc/{pid}/maps"))
        .unwrap()
        .lines()
        .filter(|line| line.contains(" rw-p "))
    {
        let mut bounds = line.split([' ', '-']).map(|bound| u64::from_str_radix(bound, 16).unwrap());
        for address in (bounds.next().unwrap()..bounds.next().unwrap()).step_by(4096) {
            let mut page = [0; 4096];
            let is_operand = |word: &[u8; 4]| (1e-9..=1.0).contains(&f32::from_ne_bytes(*word).abs());
            if memory.read_exact_at(&mut page, address).is_ok() && page.as_chunks().0.iter().all(is_operand) {
                let _ = memory.write_all_at(&[page[1] ^ 1], address + 1);
            }
        }
    }
}

#[test]
fn bits_flipped_in_a_running_product_fail_its_device() {
    let scratch = Scratch::for_load();
    let running = scratch.start(&format!(
        "ramp --json --nodes a,b {BY_RSH} {TOLERANT} --profile prolog --only compute --duration 4s"
    ));
    // The fourth thread is the one that multiplies.
    flip_operand_bits(
        running
            .find(|process| process.is_on("b") && process.is_live_rank() && process.has_thread_count(4))
            .pid,
    );
    let result = running.wait().result(1);
    assert_eq!(named(&result, Code::WrongResult), "b");
    assert_eq!(result.devices.iter().filter(|device| device.status == Status::Fail).count(), 1);
}

#[test]
fn signals_leave_no_process_and_a_report_of_the_finished_steps() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let scratch = Scratch::for_load();
        // The tests themselves may be under nohup.
        let mut running = scratch.start_after(&["env".into(), "--default-signal=HUP".into()], &format!(
            "ramp --json --out run --nodes a,b {BY_RSH} {TOLERANT} --only compute --duration 100ms --soak 1h"
        ));
        running.wait_for_line("the soak");
        running.find(Process::is_live_rank).signal(Signal::STOP);
        running.signal(signal);
        let result = running.wait().result(3);
        scratch.assert_no_process_is_left();
        assert!(!result.complete && result.steps.iter().all(|step| step.state == StepState::Measured));
        assert!(scratch.read("run/report.md").contains(&finding(&result, Code::Interrupted).message));
    }
}

#[test]
fn a_run_that_loses_all_its_workers_names_them_and_can_be_resumed() {
    let scratch = Scratch::for_load();
    let running = scratch.start(&format!(
        "ramp --json --out run --nodes a,b {BY_RSH} {TOLERANT} --profile prolog --only compute"
    ));
    running.find(Process::is_live_rank);
    let workers: Vec<_> = scratch.processes().into_iter().filter(Process::is_worker).collect();
    for signal in [Signal::STOP, Signal::KILL] {
        for worker in &workers {
            worker.signal(signal);
        }
    }
    let result = running.wait().result(3);
    assert_eq!((result.complete, named(&result, Code::WorkerLost)), (false, "a,b".into()));
    assert_eq!(scratch.run("resume --json run").result(0).coverage.tested, 2);
}

#[test]
fn the_deadline_ends_a_run_that_would_take_an_hour() {
    let scratch = Scratch::for_load();
    let result = scratch.run("ramp --json --duration 1h --deadline 3s").result(3);
    assert!(finding(&result, Code::Interrupted).message.contains("deadline"));
    assert_eq!((result.scalability_score, result.coverage.tested), (None, 0));
    scratch.assert_no_process_is_left();
}

#[test]
fn hosts_that_cannot_be_reached_are_named_with_the_launchers_words() {
    let scratch = Scratch::for_load();
    let ramp = |flags: &str| {
        scratch.run(&format!(
            "ramp --json {BY_RSH} {TOLERANT} --profile prolog --only compute --duration 20ms {flags}"
        ))
    };
    let result = ramp("--nodes up,down1,mute1 --launch-timeout 5s").result(3);
    let reasons: Vec<_> = result
        .coverage
        .skipped
        .iter()
        .map(|skipped| format!("{}: {}", skipped.name, skipped.reason))
        .collect();
    assert_eq!(
        reasons[0],
        "down1: its launcher ended with exit status: 255: connect to host down1: No route to host"
    );
    assert!(reasons[1].starts_with("mute1: ") && reasons[1].contains("within 5 s"), "{reasons:?}");
    scratch.assert_no_process_is_left();

    assert_eq!(ramp("--nodes up,down1 --allow-missing 1").result(0).overall_status, Status::Warn);
    assert_eq!(ramp("--nodes down1 --allow-missing 1").result(3).coverage.tested, 0);
    let result = ramp("--nodes up --worker-binary /missing/fleetramp").result(3);
    assert!(
        finding(&result, Code::NodeUnreachable).message.contains("fleetramp is not at /missing/fleetramp")
    );
}
