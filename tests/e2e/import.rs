//! `import nccl-tests`, on made-up logs.

use fleetramp_model::finding::{Code, Status};

use crate::harness::{Scratch, culprits, finding, named};

/// An all-reduce with two ranks on each host, which names no collective, as old versions do not.
pub(crate) fn log(hosts: impl IntoIterator<Item = usize>, busbw: f64) -> String {
    let hosts: Vec<_> = hosts.into_iter().flat_map(|host| [host; 2]).collect();
    let ranks = hosts
        .iter()
        .enumerate()
        .map(|(rank, host)| format!("#  Rank {rank} Group 0 Pid 1 on n{host} device 0 [0x07] Some GPU\n"));
    let algbw = busbw / (2.0 - 2.0 / hosts.len() as f64);
    let row = |size: u64| {
        let figures = format!("{:.0} {algbw:.2} {busbw:.2} 0", size as f64 / algbw / 1e3);
        format!("  {size} {} float sum -1 {figures} {figures}\n", size / 4)
    };
    format!(
        "# nThread 1 nGpus 1\n{}# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n{}{}# Out of bounds values : 0 OK\n",
        ranks.collect::<String>(),
        row(1 << 28),
        row(1 << 30)
    )
}

#[test]
fn logs_in_any_order_and_any_state_are_scored_against_the_smallest() {
    let scratch = Scratch::new();
    scratch.write("a", log(1..=2, 39.0) + &log(1..=2, 41.0));
    scratch.write("b", format!("\u{feff}{}", log(1..=8, 38.0).replace('\n', " \x1b[0m\r\n\r\n").trim_end()));
    scratch.write("c", log(1..=64, 30.0).lines().map(|line| format!(" 0: {line}\n")).collect::<String>());
    for files in ["a b c", "c a b a"] {
        let result = scratch.run(&format!("import nccl-tests --json {files}")).result(0);
        let efficiencies: Vec<_> = result.steps.iter().map(|step| step.collective_efficiency_pct).collect();
        assert_eq!(efficiencies, [None, Some(95.0), Some(75.0)]);
        assert_eq!(
            (result.scalability_score, result.knee_step, result.overall_status),
            (Some(75.0), Some(3), Status::Warn)
        );
    }
    finding(
        &scratch.run("import nccl-tests --json --min-score 80 --out run a c").result(1),
        Code::BelowMinScore,
    );
    assert!(scratch.read("run/summary.txt").contains("scalability_score=75.0"));
    assert_eq!(scratch.run("report run").code, Some(1));
}

#[test]
fn pairwise_logs_name_the_node_that_the_slow_pairs_share() {
    let scratch = Scratch::new();
    let import = |pairs: &[([usize; 2], f64)], code| {
        scratch.write("pairs", pairs.iter().map(|&(pair, busbw)| log(pair, busbw)).collect::<String>());
        scratch.run("import nccl-tests pairs --json").result(code)
    };
    let result = import(&[([1, 2], 40.0), ([1, 3], 20.0), ([2, 3], 21.0), ([1, 4], 39.0)], 1);
    assert_eq!((culprits(&result), result.healthy_nodes.as_str()), (vec!["n3"], "n[1-2,4]"));
    let once = import(&[([1, 2], 40.0), ([3, 4], 20.0)], 0);
    assert_eq!((culprits(&once), named(&once, Code::SlowPath)), (vec![], "n[3-4]".into()));
}

#[test]
fn a_failed_wrong_or_cut_log_never_passes_and_another_kind_of_file_is_refused() {
    let (scratch, whole) = (Scratch::new(), log(1..=4, 30.0));
    scratch.write("small", log(1..=2, 30.0));
    let cut = &whole[..whole.rfind(" 0\n").unwrap() - 3];
    for (text, code, exit) in [
        (whole.replace(" 0\n", " 7\n"), Code::WrongResult, 1),
        (format!("{cut}\nn3: Test NCCL failure common.cu:1\n"), Code::TrafficFailed, 1),
        (cut.into(), Code::LogIncomplete, 3),
    ] {
        scratch.write("large", text);
        let result = scratch.run("import nccl-tests small large --json").result(exit);
        assert_eq!((named(&result, code).as_str(), result.scalability_score), ("n[1-4]", None));
    }
    scratch.run("import nccl-tests small rsh").assert_refused("rsh has no result of nccl-tests; expected");
    scratch
        .run("import nccl-tests small --collective alltoall")
        .assert_refused("not that of alltoall over 4 ranks");
    scratch.run("import fleetramp small").assert_refused("not a fleetramp result");
    scratch.run("nodes --from small").assert_refused("expected a JSON array of inventories");
    scratch.run("ramp --baseline small").assert_refused("is not a baseline");
}

