//! Collecting logs of nccl-tests, one run at a time, and making one result of them.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_formats::nccl_tests::Run;
use fleetramp_model::environment::{self, Env, UNKNOWN};
use fleetramp_model::finding::Code;
use fleetramp_model::name::NodeName;
use fleetramp_model::plan::{Only, Plan};
use fleetramp_model::result::{RunKind, RunResult};
use fleetramp_model::text::{one_line, shortened};
use fleetramp_model::workload::{Algorithm, Backend, Collective};

use super::doubts::{Doubts, has_collapsed};
use super::log_collective::{Unplaced, the_only};
use super::log_result::{self, FaultyRuns};
use super::log_series::{NodeSet, Series, SeriesKey};
use super::log_size::{self, Placed};
use super::{gaps, scoring};
use crate::run::RunInfo;

/// Text from a log is cut off at this length.
const MOST_CHARACTERS: usize = 80;

#[derive(Default)]
pub struct Logs {
    /// The user gave this, for logs that do not name their collective.
    collective: Option<Collective>,
    /// The user gave this number of nodes and of ranks on each, for logs without a list of devices.
    layout: Option<(usize, usize)>,
    series: BTreeMap<SeriesKey, Series>,
    faulty_runs: BTreeMap<Code, FaultyRuns>,
    doubts: Doubts,
    /// These nodes were in runs that printed at once, of which one failed.
    in_mixed_failures: BTreeSet<NodeName>,
    envs: BTreeMap<NodeName, Env>,
    /// For each model of GPU, this has the most ranks that each node ran.
    most_ranks: BTreeMap<Option<String>, BTreeMap<NodeName, usize>>,
    files: BTreeSet<String>,
}

impl Logs {
    pub fn new(collective: Option<Collective>, layout: Option<(usize, usize)>) -> Self {
        Self { collective, layout, ..Self::default() }
    }

    /// Adds one run to its series. A run with figures is refused if its size or its collective cannot be
    /// told, but a run that failed is never refused, so that no failure gets lost.
    pub fn add(&mut self, file: &str, run: &Run) -> Result<(), Unplaced> {
        let mut nodes = run.hosts.iter().map(|host| host.parse()).collect::<Result<Vec<NodeName>, _>>()?;
        nodes.sort();
        let failure =
            if run.wrong { Some(Code::WrongResult) } else { run.failed.then_some(Code::TrafficFailed) };
        let is_cut_short = run.incomplete || run.rows.is_empty();
        let shortcoming =
            if run.interleaved { Some(Code::RanAlone) } else { is_cut_short.then_some(Code::LogIncomplete) };
        self.files.insert(file.into());
        if let Some(code) = failure.or(shortcoming) {
            self.faulty_runs.entry(code).or_default().add(file, &nodes);
        }
        if run.interleaved {
            self.record_envs(&nodes, run);
            self.in_mixed_failures.extend(nodes.into_iter().filter(|_| failure.is_some()));
            return Ok(());
        }
        let has_figures = failure.is_none() && !run.rows.is_empty();
        let has_collapsed = has_figures && has_collapsed(run);
        if has_collapsed {
            self.faulty_runs.entry(Code::NothingExchanged).or_default().add(file, &nodes);
        }
        self.doubts.add(file, run, &nodes, has_figures && !has_collapsed);

        let placed = log_size::place(run, file, &nodes, self.layout, self.collective);
        let Placed { set, collective } = match placed {
            Err(why) | Ok(Placed { collective: Err(why), .. }) if has_figures => return Err(why),
            Err(_) => return Ok(()),
            Ok(placed) => placed,
        };
        let collective = collective.ok();
        let is_abridged = run.abridged || run.ranks.is_some_and(|listed| listed < set.ranks);
        let used_sockets = run.used_sockets && set.node_count > 1;
        for (code, applies) in [(Code::LogAbridged, is_abridged), (Code::NcclSockets, used_sockets)] {
            if applies && has_figures {
                self.faulty_runs.entry(code).or_default().add(file, &set.nodes);
            }
        }
        let bus_factor = collective
            .as_ref()
            .and_then(|name| name.parse::<Collective>().ok())
            .map(|known| known.bus_factor(set.ranks));
        self.record_nodes(&set, run);
        let model = run.gpu_model.as_deref().filter(|_| run.groups <= 1);
        let model = model.map(|model| shortened(&one_line(model), MOST_CHARACTERS));
        let key = SeriesKey { collective, class: class_name(&set, run), model };
        let repeats = self.series.entry(key).or_default().entry(set).or_default();
        repeats.failure = repeats.failure.or(failure);
        if has_figures {
            repeats.is_complete |= !is_cut_short;
            repeats.has_collapsed |= has_collapsed;
            repeats.add_run(file, &run.rows, bus_factor);
        }
        Ok(())
    }

