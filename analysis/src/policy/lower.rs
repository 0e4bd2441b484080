//! `--ignore`. A node or a device gets the status that it would have had without the ignored findings, and
//! where that is in doubt it keeps the worse one.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::nature::Nature;
use fleetramp_model::result::{RunResult, StepState};
use fleetramp_model::scorecard::DeviceResult;
use fleetramp_model::text::count;

use super::{restate, update_host_lists};

/// The worst status of a node's findings of each code.
type StatusByCode = BTreeMap<Code, Status>;

pub(super) fn ignored_findings(result: &mut RunResult, were_culprits_kept_in: bool) {
    if result.plan.ignore.is_empty() {
        return;
    }
    let ignore = result.plan.ignore.clone();
    let lowered = lower_findings(&mut result.findings, &ignore);
    // An entry stays if a finding of its code still stands, as an inconclusive one may.
    let stands: BTreeSet<_> = serious(&result.findings).map(|finding| finding.code).collect();
    let is_dropped = |code: Code| ignore.contains(&code) && !stands.contains(&code);
    let dropped: Vec<_> = result.culprits.extract_if(.., |culprit| is_dropped(culprit.code)).collect();
    result.unresolved.retain(|candidates| !is_dropped(candidates.code));

    if !were_culprits_kept_in {
        let inside = dropped.iter().filter(|culprit| culprit.kind.is_inside_a_node());
        report_nodes_that_left(result, inside.flat_map(|culprit| culprit.nodes.clone()).collect());
    }
    report_gaps(result);
    restate_nodes_and_devices(result, &lowered);
    let cleared: Vec<_> = healthy_among(result, lowered.keys()).into_iter().cloned().collect();
    update_host_lists(result, |healthy| healthy.extend(cleared));
}

fn serious(findings: &[Finding]) -> impl Iterator<Item = &Finding> {
    findings.iter().filter(|finding| finding.status > Status::Pass)
}

/// Lowers the findings, and returns what each node has lost.
fn lower_findings(findings: &mut [Finding], ignore: &[Code]) -> HashMap<NodeName, StatusByCode> {
    let mut lowered: HashMap<_, StatusByCode> = HashMap::new();
    for finding in findings.iter_mut().filter(|own| own.status > Status::Pass && ignore.contains(&own.code)) {
        let may_be_lowered = match Nature::of(finding.code) {
            Nature::Unmeasured => false,
            Nature::LeftOut | Nature::OwnFault => finding.own_status() != Status::Inconclusive,
            Nature::Circumstance => true,
        };
        if may_be_lowered {
            for node in &finding.nodes {
                keep_worst(lowered.entry(node.clone()).or_default(), finding);
            }
            restate(finding, Status::Pass, "--ignore");
        } else {
            finding.message += " --ignore does not apply, since something went unmeasured.";
        }
    }
    lowered
}

fn keep_worst(statuses: &mut StatusByCode, finding: &Finding) {
    let worst = statuses.entry(finding.code).or_insert(finding.status);
    *worst = finding.status.max(*worst);
}

fn report_nodes_that_left(result: &mut RunResult, nodes: BTreeSet<NodeName>) {
    if !nodes.is_empty() {
        let message = format!(
            "{} left a run for a fault that is ignored now, and missed the rest of its tests. Give --ignore \
             to the ramp itself.",
            fold(&nodes)
        );
        let nodes = nodes.into_iter().collect();
        result.findings.push(Finding::new(Status::Inconclusive, Code::NotMeasured, &message, nodes));
    }
}

/// An incomplete step gets no finding of its own while a worse one explains it, and that one may be gone now.
fn report_gaps(result: &mut RunResult) {
    let gaps = result.steps.iter().filter(|step| step.state == StepState::Incomplete).count();
    if gaps > 0 && serious(&result.findings).all(|finding| finding.status < Status::Inconclusive) {
        let message = format!("{} could not be measured in full.", count(gaps, "step"));
        result.findings.push(Finding::new(Status::Inconclusive, Code::NotMeasured, &message, Vec::new()));
    }
}

