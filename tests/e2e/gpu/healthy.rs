//! Sound GPUs. A stand-in's fastest product takes 2 ms, and its collectives run at 1 GB/s.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::workload::{Backend, Collective, Precision};

use super::{Nodes, ONE_ROUND, assert_near};
use crate::harness::finding;

#[test]
#[ignore = "needs tests/nvidia/build"]
fn two_nodes_of_four_gpus_ramp_to_a_pass_with_scorecards_and_telemetry() {
    let nodes = Nodes::with("export NVIDIA_TF32_OVERRIDE=1");
    let result = nodes.ramp("n[1-2]", "--interface lo --duration 600ms").wait().result(0);
    assert_eq!(
        (result.overall_status, result.backend),
        (Status::Pass, Some(Backend::Nccl)),
        "{:#?}",
        result.findings
    );
    let sizes: Vec<_> = result.steps.iter().map(|step| (step.node_count, step.device_count)).collect();
    assert_eq!(sizes, [(1, 1), (1, 2), (1, 4), (2, 8)]);
    let product = 2.0 * 64.0 * 64.0 * 256.0 / 2e-3;
    assert_near(result.steps[3].compute_flops_per_s, 8.0 * product);
    assert_near(result.steps[3].busbw_bytes_per_s, 1e9);
    assert_near(result.scalability_score, 100.0);
    assert_eq!(
        (&result.steps[2].transports, &result.steps[3].transports),
        (&vec!["P2P".into()], &vec!["NET/Socket".into(), "P2P".into()])
    );

    let gpu = &result.devices[6];
    assert_eq!((gpu.serial.as_deref(), gpu.bus_id.as_deref()), (Some("SN2-2"), Some("00fa:1c:00.0")));
    let (burn, scores) = (gpu.precisions[0].burn.as_ref().unwrap(), &gpu.scores);
    assert_eq!((burn.streams, burn.algorithms_tried, burn.planted_errors_caught), (1, 2, 2));
    assert!(burn.operand_bytes > gpu.gpu.as_ref().unwrap().memory_bytes / 2, "{burn:?}");
    assert_near(gpu.memory_bytes_per_s, 8e9);
    assert_near(gpu.host_to_device_bytes_per_s, 1e9);
    assert_near(scores.composite, product / 2e12);
    assert_near(scores.tops_per_sm_per_ghz, product / 2e12 / 2.0 / 1.5);
    assert_near(scores.interconnect, 1.0);
    assert_eq!((scores.power_sustain, scores.thermal_sustain), (Some(100.0), Some(100.0)));

    let report = nodes.0.read("run/nodes/n2/report.md");
    for part in [
        "4 × Stand-in, not a real GPU",
        "step 4 of 4",
        "| gpu2 | Stand-in, not a real GPU | SN2-2 | GPU-fa000002-0000-4000-8000-000000000002 | 00fa:1c:00.0 | 00.11.22 | 9.0 | 2 |",
        "| gpu2 | bf16 | 390 / 390 | 60 / 60 | 1500 / 1500 | 2600 / 2600 | 100 / 100 |",
        "| gpu2 | bf16 | sw_power |",
        "| 1.00 GB/s | 1.00 GB/s | P2P |",
        "gpu2  W    ████",
        "| NCCL | 2.30.7, from /",
        "`telemetry/n2/gpu2-phases.csv`",
    ] {
        assert!(report.contains(part), "no {part} in {report}");
    }
    let summary = nodes.0.read("run/nodes/n2/summary.txt");
    assert!(
        ["gpu_count=4\n", "gpu_3_status=pass\n", "interconnect_status=pass\n"]
            .iter()
            .all(|line| summary.contains(line)),
        "{summary}"
    );
    let samples = nodes.0.read("run/telemetry/n2/gpu2.csv");
    assert!(
        samples.lines().any(|row| row.contains(",steady,") && row.ends_with(",390,60,45,1500,2600,100")),
        "{samples}"
    );
    let phases = nodes.0.read("run/telemetry/n2/gpu2-phases.csv");
    assert!(
        ["idle", "warm_up", "steady", "collective", "cool_down"]
            .iter()
            .all(|phase| phases.contains(&format!("\",{phase},")))
    );
    assert_eq!([nodes.settings("n1"), nodes.settings("n2")].concat(), [(0, 0); 8]);
    nodes.0.assert_no_process_is_left();
}

#[test]
#[ignore = "needs tests/nvidia/build"]
fn every_precision_runs_where_the_card_has_it() {
    let nodes = Nodes::with("export STANDIN_GPUS=1");
    let result = nodes.ramp("n1", "--profile standard --duration 50ms").wait().result(0);
    let depths: Vec<_> = result.devices[0]
        .precisions
        .iter()
        .map(|run| (run.precision.word(), run.burn.as_ref().unwrap().depth))
        .collect();
    assert_eq!(
        depths,
        [
            ("bf16", 256),
            ("fp16", 256),
            ("fp32", 128),
            ("fp64", 64),
            ("tf32", 256),
            ("fp8", 512),
            ("int8", 512)
        ]
    );

    nodes.set_up("export STANDIN_GPUS=1 STANDIN_CAPABILITY=70");
    let result = nodes.ramp("n1", ONE_ROUND).wait().result(0);
    assert_eq!(result.steps[0].precisions[0].precision, Precision::Fp16);
    assert!(nodes.0.read("run/nodes/n1/report.md").contains("| tf32, bf16, fp8, int8 | unsupported |"));
    let result = nodes.ramp("n1", &format!("{ONE_ROUND} --precision fp8")).wait().result(3);
    assert_eq!(finding(&result, Code::PrecisionUnsupported).status, Status::Inconclusive);
}

#[test]
#[ignore = "needs tests/nvidia/build"]
fn all_six_collectives_give_the_known_data_and_the_known_busbw() {
    let nodes = Nodes::with("export STANDIN_GPUS=3");
    for collective in Collective::ALL {
        let flags = format!(
            "--profile prolog --only collective --interface lo --duration 50ms --collective {collective}"
        );
        let result = nodes.ramp("n[1-2]", &flags).wait().result(0);
        assert_eq!(result.steps[0].sizes.len(), 3);
        for size in &result.steps[0].sizes {
            assert_near(Some(size.busbw_bytes_per_s), 1e9);
        }
    }
}

#[test]
#[ignore = "needs tests/nvidia/build"]
fn in_a_soak_on_nccl_every_gpu_computes_and_carries_traffic_all_the_time() {
    let nodes = Nodes::with("");
    let result = nodes.ramp("n1", "--profile prolog --duration 50ms --soak 600ms").wait().result(0);
    let [soak] = &result.soaks[..] else { panic!("{:#?}", result.soaks) };
    assert_eq!((result.overall_status, soak.devices.len()), (Status::Pass, 4));
    assert_near(soak.busbw_bytes_per_s, 1e9);
    assert_near(soak.compute_flops_per_s, result.steps[0].compute_flops_per_s.unwrap());
    assert_near(soak.traffic.as_ref().unwrap().slices.first().copied(), 1e9);
}
