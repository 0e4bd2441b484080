//! The memory, copy, peer and pulse workloads. Their kernels run on the CPU, from the source that a GPU gets.

use fleetramp_model::finding::{Code, Status};

use super::{Nodes, assert_near, marked};
use crate::harness::{culprits, finding};

/// With no time at all, each workload still does one whole turn of its work, or a cycle of its pulses.
fn only(workloads: &str) -> String {
    format!("--profile prolog --duration 10ms --workloads {workloads}")
}

#[test]
#[ignore = "needs tests/nvidia/build"]
fn sound_gpus_give_the_stand_ins_known_rates_which_are_exported_and_compared() {
    let nodes = Nodes::with("export STANDIN_GPUS=2");
    let result = nodes.ramp("n1", &only("memory,copy,peer,pulse")).wait().result(0);
    assert_eq!(result.overall_status, Status::Pass, "{:#?}", result.findings);
    for gpu in &result.devices {
        assert_near(gpu.memory_bytes_per_s, 8e9);
        assert_near(gpu.host_to_device_bytes_per_s, 1e9);
        for (name, rate) in [
            ("memory_pattern_bytes_per_s", 7.2e9),
            ("device_to_host_bytes_per_s", 1e9),
            ("host_both_ways_bytes_per_s", 2e9),
            ("peer_bytes_per_s", 100e9),
            ("peer_both_ways_bytes_per_s", 200e9),
            ("pulse_flops_per_s", 2.0 * 64.0 * 64.0 * 256.0 / 2e-3),
        ] {
            assert_near(gpu.figures.get(name).copied(), rate);
        }
    }
    assert!(nodes.0.run("report run --format csv").stdout.contains(",peer_bytes_per_s"));

    nodes.0.write("healthy.json", nodes.0.read("run/result.json"));
    nodes.set_up("export STANDIN_GPUS=2 STANDIN_FAULTS=peer-slow:1,slow-download:0");
    let result = nodes.ramp("n1", &only("memory,copy,peer,pulse")).wait().result(0);
    assert_eq!(marked(&result), [("n1/gpu0".into(), Status::Warn, vec![Code::SlowCopy])]);
    let compared = nodes.0.run("compare healthy.json run");
    assert!(
        ["peer", "device_to_host", "-50.0%"].iter().all(|text| compared.stdout.contains(text)),
        "{compared:?}"
    );
}

#[test]
#[ignore = "needs tests/nvidia/build"]
fn a_bad_cell_in_the_last_of_the_memory_and_a_wrong_copy_fail_their_gpus() {
    let faults = "stuck-high:0,stuck-low:1,aliased:2,copy-wrong:3";
    let nodes = Nodes::with(&format!("export STANDIN_GPUS=5 STANDIN_FAULTS={faults}"));
    let result = nodes.ramp("n1", &only("memory")).wait().result(1);
    assert_eq!(culprits(&result), ["n1/gpu0", "n1/gpu1", "n1/gpu2", "n1/gpu3"]);
    assert!(result.culprits.iter().all(|culprit| culprit.code == Code::WrongResult));
    let evidence = &result.culprits[3].evidence;
    assert!(
        evidence.contains("a copy inside the GPU's memory had 1 wrong word, in the bits 0x10"),
        "{evidence}"
    );
    assert!(result.culprits[0].reproduce.as_ref().unwrap().contains("--workloads memory"));

    for fault in ["upload-wrong", "download-wrong"] {
        nodes.set_up(&format!("export STANDIN_GPUS=1 STANDIN_FAULTS={fault}:0"));
        assert_eq!(culprits(&nodes.ramp("n1", &only("copy")).wait().result(1)), ["n1/gpu0"]);
    }
}

