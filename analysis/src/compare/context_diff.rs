//! What differs between two runs other than their figures: the workload, the rest of the plan, and the nodes'
//! environments.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::comparison::EnvironmentChange;
use fleetramp_model::environment::{Difference, Env, differences, unknown_keys};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{RunKind, RunResult};
use fleetramp_model::sweep::SweepPlan;
use fleetramp_model::units::{show_duration, show_size};

use crate::history::{environments, scored_size};

/// Message sizes are rounded to the number of ranks, so they are compared only in whole multiples of this.
const SIZE_GRAIN_BYTES: u64 = 4096;

/// Makes a map of those fields that have a value.
fn fields<const N: usize>(all: [(&str, Option<String>); N]) -> Env {
    all.into_iter()
        .filter_map(|(key, value)| Some((key.to_owned(), value.filter(|value| !value.is_empty())?)))
        .collect()
}

/// Joins the distinct items in sorted order, so that the order in which the user gave them makes no
/// difference.
fn sorted_list<T: ToString>(items: impl IntoIterator<Item = T>) -> Option<String> {
    let distinct: BTreeSet<_> = items.into_iter().map(|item| item.to_string()).collect();
    Some(Vec::from_iter(distinct).join(","))
}

/// Describes all that has to be the same in two runs for their figures to be comparable.
fn workload(run: &RunResult) -> Env {
    let plan = &run.plan;
    let source = match (run.is_of_logs(), run.simulated) {
        (true, _) => "nccl-tests",
        (false, true) => "simulated",
        (false, false) => "measured",
    };
    // The plan of imported logs does not say what they ran.
    let has_collective = plan.runs_collectives() && !run.is_of_logs();
    let size = if has_collective { scored_size(run) } else { None };
    let pattern = |sweep: &SweepPlan| {
        sweep.script.as_ref().map_or(sweep.load_name(), |script| format!("script {}", script.name))
    };
    fields([
        ("kind", Some(plan.locate.map_or(run.kind.to_string(), |way| format!("{way} locate")))),
        ("figures", Some(source.into())),
        ("profile", Some(plan.profile.to_string())),
        ("window", Some(show_duration(plan.phases.steady))),
        ("only", plan.only.map(|only| only.to_string())),
        ("workloads", sorted_list(plan.workloads.iter().flatten())),
        ("precisions", sorted_list(plan.precisions.iter().chain(plan.limits.min_flops_per_s.keys()))),
        ("training", plan.training.filter(|own| *own != Default::default()).map(|own| own.to_string())),
        ("script", plan.script.as_ref().map(|own| own.script.name.clone())),
        ("backend", run.backend.map(|backend| backend.to_string())),
        ("collective", has_collective.then(|| plan.collective.to_string())),
        ("algorithm", has_collective.then(|| plan.algorithm.to_string())),
        ("size", size.map(|size| show_size(size.next_multiple_of(SIZE_GRAIN_BYTES)))),
        ("pattern", plan.sweep.as_ref().map(pattern)),
        (
            "objective",
            run.sweep
                .as_ref()
                .map(|sweep| format!("{} {}", sweep.goal, sweep.objective.as_deref().unwrap_or("none"))),
        ),
        ("node count", run.sweep.as_ref().map(|sweep| sweep.ranking.node_count.to_string())),
    ])
}

/// Returns the differences that make the figures of two runs incomparable.
pub(crate) fn workload_differences(before: &RunResult, after: &RunResult) -> Vec<Difference> {
    let mut found = differences(&workload(before), &workload(after));
    // A run whose nodes were all out before any collective has no size, and no figure that needs one.
    found.retain(|change| {
        change.key != "size"
            || before.kind == RunKind::Locate
            || (change.before.is_some() && change.after.is_some())
    });
    if before.kind == RunKind::Locate && before.plan.size_bytes.is_none() && found.is_empty() {
        found = default_size_differences(before, after);
    }
    found
}

/// Returns the differences between the sizes that two searches chose. One of 0.1.0 does not record its size,
/// which grows with the fleet, so it has to be of about as many nodes as the other.
fn default_size_differences(before: &RunResult, after: &RunResult) -> Vec<Difference> {
    let difference = |key: &str, [before, after]: [String; 2]| {
        (before != after).then(|| Difference { key: key.into(), before: Some(before), after: Some(after) })
    };
    if before.sizes_bytes.is_empty() || after.sizes_bytes.is_empty() {
        let node_counts = [before, after].map(|run| run.plan.nodes.len().next_power_of_two().to_string());
        return Vec::from_iter(difference("default size for nodes", node_counts));
    }
    let of_class =
        |(class, &old)| difference("size", [old, *after.sizes_bytes.get::<String>(class)?].map(show_size));
    before.sizes_bytes.iter().filter_map(of_class).collect()
}

