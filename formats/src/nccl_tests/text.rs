//! The tables that the programs print.

use std::io::{self, BufRead};

use fleetramp_model::name::NodeName;

use super::run::{Draft, MOST_RANKS, Row, Run};
use crate::text::{each_line, figure, without_tag};

const FAILURES: [&str; 7] = [
    "Test NCCL failure",
    "Test CUDA failure",
    "Test HIP failure",
    "Test failure",
    "Test timeout",
    "NCCL failure ",
    "Cuda failure ",
];
/// These are a launcher's words, which may be about another program unless a run is under way.
const DEATHS: [&str; 5] = [
    "Segmentation fault",
    "exited on signal",
    "exited with non-zero",
    "Exited with exit code",
    "Aborted (core dumped)",
];

/// Slurm says `*** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***`, or leaves the cause out.
const CANCELLATIONS: [&str; 3] = ["CANCELLED AT ", "CANCELLED DUE TO ", "PBS: job killed"];

#[derive(Default)]
struct Reader {
    draft: Draft,
    columns: Vec<String>,
    has_settings: bool,
    /// The run died before it printed its first line.
    died_at_start: bool,
    /// This is the start of a row that NCCL's own output has broken into.
    fragment: String,
}

pub(super) fn read(input: impl BufRead, mut on_run: impl FnMut(Run)) -> io::Result<()> {
    let mut reader = Reader::default();
    let mut finish = |reader: Reader| {
        if !reader.is_blank() {
            on_run(reader.draft.into_run(1));
        }
    };
    each_line(input, |line| {
        let line = without_tag(line);
        if let Some(at) = [" NCCL INFO", " NCCL WARN", " NCCL TRACE"].iter().find_map(|mark| line.find(mark))
        {
            return reader.take_debug_output(&line[..at]);
        }
        let words: Vec<_> = line.split_whitespace().collect();
        let is_new = match words[..] {
            ["#", "nccl-tests" | "rccl-tests", "version", ..] => true,
            ["#", "Collective", "test", "starting:", ..] => !reader.is_blank(),
            ["#", "nThread" | "nThreads", ..] => {
                reader.has_settings || !reader.columns.is_empty() || reader.died_at_start
            }
            ["#", "size", "count", ..] => !reader.draft.run.rows.is_empty(),
            _ => false,
        };
        // What goes wrong after a run has ended well is the next one's, which died before its first line.
        let has = |marks: &[&str]| marks.iter().any(|mark| line.contains(mark));
        let Draft { has_ended, run: Run { failed, wrong, cancelled, .. }, .. } = reader.draft;
        // The launcher goes on to report the deaths that a cancellation causes.
        if has(&CANCELLATIONS) || (cancelled && has(&DEATHS)) {
            reader.draft.run.cancelled = !reader.is_blank();
            return;
        }
        let is_the_next = has_ended && !failed && !wrong && (has(&FAILURES) || has(&DEATHS));
        if is_new || is_the_next {
            finish(std::mem::take(&mut reader));
        }
        if is_the_next || (has(&FAILURES) && (reader.is_blank() || reader.died_at_start)) {
            return reader.take_early_death(line, has(&FAILURES));
        }
        reader.take(line, &words);
    })?;
    finish(reader);
    Ok(())
}

impl Reader {
    fn is_blank(&self) -> bool {
        let Run { name, failed, .. } = &self.draft.run;
        name.is_none()
            && !failed
            && !self.died_at_start
            && !self.has_settings
            && self.columns.is_empty()
            && self.draft.ranks.is_empty()
    }

    /// The program's own failures start with their host.
    fn take_early_death(&mut self, line: &str, is_its_own_word: bool) {
        (self.died_at_start, self.draft.run.failed) = (true, self.draft.run.failed || is_its_own_word);
        let host = line.split_once(": Test ").and_then(|(host, _)| host.trim().parse::<NodeName>().ok());
        let hosts = &mut self.draft.hosts;
        if let Some(host) = host
            && hosts.len() < MOST_RANKS
        {
            let next = hosts.len();
            hosts.entry(host.to_string()).or_insert(next);
        }
    }