#[test]
fn a_typical_figure_hides_no_slow_group_and_a_short_log_no_slow_step() {
    let scratch = Scratch::new();
    scratch.write("racks", log(1..=4, 40.0) + &log(5..=8, 4.0) + &log(9..=12, 40.0));
    assert_eq!(named(&scratch.run("import nccl-tests racks --json").result(0), Code::SlowPath), "n[5-8]");
    finding(&scratch.run("import nccl-tests racks --json --min-busbw 30GB/s").result(1), Code::BelowMinBusbw);

    let with_small = |log: String| log.replace("  268435456 ", "  65536 ");
    scratch.write("steps", with_small(log(1..=2, 40.0) + &log(1..=8, 40.0)));
    scratch.write("smoke", with_small(log(1..=4, 40.0)).replace("  1073741824 ", "  1024 "));
    assert!(
        finding(&scratch.run("import nccl-tests steps smoke --json").result(3), Code::NotMeasured)
            .message
            .contains("n[1-4]")
    );

    let lost = log([3], 10.0)
        .replace("#  Rank 1 Group 0 Pid 1 on n3 device 0 [0x07] Some GPU\n", "")
        .replace("10.00 0", "0.00 0");
    scratch.write("all_reduce", log([1], 40.0) + &log([2], 40.0) + &lost);
    assert_eq!(
        named(&scratch.run("import nccl-tests all_reduce --json").result(0), Code::MissingDevice),
        "n3"
    );
}

#[test]
fn pairs_that_fail_before_their_first_row_name_their_node_and_a_newly_slow_pair_is_a_regression() {
    let scratch = Scratch::new();
    let failed = |pair| {
        log(pair, 1.0).split("# size").next().unwrap().to_owned() + "n3: Test NCCL failure common.cu:1\n"
    };
    scratch.write("pairs", log([1, 2], 40.0) + &failed([1, 3]) + &failed([2, 3]));
    assert_eq!(culprits(&scratch.run("import nccl-tests pairs --json").result(1)), ["n3"]);
    for (name, busbw) in [("before", 40.0), ("after", 10.0)] {
        scratch.write("pairs", log([1, 2], 40.0) + &log([3, 4], 40.0) + &log([5, 6], busbw));
        scratch.run(&format!("import nccl-tests pairs --json --out {name}")).result(0);
    }
    assert_eq!(scratch.run("compare before after --strict").code, Some(1));
}

#[test]
fn a_figure_of_two_nodes_that_trees_have_raised_is_no_reference() {
    let scratch = Scratch::new();
    let import = |busbws: [f64; 3]| {
        scratch.write(
            "logs",
            [2, 4, 8].into_iter().zip(busbws).map(|(nodes, busbw)| log(1..=nodes, busbw)).collect::<String>(),
        );
        scratch.run("import nccl-tests logs --json").result(0)
    };
    let flat = import([60.0, 40.0, 40.0]);
    assert_eq!(
        (flat.knee_step, flat.scalability_score, flat.overall_status),
        (None, Some(100.0), Status::Pass)
    );
    assert!((flat.steps[2].predicted_busbw_bytes_per_s.unwrap() / 40e9 - 1.0).abs() < 0.01);
    finding(&flat, Code::RaisedByTrees);

    // Four ranks that reach a busbw of 60 have sent 40 across the network, whatever the algorithm.
    let fallen = import([60.0, 20.0, 20.0]);
    assert_eq!((fallen.knee_step, fallen.scalability_score.map(f64::round)), (Some(2), Some(33.0)));
    assert!(finding(&fallen, Code::RaisedByTrees).message.contains("may be less"));
}
