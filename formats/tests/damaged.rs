//! No damage to a file makes its reader panic.
#![allow(clippy::unwrap_used)]

use fleetramp_formats::opensm::options::{self, Options};
use fleetramp_formats::opensm::{conf, diags};
use fleetramp_formats::{
    hosts, imb, inventories, ipmi, lst, nccl_tests, osu, perftest, redfish, script, text, topology,
};
use fleetramp_mangle::each;
use fleetramp_model::workload::Script;

const CASES: u64 = 3000;

const NCCL: [&str; 2] = [
    "# Collective test starting: all_reduce_perf\n# nThread 1 nGpus 2 minBytes 8\n\
     #  Rank  0 Group  0 Pid 7 on n1 device  0 [0x07] Some GPU\n#  Rank  1 Group  0 Pid 7 on n1 device  1 [0x0f] Some GPU\n\
     NCCL version 2.21.5+cuda12.4\n# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n\
     [1,0]<stdout>: 1048576 262144 float sum -1 50.0 20.97 20.97 0 51.0 20.56 20.56 0\n\
     # Out of bounds values : 0 OK\n# Avg bus bandwidth : 20.7\n",
    r#"{"version": 1, "args": ["all_reduce_perf"], "config": {"nthreads": 1, "ngpus": 2, "devices": [{"rank": 0, "hostname": "n1", "device_info": "Some GPU"}]},
        "results": [{"size": 1048576, "out_of_place": {"time": 50.0, "alg_bw": 20.97, "bus_bw": 20.97, "nwrong": 0}}]}"#,
];
const LST: &str = "[LNet Rates of c]\n[R] Avg: 900 RPC/s Min: 1 RPC/s\n[LNet Bandwidth of c]\n[W] Avg: 1.00 MiB/s Min: 0 MiB/s\n";
const OSU: &str = "# OSU MPI Test v9\n# Size MB/s Messages/s\n8 2.50 312500.00\n# Size Avg Latency(us) Validation\n4 4.00 Pass\n";
const PERFTEST: &str = " #bytes #iterations BW peak[Gb/sec] BW average[Gb/sec] MsgRate[Mpps]\n 2 50 9.00 2.00 1.1\n\
    #bytes #iterations t_min[usec] t_max[usec] t_typical[usec] t_avg[usec]\n 8 50 1.00 9.00 1.50 2.00\n";

const IMB: &str = "# Intel(R) MPI Benchmarks 2021.7, MPI-1 part\n# Benchmarking PingPong\n# #processes = 2\n\
    #bytes #repetitions t[usec] Mbytes/sec defects\n 1000 9 4.00 250.00 0.00\n";
const OTHER_FORMS: [&str; 3] = [
    include_str!("../../tests/inputs/rccl-lines.json"),
    include_str!("../../tests/inputs/nccl-no-mpi-interleaved.log"),
    "a: # nThread 1\n[pod/b/c] 2026-03-04T11:22:10Z 1048576 262144 float sum -1 50.0 20.97 20.97 0a:1:1 [0] NCCL INFO x\n",
];

#[test]
fn other_forms_of_output() {
    each(&OTHER_FORMS, 600, |text| drop(nccl_tests::read(text)));
    each(&[IMB, include_str!("../../tests/inputs/perftest-latency.json")], 1000, |text| {
        drop((imb::read(text), perftest::read(text)))
    });
    each(&[include_str!("../../tests/inputs/sinfo-default.txt"), "a,host\nb,\"n[1,2]\""], 1000, |text| {
        drop(hosts::read(text))
    });
    each(&[include_str!("../../tests/inputs/ipmi-sdr-get.txt")], 1000, |text| {
        assert!(ipmi::read(text).flatten().is_none_or(f64::is_finite))
    });
}

#[test]
fn lists_of_nodes() {
    assert!(hosts::read("b slots=8\nc[1-2]:4").is_ok());
    each(&["# rack 4\nb slots=8\n a:4\nc[01-12,20]n[1-2] # spares\nfd00::1\ne:2:ifhn=e-ib"], CASES, |text| {
        drop(hosts::read(text))
    });
    let topologies = [
        "SwitchName=top Switches=l[1-2]\nSwitchName=l1 Nodes=a[1-2],b\nSwitchName=l2 \\\n Nodes=c\nBlockName=k Nodes=d",
        "Switch 4 \"S-0a\" # \"plain\" lid 1\n[2] \"H-01\"[1](1f) # \"n1 mlx5_3\" lid 4 4xHDR\n[3] \"S-0c\"[1] # \"top\" lid 9\n",
        "CA 4 1 0x1f 4x HDR - SW 1 2 0x0a ( 'n1 mlx5_3' - 'plain' )\nSW 1 2 0x0a 4x HDR - CA 4 1 0x1f ( 'plain' - 'n1 mlx5_3' )\n",
    ];
    assert!(topologies.iter().all(|text| topology::read(text).is_ok()));
    each(&topologies, CASES, |text| drop(topology::read(text)));
    let inventory = r#"[{"name": "a", "env": {"driver": "575.57"}, "gpus": [{"model": "X", "vram": 81920}]}, {"name": "b", "gpus": []}]"#;
    assert!(inventories::read(inventory).is_ok());
    each(&[inventory], CASES, |text| drop(inventories::read(text)));
}

