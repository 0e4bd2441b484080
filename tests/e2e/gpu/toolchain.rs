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

#[test]
#[ignore = "needs tests/nvidia/build"]
fn gpu_check_passes_its_checks_of_correctness_on_a_sound_stand_in_and_changes_no_setting() {
    let nodes = Nodes::with("");
    let check = |faults: &str| {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/gpu-check"));
        command
            .args([PROGRAM, "--window", "0.3", "--no-peer", "--out"])
            .arg(nodes.0.path(&format!("out-{faults}")));
        command
            .env("FLEETRAMP_LIBRARY_PATH", built("stand-ins"))
            .env("FLEETRAMP_JOURNAL", nodes.0.path("journal"));
        let output = command
            .env("STANDIN_STATE", nodes.0.path("n1.gpus"))
            .env("STANDIN_FAULTS", faults)
            .env_remove("CUDA_VISIBLE_DEVICES")
            .output()
            .unwrap();
        (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
    };
    let (code, text) = check("");
    let count = |start| text.lines().filter(|line| line.starts_with(start)).count();
    // Without PyTorch the speed targets go unchecked, which is never a pass.
    assert_eq!(
        (code, count("FAIL"), count("ok   NCCL"), count("ok   planted")),
        (Some(3), 0, 12, 9),
        "{text}"
    );
    assert_eq!(nodes.settings("n1"), [(0, 0); 4]);
    let (code, text) = check("wrong:0,nccl-wrong:0,stuck-low:0");
    assert!(
        code == Some(1)
            && text.contains("FAIL bf16")
            && text.contains("FAIL memory:")
            && text.contains("FAIL NCCL all_gather, 2 ranks"),
        "{text}"
    );
}
