//! The clock lock: held for each round, and never left behind.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::scorecard::Normalization;
use rustix::process::Signal;

use super::{Nodes, built};
use crate::harness::finding;
use crate::processes::{Process, wait_for};

const ROUND: &str = "--profile prolog --only compute --duration 1s";

fn locks(nodes: &Nodes) -> Vec<i32> {
    nodes.settings("n1").iter().map(|&(locked, _)| locked).collect()
}

#[test]
#[ignore = "needs tests/nvidia/build"]
fn a_lock_holds_through_the_window_and_is_lifted_afterwards() {
    let nodes = Nodes::with("");
    let result = nodes.ramp("n1", &format!("{ROUND} --lock-clocks 1200")).wait().result(0);
    let gpu = &result.devices[3];
    assert_eq!((result.overall_status, gpu.locked_clock_mhz), (Status::Pass, Some(1200)));
    assert_eq!(gpu.precisions[0].telemetry.as_ref().unwrap().sm_clock_mhz.unwrap().mean, 1200.0);
    assert!(nodes.0.read("run/summary.txt").contains("normalization_status=locked\n"));
    assert_eq!(locks(&nodes), [0; 4]);

    // Under load a stand-in reaches no more than 1500 MHz.
    let result = nodes.ramp("n1", &format!("{ROUND} --lock-clocks 1800")).wait().result(0);
    assert!(finding(&result, Code::ClockNotHeld).message.contains("ran at 1500 MHz"));
    assert_eq!((result.normalization_status, locks(&nodes)), (Normalization::NotHeld, vec![0; 4]));
}

#[test]
#[ignore = "needs tests/nvidia/build"]
fn a_lock_that_cannot_be_set_safely_leaves_the_node_out_and_as_it_was() {
    for (faults, mhz, says) in [
        ("not-root:2", 1200, "needs root"),
        ("not-persistent:2", 1200, "nvidia-smi -pm 1"),
        ("locked-already:2", 1200, "locked already"),
        ("busy:2", 1200, "another process"),
        ("", 3000, "reads back as 1980 MHz"),
    ] {
        let nodes = Nodes::with_faults("n1", faults);
        let result = nodes.ramp("n1", &format!("{ROUND} --lock-clocks {mhz}")).wait().result(3);
        assert!(finding(&result, Code::KnobFailed).message.contains(says), "{:#?}", result.findings);
        assert_eq!(
            (result.normalization_status, locks(&nodes), nodes.settings("n1")[2].1),
            (Normalization::Failed, vec![0; 4], 0)
        );
        assert!(
            nodes.settings("n1")[0].1 == 0 || ["not-root:2", ""].contains(&faults),
            "a GPU was touched under {faults}"
        );
    }
}

#[test]
#[ignore = "needs tests/nvidia/build"]
fn after_a_signal_the_worker_unlocks_and_after_a_kill_restore_does() {
    let nodes = Nodes::with("");
    let state = vec![
        "env".into(),
        format!("STANDIN_STATE={}", nodes.0.path("n1.gpus").display()),
        "STANDIN_NODE=1".into(),
    ];
    let restore = || nodes.0.start_after(&state, "restore --json").wait().json();
    let locked_ramp = || {
        let ramp = nodes.ramp("n1", "--profile prolog --only compute --duration 1h --lock-clocks 1200");
        ramp.find(Process::is_live_rank);
        assert_eq!((restore()["in_use"].as_u64(), locks(&nodes)), (Some(4), vec![1200; 4]));
        ramp
    };
    let ramp = locked_ramp();
    ramp.signal(Signal::INT);
    assert_eq!((ramp.wait().result(3).complete, locks(&nodes)), (false, vec![0; 4]));

    let ramp = locked_ramp();
    ramp.find(Process::is_worker).signal(Signal::KILL);
    let result = ramp.wait().result(3);
    assert!(
        result.findings.iter().all(|finding| finding.code != Code::KnobNotRestored)
            && locks(&nodes) == [0; 4]
    );

    // Now the run cannot reach the node again.
    let ramp = locked_ramp();
    nodes.0.write("n1.off", "");
    ramp.find(Process::is_worker).signal(Signal::KILL);
    assert!(finding(&ramp.wait().result(3), Code::KnobNotRestored).message.contains("fleetramp restore"));
    nodes.0.assert_no_process_is_left();
    assert_eq!(locks(&nodes), [1200; 4]);
    assert_eq!((restore()["restored"].as_array().unwrap().len(), locks(&nodes)), (4, vec![0; 4]));
    assert!(restore()["restored"].as_array().unwrap().is_empty());
}

#[test]
#[ignore = "needs tests/nvidia/build"]
fn a_standing_worker_locks_only_if_it_has_opted_in_and_lets_go_when_its_lease_ends() {
    let nodes = Nodes::with("");
    let scratch = &nodes.0;
    // As root, the worker gives its ranks to a user who has to reach these.
    scratch.write("n1.gpus", "");
    let shared = format!("cp -r {} libraries && chmod -R a+rwX .", built("stand-ins").display());
    assert!(
        std::process::Command::new("sh")
            .args(["-c", &shared])
            .current_dir(scratch.path("."))
            .status()
            .unwrap()
            .success()
    );
    let mut coordinator =
        scratch.start("coordinator --listen 127.0.0.1:0 --state head --insecure --lease 5s");
    let remote = format!("--coordinator {} --insecure", coordinator.wait_for_line("listening on "));
    let worker = |flags: &str| {
        let state = [
            "env",
            "-u",
            "CUDA_VISIBLE_DEVICES",
            &format!("STANDIN_STATE={}", scratch.path("n1.gpus").display()),
        ]
        .map(String::from);
        let libraries = scratch.path("libraries").display().to_string();
        let mut worker = scratch.start_after(
            &state,
            &format!("worker --name n1 --state n1 --library-path {libraries} {remote} {flags}"),
        );
        worker.wait_for_line("connected to the coordinator");
        worker
    };
    let unwilling = worker("--max-temperature 55");
    scratch.run(&format!("ramp --nodes n1 --lock-clocks 1200 {remote}")).assert_refused("`clock_lock`");
    let result =
        scratch.run(&format!("ramp --json --nodes n1 {ROUND} --max-temperature 80 {remote}")).result(3);
    assert!(finding(&result, Code::TooHot).message.contains("the ceiling is 55 °C"));
    unwilling.signal(Signal::TERM);
    unwilling.wait();

    let _worker = worker("--clock-lock");
    let result = scratch
        .run(&format!("ramp --json --out fetched --nodes n1 --profile prolog --lock-clocks 1200 {remote}"))
        .result(0);
    assert_eq!(
        (result.normalization_status, &result.steps[0].transports[..]),
        (Normalization::Locked, &["P2P".to_owned()][..])
    );
    assert!(scratch.read("fetched/telemetry/n1/gpu3.csv").contains(",390,60,45,1200,2600,100\n"));

    let ramp =
        scratch.start(&format!("ramp --nodes n1 --profile prolog --duration 1h --lock-clocks 1200 {remote}"));
    ramp.find(Process::is_live_rank);
    assert_eq!(locks(&nodes), [1200; 4]);
    coordinator.signal(Signal::KILL);
    wait_for("the lease to end", || (locks(&nodes) == [0; 4]).then_some(()));
}
