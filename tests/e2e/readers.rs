//! Files as sites really have them. Each of those in `tests/inputs` has made-up hosts and numbers, and one quirk
//! of a real tool.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::result::RunResult;
use serde_json::{Value, json};

use crate::harness::{Ended, Scratch, finding, named};
use crate::import::log;

const BUSBWS: [f64; 3] = [171.30, 178.90, 183.40];

fn input(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/inputs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn run_on(text: &str, command: &str) -> Ended {
    let scratch = Scratch::new();
    scratch.write("file", text);
    scratch.run(&format!("{command} file --json"))
}

#[track_caller]
fn parse(kind: &str, name: &str) -> Value {
    run_on(&input(name), &format!("parse {kind}")).json()
}

#[track_caller]
fn import(name: &str, flags: &str, code: i32) -> RunResult {
    run_on(&input(name), &format!("import nccl-tests {flags}")).result(code)
}

/// Returns a figure in GB/s, to the two decimals that a log has.
fn gigabytes(bytes_per_s: Option<f64>) -> f64 {
    (bytes_per_s.unwrap() / 1e7).round() / 100.0
}

/// Returns the only run of a log, and its busbws.
#[track_caller]
fn only_run(name: &str) -> (Value, Vec<f64>) {
    let [run] =
        <[Value; 1]>::try_from(parse("nccl-tests", name)["runs"].as_array().unwrap().clone()).unwrap();
    let rows = run["rows"].as_array().unwrap();
    let busbws = rows.iter().map(|row| gigabytes(row["busbw_bytes_per_s"].as_f64())).collect();
    (run, busbws)
}

fn steps(result: &RunResult) -> Vec<(usize, usize, f64)> {
    let steps = result.steps.iter();
    steps.map(|step| (step.node_count, step.device_count, gigabytes(step.busbw_bytes_per_s))).collect()
}

#[test]
fn a_log_with_kubectls_time_stamps_is_one_whole_run() {
    let (run, busbws) = only_run("nccl-kubectl-timestamps.log");
    assert_eq!(busbws, BUSBWS);
    assert_eq!(
        json!([run["ranks"], run["hosts"], run["incomplete"]]),
        json!([4, ["bench-worker-0", "bench-worker-1"], false])
    );
}

#[test]
fn an_abridged_list_of_devices_has_the_size_of_its_last_rank() {
    for flags in ["", "--layout 2x8"] {
        let result = import("nccl-abridged-ranks.log", flags, 0);
        assert_eq!(steps(&result), [(2, 16, 183.40)]);
        assert_eq!(finding(&result, Code::LogAbridged).status, Status::Pass);
    }
}

#[test]
fn a_list_that_may_hide_nodes_or_lacks_its_end_needs_the_layout() {
    let without = |ranks: &[&str]| {
        let log = input("nccl-abridged-ranks.log");
        log.split_inclusive('\n')
            .filter(|line| !ranks.iter().any(|rank| line.contains(rank)))
            .collect::<String>()
    };
    for (text, error) in [
        (without(&["Rank  8"]), "it shows 16 ranks, and not how many nodes"),
        (without(&["Rank  8", "Rank 15"]), "not that of all_reduce over 8 ranks"),
    ] {
        run_on(&text, "import nccl-tests").assert_refused(error);
        assert_eq!(steps(&run_on(&text, "import nccl-tests --layout 2x8").result(0)), [(2, 16, 183.40)]);
    }
}

#[test]
fn a_log_of_2018_has_its_times_in_milliseconds_and_its_wrong_data_fails() {
    let (run, busbws) = only_run("nccl-2018-wrong.log");
    assert_eq!(
        (busbws, (run["rows"][0]["time_s"].as_f64().unwrap() * 1e6).round()),
        (vec![8.0, 8.2], 2097.0)
    );
    assert_eq!(named(&import("nccl-2018-wrong.log", "", 1), Code::WrongResult), "elm01");
}

#[test]
fn debug_output_of_a_host_that_starts_with_a_digit_is_no_wrong_data() {
    let result = import("nccl-debug-from-digit-host.log", "", 0);
    assert_eq!((result.overall_status, steps(&result)), (Status::Pass, vec![(2, 4, 183.40)]));
}

#[test]
fn processes_that_each_ran_alone_are_inconclusive() {
    finding(&import("nccl-one-rank-each.log", "--collective all_reduce", 3), Code::NothingExchanged);
    let result = import("nccl-no-mpi-interleaved.log", "--collective all_reduce", 3);
    assert_eq!((named(&result, Code::RanAlone).as_str(), result.findings.len()), ("elm[01-02]", 1));
    assert_eq!((result.healthy_nodes.as_str(), result.steps.len(), result.nodes.len()), ("", 0, 2));
}

#[test]
fn a_series_that_is_flat_after_two_nodes_has_no_knee() {
    let result = import("nccl-two-node-tree.log", "", 0);
    assert_eq!((result.knee_step, (result.scalability_score.unwrap() * 10.0).round()), (None, 996.0));
}

#[test]
fn a_dip_at_one_size_is_a_warning() {
    let result = import("nccl-dip-at-one-size.log", "", 0);
    let dip = finding(&result, Code::SlowSize);
    assert!(dip.message.contains("elm[01-04] gave 9.00 GB/s at 1 GiB, against 23.0 GB/s"), "{dip:?}");
    assert_eq!(result.overall_status, Status::Warn);
}

#[test]
fn slow_cycles_are_a_warning_and_a_slower_data_type_is_none() {
    let result = import("nccl-unsteady-cycles.log", "", 0);
    let message = &finding(&result, Code::UnsteadyCycles).message;
    assert!(
        message.starts_with("2 of 10 cycles") && message.contains("52.0 GB/s against the usual 88.0 GB/s")
    );
    assert_eq!((result.overall_status, result.healthy_nodes.as_str()), (Status::Warn, ""));
    let of_two_types =
        input("nccl-unsteady-cycles.log").replace("float     sum      -1  30973", "int8 sum -1 30973");
    assert_eq!(run_on(&of_two_types, "import nccl-tests").result(0).overall_status, Status::Pass);
}

#[test]
fn sockets_between_nodes_are_a_warning() {
    let result = import("nccl-over-sockets.log", "", 0);
    assert_eq!(
        (result.overall_status, named(&result, Code::NcclSockets).as_str()),
        (Status::Warn, "elm[01-04]")
    );
}

#[test]
fn rccls_version_and_its_own_files_are_read() {
    assert_eq!(only_run("rccl-version-line.log").0["nccl_version"], "2.25.1");
    for (name, ranks, nodes) in [("rccl-lines.json", 8, 1), ("rccl-array.json", 16, 2)] {
        let (run, busbws) = only_run(name);
        assert_eq!(busbws, BUSBWS);
        assert_eq!(
            json!([run["name"], run["ranks"], run["node_count"]]),
            json!(["all_reduce_perf", ranks, nodes])
        );
        assert_eq!(steps(&import(name, "", 0)), [(nodes, ranks, 183.40)]);
    }
}

#[test]
fn an_empty_log_among_others_is_a_finding_and_all_other_files_are_named_at_once() {
    let scratch = Scratch::new();
    for (name, text) in [("good", log(1..=4, 30.0).as_str()), ("empty", "\n"), ("one", "x"), ("two", "y")] {
        scratch.write(name, text);
    }
    let result = scratch.run("import nccl-tests empty good --json").result(3);
    assert!(finding(&result, Code::LogUnread).message.contains("empty") && result.steps.len() == 1);
    assert_eq!(scratch.run("import nccl-tests empty good --ignore log_unread").code, Some(0));
    scratch.run("import nccl-tests empty").assert_refused("empty has no result");
    let refused = scratch.run("import nccl-tests one good two");
    refused.assert_refused("one has no result");
    refused.assert_refused("two has no result");
}

#[test]
fn every_form_of_topology_gives_its_leaves() {
    let elms = |numbers: &[u8]| numbers.iter().map(|number| format!("elm0{number}")).collect::<Vec<_>>();
    let racks = json!({"rack1": elms(&[1, 2, 3]), "rack2": elms(&[4, 5])});
    for (name, leaves) in [
        ("topology.yaml", racks.clone()),
        ("scontrol-show-topology.txt", racks),
        ("scontrol-show-blocks.txt", json!({"nvl1": elms(&[1, 2, 3, 4]), "nvl2": elms(&[5, 6, 7, 8])})),
        (
            "ibnetdiscover-unset-names.txt",
            json!({"MF0;leaf-a:MQM9700/U1": elms(&[1]), "MF0;leaf-b:MQM9700/U1": elms(&[3])}),
        ),
    ] {
        assert_eq!(parse("topology", name)["leaves"], leaves, "{name}");
    }
}

#[test]
fn a_topology_conf_may_include_others_and_one_that_slurm_ignores_is_warned_of() {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.path("etc")).unwrap();
    scratch.write("etc/topology.conf", "Include rack.conf\n");
    scratch.write("etc/rack.conf", "SwitchName=l1 Nodes=n[1-2]\n");
    let parse = || scratch.run("parse topology etc/topology.conf");
    assert_eq!((parse().stdout.as_str(), parse().stderr.as_str()), ("l1: n[1-2]\n", ""));
    scratch.write("etc/topology.yaml", input("topology.yaml"));
    assert!(parse().stderr.contains("Slurm ignores etc/topology.conf"));
}

