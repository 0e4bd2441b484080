//! The training step on stand-in GPUs.

use fleetramp_model::finding::Code;

use super::Nodes;
use crate::harness::culprits;

const FLAGS: &str = "--profile prolog --duration 100ms --size 64K --interface lo";

/// The stand-in slows only those products of that GPU that were in flight while one of its collectives ran.
#[test]
#[ignore = "needs the stand-ins"]
fn a_gpus_products_overlap_its_collectives_so_one_that_is_slow_only_then_is_named() {
    let nodes = Nodes::with("[ $TEST_HOST != n2 ] || export STANDIN_FAULTS=slow-beside-traffic:1");
    nodes.ramp("n[1-2]", FLAGS).wait().result(0);
    let result = nodes
        .ramp("n[1-2]", &format!("{FLAGS} --workloads gemm,training --parallelism fsdp"))
        .wait()
        .result(1);
    assert_eq!((culprits(&result), result.culprits[0].code), (vec!["n2/gpu1"], Code::SlowDevice));
    // Every one of its products took twice as long.
    super::assert_near(result.culprits[0].share_of_peers_pct, 50.0);
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_product_that_is_wrong_only_beside_traffic_is_pinned_on_its_gpu_unless_every_gpu_has_it() {
    let training = format!("{FLAGS} --workloads training --layer-size small");
    let nodes = Nodes::with(
        "export STANDIN_GPUS=2; [ $TEST_HOST != n3 ] || export STANDIN_FAULTS=wrong-beside-traffic:1",
    );
    let result = nodes.ramp("n[1-3]", &training).wait().result(1);
    assert_eq!(culprits(&result), ["n3/gpu1"], "{:#?}", result.findings);
    assert_eq!(result.culprits[0].code, Code::WrongResult);

    nodes.set_up("export STANDIN_GPUS=2 STANDIN_FAULTS=wrong-beside-traffic:0,wrong-beside-traffic:1");
    assert!(nodes.ramp("n[1-3]", &training).wait().result(1).culprits.is_empty());
}

#[test]
#[ignore = "needs the stand-ins"]
fn gpus_train_with_their_traffic_in_the_hosts_memory_and_latency_runs_on_nccl() {
    let nodes = Nodes::with("export STANDIN_GPUS=2");
    let result = nodes
        .ramp(
            "n[1-2]",
            &format!("{FLAGS} --workloads training --backend tcp --knee 0 --cpu-least-effect 100"),
        )
        .wait()
        .result(0);
    assert!(result.curves[0].points.iter().all(|point| point.value > Some(0.0)));

    let result = nodes.ramp("n[1-2]", &format!("{FLAGS} --workloads latency")).wait().result(0);
    // The stand-in moves 8 bytes at 1 GB/s.
    assert!(result.nodes[0].ports["lo"]["latency_median_s"] < 1e-6, "{:?}", result.nodes[0].ports);
}

#[test]
#[ignore = "needs the stand-ins"]
fn expect_holds_every_gpus_vbios_and_its_number_of_nvlinks() {
    let nodes = Nodes::with("");
    let expect = |spec: &str, code| {
        nodes.ramp("n1", &format!("{FLAGS} --only compute --expect '{spec}'")).wait().result(code)
    };
    let vbios = expect("nvlinks>=0", 0).devices[0].gpu.clone().unwrap().vbios.unwrap();
    expect(&format!("vbios=1.2|{vbios}"), 0);
    let message = expect("vbios=96,nvlinks=99", 1).culprits.remove(0).evidence;
    assert!(
        message.contains(&format!("vbios=96: it has {vbios}")) && message.contains("nvlinks=99: it has"),
        "{message}"
    );
}
