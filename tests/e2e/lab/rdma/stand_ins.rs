//! The real code of `check` on a made-up node: four stand-in ports, and two stand-in GPUs. No adapter and no GPU
//! is involved.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::result::RunResult;

use crate::gpu::built;
use crate::harness::*;

/// The check sees its own folders in the place of `/sys/class` and `/sys/bus`.
fn check(variables: &str, flags: &str, code: i32) -> (RunResult, String) {
    let scratch = Scratch::for_load();
    std::fs::create_dir_all(scratch.path("bus/pci/devices")).unwrap();
    for device in 0..4 {
        for (file, text) in [("state", "4: ACTIVE"), ("link_layer", "InfiniBand")] {
            scratch.write(&format!("class/infiniband/ib{device}/ports/1/{file}"), text);
        }
        // Each of the first two ports shares a switch with the GPU of its number.
        let switch = format!("pci0000:00/0000:00:0{device}.0");
        let link = |target: &str, name: String| {
            scratch.write(&format!("{switch}/{target}/numa_node"), "0");
            std::os::unix::fs::symlink(scratch.path(&format!("{switch}/{target}")), scratch.path(&name))
                .unwrap();
        };
        link("port", format!("class/infiniband/ib{device}/device"));
        if device < 2 {
            link("gpu", format!("bus/pci/devices/00fa:{:x}:00.0", 0x1a + device));
        }
    }
    std::fs::rename(scratch.compile("ibverbs", "-O2 -shared -fPIC -ldl"), scratch.path("libibverbs.so.1"))
        .unwrap();
    scratch.write("registered", "");
    let setup = format!(
        "mount --bind class /sys/class; mount --bind bus /sys/bus; \
         unset CUDA_VISIBLE_DEVICES; export LD_LIBRARY_PATH=$PWD IBV_LOG=registered \
         IBV_BYTES_PER_S=40e6 STANDIN_GPUS=2 STANDIN_NODE=$$ STANDIN_STATE=$PWD/gpus FLEETRAMP_LIBRARY_PATH={} \
         {variables}; exec \"$@\"",
        built("stand-ins").display()
    );
    let prefix = ["unshare", "--mount", "sh", "-ec", &setup, "-"].map(String::from);
    let result = scratch
        .start_after(&prefix, &format!("check --json --name n1 --budget 4m {flags}"))
        .wait()
        .result(code);
    let mut registered: Vec<_> = scratch.read("registered").lines().map(String::from).collect();
    registered.sort();
    registered.dedup();
    (result, registered.join(", "))
}

const ONLY_VERIFIED: &str = "--workloads loopback --cpu-least-effect 100";

#[test]
#[ignore = "needs root"]
fn the_default_check_tests_each_port_and_registers_a_gpus_memory_by_dma_buf_or_else_peermem() {
    let (result, registered) = check("STANDIN_FAULTS=no-dma-buf:1", WIDE_MARGIN, 0);
    assert_eq!(registered, "ib0 dma-buf, ib1 peermem");
    let counts: Vec<_> = result.nodes[0].ports.values().map(|figures| figures.len()).collect();
    assert_eq!(counts, [3, 3, 2, 2]);
}

#[test]
#[ignore = "needs root"]
fn wrong_data_and_a_dead_port_are_laid_to_the_port_and_never_to_its_gpu() {
    let (result, _) = check("IBV_FAULTS=gpu-flip:1,wrong:2,dead:3", ONLY_VERIFIED, 1);
    let found: Vec<_> = result.culprits.iter().map(|culprit| (culprit.name.as_str(), culprit.code)).collect();
    let expected =
        [("n1/ib2:1", Code::WrongResult), ("n1/ib3:1", Code::TrafficFailed), ("n1/ib1:1", Code::WrongResult)];
    assert_eq!(found, expected, "{:#?}", result.findings);
    assert!(result.devices.iter().all(|device| device.status != Status::Fail));
}

#[test]
#[ignore = "needs root"]
fn a_node_without_gpudirect_gets_the_remedy_and_separate_rails_are_no_fault() {
    let variables = "STANDIN_FAULTS=no-dma-buf:0 IBV_FAULTS=no-peermem:0,apart:0,apart:2";
    let (result, _) = check(variables, WIDE_MARGIN, 0);
    let untested = result.findings.iter().filter(|finding| finding.code == Code::PortUntested);
    let found: Vec<_> =
        untested.map(|finding| (finding.status, finding.message.contains("nvidia-peermem"))).collect();
    assert_eq!(found, [(Status::Warn, true), (Status::Pass, false)], "{:#?}", result.findings);
}

#[test]
#[ignore = "needs root"]
fn a_check_of_a_jobs_share_leaves_the_ports_alone() {
    let (result, registered) = check("CUDA_VISIBLE_DEVICES=1", WIDE_MARGIN, 0);
    assert!(registered.is_empty() && result.nodes[0].ports.is_empty());
    assert!(finding(&result, Code::PortUntested).message.contains("other jobs"));
}

mod quiet {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn a_slow_port_is_told_from_a_slow_path_to_its_gpu() {
        let (result, _) =
            check("IBV_FAULTS=gpu-path:1,slow:3", "--workloads loopback --cpu-least-effect 50", 1);
        let found: Vec<_> =
            result.culprits.iter().map(|culprit| (culprit.name.as_str(), culprit.code)).collect();
        assert_eq!(
            found,
            [("n1/ib3:1", Code::SlowLoopback), ("n1/ib1:1", Code::SlowGpudirect)],
            "{:#?}",
            result.findings
        );
    }
}