    fn take(&mut self, line: &str, words: &[&str]) {
        let is_under_way = !self.is_blank() && !self.died_at_start && !self.draft.has_ended;
        let draft = &mut self.draft;
        match words {
            ["#", "Collective", "test", "starting:", name, ..] => draft.run.name = Some((*name).into()),
            ["#", "nccl-tests" | "rccl-tests", "version", .., library] => {
                if let Some(Ok(code)) = library.rsplit('=').next().map(str::parse) {
                    draft.set_version(code);
                }
            }
            ["NCCL" | "RCCL", "version", version, ..] => {
                draft.run.nccl_version =
                    version.split('+').next().map(String::from).filter(|text| text.contains('.'))
            }
            ["#", "nThread" | "nThreads", ..] => self.has_settings = true,
            ["#", "Rank", rank, rest @ ..] => {
                let after = |mark: &str| rest.iter().skip_while(|word| **word != mark).nth(1);
                let (group, model) = (
                    after("Group").and_then(|group| group.parse().ok()),
                    line.split_once(']').map_or("", |(_, model)| model.trim()),
                );
                if let (Ok(rank), Some(host), Some(_)) = (rank.parse(), after("on"), after("device")) {
                    draft.add_rank(rank, group.unwrap_or(0), host, model);
                }
            }
            ["#", "size", "count", ..] => {
                self.columns = words[1..].iter().map(|&word| word.into()).collect();
                let last = self.columns.iter().rposition(|name| name == "#wrong" || name == "error");
                self.columns.truncate(last.map_or(usize::MAX, |last| last + 1));
            }
            ["#", "Out", "of", "bounds", rest @ ..] => {
                draft.run.wrong |= rest.contains(&"FAILED")
                    || rest.iter().any(|count| figure(count).is_some_and(|count| count > 0.0));
                draft.has_ended |= rest.iter().any(|word| figure(word).is_some());
            }
            // The program's own `NCCL_TESTS_MIN_BW`.
            ["#", "Avg", "bus", .., "FAILED"] => draft.run.failed = true,
            [first, ..]
                if figure(first).is_some() && !self.columns.is_empty() && !line.contains("failure") =>
            {
                self.take_figures(line, words)
            }
            _ => {
                draft.run.failed |= FAILURES.iter().any(|mark| line.contains(mark))
                    || (is_under_way && DEATHS.iter().any(|mark| line.contains(mark)))
            }
        }
    }

    /// `before` ends with `HOST:PID:TID [DEVICE]`, and that host's name is run together with the row's last word.
    fn take_debug_output(&mut self, before: &str) {
        let words: Vec<_> = before.split_whitespace().collect();
        let Some(glued) = words
            .iter()
            .position(|word| word.matches(':').count() >= 2)
            .filter(|&at| at > 0 && figure(words[0]).is_some())
        else {
            return;
        };
        let own = words[glued]
            .split(|c: char| !c.is_ascii_digit() && !"-.".contains(c))
            .next()
            .filter(|own| !own.is_empty());
        let whole = [&words[..glued], &[own.unwrap_or("?")]].concat();
        self.take_figures(&whole.join(" "), &whole);
    }

    fn take_figures(&mut self, line: &str, words: &[&str]) {
        // A row starts with two numbers and a type.
        let is_start = words.get(2).is_some_and(|word| figure(word).is_none() && *word != "N/A");
        let start = std::mem::take(&mut self.fragment);
        let joined = if is_start || start.is_empty() { line.to_owned() } else { format!("{start} {line}") };
        let words: Vec<_> = joined.split_whitespace().collect();
        if words.get(2).is_some_and(|word| figure(word).is_none())
            && self.take_row(&words).is_none()
            && words.len() < self.columns.len()
        {
            self.fragment = joined;
        }
    }

    fn take_row(&mut self, words: &[&str]) -> Option<()> {
        let busbw = self.columns.iter().position(|name| name == "busbw").filter(|&at| at > 4)?;
        // Some versions leave `redop` blank where a collective has none.
        let is_short = self.columns.iter().any(|name| name == "redop")
            && words.get(3).is_some_and(|word| word.parse::<f64>().is_ok());
        let at = |column: usize| words.get(column - usize::from(is_short)).copied();
        // Wrong data counts even in a row that was cut short.
        let counts = self.columns.iter().enumerate().filter(|(_, name)| *name == "#wrong");
        self.draft.run.wrong |= counts.filter_map(|(column, _)| figure(at(column)?)).any(|wrong| wrong > 0.0);
        // Old versions print the largest error in place of a count.
        let mut checks =
            self.columns.iter().enumerate().filter(|(_, name)| *name == "#wrong" || *name == "error");
        self.draft.has_checked_data |= checks.any(|(column, _)| at(column).and_then(figure).is_some());
        at(self.columns.len() - 1)?;
        let [time, algbw, busbw] = [busbw - 2, busbw - 1, busbw].map(|column| figure(at(column)?));
        self.draft.add_row(Row::new(words[0].parse().ok()?, [time?, algbw?, busbw?]));
        Some(())
    }
}
