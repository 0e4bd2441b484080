//! The file that rccl-tests writes under `-x`, with a record for each size and placement. It is JSON, as an
//! array or with one object on each line, or it is CSV. It names no host, and has no last line.

use std::io::{self, BufRead};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::run::{Draft, MOST_RANKS, Row, Run};
use crate::text::{each_line, figure};

/// Says whether the text starts with such records in JSON.
pub(super) fn starts_json(text: &[u8]) -> bool {
    let first = text.strip_prefix(b"[").unwrap_or(text).trim_ascii_start();
    let record = first.strip_prefix(b"{").and_then(|rest| rest.split(|&byte| byte == b'}').next());
    record.is_some_and(|record| memchr::memmem::find(record, b"\"busBw\"").is_some())
}

/// Says whether the first line is the heading of such records in CSV.
pub(super) fn starts_csv(text: &[u8]) -> bool {
    let line = &text[..memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len())];
    let line = String::from_utf8_lossy(line).to_lowercase();
    ["inplace", "busbw"].iter().all(|name| cells(&line).contains(name))
}

/// A spreadsheet may have saved the file with other separators.
fn cells(line: &str) -> Vec<&str> {
    let separator = [';', '\t'].into_iter().find(|&mark| line.contains(mark)).unwrap_or(',');
    line.split(separator).map(|cell| cell.trim().trim_matches('"').trim()).collect()
}

pub(super) fn read_json(mut input: impl BufRead, on_run: impl FnMut(Run)) -> io::Result<()> {
    let mut runs = Runs::new(on_run);
    let mut is_in_an_array = false;
    // The records are read one by one, so that a file that was cut off keeps its whole ones.
    while let Some(&next) = input.fill_buf()?.first() {
        if next != b'{' {
            is_in_an_array = next == b'[' || (is_in_an_array && next != b']');
            input.consume(1);
            continue;
        }
        match Map::deserialize(&mut serde_json::Deserializer::from_reader(&mut input)) {
            Ok(fields) => {
                runs.take(fields.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect())
            }
            Err(error) if error.is_io() => return Err(error.into()),
            Err(_) => runs.is_damaged = true,
        }
    }
    runs.is_damaged |= is_in_an_array;
    runs.end();
    Ok(())
}

pub(super) fn read_csv(input: impl BufRead, on_run: impl FnMut(Run)) -> io::Result<()> {
    let (mut runs, mut names) = (Runs::new(on_run), Vec::new());
    each_line(input, |line| {
        let cells = cells(line);
        if starts_csv(line.as_bytes()) {
            names = cells.iter().map(|name| name.to_lowercase().replace("collective", "name")).collect();
        } else if line.contains(|c: char| c.is_ascii_digit()) {
            // With MPI the rows have the number of nodes, and the heading leaves it out.
            if cells.len() == names.len() + 1 && names.get(2).is_some_and(|name| name == "ranks") {
                names.insert(2, "nodes".into());
            }
            if cells.len() == names.len() {
                runs.take(names.iter().cloned().zip(cells.into_iter().map(Value::from)).collect());
            } else {
                runs.is_damaged = true;
            }
        }
    })?;
    runs.end();
    Ok(())
}

/// The records of one run agree in these.
#[derive(PartialEq)]
struct Job {
    name: Option<String>,
    ranks: usize,
    node_count: Option<usize>,
}

struct Runs<F> {
    on_run: F,
    job: Option<Job>,
    draft: Draft,
    is_damaged: bool,
    has_in_place: bool,
    /// Each size is measured out of place and then in place, so a run that ends between them was stopped.
    awaits_in_place: bool,
}

impl<F: FnMut(Run)> Runs<F> {
    fn new(on_run: F) -> Self {
        let draft = Draft::default();
        Self { on_run, job: None, draft, is_damaged: false, has_in_place: false, awaits_in_place: false }
    }

    fn take(&mut self, record: Map<String, Value>) {
        self.is_damaged |= self.take_whole(&record).is_none();
    }

