//! The output of nccl-tests and rccl-tests of any version, as text, as the JSON of `-J`, or as the file of
//! RCCL's `-x`.
//!
//! A log is read as a stream, in memory that does not grow with its length.

mod interleaving;
mod json;
mod rccl;
mod run;
mod sources;
mod table;
mod text;

use std::collections::VecDeque;
use std::io::{self, BufReader, Read};

pub use self::run::{Row, Run};

/// A read may give only a few bytes, and it takes more to tell JSON from text.
const LOOK_AHEAD_BYTES: usize = 4096;

/// Passes on each run as it ends. Input that is no log has none.
pub fn stream(input: impl Read, mut on_run: impl FnMut(Run)) -> io::Result<()> {
    let mut rest = BufReader::with_capacity(64 << 10, crate::text::decoder(input));
    let mut ahead = VecDeque::new();
    loop {
        io::copy(&mut rest.by_ref().take((LOOK_AHEAD_BYTES - ahead.len()) as u64), &mut ahead)?;
        let start = &*ahead.make_contiguous();
        // Reports that were joined with `cat` may each have a byte-order mark.
        let content = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start();
        let blank = start.len() - content.len();
        if blank > 0 {
            ahead.drain(..blank);
        } else if content.starts_with(b"```") {
            // The text was pasted from Markdown.
            let fence = memchr::memchr2(b'\n', b'\r', content).unwrap_or(content.len());
            ahead.drain(..fence);
        } else if rccl::starts_json(content) {
            return rccl::read_json(ahead.chain(rest), on_run);
        } else if rccl::starts_csv(content) {
            return rccl::read_csv(ahead.chain(rest), on_run);
        } else if json::starts(content) {
            if let Some(run) = json::read(&mut ahead.by_ref().chain(&mut rest))? {
                on_run(run);
            }
        } else {
            return sources::read(ahead.chain(rest), on_run);
        }
    }
}

pub fn read(text: &str) -> Vec<Run> {
    let mut runs = Vec::new();
    // Reading from memory cannot fail.
    let _ = stream(text.as_bytes(), |run| runs.push(run));
    runs
}

#[cfg(test)]
mod tests {
    use super::run::MOST_ROWS;
    use super::*;

