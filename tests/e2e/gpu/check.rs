//! `check` on a node of four stand-in GPUs.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::result::RunResult;

use super::built;
use crate::harness::{Scratch, culprits, finding};

/// In an empty environment but for `variables`, on a node that is fresh from a reboot.
pub(super) fn check(scratch: &Scratch, variables: &str, flags: &str, code: i32) -> RunResult {
    let budget = if flags.contains("--budget") { "" } else { "--budget 60s" };
    check_with_only(scratch, variables, &format!("{budget} {flags}"), code)
}

/// Does the same, and leaves the budget to the flags or the default.
pub(super) fn check_with_only(scratch: &Scratch, variables: &str, flags: &str, code: i32) -> RunResult {
    let _ = std::fs::remove_file(scratch.path("gpus"));
    let folder = scratch.path("").display().to_string();
    let own = format!(
        "FLEETRAMP_TEST={} FLEETRAMP_JOURNAL=journal FLEETRAMP_SYSLOG=syslog",
        folder.trim_end_matches('/')
    );
    // Checks of one machine take turns on GPUs with the same UUID, so each test's node has a number of its own.
    let node = BuildHasherDefault::<DefaultHasher>::default().hash_one(&folder) % (1 << 24);
    let prefix =
        shlex::split(&format!("env -i {own} STANDIN_STATE={folder}gpus STANDIN_NODE={node} {variables}"))
            .unwrap();
    let flags = format!(
        "check --json --name n1 --state state --library-path {} {flags}",
        built("stand-ins").display()
    );
    let result = scratch.start_after(&prefix, &flags).wait().result(code);
    scratch.assert_no_process_is_left();
    result
}

