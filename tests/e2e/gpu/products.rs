//! Wrong products, and what cuBLASLt and NCCL can do to healthy GPUs.

use fleetramp_model::finding::Code::{NotMeasured, WrongResult};
use fleetramp_model::finding::Status::{Fail, Inconclusive, Pass};
use fleetramp_model::outcome::GemmAlgorithm;

use super::faults::assert_only;
use super::{Nodes, ONE_ROUND, built, marked};
use crate::harness::{culprits, finding};

#[test]
#[ignore = "needs tests/nvidia/build"]
fn a_gpu_that_is_wrong_again_beside_a_right_one_fails() {
    for (fault, says) in [
        ("wrong", "2 of 2 retests: 1 of 15 bf16 products differed"),
        ("wrong-reference", "in 1 of 4096 elements, first in row 5 of column 3"),
    ] {
        let nodes = Nodes::with(&format!("export STANDIN_GPUS=2 STANDIN_FAULTS={fault}:1"));
        let result = nodes.ramp("n1", ONE_ROUND).wait().result(1);
        assert_only(&result, "n1/gpu1", Fail, WrongResult);
        assert!(finding(&result, WrongResult).message.contains(says), "{:#?}", result.findings);
    }
}

#[test]
#[ignore = "needs tests/nvidia/build"]
fn a_wrong_product_that_does_not_come_back_fails_the_run_and_leaves_its_gpu_in_doubt() {
    let nodes = Nodes::with("export STANDIN_GPUS=2 STANDIN_FAULTS=wrong-once:1");
    let result = nodes.ramp("n1", "--profile prolog --only compute --duration 50ms").wait().result(1);
    assert_eq!(marked(&result), [("n1/gpu1".to_owned(), Inconclusive, vec![WrongResult])]);
    assert_eq!((culprits(&result), result.healthy_nodes.as_str()), (vec![], ""));
}

#[test]
#[ignore = "needs tests/nvidia/build"]
fn a_fault_that_most_gpus_share_names_the_library_and_blames_none_of_them() {
    for (faults, says) in [("wrong:0,wrong:1", "2 of 3 GPUs"), ("biased:0,biased:1,biased:2", "3 of 3 GPUs")]
    {
        let nodes = Nodes::with(&format!("export STANDIN_GPUS=3 STANDIN_FAULTS={faults}"));
        let result = nodes.ramp("n1", ONE_ROUND).wait().result(3);
        let message = &finding(&result, WrongResult).message;
        assert!(message.starts_with(says) && message.contains("cuBLASLt 12.9."), "{message}");
        assert_eq!((culprits(&result), result.nodes[0].status), (vec![], Inconclusive));
    }
}

/// On Blackwell the stand-in spoils products that overlap. A cold start would mislead a choice by timing.
#[test]
#[ignore = "needs tests/nvidia/build"]
fn healthy_blackwell_gpus_pass_and_all_run_one_algorithm() {
    let nodes = Nodes::with("export STANDIN_GPUS=2 STANDIN_CAPABILITY=100 STANDIN_FAULTS=cold-start:1");
    let result = nodes.ramp("n1", "--profile prolog --only compute --duration 1s").wait().result(0);
    assert_eq!(result.overall_status, Pass, "{:#?}", result.findings);
    let algorithms: Vec<_> =
        result.devices.iter().map(|gpu| gpu.precisions[0].burn.as_ref()?.algorithm).collect();
    let second = GemmAlgorithm { id: 66, tile: 21, stages: 0, splits: 1, custom_option: 0 };
    assert_eq!(algorithms, [Some(second); 2]);
}

#[test]
#[ignore = "needs tests/nvidia/build"]
fn an_nccl_without_kernels_for_blackwell_is_named_before_any_load() {
    let nodes = Nodes::with("");
    let stand_in = |name: &str| std::fs::read(built("stand-ins").join(name)).unwrap();
    for name in ["libcuda.so.1", "libnvidia-ml.so.1", "libcublasLt.so.12"] {
        nodes.0.write(&format!("lib/{name}"), stand_in(name));
    }
    let ramp = |capability: u32, cuda: &str, code| {
        let mark = format!("NCCL version 2.26.2+cuda{cuda}\0\0");
        nodes.0.write("lib/libnccl.so.2", [stand_in("libnccl.so.2"), mark.into()].concat());
        nodes.set_up(&format!(
            "export STANDIN_GPUS=2 STANDIN_CAPABILITY={capability} FLEETRAMP_LIBRARY_PATH=$PWD/lib"
        ));
        nodes
            .ramp("n1", "--profile prolog --only collective --backend nccl --duration 50ms")
            .wait()
            .result(code)
    };
    let refused = ramp(100, "12.2", 3);
    let message = &finding(&refused, NotMeasured).message;
    assert!(message.contains("CUDA 12.2, which has no kernels for Blackwell"), "{message}");
    assert_eq!(refused.rounds, 0);
    assert_eq!([ramp(100, "12.8", 0).overall_status, ramp(90, "12.2", 0).overall_status], [Pass; 2]);
}