/// Returns the run's `--set` values, under keys that name the flag.
pub(crate) fn settings(run: &RunResult) -> Env {
    run.plan.settings.iter().map(|(knob, value)| (format!("--set {knob}"), value.clone())).collect()
}

/// Returns the differences between the plans that may explain a change, but still leave the figures
/// comparable.
pub(super) fn plan_changes(before: &RunResult, after: &RunResult) -> Vec<Difference> {
    differences(&rest_of_plan(before), &rest_of_plan(after))
}

fn rest_of_plan(run: &RunResult) -> Env {
    let plan = &run.plan;
    let mut all = fields([
        ("fleetramp", Some(run.fleetramp_version.clone())),
        ("--nodes", Some(fold(&plan.nodes))),
        (
            "--node-counts",
            Some(plan.node_counts.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")),
        ),
        ("--interface", sorted_list(&plan.interfaces)),
        ("--hca", sorted_list(&plan.hcas)),
        ("--max-parallel", plan.max_parallel.map(|most| most.to_string())),
        ("--keep-failed", plan.keep_failed.then(|| "yes".into())),
        ("--allow-busy", plan.allow_busy.then(|| "yes".into())),
        ("--require", plan.require.as_ref().map(ToString::to_string)),
        ("--expect", plan.expect.as_ref().map(ToString::to_string)),
        ("--baseline", plan.baseline.as_ref().map(|baseline| baseline.ramp_run_id.to_string())),
        ("--soak", (!plan.phases.soak.is_zero()).then(|| show_duration(plan.phases.soak))),
        ("transports", sorted_list(run.steps.iter().flat_map(|step| &step.transports))),
    ]);
    let axes = plan.sweep.iter().flat_map(|sweep| &sweep.axes);
    all.extend(axes.map(|axis| (format!("--vary {}", axis.knob), axis.values.join("|"))));
    all.extend(settings(run));
    all
}

/// How the nodes' environments changed between two runs.
pub(super) struct EnvironmentDiff {
    /// Nodes with the same differences share an entry, and the entry with the most nodes comes first.
    pub changes: Vec<EnvironmentChange>,
    /// This is `None` if nothing is seen to have changed but something could not be read.
    pub is_same: Option<bool>,
    /// This names what could not be read.
    pub note: Option<String>,
}

impl EnvironmentDiff {
    pub(super) fn of(before: &RunResult, after: &RunResult) -> Self {
        let transitions = transitions(before, after);
        let unknown: BTreeSet<_> =
            transitions.keys().flat_map(|(then, now)| unknown_keys(then).chain(unknown_keys(now))).collect();
        let is_all_known = unknown.is_empty() && !transitions.is_empty();
        let note = (!unknown.is_empty()).then(|| {
            format!("It is not known whether these changed: {}.", Vec::from_iter(unknown).join(", "))
        });

        let mut by_differences: BTreeMap<Vec<Difference>, Vec<NodeName>> = BTreeMap::new();
        for ((then, now), nodes) in transitions {
            if then != now {
                by_differences.entry(differences(then, now)).or_default().extend(nodes);
            }
        }
        let mut groups = Vec::from_iter(by_differences);
        groups.sort_by_key(|(_, nodes)| Reverse(nodes.len()));
        let is_same = if groups.is_empty() { is_all_known.then_some(true) } else { Some(false) };
        let changes = groups
            .into_iter()
            .map(|(differences, nodes)| EnvironmentChange { nodes: fold(&nodes), differences })
            .collect();
        Self { changes, is_same, note }
    }
}

/// Groups the later run's nodes by their environments before and after. A node that the earlier run lacks
/// counts as unchanged if any node had its environment then, and is otherwise compared with the most common
/// one.
fn transitions<'a>(
    before: &'a RunResult,
    after: &'a RunResult,
) -> BTreeMap<(&'a Env, &'a Env), Vec<NodeName>> {
    let old = environments(before);
    let earlier_envs = || before.environments.iter().map(|group| &group.env);
    let mut transitions: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (node, now) in environments(after) {
        let then = old
            .get(&node)
            .copied()
            .or_else(|| earlier_envs().find(|env| *env == now))
            .or_else(|| earlier_envs().next());
        if let Some(then) = then {
            transitions.entry((then, now)).or_default().push(node);
        }
    }
    transitions
}
