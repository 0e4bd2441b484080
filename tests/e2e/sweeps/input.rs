//! A sweep's flags, presets and generated files.

use std::fs;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::harness::Scratch;

#[test]
fn a_wrong_sweep_is_refused_before_anything_is_touched() {
    let scratch = Scratch::new();
    scratch.write("policy", "rate: {{rate}} {{other}}");
    scratch.write("nvidia.conf", "sm_priority 15\nmlnx_congestion_control 0\n");
    for (flags, message) in [
        ("", "nothing to vary"),
        ("tpc", "neither a file nor a preset: tcp, opensm, dcqcn, nccl"),
        ("opensm --vary opensm:threshold=16", "from 0 to 15"),
        ("opensm --vary opensm:ccti_timer=0150 --generate-only", "no leading zero"),
        ("opensm --service-levels 17", "not in 1..=16"),
        ("opensm", "confirm with --allow-fabric-changes"),
        ("opensm --nodes a,b --allow-fabric-changes", "--sm-host"),
        ("opensm --generate-only --config absent", "cannot read absent"),
        ("opensm --generate-only --opensm-conf nvidia.conf", "--policy-template"),
        ("opensm --policy-template policy --vary template:rate=1,2", "give --vary template:other="),
        ("dcqcn --vary dcqcn:enable=2", "from 0 to 1"),
        ("--vary env:A=1..1000 --vary env:B=0..100", "1000 × 101 is over the limit of 100000 arms"),
        ("--vary env:A=0..99999999999", "more than 100000 arms"),
        ("--vary env:NCCL_IB_HCA=a,b", "every arm would be the same"),
        ("tcp --backend mpi", "file:/proc/sys/net/ipv4/tcp_congestion_control"),
        (
            "tcp --objective victim_p99",
            "it has goodput_bytes_per_s, fairness, energy_j, power_w, retransmits",
        ),
        ("tcp --constraint fairness=1", "METRIC<=LIMIT"),
        ("nccl --collective all_reduce", "add --pattern collective"),
        ("tcp --repeats 1", "not in 2..=1000"),
        ("tcp --max-trials 100", "is for --search guided"),
        ("--vary env:A=1..9:log", "needs --search guided"),
        ("nccl --search guided --vary env:A=0..9:log", "has to start above 0"),
        ("dcqcn --search guided --vary dcqcn:ai_rate=1.0..2.0", "takes a number"),
        ("opensm --search guided --vary opensm:threshold=1..16", "from 0 to 15"),
        ("nccl --search guided --max-trials 29", "need 30 trials"),
        ("nccl --search guided --max-trials 10001", "not in 1..=10000"),
        ("opensm --search guided --generate-only", "has no arms until it runs"),
        ("tcp --search guided", "confirm with --allow-fabric-changes"),
        ("tcp --pattern incast,incast", "has incast twice"),
        ("tcp --pattern collective,alltoall", "one collective"),
        ("tcp --pattern incast,victim --objective victim_p99", "comes from the first pattern"),
        ("tcp --generate-only", "has none"),
        ("nccl --script policy --metric 'latency_us=(.*)'", "--goal max or --goal min"),
        ("nccl --script absent", "there is no file absent"),
        ("nccl --script policy --metric rate=x", "parentheses"),
    ] {
        scratch.run(&format!("sweep {flags}")).assert_refused(message);
        assert!(!scratch.path("fleetramp-runs").exists(), "{flags} started something");
    }
}

