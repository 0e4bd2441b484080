//! Trouble with the machine itself: a full disk, and a process that will not die.

use fleetramp_model::finding::Code;
use fleetramp_model::result::StepState;
use rustix::process::Signal;

use super::Lab;
use crate::harness::{BY_RSH, Running, Scratch, TOLERANT, culprits, finding};
use crate::processes::Process;

const LONG_ENOUGH: &str = "--only compute --duration 50ms --soak 2s --cpu-least-effect 100 --knee 0";

/// With a small file system at `disk`, which only h1 has.
fn with_a_disk() -> Lab {
    let lab = Lab::of(1, &[]);
    assert_eq!(lab.scratch.shell("mkdir disk && mount -t tmpfs -o size=4m small disk").code, Some(0));
    lab
}

/// The owner of the store is paused meanwhile, so that it cannot finish first.
fn fill(scratch: &Scratch, owner: &Running) {
    owner.signal(Signal::STOP);
    assert!(scratch.shell("cat /dev/zero > disk/filler").stderr.contains("No space left"));
    owner.signal(Signal::CONT);
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_stops_a_run_with_its_cause_and_the_run_resumes_from_a_whole_store() {
    let Lab { scratch, .. } = &with_a_disk();
    let mut running = scratch.start(&format!("ramp --json --out disk/run {LONG_ENOUGH}"));
    running.wait_for_line("the soak");
    fill(scratch, &running);
    let ended = running.wait();
    let before = ended.result(3);
    assert!(
        finding(&before, Code::Interrupted).message.contains("disk is full")
            && ended.stderr.contains("No space left"),
        "{ended:?}"
    );
    scratch.assert_no_process_is_left();

    scratch.shell("rm disk/filler");
    assert!(!scratch.run("report disk/run --json").result(3).complete);
    let after = scratch.run("resume --json disk/run").result(0);
    assert_eq!((&after.steps, after.soaks.len(), after.rounds), (&before.steps, 1, before.rounds + 1));
}

#[test]
#[ignore = "needs root"]
fn a_coordinator_with_a_full_disk_says_so_and_goes_on_once_there_is_room() {
    let Lab { scratch, .. } = &with_a_disk();
    let mut coordinator = scratch.start("coordinator --listen 127.0.0.1:0 --state disk/head --insecure");
    let site = format!("--insecure --coordinator {}", coordinator.wait_for_line("listening on "));
    let mut worker = scratch.start(&format!("worker --name n1 --state n1 {site}"));
    worker.wait_for_line("connected to the coordinator");
    let mut running = scratch.start(&format!("ramp --json {LONG_ENOUGH} {site}"));
    running.wait_for_line("the soak");
    fill(scratch, &coordinator);
    running.wait_for_line("disk is full");
    let refused = scratch.run(&format!("ramp --detach {site}"));
    assert!(refused.code == Some(3) && refused.stderr.contains("disk is full"), "{refused:?}");
    assert!(!scratch.processes().iter().any(Process::is_live_rank));

    scratch.shell("rm disk/filler");
    let result = running.wait().result(0);
    assert!(
        result.complete
            && result.soaks.len() == 1
            && result.steps.iter().all(|step| step.state == StepState::Measured)
    );
    assert!(
        scratch
            .run(&format!("ramp --json --profile prolog --only compute --duration 20ms {site}"))
            .result(0)
            .complete
    );
}

#[test]
#[ignore = "needs root"]
fn a_rank_that_outlives_sigkill_fails_its_node_which_is_not_loaded_again() {
    let mut scratch = Scratch::for_load();
    let hold = scratch.compile("hold", "").display().to_string();
    let program = std::mem::replace(&mut scratch.program, "env".into());
    let flags = "--only compute --duration 1s --progress-timeout 2s --keep-failed";
    let running = scratch.start(&format!("{program} ramp --json --nodes n[1-2] {BY_RSH} {TOLERANT} {flags}"));
    let rank = running.find(|process| process.is_on("n1") && process.is_live_rank());
    rank.signal(Signal::STOP);
    let mut holder = scratch.start(&format!("{hold} {}", rank.pid));
    holder.wait_for_line("held");
    let result = running.wait().result(1);
    assert!(
        culprits(&result)[0].starts_with("n1")
            && finding(&result, Code::RankUnkillable).nodes[0].as_str() == "n1"
    );
    assert!(
        result.steps.len() > 1
            && result.steps[1..].iter().all(|step| !step.nodes.contains("n1") && !step.nodes.contains("[1")),
        "{:#?}",
        result.steps
    );
    assert!(std::path::Path::new(&format!("/proc/{}", rank.pid)).exists());
}
