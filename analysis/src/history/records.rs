//! A run's headline figures for each node, which the store keeps and sets beside those of other runs.

use std::collections::{BTreeMap, HashSet};

use fleetramp_model::environment::Env;
use fleetramp_model::finding::Status;
use fleetramp_model::fleet_status::{Load, NodeRecord};
use fleetramp_model::hostlist::expand;
use fleetramp_model::measurement::MeasuredPart;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{RunResult, Stage, StepState};
use fleetramp_model::scorecard::NodeResult;
use fleetramp_model::units::show_size;

/// Returns each node's environment. A result stores each distinct one once, with a host list.
pub fn environments(result: &RunResult) -> BTreeMap<NodeName, &Env> {
    let mut by_node = BTreeMap::new();
    for group in &result.environments {
        by_node.extend(expand(&group.nodes).unwrap_or_default().into_iter().map(|node| (node, &group.env)));
    }
    by_node
}

/// Returns the message size that the run's collectives were scored at. A run without steps has only the
/// user's `--size`.
pub fn scored_size(result: &RunResult) -> Option<u64> {
    let of_steps = result.steps.iter().filter_map(|step| step.sizes.last()).map(|size| size.size_bytes);
    of_steps.max().or(result.plan.size_bytes)
}

/// Builds each node's record: its status, what it ran, its headline figures, and the codes that are held
/// against it.
pub fn records(result: &RunResult) -> BTreeMap<&NodeName, NodeRecord> {
    let mut loads = loads(result);
    let mut records = BTreeMap::new();
    for node in &result.nodes {
        let collective =
            describe_collective(result, node).map(|collective| format!(", {collective}")).unwrap_or_default();
        let record = NodeRecord {
            ramp_run_id: result.ramp_run_id.clone(),
            run_at_utc: result.run_at_utc.clone(),
            simulated: result.simulated,
            status: node.status,
            env_hash: node.env_hash.clone(),
            workload: format!("{} {}{collective}", result.plan.profile, result.kind),
            loads: loads.remove(&node.name).unwrap_or_default(),
            flops_per_s: None,
            busbw_bytes_per_s: None,
            pair_busbw_bytes_per_s: None,
            codes: Vec::new(),
        };
        records.insert(&node.name, record);
    }
    add_figures(result, &mut records);
    add_codes(result, &mut records);
    records
}

/// Gives each record its three headline figures. Its throughput is that of its node's slowest device, in the
/// first precision that the node ran.
fn add_figures(result: &RunResult, records: &mut BTreeMap<&NodeName, NodeRecord>) {
    let mut first_precisions = BTreeMap::new();
    for measurement in result.measurements() {
        let Some(record) = records.get_mut(measurement.node) else { continue };
        match (measurement.part, measurement.precision) {
            (MeasuredPart::OwnCollective, _) => record.busbw_bytes_per_s = Some(measurement.value),
            (MeasuredPart::SlowestRail, _) => record.pair_busbw_bytes_per_s = Some(measurement.value),
            (MeasuredPart::Device(_), Some(precision))
                if *first_precisions.entry(measurement.node).or_insert(precision) == precision =>
            {
                if record.flops_per_s.is_none() {
                    record.workload += &format!(", {precision}");
                }
                record.flops_per_s = Some(measurement.value.min(record.flops_per_s.unwrap_or(f64::MAX)));
            }
            (MeasuredPart::Device(_) | MeasuredPart::Rail, _) => {}
        }
    }
}

/// Gives each record the code of every warning or worse that names its node, once each.
fn add_codes(result: &RunResult, records: &mut BTreeMap<&NodeName, NodeRecord>) {
    for finding in result.findings.iter().filter(|finding| finding.status > Status::Pass) {
        let code = finding.code.to_string();
        for node in &finding.nodes {
            if let Some(record) = records.get_mut(node)
                && !record.codes.contains(&code)
            {
                record.codes.push(code.clone());
            }
        }
    }
}

/// Describes the collective of the node's class, as in "all_reduce of 1 GiB on nccl".
fn describe_collective(result: &RunResult, node: &NodeResult) -> Option<String> {
    let size = scored_size(result).map(|size| format!(" of {}", show_size(size))).unwrap_or_default();
    Some(format!("{}{size} on {}", result.plan.collective, node.backend.or(result.backend)?))
}

/// Returns the loads that each node was given, whether or not they gave a figure. Each comes with a
/// description, and two runs' figures can be compared only if their descriptions are equal.
fn loads(result: &RunResult) -> BTreeMap<&NodeName, BTreeMap<Load, String>> {
    let mut loads: BTreeMap<_, BTreeMap<Load, String>> = BTreeMap::new();
    if result.plan.runs_compute() {
        for device in &result.devices {
            let description = loads.entry(&device.node).or_default().entry(Load::Compute).or_default();
            if let Some(first) = device.precisions.first()
                && description.is_empty()
            {
                *description = first.precision.to_string();
            }
        }
    }
    if result.sweep.is_some() || !result.plan.runs_collectives() {
        return loads;
    }
    let linked_classes = classes_tested_between_nodes(result);
    for node in &result.nodes {
        let of_node = loads.entry(&node.name).or_default();
        if let Some(inside) = &node.interconnect {
            of_node
                .insert(Load::Inside, format!("{} of {}", inside.collective, show_size(inside.size_bytes)));
        }
        if node.class.as_ref().is_some_and(|class| linked_classes.contains(class))
            && let Some(collective) = describe_collective(result, node)
        {
            of_node.insert(Load::Between, collective);
        }
    }
    loads
}

/// Returns the classes that had a pair screen or a fleet step.
fn classes_tested_between_nodes(result: &RunResult) -> HashSet<&String> {
    let paired: HashSet<_> = result.pairs.iter().flat_map(|pair| &pair.nodes).collect();
    let of_pairs =
        result.nodes.iter().filter(|node| paired.contains(&node.name)).filter_map(|node| node.class.as_ref());
    let fleet_steps =
        result.steps.iter().filter(|step| step.stage == Stage::Fleet && step.state != StepState::Skipped);
    fleet_steps.map(|step| &step.class).chain(of_pairs).collect()
}
