//! A script's output as a sweep's metrics.

use std::collections::BTreeSet;

use fleetramp_model::metric::{BUSBW, GOODPUT, LATENCY, Metrics};
use fleetramp_model::stats::mean;
use fleetramp_model::text::{one_line, shortened};
use fleetramp_model::workload::{Reader, Script};
use regex::{Regex, RegexBuilder};

use crate::table::{Row, Table};
use crate::{imb, lst, nccl_tests, osu, perftest};

const MOST_LST_GROUPS: usize = 64;
const MOST_IMB_BENCHMARKS: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unread {
    #[error("its output has no result that {0} can read")]
    Nothing(String),
    #[error("its output says that a run failed")]
    Failed,
    #[error("its output says that data was wrong")]
    Wrong,
    #[error("{0}")]
    BadPattern(String),
}

/// Compiles a pattern, whose first group is the figure.
pub fn pattern(text: &str) -> Result<Regex, Unread> {
    let built = RegexBuilder::new(text).multi_line(true).size_limit(1 << 20).build();
    let regex = built.map_err(|error| Unread::BadPattern(one_line(&error.to_string())))?;
    if regex.captures_len() < 2 {
        return Err(Unread::BadPattern("put the figure in parentheses, as in rate=([0-9.]+)".into()));
    }
    Ok(regex)
}

/// Output without a result is an error, and never a zero.
pub fn metrics(script: &Script, output: &str) -> Result<Metrics, Unread> {
    let output = &crate::text::as_shown(output);
    let readers = match script.reader {
        Some(reader) => vec![reader],
        None if script.patterns.is_empty() => Reader::ALL.to_vec(),
        None => Vec::new(),
    };
    let mut metrics = Metrics::new();
    for &reader in &readers {
        metrics.extend(read(reader, output)?);
    }
    if metrics.is_empty() && !readers.is_empty() {
        return Err(Unread::Nothing(
            script.reader.map_or("any reader".into(), |reader| format!("the {reader} reader")),
        ));
    }
    for (name, text) in &script.patterns {
        let regex = pattern(text)?;
        let found =
            regex.captures_iter(output).filter_map(|groups| groups.get(1)?.as_str().trim().parse().ok());
        let figure = finite_mean(found).ok_or_else(|| Unread::Nothing(format!("the pattern of {name}")))?;
        metrics.insert(name.clone(), figure);
    }
    Ok(metrics)
}

/// A pattern may match `nan` or `inf`, which are no result.
fn finite_mean(figures: impl Iterator<Item = f64>) -> Option<f64> {
    mean(&figures.collect::<Vec<_>>()).filter(|mean| mean.is_finite())
}

/// Returns the mean of the figures at the size that `pick` takes.
fn at_size(figures: Vec<(u64, f64)>, pick: fn(u64, u64) -> u64) -> Option<f64> {
    let size = figures.iter().map(|&(size, _)| size).reduce(pick)?;
    finite_mean(figures.into_iter().filter(|&(own, _)| own == size).map(|(_, figure)| figure))
}

/// Takes each benchmark on its most processes. Their figures are unlike, so only a lone one gives the usual
/// metrics.
fn imb_figures(rows: &[imb::Row]) -> Vec<(String, Option<f64>)> {
    let names: BTreeSet<_> = rows.iter().map(|row| row.benchmark.as_deref()).collect();
    let mut figures = Vec::new();
    for &name in names.iter().take(MOST_IMB_BENCHMARKS) {
        let own = || rows.iter().filter(|row| row.benchmark.as_deref() == name);
        let processes = own().map(|row| row.processes).max().flatten();
        // A collective returns at once from an empty message. A barrier has no other.
        let has_messages = own().any(|row| row.figures.size_bytes > 0);
        let column = |figure: fn(&Row) -> Option<f64>| {
            let rows = own().filter(|row| row.processes == processes).map(|row| &row.figures);
            let rows = rows.filter(|row| row.size_bytes > 0 || !has_messages);
            rows.filter_map(|row| Some((row.size_bytes, figure(row)?))).collect()
        };
        let goodput = at_size(column(|row| row.bytes_per_s), u64::max);
        let [latency, time] = [u64::min, u64::max].map(|pick| at_size(column(|row| row.latency_s), pick));
        if let Some(name) = name {
            let each = [("bytes_per_s", goodput), ("latency_s", latency), ("time_s", time)];
            figures.extend(each.map(|(metric, figure)| (format!("imb.{name}.{metric}"), figure)));
        }
        if names.len() == 1 {
            figures.extend([(GOODPUT.into(), goodput), (LATENCY.into(), latency)]);
        }
    }
    figures
}