fn restate_nodes_and_devices(result: &mut RunResult, lowered: &HashMap<NodeName, StatusByCode>) {
    let mut standing: HashMap<&NodeName, StatusByCode> = HashMap::new();
    for finding in serious(&result.findings) {
        for node in finding.nodes.iter().filter(|node| lowered.contains_key(node)) {
            keep_worst(standing.entry(node).or_default(), finding);
        }
    }
    // A culprit inside a node fails it, and one of the fabric only warns of it.
    let mut by_culprits = HashMap::new();
    for culprit in &result.culprits {
        let status = if culprit.kind.is_inside_a_node() { Status::Fail } else { Status::Warn };
        for node in &culprit.nodes {
            let worst = by_culprits.entry((node, culprit.code)).or_insert(status);
            *worst = status.max(*worst);
        }
    }
    let untested: BTreeSet<_> = result.coverage.skipped.iter().map(|skipped| &skipped.name).collect();
    let least = |node: &NodeName| {
        let has_a_gap = standing.get(node).is_some_and(|codes| codes.contains_key(&Code::NotMeasured));
        if result.complete && !untested.contains(node) && !has_a_gap {
            Status::Pass
        } else {
            Status::Inconclusive
        }
    };
    let none = StatusByCode::new();

    for node in &mut result.nodes {
        let Some(lost) = lowered.get(&node.name) else { continue };
        // A status that is worse than all the ignored findings has another cause.
        if lost.values().all(|&status| status < node.status) {
            continue;
        }
        let statuses = standing.get(&node.name).unwrap_or(&none).iter().map(|(&code, &status)| {
            let without_a_culprit = if matches!(code, Code::BelowMinFlops | Code::BelowFloor) {
                status
            } else {
                status.min(Status::Inconclusive)
            };
            by_culprits.get(&(&node.name, code)).copied().unwrap_or(without_a_culprit)
        });
        node.status = node.status.min(statuses.fold(least(&node.name), Status::max));
    }
    let runs_compute = result.plan.runs_compute();
    for device in &mut result.devices {
        let Some(lost) = lowered.get(&device.node) else { continue };
        let lacks_a_score = runs_compute && device.scores.compute.is_none();
        let least = if lacks_a_score { Status::Inconclusive } else { least(&device.node) };
        restate_device(device, lost, standing.get(&device.node).unwrap_or(&none), least);
    }
}

fn restate_device(device: &mut DeviceResult, lost: &StatusByCode, standing: &StatusByCode, least: Status) {
    // Most of a node's devices being slow is reported as one finding, about the node.
    let of_finding = |reason: Code, statuses: &StatusByCode| {
        let as_node = statuses.get(&Code::SlowNode).filter(|_| reason == Code::SlowDevice);
        statuses.get(&reason).max(as_node).copied()
    };
    let count_before = device.degradation_reasons.len();
    device
        .degradation_reasons
        .retain(|&reason| of_finding(reason, lost).is_none() || of_finding(reason, standing).is_some());
    if device.degradation_reasons.len() < count_before {
        let statuses = device.degradation_reasons.iter().filter_map(|&reason| of_finding(reason, standing));
        device.status = device.status.min(statuses.fold(least, Status::max));
    }
}

/// Returns those of the nodes that were tested under load, and that nothing points to any more.
fn healthy_among<'a>(result: &RunResult, nodes: impl Iterator<Item = &'a NodeName>) -> Vec<&'a NodeName> {
    if !result.complete || result.plan.is_passive() {
        return Vec::new();
    }
    let mut in_doubt: BTreeSet<_> =
        result.culprits.iter().chain(&result.unresolved).flat_map(|culprit| &culprit.nodes).collect();
    for finding in serious(&result.findings) {
        let is_raised = finding.status > finding.own_status();
        if is_raised || [Code::NotValidated, Code::NothingExchanged].contains(&finding.code) {
            in_doubt.extend(&finding.nodes);
        }
    }
    let passed: BTreeSet<_> =
        result.nodes.iter().filter(|node| node.status <= Status::Warn).map(|node| &node.name).collect();
    nodes.filter(|node| passed.contains(node) && !in_doubt.contains(node)).collect()
}
