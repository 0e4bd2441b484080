//! The lines that one run prints.

use fleetramp_model::name::NodeName;

use super::run::{Draft, MOST_RANKS};
use super::table::Table;
use crate::text::figure;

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
const DEBUG_MARKS: [&str; 3] = [" NCCL INFO", " NCCL WARN", " NCCL TRACE"];
const SOCKETS: [&str; 2] = ["Using network Socket", "via NET/Socket"];

/// What a line is, as far as that decides which run it belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// A run starts with these four, in this order. Older versions lack the first two.
    Version,
    Collective,
    Settings,
    Heading,
    Rank,
    /// This has the place at which NCCL's own words begin.
    Debug(usize),
    Failure,
    Death,
    Cancellation,
    Other,
}

pub(super) struct Line<'a> {
    pub(super) kind: Kind,
    /// The line with its prefixes, since a failure starts with its host just as a line of pdsh does.
    pub(super) whole: &'a str,
    text: &'a str,
    /// A comment's `#` is left out, since old versions and pasted text lack it.
    words: Vec<&'a str>,
}

impl<'a> Line<'a> {
    pub(super) fn new(whole: &'a str, text: &'a str) -> Self {
        if let Some(at) = DEBUG_MARKS.iter().find_map(|mark| text.find(mark)) {
            return Self { kind: Kind::Debug(at), whole, text, words: Vec::new() };
        }
        let words: Vec<_> = text.trim_start_matches(['\\', '#']).split_whitespace().collect();
        let has = |marks: &[&str]| marks.iter().any(|mark| text.contains(mark));
        let kind = match words[..] {
            ["nccl-tests" | "rccl-tests", "version", ..] if text.contains('#') => Kind::Version,
            ["Collective", "test", "starting:", ..] => Kind::Collective,
            ["nThread" | "nThreads", ..] => Kind::Settings,
            ["Rank", _, ..] if words.contains(&"device") => Kind::Rank,
            _ if Table::is_heading(&words) => Kind::Heading,
            _ if has(&CANCELLATIONS) => Kind::Cancellation,
            _ if has(&FAILURES) => Kind::Failure,
            _ if has(&DEATHS) => Kind::Death,
            _ => Kind::Other,
        };
        Self { kind, whole, text, words }
    }

    pub(super) fn can_start_a_run(&self) -> bool {
        [Kind::Version, Kind::Collective, Kind::Settings, Kind::Heading].contains(&self.kind)
    }
}

#[derive(Default)]
pub(super) struct Reader {
    pub(super) draft: Draft,
    table: Table,
    has_settings: bool,
    /// The run died before it printed its first line.
    died_at_start: bool,
}

impl Reader {
    pub(super) fn is_blank(&self) -> bool {
        self.draft.run.name.is_none()
            && !self.draft.run.failed
            && !self.died_at_start
            && !self.has_settings
            && !self.table.has_begun()
            && self.draft.ranks.is_empty()
    }

    pub(super) fn is_over(&self) -> bool {
        self.draft.has_ended || self.died_at_start
    }