#[test]
fn other_benchmarks_output() {
    assert!(NCCL.iter().all(|text| nccl_tests::read(text).len() == 1));
    each(&NCCL, CASES, |text| drop(nccl_tests::read(text)));
    each(&[LST, OSU, PERFTEST], CASES, |text| drop((lst::read(text), osu::read(text), perftest::read(text))));
    let mut workload = Script {
        name: "s".into(),
        reader: None,
        patterns: Default::default(),
        nodes: String::new(),
        tests_its_node: false,
    };
    each(&[NCCL[0], LST, OSU, PERFTEST], CASES, |text| drop(script::metrics(&workload, text)));
    workload.patterns.insert("rate".into(), "rate: (.*)".into());
    each(&["rate: 1.5e3\nrate: 2"], 300, |text| drop(script::metrics(&workload, text)));
    each(&[r"^rate(?:s)?: (\d{1,9}\.[0-9]+)$"], 300, |text| drop(script::pattern(text)));
}

#[test]
fn power_readings() {
    let ipmi = [
        "Instantaneous power reading: 310 Watts\nPower reading state is: activated",
        "Total_Power | 77h | ok | 7.1 | 250 Watts\nPwr Consumption,168,Watts,ok",
    ];
    assert_eq!(ipmi.map(ipmi::read), [Some(Some(310.0)), Some(Some(168.0))]);
    each(&ipmi, CASES, |text| assert!(ipmi::read(text).flatten().is_none_or(f64::is_finite)));
    let redfish = [
        r#"{"PowerControl": [{"PowerConsumedWatts": 400}]}"#,
        r#"{"Id": "total_power", "PowerWatts": {"Reading": "77"}}"#,
    ];
    assert_eq!(redfish.map(redfish::read), [Ok(Some(400.0)), Ok(Some(77.0))]);
    each(&redfish, CASES, |text| assert!(redfish::read(text).ok().flatten().is_none_or(f64::is_finite)));
}

#[test]
fn opensm() {
    let site =
        "congestion_control TRUE\ncc_cct 0:1,3:16\ncc_ca_cong_setting_ccti_timer 0 150\nqos TRUE # ours\n";
    let ours = String::from_utf8(conf::followed_by(
        site.as_bytes(),
        &conf::arm_lines(site.as_bytes(), &Options::off()),
    ))
    .unwrap();
    each(&[site, &ours], CASES, |text| {
        let file = text.as_bytes();
        drop((
            conf::value(file, "qos"),
            conf::without_ours(file),
            conf::with_options_of(file, site.as_bytes()),
            conf::site_lines(file, ""),
        ));
    });
    let shown = "Control_Map:....0x00000001\nVictim_Mask:....01fe\nThreshold:....0x09\nCCTI_Limit:....1\nEntry:....0\nCCT_Shift:....3\n\
                 CCT_Multiplier:....0\nSL:....0\nCCTI_Timer:....150\nsminfo: sm lid 3 sm guid 0xab, activity count 17 priority 0 state 3 SMINFO_MASTER\n\
                 SW 1 2 0x0a 4x HDR - CA 4 1 0x1f ( 'plain' - 'n1' )";
    each(&[shown], CASES, |text| {
        drop((Options::off().difference(&diags::ccquery(text)), diags::sminfo(text), diags::lids(text)))
    });
    each(&["cct=3:0,2:5", "threshold=0x9", "ccti_timer=150", "victim_mask=0x01fe"], CASES, |text| {
        drop(text.split_once('=').map(|(name, value)| options::check(name, value)));
    });
}

#[test]
fn encodings() {
    each(&["a\x1b[31mb\r\n 3: c\x08d\re"], CASES, |damaged| {
        let wide: Vec<_> = damaged.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in
            [damaged.as_bytes(), &[&[0xff, 0xfe], &wide[..wide.len().saturating_sub(1)]].concat(), &wide]
        {
            drop((text::decode(bytes), nccl_tests::stream(bytes, drop)));
        }
        drop(text::as_shown(damaged));
    });
}
