//! A run's headline figures for each node, which are set beside those of other runs.

use std::collections::{BTreeMap, HashSet};

use fleetramp_model::environment::Env;
use fleetramp_model::finding::Status;
use fleetramp_model::hostlist::expand;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{RunResult, Stage, StepState};
use fleetramp_model::scorecard::NodeResult;
use fleetramp_model::standing::{Load, NodeRecord};
use fleetramp_model::units::show_size;

pub fn environments(result: &RunResult) -> BTreeMap<NodeName, &Env> {
    let groups = result.environments.iter();
    groups
        .flat_map(|group| {
            expand(&group.nodes).unwrap_or_default().into_iter().map(move |node| (node, &group.env))
        })
        .collect()
}

/// The scored size of the run's collectives.
pub fn scored_size(result: &RunResult) -> Option<u64> {
    result
        .steps
        .iter()
        .filter_map(|step| step.sizes.last())
        .map(|size| size.size_bytes)
        .max()
        .or(result.plan.size_bytes)
}

/// The collective that the node's class ran.
fn traffic(result: &RunResult, node: &NodeResult) -> Option<String> {
    let size = scored_size(result).map(|size| format!(" of {}", show_size(size))).unwrap_or_default();
    Some(format!("{}{size} on {}", result.plan.collective, node.backend.or(result.backend)?))
}

/// A load counts when it was tried, whether or not it gave a figure.
fn loads(result: &RunResult) -> BTreeMap<&NodeName, BTreeMap<Load, String>> {
    let mut loads: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    for device in result.devices.iter().filter(|_| result.plan.runs_compute()) {
        let precision =
            loads.entry(&device.node).or_default().entry(Load::Compute).or_insert_with(String::new);
        device
            .precisions
            .first()
            .filter(|_| precision.is_empty())
            .inspect(|first| *precision = first.precision.to_string());
    }
    if result.sweep.is_some() || !result.plan.runs_collectives() {
        return loads;
    }
    let paired: HashSet<_> = result.pairs.iter().flat_map(|pair| &pair.nodes).collect();
    let of_pairs =
        result.nodes.iter().filter(|node| paired.contains(&node.name)).filter_map(|node| node.class.as_ref());
    let steps =
        result.steps.iter().filter(|step| step.stage == Stage::Fleet && step.state != StepState::Skipped);
    let classes: HashSet<_> = steps.map(|step| &step.class).chain(of_pairs).collect();
    for node in &result.nodes {
        let own = loads.entry(&node.name).or_default();
        own.extend(node.interconnect.as_ref().map(|inside| {
            (Load::Inside, format!("{} of {}", inside.collective, show_size(inside.size_bytes)))
        }));
        let has_pairs = node.class.as_ref().is_some_and(|class| classes.contains(class));
        own.extend(traffic(result, node).filter(|_| has_pairs).map(|traffic| (Load::Between, traffic)));
    }
    loads
}

pub fn records(result: &RunResult) -> BTreeMap<&NodeName, NodeRecord> {
    let pairs = result.pair_figures();
    let loads = loads(result);
    let workload = |node| {
        let traffic = traffic(result, node).map(|traffic| format!(", {traffic}")).unwrap_or_default();
        format!("{} {}{traffic}", result.plan.profile, result.kind)
    };
    let mut records: BTreeMap<_, _> = result
        .nodes
        .iter()
        .map(|node| {
            (
                &node.name,
                NodeRecord {
                    ramp_run_id: result.ramp_run_id.clone(),
                    run_at_utc: result.run_at_utc.clone(),
                    simulated: result.simulated,
                    status: node.status,
                    env_hash: node.env_hash.clone(),
                    workload: workload(node),
                    loads: loads.get(&node.name).cloned().unwrap_or_default(),
                    flops_per_s: None,
                    busbw_bytes_per_s: node.busbw_bytes_per_s,
                    pair_busbw_bytes_per_s: pairs.get(&node.name).copied(),
                    codes: Vec::new(),
                },
            )
        })
        .collect();
    for device in &result.devices {
        if let Some((record, first)) = records.get_mut(&device.node).zip(device.precisions.first()) {
            if record.flops_per_s.is_none() {
                record.workload += &format!(", {}", first.precision);
            }
            record.flops_per_s = Some(first.flops_per_s.min(record.flops_per_s.unwrap_or(f64::MAX)));
        }
    }
    for finding in result.findings.iter().filter(|finding| finding.status > Status::Pass) {
        for node in &finding.nodes {
            let code = finding.code.to_string();
            records
                .get_mut(node)
                .into_iter()
                .filter(|record| !record.codes.contains(&code))
                .for_each(|record| record.codes.push(code.clone()));
        }
    }
    records
}
