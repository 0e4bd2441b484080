//! Merging what separate runs found. Whatever any run found stands, and a node or a device has the worst of
//! its results.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::environment::{self, Env, differences, listed};
use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::hostlist::{expand, fold};
use fleetramp_model::name::NodeName;
use fleetramp_model::power::RunPower;
use fleetramp_model::result::{Culprit, RunResult};
use fleetramp_model::scorecard::NodeResult;

use crate::history::environments;

/// Merges everything but the steps into the result.
pub(super) fn all(result: &mut RunResult, named_runs: &[(String, RunResult)]) {
    for (name, run) in named_runs {
        add_findings(result, run);
        add_culprits(&mut result.culprits, &run.culprits);
        add_culprits(&mut result.unresolved, &run.unresolved);
        result.pairs.extend(run.pairs.iter().cloned());
        result.soaks.extend(run.soaks.iter().cloned());
        result.imported.push(name.clone());
        result.rounds += run.rounds;
        result.complete &= run.complete;
    }
    let runs: Vec<_> = named_runs.iter().map(|(_, run)| run).collect();
    merge_environments(result, &runs);
    let nodes = worst_of_each(runs.iter().flat_map(|run| &run.nodes), |node| (&node.name, node.status));
    result.nodes = nodes.map(|node| NodeResult { ramp_step: None, ..node.clone() }).collect();
    let devices = worst_of_each(runs.iter().flat_map(|run| &run.devices), |device| {
        ((&device.node, device.index), device.status)
    });
    result.devices = devices.cloned().collect();
    result.power = runs.iter().filter_map(|run| run.power.clone()).reduce(add_power);

    let skipped: BTreeMap<_, _> =
        runs.iter().flat_map(|run| &run.coverage.skipped).map(|node| (&node.name, node)).collect();
    result.coverage.skipped = skipped.into_values().cloned().collect();
    result.coverage.requested = result.plan.nodes.len();
    result.coverage.tested = result.plan.nodes.len().saturating_sub(result.coverage.skipped.len());
}

/// Returns the nodes that some run had and did not list as healthy.
pub(super) fn nodes_not_vouched_for(runs: &[(String, RunResult)]) -> BTreeSet<NodeName> {
    let mut nodes = BTreeSet::new();
    for (_, run) in runs {
        let healthy: BTreeSet<_> = expand(&run.healthy_nodes).unwrap_or_default().into_iter().collect();
        nodes.extend(run.nodes.iter().map(|node| node.name.clone()).filter(|name| !healthy.contains(name)));
    }
    nodes
}

/// Adds the run's findings that the result does not have yet. Its loss of scaling is left out unless it names
/// nodes, since the joined steps have been scored afresh.
fn add_findings(result: &mut RunResult, run: &RunResult) {
    let is_rescored = |finding: &Finding| finding.code == Code::ScalingLoss && finding.nodes.is_empty();
    let new: Vec<_> = run
        .findings
        .iter()
        .filter(|finding| !is_rescored(finding) && !result.findings.contains(finding))
        .cloned()
        .collect();
    result.findings.extend(new);
}

/// Adds the culprits that are not listed under the same name and code yet.
fn add_culprits(listed: &mut Vec<Culprit>, more: &[Culprit]) {
    let is_listed = |culprit: &Culprit| {
        listed.iter().any(|known| known.name == culprit.name && known.code == culprit.code)
    };
    let new: Vec<_> = more.iter().filter(|culprit| !is_listed(culprit)).cloned().collect();
    listed.extend(new);
}

/// Gives each node its environment in the last run that had it, and warns of nodes whose environment changed
/// between runs.
fn merge_environments(result: &mut RunResult, runs: &[&RunResult]) {
    let mut latest: BTreeMap<NodeName, &Env> = BTreeMap::new();
    let mut by_change: BTreeMap<String, Vec<NodeName>> = BTreeMap::new();
    for (node, env) in runs.iter().flat_map(|run| environments(run)) {
        let Some(earlier) = latest.insert(node.clone(), env) else { continue };
        let change = listed(&differences(earlier, env));
        if !change.is_empty() {
            by_change.entry(change).or_default().push(node);
        }
    }
    for (change, nodes) in by_change {
        let message = format!("{} changed between the runs: {change}.", fold(&nodes));
        result.findings.push(Finding::new(Status::Warn, Code::EnvChanged, &message, nodes));
    }
    result.environments = environment::groups(latest.iter().map(|(node, env)| (node, *env)));
}

/// Keeps the entry with the worst status for each key, and the later one among equals.
fn worst_of_each<'a, T, K: Ord>(
    entries: impl Iterator<Item = &'a T>,
    key_and_status: impl Fn(&'a T) -> (K, Status),
) -> impl Iterator<Item = &'a T>
where
    T: 'a,
{
    let mut worst: BTreeMap<K, (Status, &T)> = BTreeMap::new();
    for entry in entries {
        let (key, status) = key_and_status(entry);
        if worst.get(&key).is_none_or(|&(known, _)| status >= known) {
            worst.insert(key, (status, entry));
        }
    }
    worst.into_values().map(|(_, entry)| entry)
}

/// Combines the power of two runs: their energies add up, and the peak and the coverage are the worse of the
/// two.
fn add_power(a: RunPower, b: RunPower) -> RunPower {
    RunPower {
        joules: a.joules.into_iter().chain(b.joules).reduce(|a, b| a + b),
        peak_w: a.peak_w.into_iter().chain(b.peak_w).reduce(f64::max),
        coverage_pct: a.coverage_pct.min(b.coverage_pct),
        not_measured: a.not_measured.or(b.not_measured),
    }
}