    /// Takes a line. If that is the next run's, it returns the run before. `has_company` says that an
    /// earlier run has not ended, and may still be printing.
    pub(super) fn take(&mut self, line: &Line, has_company: bool) -> Option<Self> {
        let run = &self.draft.run;
        // What goes wrong after a run has ended well is the next one's, which died before its first line.
        let has_ended_well = self.draft.has_ended && !run.failed && !run.wrong;
        let is_new = match line.kind {
            Kind::Version => true,
            Kind::Collective => !self.is_blank(),
            Kind::Settings => self.has_settings || self.table.has_begun() || self.died_at_start,
            Kind::Heading => !run.rows.is_empty(),
            // Pasted text may have nothing of a run's start but the last of its ranks.
            Kind::Rank => self.draft.has_ended,
            // The launcher goes on to report the deaths that a cancellation causes.
            Kind::Death if run.cancelled => return None,
            Kind::Failure | Kind::Death => has_ended_well,
            // The rows of a table that was pasted without its heading are not those of the run before it.
            Kind::Other => {
                self.draft.has_ended
                    && !has_company
                    && self.draft.first_ranks.len() <= 1
                    && Table::for_row(&line.words).is_some()
            }
            Kind::Debug(_) | Kind::Cancellation => false,
        };
        let before = is_new.then(|| std::mem::take(self));
        match line.kind {
            Kind::Version => {
                if let Some(Ok(code)) = line.text.trim_end().rsplit('=').next().map(str::parse) {
                    self.draft.set_version(code);
                }
            }
            Kind::Collective => self.draft.run.name = line.words.get(3).map(|&name| name.into()),
            Kind::Settings => self.has_settings = true,
            Kind::Heading => self.table = Table::with_heading(&line.words),
            Kind::Rank => self.take_rank(line),
            Kind::Debug(at) => self.take_debug_output(line.text, at),
            Kind::Cancellation => self.draft.run.cancelled = !self.is_blank(),
            Kind::Failure => self.take_failure(line),
            Kind::Death if is_new => self.died_at_start = true,
            Kind::Death => self.draft.run.failed |= !self.is_blank() && !self.is_over(),
            Kind::Other => self.take_other(line),
        }
        before
    }

    /// The program's own failures start with their host, which is all that is known of a run that dies early.
    fn take_failure(&mut self, line: &Line) {
        self.died_at_start |= self.is_blank();
        self.draft.run.failed = true;
        let before = line.whole.split_once(": Test ").map(|(before, _)| before);
        let host =
            before.filter(|before| !before.contains(" pid ")).and_then(|own| own.rsplit([' ', ':']).next());
        let hosts = &mut self.draft.hosts;
        if let Some(Ok(host)) = host.map(str::parse::<NodeName>)
            && self.died_at_start
            && hosts.len() < MOST_RANKS
        {
            let next = hosts.len();
            hosts.entry(host.to_string()).or_insert(next);
        }
    }

    fn take_debug_output(&mut self, text: &str, at: usize) {
        let (before, own) = text.split_at(at);
        if !self.draft.has_ended {
            self.draft.run.used_sockets |= SOCKETS.iter().any(|mark| own.contains(mark));
            if let Some((_, version)) = own.split_once("CCL version ") {
                self.draft.set_version_from(version);
            }
        }
        if self.table.has_begun() {
            self.table.take_debug_output(&mut self.draft, before);
        }
    }

    fn take_rank(&mut self, line: &Line) {
        let after = |mark: &str| line.words.iter().skip_while(|word| **word != mark).nth(1).copied();
        let group = after("Group").and_then(|group| group.parse().ok()).unwrap_or(0);
        let model = line.text.split_once(']').map_or("", |(_, model)| model.trim());
        if let (Some(Ok(rank)), Some(host), Some(_)) =
            (after("Rank").map(str::parse), after("on"), after("device"))
        {
            if (rank, group) == (0, 0) {
                self.draft.add_first_rank(host, after("Pid").unwrap_or_default());
            }
            self.draft.add_rank(rank, group, host, model);
        }
    }

    fn take_other(&mut self, line: &Line) {
        let draft = &mut self.draft;
        match line.words[..] {
            ["NCCL" | "RCCL", "version", ":", version, ..] | ["NCCL" | "RCCL", "version", version, ..] => {
                draft.set_version_from(version)
            }
            ["Out", "of", "bounds", ref rest @ ..] => {
                self.table.end_row(draft);
                draft.run.wrong |= rest.contains(&"FAILED")
                    || rest.iter().any(|count| figure(count).is_some_and(|count| count > 0.0));
                if rest.iter().any(|word| figure(word).is_some()) {
                    (draft.has_ended, draft.footers) = (true, draft.footers + 1);
                }
            }
            // The program's own `NCCL_TESTS_MIN_BW`.
            ["Avg", "bus", .., "FAILED"] => draft.run.failed = true,
            [first, ..] if figure(first).is_some() && !line.text.starts_with('#') => {
                if !self.table.has_begun() {
                    self.table = Table::for_row(&line.words).unwrap_or_default();
                }
                if self.table.has_begun() {
                    self.table.take_figures(draft, &line.words);
                }
            }
            _ => {}
        }
    }
}