#[test]
fn a_printed_preset_is_the_same_sweep_and_a_flag_replaces_one_axis() {
    let scratch = Scratch::new();
    let plan = |words: &str| scratch.run(&format!("sweep {words} --dry-run --json --seed 1")).json();
    for (preset, arms) in [("tcp", 3), ("opensm", 20), ("dcqcn", 12), ("nccl", 12)] {
        scratch.write("plan.toml", scratch.run(&format!("sweep {preset} --print-plan")).stdout);
        assert_eq!((plan("plan.toml"), &plan(preset)["arms"]), (plan(preset), &json!(arms)));

        let guided = format!("{preset} --search guided");
        scratch.write("plan.toml", scratch.run(&format!("sweep {guided} --print-plan")).stdout);
        assert_eq!((plan("plan.toml"), &plan(&guided)["trials"]), (plan(&guided), &json!(200)));
    }
    let values = |search| {
        plan(&format!("--vary env:A=1..1000 --search {search}"))["plan"]["sweep"]["axes"][0]["values"].take()
    };
    assert_eq!(["halving", "guided"].map(|search| values(search).as_array().unwrap().len()), [1000, 101]);
    let changed = plan("opensm --detailed --vary opensm:threshold=7 --timer 3");
    assert_eq!([&changed["arms"], &changed["plan"]["sweep"]["settle_s"]], [&json!(58), &json!(3.0)]);
    scratch.write("plan.toml", "[vary]\n\"env:UCX_TLS\" = ['rc,sm', 'ud']");
    assert_eq!(
        plan("plan.toml")["plan"]["sweep"]["axes"],
        json!([{"knob": "env:UCX_TLS", "values": ["rc,sm", "ud"]}])
    );
}

#[test]
fn a_dry_run_lists_every_change() {
    let text = Scratch::new()
        .run(
            "sweep dcqcn --dry-run --nodes n[1-4] --sm-host sm --vary opensm:threshold=9 --set file:/sys/x=1",
        )
        .stdout;
    for part in [
        "file:/sys/x to \"1\"",
        "roce_rp/rpg_ai_rate or /sys/kernel/debug/mlx5/*/cc_params/rp_ai_rate",
        "on sm,",
        "cc_sw_cong_setting_threshold 0x9",
        "12 arms and the control, in 65 trials",
        "--allow-fabric-changes",
    ] {
        assert!(text.contains(part), "{part}: {text}");
    }
}

#[test]
fn the_generated_files_are_the_grids_of_ib_cc_tester() {
    let scratch = Scratch::new();
    scratch.write("site", "sm_priority 3");
    for (flags, out, files, last) in [
        ("", "coarse", 20, "ccti_timer=6000 threshold=0x9"),
        ("--detailed", "fine", 232, "ccti_timer=2950 threshold=0xf"),
    ] {
        assert_eq!(
            scratch.run(&format!("sweep opensm --generate-only --config site --output {out} {flags}")).code,
            Some(0)
        );
        assert_eq!(fs::read_dir(scratch.path(out).join("conf")).unwrap().count(), files);
        assert!(
            scratch
                .read(&format!("{out}/index_file"))
                .ends_with(&format!("conf/conf{} {last} marking_rate=0x000f\n", files - 1))
        );
    }
    let first = scratch.read("coarse/conf/conf0");
    let table = first.lines().find_map(|line| line.strip_prefix("cc_cct ")).unwrap();
    let hash: String = Sha256::digest(table).iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(
        (table.len(), hash.as_str()),
        (558, "66af9d1706488da8256f7bd8502b1a7a4ab8be6f0949e4a39ec23f221e3d67c3")
    );
    assert!(first.starts_with("sm_priority 3\n"));
    scratch.run("sweep opensm --generate-only --out coarse").assert_refused("already has");
}

#[test]
fn parse_shows_a_benchmarks_figures_and_refuses_output_with_none() {
    let scratch = Scratch::new();
    scratch.write("out", "\u{feff}[LNet Bandwidth of c]\r\n[R] Avg: 2.00 MiB/s\r\n[W] Avg: 3.00 MB/s\r\n");
    assert_eq!(
        scratch.run("parse lst out --json").json(),
        json!({"groups": {"c": {"read_bytes_per_s": 2_097_152.0, "write_bytes_per_s": 3e6, "samples": 1}}})
    );
    for kind in ["osu", "perftest", "nccl-tests"] {
        scratch.run(&format!("parse {kind} out")).assert_refused("has no result");
    }
}

#[test]
fn a_flag_overrides_its_other_name_in_a_plan_and_every_dry_run_has_json() {
    let scratch = Scratch::new();
    scratch.write("plan.toml", "timer = 9\nvary = ['env:A=1,2']");
    let sweep = |flags: &str| scratch.run(&format!("sweep {flags} --dry-run --json")).json();
    assert_eq!(
        sweep("plan.toml --settle 2s")["plan"]["sweep"],
        sweep("--vary env:A=1,2 --timer 2")["plan"]["sweep"]
    );
    assert_eq!(sweep("opensm --generate-only")["files"], 20);
}
