//! The findings and the nodes' statuses that follow from imported logs.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::environment::{self, Env};
use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::RunResult;
use fleetramp_model::scorecard::NodeResult;
use fleetramp_model::text::{count, shortened};

use super::blame::{self, SetResult, is_blamed};
use super::log_series::{Repeats, Series, SeriesKey};
use super::series::{ScoredSeries, Source, cut_to_a_shared_size};
use super::{cycles, dips, gaps, outliers, published};
use crate::judge::Judge;

const MOST_FILES_NAMED: usize = 3;

pub(super) fn name_files(files: &BTreeSet<String>) -> String {
    let mut names = files.iter().take(MOST_FILES_NAMED).cloned().collect::<Vec<_>>().join(", ");
    if files.len() > MOST_FILES_NAMED {
        names += &format!(" and {}", count(files.len() - MOST_FILES_NAMED, "more file"));
    }
    names
}

/// These runs went wrong in one way, or have one thing to be said of them.
#[derive(Default)]
pub(super) struct FaultyRuns {
    files: BTreeSet<String>,
    nodes: BTreeSet<NodeName>,
}

impl FaultyRuns {
    pub(super) fn add(&mut self, file: &str, nodes: &[NodeName]) {
        self.files.insert(file.into());
        self.nodes.extend(nodes.iter().cloned());
    }

    /// Writes one finding for them all. Wrong data and failed runs are failures, and a log that gives no figure
    /// or no last line is inconclusive.
    pub(super) fn finding(&self, code: Code) -> Finding {
        let files = name_files(&self.files);
        let place = if self.nodes.is_empty() {
            String::new()
        } else {
            format!(" on {}", shortened(&fold(&self.nodes), 200))
        };
        let (status, message) = if code == Code::WrongResult {
            (Status::Fail, format!("Data was wrong{place}, in {files}."))
        } else if code == Code::TrafficFailed {
            (Status::Fail, format!("A run failed{place}, in {files}."))
        } else if code == Code::NothingExchanged {
            (
                Status::Inconclusive,
                format!("A run{place} exchanged next to nothing, at 0.00 GB/s, in {files}."),
            )
        } else if code == Code::RanAlone {
            let cause = "so each ran alone, and their rows are mixed. Build nccl-tests with MPI=1, and launch it \
                         with that MPI's plugin, as in srun --mpi=pmix.";
            (Status::Inconclusive, format!("Several processes{place} each had a rank 0, in {files}, {cause}"))
        } else if code == Code::LogUnread {
            (Status::Inconclusive, format!("There is nothing in {files}. Its job may never have started."))
        } else if code == Code::LogAbridged {
            let source = "The size of the run is that of its last rank, or of --layout.";
            (Status::Pass, format!("The list of devices leaves ranks out, in {files}. {source}"))
        } else if code == Code::NcclSockets {
            let advice =
                "If the nodes have RDMA ports, check libibverbs, NCCL's network plugin and NCCL_IB_DISABLE.";
            (Status::Warn, format!("NCCL used TCP sockets as its network{place}, in {files}. {advice}"))
        } else {
            let advice = "Its whole rows are kept; it may have hung, or been stopped.";
            (Status::Inconclusive, format!("The log of a run{place} is incomplete, in {files}. {advice}"))
        };
        Finding::new(status, code, &message, self.nodes.iter().cloned().collect())
    }
}

/// Adds what one series says against nodes to the result, and returns its scored steps. It also adds the
/// nodes that have a figure to `measured`.
pub(super) fn judge_series<'a>(
    result: &mut RunResult,
    key: &SeriesKey,
    series: &'a Series,
    measured: &mut BTreeSet<&'a NodeName>,
) -> ScoredSeries {
    let mut trials: Vec<_> =
        series.iter().map(|(set, repeats)| repeats.as_trial(&result.ramp_run_id, key, set)).collect();

    // Sets of equally many nodes are compared at the largest size that they share, which may be above the
    // whole series'.
    let mut among_equals = trials.clone();
    let mut can_compare_sets = true;
    for equals in among_equals.chunk_by_mut(|a, b| a.node_count == b.node_count) {
        can_compare_sets &= cut_to_a_shared_size(equals);
    }
    let mut sets = Vec::new();
    for ((set, repeats), trial) in series.iter().zip(&among_equals) {
        sets.push(SetResult { nodes: &set.nodes, busbw: trial.busbw_bytes_per_s, failure: repeats.failure });
        if trial.busbw_bytes_per_s.is_some() {
            measured.extend(&set.nodes);
        }
    }
    published::judge_single_nodes(result, key, series);
    if can_compare_sets {
        blame::judge_sets(result, &trials[0].class, &sets);
    }

    outliers::warn_of_slow_repeats(result, series, &among_equals);
    cycles::warn_of_slow_cycles(result, series, &trials[0].class);
    dips::warn_of_slow_sizes(result, series, &trials);

    let has_shared_size = cut_to_a_shared_size(&mut trials);
    let largest_sizes: Vec<_> = series.values().map(Repeats::largest_size_bytes).collect();
    result.findings.extend(gaps::scored_at_a_small_size(&trials, &largest_sizes));

    let slowest_of_last_step = outliers::slowest_of_last_step(series, &trials);
    let mut scored = ScoredSeries::new(Judge::of(&result.plan), trials, has_shared_size, Source::Logs);
    scored.slowest_of_last_step = slowest_of_last_step;
    scored
}

/// Gives each node the worst status of the findings that name it. A node is inconclusive at best if it has no
/// figure, or if it was in a run that failed, collapsed or was cut short and that no culprit explains.
pub(super) fn node_results<'a>(
    result: &RunResult,
    all_series: impl Iterator<Item = &'a Series>,
    envs: &BTreeMap<NodeName, Env>,
    measured: &BTreeSet<&NodeName>,
) -> Vec<NodeResult> {
    let mut statuses: BTreeMap<&NodeName, Status> =
        measured.iter().map(|&node| (node, Status::Pass)).collect();
    for (set, repeats) in all_series.flatten() {
        let went_wrong = repeats.failure.is_some() || repeats.has_collapsed || !repeats.is_complete;
        if went_wrong && !set.nodes.iter().any(|node| is_blamed(result, node)) {
            statuses.extend(set.nodes.iter().map(|node| (node, Status::Inconclusive)));
        }
    }
    for finding in &result.findings {
        for node in &finding.nodes {
            let status = statuses.entry(node).or_insert(Status::Inconclusive);
            *status = finding.status.max(*status);
        }
    }
    let entry = |(name, env): (&NodeName, &Env)| NodeResult {
        env_hash: Some(environment::hash(env)),
        ..NodeResult::new(name.clone(), statuses.get(name).copied().unwrap_or(Status::Inconclusive))
    };
    envs.iter().map(entry).collect()
}
