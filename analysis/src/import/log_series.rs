//! Runs of nccl-tests, gathered by series and by their set of nodes, so that repeats take no more memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetramp_formats::nccl_tests::Row;
use fleetramp_model::finding::Code;
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::{NodeName, RunId};
use fleetramp_model::result::{SizeResult, Stage, Step, StepState};
use fleetramp_model::text::{count, shortened};

use super::cycles::Cycles;
use super::log_collective::ROUNDING_BYTES_PER_S;
use crate::scores::size_rung;

/// Under this busbw, the two printed decimals are too few.
const COARSE_UNDER_BYTES_PER_S: f64 = 1e9;

/// This many repeats are enough to tell what is usual among them.
const MOST_IN_A_SAMPLE: usize = 128;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SeriesKey {
    /// This is `None` for a run that failed before it showed which collective it was.
    pub collective: Option<String>,
    /// This gives the ranks on each node and their GPU, as in "8 × NVIDIA H100".
    pub class: String,
    /// This is the GPU as the log names it. A run that was split into groups has none, since no published
    /// figure is of such a run.
    pub model: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct NodeSet {
    pub node_count: usize,
    pub ranks: usize,
    /// This is empty where the log does not list its devices.
    pub nodes: Vec<NodeName>,
}

impl NodeSet {
    /// Returns the nodes as a host list, or else their number.
    pub(super) fn name(&self) -> String {
        if self.nodes.is_empty() {
            count(self.node_count, "node")
        } else {
            shortened(&fold(&self.nodes), 200)
        }
    }
}

/// How the repeats' busbw varies at one message size. Each run counts once, by the mean of its rows of that
/// size, since those may be of different types and operations.
pub(super) struct Spread {
    pub runs: u64,
    /// These are the first runs' figures.
    pub sample: Vec<f64>,
    pub slowest_busbw: f64,
    pub file_of_slowest: Arc<str>,
}

/// All the runs of one series on one set of nodes.
#[derive(Default)]
pub(super) struct Repeats {
    /// This has the mean row at each rung of the ladder of sizes.
    rows: BTreeMap<i64, Row>,
    spreads: BTreeMap<i64, Spread>,
    /// At least one of the runs has all its rows.
    pub is_complete: bool,
    pub failure: Option<Code>,
    /// At least one of the runs had no bandwidth at a large size.
    pub has_collapsed: bool,
    /// These are the cycles of the run in which one fell furthest short.
    pub cycles: Option<Cycles>,
}

pub(super) type Series = BTreeMap<NodeSet, Repeats>;

impl Repeats {
    /// Averages a run's rows into those of the earlier runs. Rows without a size or a bandwidth are left out.
    pub(super) fn add_run(&mut self, file: &str, rows: &[Row], bus_factor: Option<f64>) {
        let mut of_run: BTreeMap<i64, Row> = BTreeMap::new();
        for row in rows.iter().map(|row| with_finer_bandwidths(row, bus_factor)) {
            if row.size_bytes > 0 && row.algbw_bytes_per_s > 0.0 {
                of_run.entry(size_rung(row.size_bytes)).and_modify(|mean| mean.merge(&row)).or_insert(row);
            }
        }
        let file = Arc::<str>::from(file);
        self.cycles = Cycles::least_steady(self.cycles.take().into_iter().chain(Cycles::of_run(&file, rows)));
        for (rung, row) in of_run {
            self.rows.entry(rung).and_modify(|mean| mean.merge(&row)).or_insert(row);
            let busbw = row.busbw_bytes_per_s;
            let spread = self.spreads.entry(rung).or_insert_with(|| Spread {
                runs: 0,
                sample: Vec::with_capacity(1),
                slowest_busbw: busbw,
                file_of_slowest: file.clone(),
            });
            spread.runs += 1;
            if spread.sample.len() < MOST_IN_A_SAMPLE {
                spread.sample.push(busbw);
            }
            if busbw < spread.slowest_busbw {
                (spread.slowest_busbw, spread.file_of_slowest) = (busbw, file.clone());
            }
        }
    }

    pub(super) fn spread_at(&self, size_bytes: u64) -> Option<&Spread> {
        self.spreads.get(&size_rung(size_bytes))
    }

    pub(super) fn largest_size_bytes(&self) -> Option<u64> {
        self.rows.values().last().map(|row| row.size_bytes)
    }

    /// Returns the largest size, with the busbw of the best run at that size.
    pub(super) fn best_at_largest_size(&self) -> Option<(u64, f64)> {
        let size_bytes = self.largest_size_bytes()?;
        Some((size_bytes, self.spread_at(size_bytes)?.sample.iter().copied().reduce(f64::max)?))
    }

    /// Puts the rows into the form of a step. It has no number and no busbw yet, since those depend on the
    /// other trials.
    pub(super) fn as_trial(&self, run_id: &RunId, series: &SeriesKey, set: &NodeSet) -> Step {
        let size = |row: &Row| SizeResult {
            size_bytes: row.size_bytes,
            time_s: row.time_s,
            algbw_bytes_per_s: row.algbw_bytes_per_s,
            busbw_bytes_per_s: row.busbw_bytes_per_s,
        };
        Step {
            ramp_run_id: run_id.clone(),
            simulated: false,
            ramp_step: 0,
            ramp_total: 0,
            stage: if set.node_count > 1 { Stage::Fleet } else { Stage::Node },
            class: format!(
                "{} on {}",
                series.collective.as_deref().unwrap_or("an unnamed collective"),
                series.class
            ),
            state: if self.is_complete { StepState::Measured } else { StepState::Incomplete },
            node_count: set.node_count,
            device_count: set.ranks,
            nodes: fold(&set.nodes),
            compute_flops_per_s: None,
            compute_efficiency_pct: None,
            precisions: Vec::new(),
            collective: series.collective.clone(),
            busbw_bytes_per_s: None,
            collective_efficiency_pct: None,
            predicted_busbw_bytes_per_s: None,
            loss_cause: None,
            link_share_pct: None,
            sizes: self.rows.values().map(size).collect(),
            transports: Vec::new(),
            start_skew_s: None,
            power: None,
        }
    }
}

/// Works a slow row's bandwidths out from its time, which the log prints with more digits. It does so only if
/// they then still round to the printed ones.
fn with_finer_bandwidths(row: &Row, bus_factor: Option<f64>) -> Row {
    let algbw = row.size_bytes as f64 / row.time_s;
    match bus_factor.map(|factor| algbw * factor) {
        Some(busbw)
            if row.busbw_bytes_per_s < COARSE_UNDER_BYTES_PER_S
                && (busbw - row.busbw_bytes_per_s).abs() <= ROUNDING_BYTES_PER_S =>
        {
            Row { algbw_bytes_per_s: algbw, busbw_bytes_per_s: busbw, ..*row }
        }
        Some(_) | None => *row,
    }
}
