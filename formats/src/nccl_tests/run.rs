//! Both readers build their runs from these types.

use std::collections::BTreeMap;

use serde::Serialize;

/// Endless cycles (`-N 0`) repeat their sizes. Past this many rows, a run's repeats are merged.
pub(super) const MOST_ROWS: usize = 1 << 16;
pub(super) const MOST_RANKS: usize = 1 << 20;

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Run {
    /// This is the program, such as `all_reduce_perf`, where the log names it.
    pub name: Option<String>,
    /// This and `node_count` are absent from a log without its list of devices.
    pub ranks: Option<usize>,
    pub node_count: Option<usize>,
    pub hosts: Vec<String>,
    pub gpu_model: Option<String>,
    pub nccl_version: Option<String>,
    /// There is more than one where `NCCL_TESTS_SPLIT` ran several collectives side by side.
    pub groups: usize,
    pub failed: bool,
    /// The run failed because data was wrong.
    pub wrong: bool,
    /// The log ends before the run does.
    pub incomplete: bool,
    /// The run has rows, and none of their data was checked, as under `-c 0`.
    pub unvalidated: bool,
    /// The batch system ended the job during this run, or before the next one printed anything.
    pub cancelled: bool,
    pub rows: Vec<Row>,
}

/// A row has the out-of-place figures.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Row {
    pub size_bytes: u64,
    pub time_s: f64,
    pub algbw_bytes_per_s: f64,
    pub busbw_bytes_per_s: f64,
    /// This row is the mean of this many of the log's rows.
    #[serde(skip)]
    pub repeats: u64,
}

impl Row {
    /// Converts from the log's own units.
    pub(super) fn new(size_bytes: u64, [time_us, algbw, busbw]: [f64; 3]) -> Self {
        Self {
            size_bytes,
            time_s: time_us / 1e6,
            algbw_bytes_per_s: algbw * 1e9,
            busbw_bytes_per_s: busbw * 1e9,
            repeats: 1,
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.repeats += other.repeats;
        let weight = other.repeats as f64 / self.repeats as f64;
        self.time_s += (other.time_s - self.time_s) * weight;
        self.algbw_bytes_per_s += (other.algbw_bytes_per_s - self.algbw_bytes_per_s) * weight;
        self.busbw_bytes_per_s += (other.busbw_bytes_per_s - self.busbw_bytes_per_s) * weight;
    }
}

/// A draft is a run as far as it has been read.
#[derive(Default)]
pub(super) struct Draft {
    pub(super) run: Run,
    /// Each rank maps to its host's place in `hosts`.
    pub(super) ranks: BTreeMap<usize, usize>,
    pub(super) hosts: BTreeMap<String, usize>,
    pub(super) has_ended: bool,
    /// A row has a count of wrong values. Without validation it has `N/A`, and the footer still says `0 OK`.
    pub(super) has_checked_data: bool,
}

impl Draft {
    pub(super) fn add_rank(&mut self, rank: usize, group: usize, host: &str, model: &str) {
        if rank < MOST_RANKS && host.len() <= 255 && !self.ranks.contains_key(&rank) {
            let next = self.hosts.len();
            self.ranks.insert(rank, *self.hosts.entry(host.into()).or_insert(next));
            self.run.groups = self.run.groups.max(group.saturating_add(1));
            self.run.gpu_model = self.run.gpu_model.take().or((!model.is_empty()).then(|| model.into()));
        }
    }

    pub(super) fn add_row(&mut self, row: Row) {
        let rows = &mut self.run.rows;
        if rows.len() == MOST_ROWS {
            rows.sort_by_key(|row| row.size_bytes);
            rows.dedup_by(|later, first| {
                let is_a_repeat = later.size_bytes == first.size_bytes;
                if is_a_repeat {
                    first.merge(later);
                }
                is_a_repeat
            });
            // It is the largest sizes that are scored.
            rows.drain(..rows.len().saturating_sub(MOST_ROWS / 2));
        }
        rows.push(row);
    }

    /// NCCL's number for 2.21.5 is 22105, and for 2.8.4 it was 2804.
    pub(super) fn set_version(&mut self, code: u32) {
        let (major, rest) =
            if code < 10_000 { (code / 1000, code % 1000) } else { (code / 10_000, code % 10_000) };
        self.run.nccl_version = Some(format!("{major}.{}.{}", rest / 100, rest % 100));
    }

    pub(super) fn into_run(self, ranks_per_entry: usize) -> Run {
        let known = |count: usize| Some(count).filter(|&count| count > 0);
        let mut hosts: Vec<_> = self.hosts.into_iter().collect();
        hosts.sort_by_key(|(_, place)| *place);
        Run {
            ranks: known(self.ranks.len() * ranks_per_entry),
            node_count: if self.ranks.is_empty() { None } else { known(hosts.len()) },
            hosts: hosts.into_iter().map(|(host, _)| host).collect(),
            groups: self.run.groups.max(1),
            failed: self.run.failed || self.run.wrong,
            incomplete: !self.has_ended,
            unvalidated: !self.has_checked_data && !self.run.rows.is_empty(),
            ..self.run
        }
    }
}