/// Whether each GPU has computed a product.
pub(super) fn was_loaded(scratch: &Scratch) -> Vec<bool> {
    std::fs::read(scratch.path("gpus")).unwrap().chunks(20).take(4).map(|gpu| gpu[4..8] != [0; 4]).collect()
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_prolog_loads_only_the_jobs_free_gpus_and_names_them_as_the_driver_does() {
    let scratch = Scratch::for_load();
    let result =
        check(&scratch, "SLURM_JOB_GPUS=1,2,3 STANDIN_FAULTS=busy:1,wrong:0", "--hook slurm-prolog", 0);
    assert_eq!((was_loaded(&scratch), result.overall_status), (vec![false, false, true, true], Status::Warn));
    assert_eq!(finding(&result, Code::LeftoverProcesses).message, "n1: process 4242 is using gpu1.");
    assert!(result.steps[0].busbw_bytes_per_s.is_some());

    let result = check(&scratch, "CUDA_VISIBLE_DEVICES=3 STANDIN_FAULTS=wrong:3", "--hook slurm-prolog", 0);
    assert_eq!((culprits(&result), result.culprits[0].code), (vec!["n1/gpu3"], Code::WrongResult));

    for hook in ["slurm-prolog", "slurm-healthcheck"] {
        let result = check(&scratch, "STANDIN_FAULTS=busy:0", &format!("--hook {hook} --expect count=4"), 0);
        assert_eq!(
            (was_loaded(&scratch), result.overall_status),
            (vec![false; 4], Status::Pass),
            "{:?}",
            result.findings
        );
    }
    scratch.write_script("bin/sinfo", "echo gpu:4");
    check(&scratch, "SLURM_JOB_ID=7 SLURMD_NODENAME=n1", "--batch-bin bin", 0);
    assert_eq!(was_loaded(&scratch), [false; 4]);
    let result = check(&scratch, "CUDA_VISIBLE_DEVICES=0 STANDIN_FAULTS=busy:0", "", 3);
    assert_eq!(
        (was_loaded(&scratch), finding(&result, Code::NodeBusy).status),
        (vec![false; 4], Status::Inconclusive)
    );
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_passive_check_reads_each_gpus_state_and_takes_an_idle_narrow_link_for_none() {
    let scratch = Scratch::for_load();
    let result =
        check(&scratch, "STANDIN_FAULTS=remap-pending:1,thermal:2,low-power-limit:3", "--level passive", 1);
    let found = [Code::RowRemapping, Code::ThermalThrottling, Code::LowPowerLimit, Code::PcieNarrowed]
        .map(|code| finding(&result, code).status);
    assert_eq!(
        (found, was_loaded(&scratch)),
        ([Status::Fail, Status::Warn, Status::Warn, Status::Pass], vec![false; 4])
    );
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_hang_counts_only_when_it_comes_again_in_a_fresh_process() {
    let scratch = Scratch::for_load();
    assert_eq!(
        check(&scratch, "STANDIN_FAULTS=nvml-hang-once:0", "--level passive --budget 12s", 0).overall_status,
        Status::Pass
    );
    finding(&check(&scratch, "STANDIN_FAULTS=nvml-hang:0", "--budget 2s", 3), Code::Interrupted);
    assert_eq!(
        check(&scratch, "STANDIN_FAULTS=nvml-hang:0", "--budget 12s", 1).culprits[0].code,
        Code::DriverHung
    );
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_slow_gpu_is_measured_again_before_it_fails() {
    let result = check(&Scratch::for_load(), "STANDIN_FAULTS=slow:2", "", 1);
    assert_eq!((culprits(&result), result.culprits[0].code), (vec!["n1/gpu2"], Code::SlowDevice));
    assert!(result.culprits[0].evidence.contains("retests"));
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_library_that_we_cannot_find_fails_no_node() {
    let scratch = Scratch::for_load();
    assert_eq!(
        scratch.shell(&format!("ln -s {}/libnvidia-ml.so.1 .", built("stand-ins").display())).code,
        Some(0)
    );
    let ended = scratch.shell(
        "unset CUDA_VISIBLE_DEVICES; STANDIN_STATE=gpus $0 check --json --budget 60s --library-path $PWD",
    );
    assert!(finding(&ended.result(3), Code::GpusUntested).message.contains("libcuda.so.1"));
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_site_can_drain_for_a_warning_and_an_ignored_failure_drains_nothing_and_hides_nothing() {
    let scratch = Scratch::for_load();
    let node = "printf 'n1\\n     state = %s\\n     comment = %s\\n\\n'";
    scratch.write_script(
        "bin/pbsnodes",
        &format!(
            "case $1 in -a) if [ -s out ]; then {node} offline \"$(cat out)\"; else {node} free ''; fi ;;\n\
             -o) printf %s \"$3\" >out ;; esac"
        ),
    );
    let hook = |faults: &str, flags: &str, code| {
        scratch.write("out", "");
        let flags = format!("--hook pbs --level active --action drain --batch-bin bin {flags}");
        (
            check(&scratch, &format!("PATH=/usr/bin:/bin STANDIN_FAULTS={faults}"), &flags, code),
            scratch.read("out"),
        )
    };
    assert_eq!(hook("thermal:1", "", 0).1, "");
    for (fault, flags, code) in [
        ("brake:1", "", Code::PowerBrake),
        ("thermal:1", "--strict", Code::ThermalThrottling),
        ("nvlink:1", "", Code::NvlinkErrors),
        ("narrow:1", "--fail-on pcie_narrowed", Code::PcieNarrowed),
    ] {
        let (result, reason) = hook(fault, flags, 2);
        assert!(reason.starts_with(&format!("fleetramp: {code}: n1/gpu1 ")), "{reason}");
        assert_eq!((culprits(&result)[0], result.devices[1].status), ("n1/gpu1", Status::Fail));
    }
    let (healthy, _) = hook("", "--strict --fail-on pcie_narrowed,power_brake", 0);
    let (ignored, reason) = hook("ecc:1", "--ignore ecc_uncorrected", 0);
    assert_eq!(
        (healthy.overall_status, ignored.overall_status, reason.as_str()),
        (Status::Pass, Status::Pass, "")
    );
    assert_eq!(culprits(&hook("ecc:1,slow:2", "--ignore ecc_uncorrected", 2).0), ["n1/gpu2"]);
}
