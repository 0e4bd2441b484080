//! Logs whose score looks well, and that must not pass without a word.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::result::RunResult;

use crate::harness::{Scratch, culprits, finding, named};
use crate::import::log;

const TIME_LIMIT: &str =
    "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***\n";

/// Imports each text as a file of its own.
#[track_caller]
fn import(logs: &[String], flags: &str, code: i32) -> RunResult {
    let scratch = Scratch::new();
    let files: Vec<_> = (0..logs.len()).map(|number| format!("all_reduce{number}")).collect();
    for (file, text) in files.iter().zip(logs) {
        scratch.write(file, text);
    }
    scratch.run(&format!("import nccl-tests --json {flags} {}", files.join(" "))).result(code)
}

/// Returns a log whose rows took an hour each, and so print as 0.00 GB/s.
fn at_zero(hosts: impl IntoIterator<Item = usize>) -> String {
    let line = |line: &str| match line.split_once(" -1 ") {
        Some((start, _)) => format!("{start} -1 3600000000 0.00 0.00 0 3600000000 0.00 0.00 0\n"),
        None => format!("{line}\n"),
    };
    log(hosts, 1.0).lines().map(line).collect()
}

#[test]
fn a_step_far_above_the_reference_shows_that_the_reference_is_sick() {
    let steps = |busbws: [f64; 3]| [log(1..=2, busbws[0]), log(3..=6, busbws[1]), log(1..=8, busbws[2])];
    let result = import(&steps([100.0, 400.0, 100.0]), "--min-score 90 --strict", 1);
    assert_eq!(
        (result.scalability_score, named(&result, Code::SlowReference).as_str()),
        (Some(25.0), "n[1-2]")
    );
    assert_eq!(result.healthy_nodes, "n[3-8]");
    finding(&result, Code::BelowMinScore);

    let recovered = import(&steps([100.0, 400.0, 400.0]), "--min-score 90", 0);
    assert_eq!((recovered.overall_status, recovered.scalability_score), (Status::Warn, Some(100.0)));
    assert_eq!(
        import(&steps([380.0, 400.0, 390.0]), "--min-score 90 --strict", 0).overall_status,
        Status::Pass
    );
}

#[test]
fn one_slow_run_among_repeats_is_a_finding_and_misses_the_limit() {
    let repeats = |busbws: &[f64]| busbws.iter().map(|&busbw| log(1..=4, busbw)).collect::<Vec<_>>();
    let mut busbws = [400.0; 10];
    busbws[6] = 40.0;
    let result = import(&repeats(&busbws), "", 0);
    assert_eq!((result.overall_status, result.healthy_nodes.as_str()), (Status::Warn, ""));
    assert!(
        finding(&result, Code::SlowRepeat)
            .message
            .contains("40.0 GB/s against the usual 400 GB/s, in all_reduce6")
    );
    finding(&import(&repeats(&busbws), "--min-busbw 350GB/s", 1), Code::BelowMinBusbw);
    for busbws in [&[400.0, 40.0][..], &[400.0, 40.0, 40.0, 400.0, 40.0, 40.0, 400.0, 40.0]] {
        finding(&import(&repeats(busbws), "", 0), Code::SlowRepeat);
    }
    let noisy = import(&repeats(&[400.0, 388.0, 410.0, 371.0, 396.0, 404.0]), "--min-busbw 350GB/s", 0);
    assert_eq!((noisy.overall_status, noisy.healthy_nodes.as_str()), (Status::Pass, "n[1-4]"));
}

#[test]
fn a_log_without_validation_calls_no_node_healthy_that_no_other_log_does() {
    let unchecked = |hosts| log(hosts, 40.0).replace("40.00 0", "40.00 N/A");
    let logs = [log(1..=2, 40.0), unchecked(1..=4)];
    let result = import(&logs, "", 0);
    assert_eq!(
        (result.overall_status, named(&result, Code::NotValidated).as_str(), result.healthy_nodes.as_str()),
        (Status::Warn, "n[3-4]", "n[1-2]")
    );
    let ignored = import(&logs, "--ignore not_validated", 0);
    assert_eq!((ignored.overall_status, ignored.healthy_nodes.as_str()), (Status::Pass, "n[1-4]"));
}

#[test]
fn a_job_that_was_cancelled_after_a_good_run_is_inconclusive() {
    let logs = [log(1..=2, 40.0), log(1..=4, 40.0) + TIME_LIMIT];
    let result = import(&logs, "", 3);
    assert_eq!(
        (named(&result, Code::JobCancelled).as_str(), result.healthy_nodes.as_str()),
        ("n[3-4]", "n[1-2]")
    );
    assert_eq!(import(&logs, "--ignore job_cancelled", 0).healthy_nodes, "n[1-4]");

    // The run that the cancellation cut short stays incomplete.
    let cut = log(1..=4, 40.0).replace("# Out of bounds values : 0 OK\n", TIME_LIMIT);
    assert_eq!(import(&[cut], "--ignore job_cancelled", 3).healthy_nodes, "");
}

#[test]
fn a_log_in_which_nothing_was_exchanged_calls_no_node_healthy() {
    for (flags, code) in [("", 3), ("--ignore nothing_exchanged", 3), ("--min-busbw 1GB/s", 1)] {
        let result = import(&[at_zero(1..=4)], flags, code);
        assert_eq!(
            (named(&result, Code::NothingExchanged).as_str(), result.healthy_nodes.as_str()),
            ("n[1-4]", "")
        );
    }
    let pairs = import(&[log([1, 2], 40.0), at_zero([1, 3]), at_zero([2, 3])], "", 1);
    assert_eq!((culprits(&pairs), pairs.healthy_nodes.as_str()), (vec!["n3"], "n[1-2]"));

    let one_rank = log([1], 10.0)
        .replace("#  Rank 1 Group 0 Pid 1 on n1 device 0 [0x07] Some GPU\n", "")
        .replace("10.00 0", "0.00 0");
    let result = import(&[one_rank], "", 3);
    assert_eq!((named(&result, Code::NothingExchanged).as_str(), result.healthy_nodes.as_str()), ("n1", ""));
}