    /// Notes a file that is empty, as is that of a job which never started. The import is then inconclusive.
    pub fn add_empty(&mut self, file: &str) {
        self.faulty_runs.entry(Code::LogUnread).or_default().add(file, &[]);
    }

    /// Records each node's number of ranks and its environment.
    fn record_nodes(&mut self, set: &NodeSet, run: &Run) {
        for node in &set.nodes {
            let most =
                self.most_ranks.entry(run.gpu_model.clone()).or_default().entry(node.clone()).or_default();
            *most = set.ranks.div_ceil(set.node_count).max(*most);
        }
        self.record_envs(&set.nodes, run);
    }

    /// Records the little that a log tells of its nodes' environment. The driver is marked unknown, so that no
    /// two imports are ever taken to be from the same environment.
    fn record_envs(&mut self, nodes: &[NodeName], run: &Run) {
        for node in nodes {
            let env =
                self.envs.entry(node.clone()).or_insert_with(|| [("driver".into(), UNKNOWN.into())].into());
            for (key, value) in [("gpu.model", &run.gpu_model), ("nccl", &run.nccl_version)] {
                // Where logs disagree the greatest value is kept, so that the order of the files makes no
                // difference.
                if let Some(value) =
                    value.as_deref().map(|value| shortened(&one_line(value), MOST_CHARACTERS))
                    && env.get(key).is_none_or(|known| *known < value)
                {
                    env.insert(key.into(), value);
                }
            }
        }
    }

    /// Moves each run that failed before it showed its collective into the series of its class, if the class
    /// has only one.
    fn place_unnamed_failures(&mut self) {
        let unnamed: Vec<_> = self.series.keys().filter(|key| key.collective.is_none()).cloned().collect();
        for key in unnamed {
            let others = self.series.keys().filter(|other| other.class == key.class && **other != key);
            let Some(only) = the_only(others).cloned() else { continue };
            for (set, repeats) in self.series.remove(&key).unwrap_or_default() {
                let known = self.series.entry(only.clone()).or_default().entry(set).or_default();
                known.failure = known.failure.or(repeats.failure);
            }
        }
    }

    /// Scores and judges all the runs as one ramp. Only the limits, thresholds, figures and policy of `plan` are used.
    pub fn conclude(mut self, info: &RunInfo, plan: Plan) -> RunResult {
        self.place_unnamed_failures();
        let first_collective = self.series.keys().find_map(|key| key.collective.as_ref()?.parse().ok());
        let plan = Plan {
            nodes: self.envs.keys().cloned().collect(),
            only: Some(Only::Collective),
            collective: first_collective.unwrap_or(plan.collective),
            algorithm: Algorithm::Library,
            ..plan
        };
        let mut result = RunResult::new(RunKind::Ramp, info.id.clone(), info.run_at_utc.clone(), plan);
        let mut measured = BTreeSet::new();
        let scored = self
            .series
            .iter()
            .map(|(key, series)| log_result::judge_series(&mut result, key, series, &mut measured))
            .collect();
        scoring::add_series(&mut result, scored);
        result.findings.extend(self.most_ranks.values().filter_map(gaps::nodes_with_fewer_gpus));
        let doubts = self.doubts.findings(&measured);
        let mut in_doubt = std::mem::take(&mut self.in_mixed_failures);
        in_doubt.extend(doubts.iter().flat_map(|finding| finding.nodes.clone()));
        result.findings.extend(doubts);
        // A failed run names all its nodes without blaming any, so their statuses are settled before its
        // finding is added.
        result.nodes = log_result::node_results(&result, self.series.values(), &self.envs, &measured);
        result.findings.extend(self.faulty_runs.iter().map(|(&code, runs)| runs.finding(code)));

        result.coverage.requested = self.envs.len();
        result.coverage.tested = measured.len();
        result.environments = environment::groups(&self.envs);
        result.backend = Some(Backend::Nccl);
        result.imported = self.files.iter().cloned().collect();
        scoring::finish(&mut result, &in_doubt);
        result
    }
}

/// Describes what each node of the run had, as in "8 × NVIDIA H100". A run that was split into groups is a
/// class of its own.
fn class_name(set: &NodeSet, run: &Run) -> String {
    let model = shortened(&one_line(run.gpu_model.as_deref().unwrap_or("GPU")), MOST_CHARACTERS);
    let groups = if run.groups > 1 { format!(", in {} groups", run.groups) } else { String::new() };
    format!("{} × {model}{groups}", set.ranks.div_ceil(set.node_count))
}