#[test]
fn sinfos_tables_give_only_their_hosts() {
    assert_eq!(
        parse("hosts", "sinfo-default.txt")["hosts"],
        json!(["elm01", "elm02", "elm03", "elm04", "elm05"])
    );
    assert_eq!(parse("hosts", "sinfo-with-heading.txt")["hosts"], json!(["elm01", "elm02", "elm03"]));
}

#[test]
fn every_tool_gives_the_nodes_watts() {
    for (kind, name, watts) in [
        ("redfish", "redfish-powercontrol-object.json", 417.0),
        ("ipmi", "freeipmi-sensors.txt", 546.0),
        ("ipmi", "ipmi-elist-with-state.txt", 424.0),
        ("ipmi", "ipmi-sdr-get.txt", 364.0),
    ] {
        assert_eq!(parse(kind, name)["watts"], watts, "{name}");
    }
}

#[test]
fn a_barrier_and_perftests_json_each_give_one_latency() {
    for (kind, name, size_bytes, nanoseconds) in
        [("osu", "osu-barrier.out", 0, 6270.0), ("perftest", "perftest-latency.json", 64, 1710.0)]
    {
        let rows = parse(kind, name)["rows"].as_array().unwrap().clone();
        let latency = (rows[0]["latency_s"].as_f64().unwrap() * 1e9).round();
        assert_eq!((rows.len(), rows[0]["size_bytes"].as_u64(), latency), (1, Some(size_bytes), nanoseconds));
    }
}

#[test]
fn intels_benchmarks_are_shown_each_with_its_name() {
    let text = "# Benchmarking PingPong\n# #processes = 2\n#bytes #repetitions t[usec] Mbytes/sec\n4000000 10 500.00 8000.00\n";
    assert_eq!(
        run_on(text, "parse imb").json()["rows"],
        json!([{"benchmark": "PingPong", "processes": 2, "size_bytes": 4_000_000, "bytes_per_s": 8e9, "latency_s": 5e-4}])
    );
    run_on(&input("osu-barrier.out"), "parse imb").assert_refused("has no result of IMB-MPI1");
}

#[test]
fn a_value_in_a_plans_array_may_have_a_bar() {
    let ended = run_on("[vary]\n'env:UCX_TLS' = ['a|b', 'c,d']", "sweep --dry-run");
    assert_eq!(ended.json()["plan"]["sweep"]["axes"][0]["values"], json!(["a|b", "c,d"]));
}
