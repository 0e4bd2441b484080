//! All the readers build their runs from these types.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

/// Endless cycles (`-N 0`) repeat their sizes. Past this many rows, a run's repeats are merged.
pub(super) const MOST_ROWS: usize = 1 << 16;
pub(super) const MOST_RANKS: usize = 1 << 20;
/// This is more than every type with every operation.
const MOST_VARIANTS: usize = 1024;

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Run {
    /// This is the program, such as `all_reduce_perf`, where the log names it.
    pub name: Option<String>,
    /// This and `node_count` are absent from a log without its list of devices. An abridged list may show the
    /// ranks and not the nodes.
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
    /// Some ranks were cut out of the list of devices, so `ranks` goes by the last one.
    pub abridged: bool,
    /// Several runs, each with its own rank 0, printed at once. Their rows cannot be told apart, and are left out.
    pub interleaved: bool,
    /// NCCL's debug output says that its network was TCP sockets.
    pub used_sockets: bool,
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
    /// Rows of one run have the same number if they have the same type, operation and root.
    #[serde(skip)]
    pub variant: usize,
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
            variant: 0,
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
    /// These are the host and the process of each rank 0, of which one run has one.
    pub(super) first_ranks: BTreeSet<(String, String)>,
    pub(super) has_ended: bool,
    pub(super) footers: usize,
    variants: BTreeMap<String, usize>,
    /// A row has a count of wrong values. Without validation it has `N/A`, and the footer still says `0 OK`.
    pub(super) has_checked_data: bool,
}

impl Draft {
    pub(super) fn add_rank(&mut self, rank: usize, group: usize, host: &str, model: &str) {
        if rank < MOST_RANKS && host.len() <= 255 && self.hosts.len() < MOST_RANKS {
            let next = self.hosts.len();
            let place = *self.hosts.entry(host.into()).or_insert(next);
            self.ranks.entry(rank).or_insert(place);
            self.run.groups = self.run.groups.max(group.saturating_add(1));
            self.run.gpu_model = self.run.gpu_model.take().or((!model.is_empty()).then(|| model.into()));
        }
    }

    pub(super) fn add_first_rank(&mut self, host: &str, process: &str) {
        if self.first_ranks.len() < MOST_RANKS && host.len() + process.len() <= 300 {
            self.first_ranks.insert((host.into(), process.into()));
        }
    }

    /// `variant` has the row's type, operation and root.
    pub(super) fn add_row(&mut self, mut row: Row, variant: &str) {
        let next = self.variants.len();
        row.variant = self.variants.get(variant).copied().unwrap_or(next);
        if row.variant == next && next < MOST_VARIANTS {
            self.variants.insert(variant.into(), next);
        }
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

    /// Takes the version from text such as `2.21.5+cuda12.4` or `2.25.1-HEAD:0a1b2c3`.
    pub(super) fn set_version_from(&mut self, text: &str) {
        let number =
            text.trim_start_matches([':', ' ']).split(|c: char| !c.is_ascii_digit() && c != '.').next();
        if let Some(number) = number.filter(|number| number.contains('.')) {
            self.run.nccl_version = Some(number.into());
        }
    }

    /// Says whether a host may be among the ranks that the list leaves out. It cannot be, if the ranks fill one
    /// host after another, and each gap is between two ranks of one host.
    fn may_hide_a_host(&self) -> bool {
        let neighbours = || self.ranks.iter().zip(self.ranks.iter().skip(1));
        let changes = || neighbours().filter(|((_, host), (_, next))| host != next);
        !self.ranks.contains_key(&0)
            || changes().count() + 1 != self.hosts.len()
            || changes().any(|((rank, _), (next, _))| *next - *rank > 1)
    }

    /// A list that has only the first rank of each process comes with `ranks_per_entry`.
    pub(super) fn into_run(self, ranks_per_entry: Option<usize>) -> Run {
        let known = |count: usize| Some(count).filter(|&count| count > 0);
        let up_to_the_last = self.ranks.last_key_value().map_or(0, |(last, _)| last + 1);
        let abridged = ranks_per_entry.is_none() && self.ranks.len() < up_to_the_last;
        let may_lack_hosts = self.ranks.is_empty() || (abridged && self.may_hide_a_host());
        let mut hosts: Vec<_> = self.hosts.into_iter().collect();
        hosts.sort_by_key(|(_, place)| *place);
        Run {
            ranks: known(ranks_per_entry.map_or(up_to_the_last, |each| self.ranks.len() * each)),
            node_count: known(hosts.len()).filter(|_| !may_lack_hosts),
            abridged,
            hosts: hosts.into_iter().map(|(host, _)| host).collect(),
            groups: self.run.groups.max(1),
            failed: self.run.failed || self.run.wrong,
            incomplete: !self.has_ended,
            unvalidated: !self.has_checked_data && !self.run.rows.is_empty(),
            ..self.run
        }
    }
}