#[test]
#[ignore = "needs tests/nvidia/build"]
fn the_burn_leaves_its_copies_to_their_own_workloads_where_the_run_has_them() {
    let nodes = Nodes::with("export STANDIN_GPUS=1");
    let result = nodes.ramp("n1", &only("gemm,memory,copy")).wait().result(0);
    let burn = result.devices[0].precisions[0].burn.as_ref().unwrap();
    assert_near(Some(burn.memory_bytes_per_s), 8e9);
    assert_near(Some(burn.host_to_device_bytes_per_s), 1e9);

    for (fault, workloads) in [("copy-wrong", "gemm,memory"), ("upload-wrong", "gemm,copy")] {
        nodes.set_up(&format!("export STANDIN_GPUS=1 STANDIN_FAULTS={fault}:0"));
        let result = nodes.ramp("n1", &only(workloads)).wait().result(1);
        assert!(result.devices[0].scores.compute.is_some(), "the burn met the bad copy: {workloads}");
    }
}

#[test]
#[ignore = "needs tests/nvidia/build"]
fn a_check_that_misses_its_planted_error_gives_no_pass() {
    let nodes = Nodes::with("export STANDIN_GPUS=1 STANDIN_FAULTS=blind-check:0");
    let result = nodes.ramp("n1", &only("memory")).wait().result(3);
    assert!(finding(&result, Code::TrialError).message.contains("missed a bit that was flipped on purpose"));
}

#[test]
#[ignore = "needs tests/nvidia/build"]
fn the_pairs_name_a_bad_gpu_or_link_and_pass_cards_that_are_bridged_in_twos() {
    let nodes = Nodes::with("");
    for (faults, culprit, code, components) in [
        ("peer-slow:2", "n1/gpu2", Code::SlowDevice, 2),
        ("link-wrong:31", "n1/gpu1-gpu3", Code::WrongResult, 3),
    ] {
        nodes.set_up(&format!("export STANDIN_FAULTS={faults}"));
        let result = nodes.ramp("n1", &only("peer")).wait().result(1);
        assert_eq!((culprits(&result), result.culprits[0].code), (vec![culprit], code));
        assert_eq!(result.culprits[0].components.len(), components);
    }
    nodes.set_up("export STANDIN_BRIDGES=1");
    assert_eq!(nodes.ramp("n1", &only("peer")).wait().result(0).overall_status, Status::Pass);
}

#[test]
#[ignore = "needs tests/nvidia/build"]
fn the_second_gpu_of_a_pair_stops_the_copies_when_it_gets_too_hot() {
    let nodes = Nodes::with("export STANDIN_GPUS=2 STANDIN_FAULTS=heats-up:1");
    let result = nodes.ramp("n1", "--profile prolog --duration 1m --workloads peer").wait().result(1);
    assert_eq!((culprits(&result), result.culprits[0].code), (vec!["n1/gpu1"], Code::TooHot));
    assert!(result.devices[0].figures.is_empty(), "the copies ran to their end");
}

#[test]
#[ignore = "needs tests/nvidia/build"]
fn a_gpu_that_is_wrong_in_its_pulses_fails() {
    let nodes = Nodes::with("export STANDIN_GPUS=3 STANDIN_FAULTS=wrong-after-rest:1");
    let result = nodes.ramp("n1", &only("pulse")).wait().result(1);
    assert_eq!((culprits(&result), result.culprits[0].code), (vec!["n1/gpu1"], Code::WrongResult));
}

#[test]
fn workloads_that_cannot_be_run_as_asked_are_refused_with_the_reason() {
    let scratch = crate::harness::Scratch::new();
    for (command, says) in [
        ("check --workloads memroy", "a similar value exists: 'memory'"),
        ("ramp --workloads memory --only compute", "give one"),
        ("ramp --workloads memory --min-flops bf16=1T", "--min-flops needs gemm"),
        ("ramp --workloads memory --soak 1m", "--soak needs gemm or collective"),
        ("ramp --workloads pulse --max-power 10kW", "add gemm to --workloads"),
        ("locate --workloads memory --passive", "--passive loads nothing"),
    ] {
        let ended = scratch.run(command);
        assert!(ended.code == Some(2) && ended.stderr.contains(says), "{command}: {ended:?}");
    }
}