    const HEAD: &str = "# nccl-tests version 2.17.8 nccl-headers=22902 nccl-library=22105\n# Collective test starting: sendrecv_perf\n# nThread 1 nGpus 1\n\
        #  Rank  0 Group  0 Pid 5 on  b device  0 [0x07] Big X\n#  Rank  1 Group  0 Pid 6 on  a device  0 [0x07] Big X\n\
        #  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong\n";
    const ROW: &str = "  64  16  float  sum  -1  9.0  1.00  2.50  0  9.0  1.00  7.00  N/A\n";
    const FOOT: &str = "# Out of bounds values : 0 OK\n";
    const OLD: &str = "[1,0]<stdout>:# nThread 1\n[1,0]<stdout>:# size count type time algbw busbw error time algbw busbw error\n\
        [1,0]<stdout>:  8  2  float  9.0  1.00  0.25  2e-07  9.0  1.00  7.00  1e-07\n";
    const JSON: &str = r#"{"version":3,"args":["/opt/sendrecv_perf","-J"],"env":["TOKEN=secret"],"nccl_version":22105,
        "config":{"nthreads":1,"ngpus":1,"devices":[{"rank":0,"group":0,"hostname":"b","device_info":"Big X"},{"rank":1,"group":0,"hostname":"a","device_info":"Big X"}]},
        "results":[{"size":64,"out_of_place":{"time":9.0,"alg_bw":1.0,"bus_bw":2.5,"nwrong":0.0},"in_place":{"time":9.0,"alg_bw":1.0,"bus_bw":"nan","nwrong":null}}],
        "out_of_bounds":{"count":0,"okay":"true"}}"#;

    fn whole() -> String {
        format!("{HEAD}{ROW}{FOOT}")
    }

    #[test]
    fn runs_of_different_versions_are_told_apart() {
        let runs = read(&format!("{}{OLD}", whole()));
        let found: Vec<_> = runs
            .iter()
            .map(|run| (run.ranks, run.node_count, run.failed, run.incomplete, run.rows[0].busbw_bytes_per_s))
            .collect();
        assert_eq!(found, [(Some(2), Some(2), false, false, 2.5e9), (None, None, false, true, 0.25e9)]);
        assert_eq!(
            (runs[0].nccl_version.as_deref(), runs[0].gpu_model.as_deref()),
            (Some("2.21.5"), Some("Big X"))
        );
    }

    #[test]
    fn json_reads_as_the_text_does() {
        assert_eq!(read(&format!("\u{feff}\n{JSON}\r\n{JSON}")), read(&whole().repeat(2)));
        assert_eq!(read(&JSON.replace(r#""ngpus":1"#, r#""ngpus":8"#))[0].ranks, Some(16));
        assert!(
            read(&JSON.replace("null", "2.0"))[0].wrong && read(r#"{"version": 1, "other": []}"#).is_empty()
        );
    }

    #[test]
    fn joined_reports_are_all_read_wherever_a_read_ends_and_whatever_marks_they_have() {
        let joined = format!("\u{feff}{JSON}\r\n\u{feff}{JSON}");
        let second = joined.rfind("{\"version").unwrap();
        for cut in second - 6..second + 12 {
            let (first, rest) = joined.as_bytes().split_at(cut);
            let mut runs = Vec::new();
            stream(first.chain(rest), |run| runs.push(run)).unwrap();
            assert_eq!(runs, read(&whole().repeat(2)), "{cut}");
        }
    }

    #[test]
    fn a_reports_keys_may_come_in_any_order_and_another_programs_json_is_skipped() {
        let reordered =
            JSON.replace(r#""nccl_version":22105,"#, "").replacen('{', r#"{"nccl_version":22105,"#, 1);
        assert_eq!(read(&reordered), read(&whole()));
        for foreign in [r#"{"level":"info","results":7}"#, r#"{"cut":"off"#] {
            assert_eq!(read(&format!("{foreign}\n{}", whole())), read(&whole()), "{foreign}");
        }
    }

    #[test]
    fn a_row_that_debug_output_breaks_is_put_together() {
        let broken = ROW.replace("-1  9.0", "-1a:5:5 [0] NCCL INFO 1 2\n\nb:6:7 [1] NCCL INFO 3\n  9.0");
        assert_eq!(read(&format!("{HEAD}{broken}{FOOT}")), read(&whole()));
    }

    #[test]
    fn a_log_that_is_cut_anywhere_keeps_its_whole_rows_and_says_so() {
        let second = r#"{"size":64,"out_of_place":{"time":9.0,"alg_bw":1.0,"bus_bw":2.5}}"#;
        for (start, rest) in [
            (format!("{HEAD}{ROW}"), &ROW[..ROW.len() - 4]),
            (format!("{},", &JSON[..JSON.rfind(']').unwrap()]), &second[..second.len() - 1]),
        ] {
            for end in 0..=rest.len() {
                let run = &read(&format!("{start}{}", &rest[..end]))[0];
                assert_eq!(
                    (run.rows.len(), run.incomplete, run.failed),
                    (1, true, false),
                    "{}",
                    &rest[..end]
                );
            }
        }
    }

    #[test]
    fn wrong_data_and_a_failure_each_fail_the_run() {
        assert!(read(&whole().replace("N/A", "3"))[0].wrong);
        assert!(read(&format!("{HEAD}a: Test NCCL failure common.cu:1\n"))[0].failed);
        assert!(read(&format!("{HEAD}srun: error: a: task 1: Segmentation fault\n"))[0].failed);
        assert!(
            !read(&format!("{}other: Segmentation fault\n", whole()))[0].failed
                && read("Segmentation fault\n").is_empty()
        );
    }

    #[test]
    fn a_run_that_dies_before_its_first_line_fails_neither_of_its_neighbours() {
        let runs = read(&format!(
            "{0}c: Test CUDA failure common.cu:9\n .. c pid 7: Test failure common.cu:8\n{1}",
            whole(),
            &whole()[whole().find("# nThread").unwrap()..]
        ));
        let found: Vec<_> = runs.iter().map(|run| (run.failed, run.hosts.join(","))).collect();
        assert_eq!(found, [(false, "b,a".into()), (true, "c".into()), (false, "b,a".into())]);
        assert!(read(&format!("{}srun: error: c: task 1: Segmentation fault\n", whole()))[1].incomplete);
    }

    #[test]
    fn a_run_is_unvalidated_only_if_no_column_has_a_count() {
        let off = whole().replace("2.50  0", "2.50  N/A");
        let runs =
            [whole(), OLD.into(), JSON.into(), off, JSON.replace(r#""nwrong":0.0"#, r#""nwrong":null"#)];
        assert_eq!(runs.map(|log| read(&log)[0].unvalidated), [false, false, false, true, true]);
    }

    #[test]
    fn a_cancellation_marks_the_run_before_it_and_the_deaths_that_follow_fail_nothing() {
        for line in [
            "slurmstepd: error: *** JOB 7 ON a CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***",
            "[2026-01-01T00:00:00.001] error: *** STEP 7.0 ON a CANCELLED AT 2026-01-01T00:00:00 ***",
            "=>> PBS: job killed: walltime 602 exceeded limit 600",
        ] {
            let end = format!("{line}\nsrun: error: a: task 1: Exited with exit code 143\n");
            let runs = read(&format!("{0}{end}{HEAD}{ROW}{end}{0}", whole()));
            let found: Vec<_> = runs.iter().map(|run| (run.cancelled, run.incomplete, run.failed)).collect();
            assert_eq!(found, [(true, false, false), (true, true, false), (false, false, false)], "{line}");
        }
    }

    fn with_prefix(prefix: &str, log: &str) -> Vec<String> {
        log.lines().map(|line| format!("{prefix}{line}\n")).collect()
    }

    /// Returns the log of one host that ran alone.
    fn alone(host: &str, busbw: &str) -> String {
        whole()
            .replace(" b d", &format!(" {host} d"))
            .replace(" a d", &format!(" {host} d"))
            .replace("2.50", busbw)
    }

    fn in_turns(first: Vec<String>, second: Vec<String>) -> String {
        first.into_iter().zip(second).map(|(first, second)| first + &second).collect()
    }

    #[test]
    fn prefixes_and_lost_comment_marks_change_nothing() {
        for prefix in ["b: ", "[pod/b/main] 2026-03-04T11:22:10Z ", "[0] ", "[11:22:10] "] {
            assert_eq!(read(&with_prefix(prefix, &whole()).concat()), read(&whole()), "{prefix}");
        }
        assert_eq!(read(&whole().replace("\n#", "\n")), read(&whole()));
    }

    #[test]
    fn runs_that_print_at_once_are_kept_apart_by_their_prefixes() {
        let (x, y) = (alone("x", "2.50"), alone("y", "1.25"));
        for (first, second) in [("x: ", "y: "), ("0: ", "1: ")] {
            assert_eq!(
                read(&in_turns(with_prefix(first, &x), with_prefix(second, &y))),
                read(&format!("{x}{y}"))
            );
        }
    }

    #[test]
    fn a_failure_goes_to_the_run_of_its_host_and_to_no_other() {
        let failures = |log: String| -> Vec<_> {
            read(&log).iter().map(|run| (run.hosts.join(","), run.failed)).collect()
        };
        let mut lines = with_prefix("x: ", &alone("x", "2.50"));
        lines.insert(4, "y: y: Test CUDA failure common.cu:9\n".into());
        assert_eq!(failures(lines.concat()), [("x".into(), false), ("y".into(), true)]);
        let of_pods =
            with_prefix("[pod/b/main] ", HEAD).concat() + "[pod/a/main] a: Test NCCL failure x.cu:1";
        assert_eq!(failures(of_pods), [("b,a".into(), true)]);
    }

    #[test]
    fn runs_that_print_at_once_without_prefixes_give_no_figure() {
        let (x, y) = (alone("x", "2.50"), alone("y", "1.25"));
        let start = |log: &str| log[..HEAD.len()].to_owned();
        let staggered = format!("{}{}{ROW}{ROW}{FOOT}{FOOT}", start(&x), start(&y));
        for log in [in_turns(with_prefix("", &x), with_prefix("", &y)), staggered] {
            let found: Vec<_> =
                read(&log).iter().map(|run| (run.interleaved, run.hosts.join(","), run.rows.len())).collect();
            assert_eq!(found, [(true, "x,y".into(), 0)], "{log}");
        }
        // A run that hung, and one after it, are two.
        assert_eq!(
            read(&(start(&x) + &y)).iter().map(|run| run.incomplete).collect::<Vec<_>>(),
            [true, false]
        );
    }

    #[test]
    fn an_abridged_list_gives_the_nodes_only_if_none_can_be_missing() {
        let size = |ranks: &[(usize, &str)]| {
            let line = |(rank, host): &(usize, &str)| format!("# Rank {rank} on {host} device 0 [0x07] X\n");
            let run = read(&ranks.iter().map(line).collect::<String>()).remove(0);
            (run.ranks, run.node_count, run.abridged)
        };
        assert_eq!(size(&[(0, "a"), (7, "a"), (8, "b"), (15, "b")]), (Some(16), Some(2), true));
        assert_eq!(size(&[(0, "a"), (1, "a"), (63, "h")]), (Some(64), None, true));
        assert_eq!(size(&[(0, "a"), (1, "b"), (2, "a"), (3, "b")]), (Some(4), Some(2), false));
    }

    #[test]
    fn a_rank_after_a_runs_end_is_the_next_runs() {
        let last_rank = "# Rank 71 Group 0 Pid 9 on z device 3 [0x01] Big X\n";
        let table = &whole()[HEAD.find("#  size").unwrap()..];
        let runs = read(&format!("```\n{}{last_rank}{table}", whole()));
        let sizes: Vec<_> = runs.iter().map(|run| (run.ranks, run.node_count, run.rows.len())).collect();
        assert_eq!(sizes, [(Some(2), Some(2), 1), (Some(72), None, 1)]);
    }

    #[test]
    fn a_table_without_its_in_place_columns_or_its_heading_gives_its_rows() {
        let short = "  64  16  float  sum  -1  9.0  1.00  2.50  0\n";
        assert_eq!(read(&format!("{HEAD}{short}{short}{FOOT}")), read(&format!("{HEAD}{ROW}{ROW}{FOOT}")));
        let row = "1048576 262144 float sum -1 50.0 20.97 31.46 0 51.0 20.56 30.84 0\n";
        assert_eq!(read(row)[0].rows[0].busbw_bytes_per_s, 31.46e9);
        let after_another: Vec<_> =
            read(&(whole() + row)).iter().map(|run| (run.ranks, run.rows.len())).collect();
        assert_eq!(after_another, [(Some(2), 1), (None, 1)]);
        // Its times are in milliseconds, or its columns are others.
        assert!(read(&row.replace("50.0", "0.050")).is_empty());
    }

    #[test]
    fn the_digits_of_an_unlisted_host_are_never_a_count_of_wrong_values() {
        let broken = ROW.replace("2.50  0", "2.50  07c41:5:5 [0] NCCL INFO x\n");
        assert_eq!(read(&format!("{HEAD}{broken}{ROW}{FOOT}")), read(&format!("{HEAD}{ROW}{ROW}{FOOT}")));
    }

    #[test]
    fn endless_repeats_and_lines_take_bounded_memory() {
        let runs = read(&format!("{HEAD}{}\n{}", "x".repeat(1 << 20), ROW.repeat(MOST_ROWS + 1)));
        assert_eq!(
            runs[0].rows.iter().map(|row| (row.repeats, row.busbw_bytes_per_s)).collect::<Vec<_>>(),
            [(MOST_ROWS as u64, 2.5e9), (1, 2.5e9)]
        );
    }
}