fn read(reader: Reader, output: &str) -> Result<Metrics, Unread> {
    let of_table = |table: Table| {
        let column = |figure: fn(&Row) -> Option<f64>| {
            table.rows.iter().filter_map(|row| Some((row.size_bytes, figure(row)?))).collect()
        };
        let figures = vec![
            (GOODPUT.into(), at_size(column(|row| row.bytes_per_s), u64::max)),
            (LATENCY.into(), at_size(column(|row| row.latency_s), u64::min)),
        ];
        if table.failed { Err(Unread::Wrong) } else { Ok(figures) }
    };
    let figures: Vec<(String, Option<f64>)> = match reader {
        Reader::Osu => of_table(osu::read(output))?,
        Reader::Perftest => of_table(perftest::read(output))?,
        Reader::Imb => match imb::read(output) {
            read if read.failed => return Err(Unread::Wrong),
            // The arms would be compared at different sizes.
            read if read.timed_out => return Err(Unread::Failed),
            read => imb_figures(&read.rows),
        },
        Reader::NcclTests => match nccl_tests::read(output) {
            runs if runs.iter().any(|run| run.wrong) => return Err(Unread::Wrong),
            runs if runs.iter().any(|run| run.failed || run.rows.is_empty()) => return Err(Unread::Failed),
            runs => {
                let largest = |run: &nccl_tests::Run| {
                    at_size(
                        run.rows.iter().map(|row| (row.size_bytes, row.busbw_bytes_per_s)).collect(),
                        u64::max,
                    )
                };
                vec![(BUSBW.into(), finite_mean(runs.iter().filter_map(largest)))]
            }
        },
        Reader::Lst => {
            let groups = lst::read(output);
            let both = groups
                .values()
                .map(|group| group.read_bytes_per_s.into_iter().chain(group.write_bytes_per_s).sum());
            let each = groups.iter().take(MOST_LST_GROUPS).flat_map(|(name, group)| {
                let metric =
                    |direction| format!("lst.{}.{direction}_bytes_per_s", shortened(&one_line(name), 64));
                [(metric("read"), group.read_bytes_per_s), (metric("write"), group.write_bytes_per_s)]
            });
            each.chain([(GOODPUT.into(), both.reduce(f64::max))]).collect()
        }
    };
    Ok(figures
        .into_iter()
        .filter_map(|(name, figure)| Some((name, figure.filter(|figure| figure.is_finite())?)))
        .collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn script(reader: Option<Reader>, patterns: &[(&str, &str)]) -> Script {
        let patterns = patterns.iter().map(|&(name, text)| (name.into(), text.into())).collect();
        Script { name: String::new(), reader, patterns, nodes: String::new(), tests_its_node: false }
    }

    #[test]
    fn bandwidth_is_that_of_the_largest_size_and_a_pattern_gives_the_mean_of_its_matches() {
        let output = "# OSU test\n# Size Bandwidth (MB/s)\n1 1.00\n8 4.00\n2 9.00\ntook 2 s\ntook 4 s\n";
        assert_eq!(metrics(&script(None, &[]), output), Ok([(GOODPUT.into(), 4e6)].into()));
        assert_eq!(
            metrics(&script(None, &[("time_s", r"^took (\d+)")]), output),
            Ok([("time_s".into(), 3.0)].into())
        );
    }

    #[test]
    fn each_of_intels_benchmarks_is_taken_on_its_most_processes() {
        let table = |name: &str, processes: u32| {
            format!(
                "# Benchmarking {name}\n# #processes = {processes}\n#bytes #repetitions t_min[usec] t_max[usec] t_avg[usec]\n\
                 0 9 0.01 0.01 0.01\n4 9 1.00 9.00 {processes}.00\n64 9 1.00 99.00 {processes}0.00\n"
            )
        };
        let one = table("Allreduce", 2) + &table("Allreduce", 4);
        let expected = [("imb.Allreduce.latency_s", 4e-6), ("imb.Allreduce.time_s", 4e-5), (LATENCY, 4e-6)];
        assert_eq!(
            metrics(&script(None, &[]), &one),
            Ok(expected.map(|(name, own)| (name.into(), own)).into())
        );
        let two = metrics(&script(Some(Reader::Imb), &[]), &(table("Bcast", 2) + &one)).unwrap();
        assert_eq!((two.get(LATENCY), two["imb.Bcast.time_s"]), (None, 2e-5));
        assert_eq!(metrics(&script(None, &[]), &(one + "128 time-out.; Time limit")), Err(Unread::Failed));
    }

    #[test]
    fn output_with_no_result_is_an_error_and_never_a_zero() {
        for script in [script(None, &[]), script(Some(Reader::Lst), &[]), script(None, &[("x", "rate=(.*)")])]
        {
            assert!(matches!(metrics(&script, "[LNet Bandwidth of c]\nrate=nan\n"), Err(Unread::Nothing(_))));
        }
    }

    proptest! {
        #[test]
        fn no_reader_panics(text in r"((# |#bytes #iterations |BW average\[MB/sec\] |size count |busbw |redop |#wrong |OSU |Size |MB/s |Rank |on |\[LNet Bandwidth of |\]|\[R\] Avg: |[0-9]{1,3}(\.0)? |1e999 |é){0,9}\n){0,9}") {
            let read = metrics(&script(None, &[]), &text);
            prop_assert!(read.is_err() || read.is_ok_and(|metrics| metrics.values().all(|figure| figure.is_finite())));
        }
    }
}