    fn take_whole(&mut self, record: &Map<String, Value>) -> Option<()> {
        let text = |key: &str| record.get(key).and_then(Value::as_str);
        let number =
            |key: &str| figure(&text(key).map(String::from).or(record.get(key).map(Value::to_string))?);
        let count =
            |key: &str| number(key).map(|own| own as usize).filter(|own| (1..=MOST_RANKS).contains(own));
        let (ranks, node_count) = match count("gpus") {
            Some(gpus) => (gpus, Some(1)),
            // `ranks` counts processes. Some versions give 1 for `nodes` however many there are.
            None => {
                let processes = count("ranks")?;
                (
                    processes * count("gpusperrank")?,
                    count("nodes").filter(|&nodes| nodes > 1 || processes == 1),
                )
            }
        };
        let job =
            Job { name: text("name").filter(|name| !name.is_empty()).map(program_of), ranks, node_count };
        if self.job.as_ref().is_some_and(|before| *before != job) {
            self.end();
        }
        self.job = Some(job);
        if let Some(wrong) = number("wrong").or(number("#wrong")) {
            self.draft.has_checked_data = true;
            self.draft.run.wrong |= wrong > 0.0;
        }
        let is_in_place = number("inplace")? != 0.0;
        (self.has_in_place, self.awaits_in_place) = (self.has_in_place || is_in_place, !is_in_place);
        if !is_in_place {
            let row = Row::new(number("size")? as u64, [number("time")?, number("algbw")?, number("busbw")?]);
            self.draft.add_row(row, &[text("type"), text("redop")].map(Option::unwrap_or_default).join(" "));
        }
        Some(())
    }

    fn end(&mut self) {
        let Some(Job { name, ranks, node_count }) = self.job.take() else { return };
        let mut draft = std::mem::take(&mut self.draft);
        draft.has_ended = !(self.is_damaged || (self.has_in_place && self.awaits_in_place));
        (self.is_damaged, self.has_in_place) = (false, false);
        (self.on_run)(Run { name, ranks: Some(ranks), node_count, ..draft.into_run(None) });
    }
}

/// Returns the name that the text of a run has, such as `all_reduce_perf` for `AllReduce`.
fn program_of(collective: &str) -> String {
    match collective.trim().to_lowercase().as_str() {
        "allreduce" => "all_reduce_perf".into(),
        "allgather" => "all_gather_perf".into(),
        "reducescatter" => "reduce_scatter_perf".into(),
        other => format!("{other}_perf"),
    }
}

#[cfg(test)]
mod tests {
    use crate::nccl_tests::read;

    const CSV: &str = "numCycle, collective, ranks, rankspernode, gpusperrank, size, type, redop, inplace, time, algbw, busbw, #wrong\n\
        0, \"AllReduce\", 2, 4, 2, 4, 64, \"float\", \"sum\", 0, 9.0, 1.0, 2.5, \"0\"\n\
        0, \"AllReduce\", 2, 4, 2, 4, 64, \"float\", \"sum\", 1, 9.0, 1.0, 7.0, \"0\"\n";

    fn record(in_place: u8) -> String {
        format!(
            r#"{{"name":"AllReduce","nodes":2,"ranks":4,"gpusPerRank":4,"size":64,"type":"float","redop":"sum","inPlace":{in_place},"time":9.0,"algBw":1.0,"busBw":2.5,"wrong":"0"}}"#
        )
    }

    #[test]
    fn the_three_forms_read_alike_and_count_gpus_and_not_processes() {
        let runs = read(CSV);
        assert_eq!((runs[0].ranks, runs[0].node_count, runs[0].rows.len()), (Some(16), Some(2), 1));
        let (first, second) = (record(0), record(1));
        assert_eq!(
            [read(&format!("{first}\n{second}")), read(&format!("[\n{first},{second}]"))],
            [runs.clone(), runs]
        );
    }

    #[test]
    fn wrong_data_in_place_fails_and_a_file_that_stops_is_incomplete() {
        assert!(read(&(record(0) + &record(1).replace(r#""0""#, r#""3""#)))[0].wrong);
        let pair = record(0) + &record(1);
        for cut in [format!("[{pair}"), format!("{pair}{}", record(0)), format!("{pair}{{\"name\":\"All")] {
            assert!(read(&cut)[0].incomplete && !read(&pair)[0].incomplete, "{cut}");
        }
    }

    #[test]
    fn one_node_of_several_processes_is_not_believed() {
        assert_eq!(read(&record(0).replace(r#""nodes":2"#, r#""nodes":1"#))[0].node_count, None);
    }
}
