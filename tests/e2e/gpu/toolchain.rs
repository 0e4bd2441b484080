//! The kernels under NVIDIA's real compilers, and the check that is meant for a real GPU.

use std::fs::File;
use std::process::Command;

use super::{Nodes, built};
use crate::harness::PROGRAM;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/gpu/src/kernels.cu");
const PTX: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/gpu/src/kernels.ptx");

fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn nvrtc(age: &str, architecture: &str) -> String {
    printed(Command::new(built(&format!("nvrtc-{age}"))).arg(architecture).stdin(File::open(SOURCE).unwrap()))
}

#[test]
#[ignore = "needs tests/nvidia/build"]
fn every_kernel_compiles_for_ampere_hopper_and_blackwell_from_source_and_from_the_embedded_ptx() {
    let source = std::fs::read_to_string(SOURCE).unwrap();
    let kernels: Vec<_> =
        source.lines().filter_map(|line| line.strip_prefix("KERNEL ")?.split('(').next()).collect();
    assert_eq!(kernels.len(), 9);
    let cubin = tempfile::NamedTempFile::new().unwrap();
    for architecture in ["sm_80", "sm_90", "sm_100"] {
        printed(
            Command::new(built("real/cuda_nvcc/bin/ptxas"))
                .args(["-arch", architecture, PTX, "-o"])
                .arg(cubin.path()),
        );
        let assembled = String::from_utf8_lossy(&std::fs::read(&cubin).unwrap()).into_owned();
        for code in [nvrtc("new", architecture), assembled] {
            assert!(kernels.iter().all(|name| code.contains(&format!(".text.{name}\0"))), "{architecture}");
        }
    }
}

#[test]
#[ignore = "needs tests/nvidia/build"]
fn the_embedded_ptx_is_that_of_the_source() {
    let is_current = nvrtc("old", "compute_60") == std::fs::read_to_string(PTX).unwrap();
    assert!(is_current, "run tests/nvidia/build --write-ptx");
}

/// Runs `tests/gpu-check` with only the folder `bin` on its PATH, and returns its exit code and its output.
fn gpu_check(nodes: &Nodes, faults: &str) -> (Option<i32>, String) {
    let tools = "awk cat date dirname mkdir rm sleep tail tee timeout";
    let link = format!("mkdir -p bin && for tool in {tools}; do ln -s \"$(command -v $tool)\" bin; done");
    printed(Command::new("sh").args(["-c", &link]).current_dir(nodes.0.path("")));
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/gpu-check"))
        .args([PROGRAM, "--window", "0.3", "--out"])
        .arg(nodes.0.path("out"))
        .env("PATH", nodes.0.path("bin"))
        .env("FLEETRAMP_LIBRARY_PATH", built("stand-ins"))
        .env("FLEETRAMP_JOURNAL", nodes.0.path("journal"))
        .env("STANDIN_STATE", nodes.0.path("n1.gpus"))
        .env("STANDIN_FAULTS", faults)
        .env_remove("CUDA_VISIBLE_DEVICES")
        .output()
        .unwrap();
    (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

#[test]
#[ignore = "needs tests/nvidia/build"]
fn gpu_check_needs_no_python_says_what_it_skipped_and_changes_no_setting() {
    let nodes = Nodes::with("");
    let (code, text) = gpu_check(&nodes, "");
    let count = |start| text.lines().filter(|line| line.starts_with(start)).count();
    // Without PyTorch the speed targets go unchecked, which is never a pass.
    assert_eq!(
        (code, count("FAIL"), count("ok   NCCL"), count("ok   planted")),
        (Some(3), 0, 6, 9),
        "{text}"
    );
    assert_eq!((count("skip"), text.matches("since there is no python3").count()), (11, 11), "{text}");
    assert_eq!(nodes.settings("n1"), [(0, 0); 4]);
}

#[test]
#[ignore = "needs tests/nvidia/build"]
fn gpu_check_fails_wrong_data_and_a_rate_that_is_short_of_pytorchs() {
    let nodes = Nodes::with("");
    // The stand-ins copy 1 GB/s each way.
    nodes.0.write_script("bin/python3", "echo 1.6e9");
    let (code, text) = gpu_check(&nodes, "wrong:0,nccl-wrong:0,stuck-low:0");
    assert_eq!(code, Some(1), "{text}");
    for line in [
        "FAIL bf16",
        "FAIL memory:",
        "FAIL NCCL all_gather",
        "FAIL host_to_device_bytes_per_s: 1 GB/s, 0.625 x PyTorch",
        "ok   host_both_ways_bytes_per_s: 2 GB/s, 1.250 x PyTorch",
    ] {
        assert!(text.contains(line), "no {line} in {text}");
    }
}
