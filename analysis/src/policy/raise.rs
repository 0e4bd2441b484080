//! `--fail-on`, and `--strict` in a check.
//!
//! A raised finding always fails the run. It makes a culprit of a node only if the fault is that node's own,
//! since a culprit gets drained.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::name::NodeName;
use fleetramp_model::nature::Nature;
use fleetramp_model::plan::Plan;
use fleetramp_model::result::{Component, Culprit, CulpritKind, RunResult};
use fleetramp_model::scorecard::DeviceResult;

use super::{restate, update_host_lists};
use crate::evidence::node_culprit;
use crate::judge::sharing::is_shared;

pub(super) fn chosen_findings(result: &mut RunResult) {
    let chosen: Vec<_> = (result.findings.iter().enumerate())
        .filter_map(|(position, finding)| Some((position, flag_that_raises(&result.plan, finding)?)))
        .collect();
    if chosen.is_empty() {
        return;
    }
    let mut named = BTreeSet::new();
    for (position, flag) in chosen {
        let finding = result.findings[position].clone();
        let (sharing, alone) = sort_out_own_faults(result, &finding);
        blame(result, &finding, &alone);
        named.extend(finding.nodes);

        let finding = &mut result.findings[position];
        restate(finding, Status::Fail, flag);
        if !sharing.is_empty() {
            finding.message +=
                " Nodes that share it with many others are no culprits; look at what they share.";
        }
    }
    for node in result.nodes.iter_mut().filter(|node| named.contains(&node.name)) {
        node.status = node.status.max(Status::Warn);
    }
    update_host_lists(result, |healthy| healthy.retain(|node| !named.contains(node)));
}

fn flag_that_raises(plan: &Plan, finding: &Finding) -> Option<&'static str> {
    if finding.status == Status::Fail || is_as_designed(finding) {
        None
    } else if plan.fail_on.contains(&finding.code) {
        Some("--fail-on")
    } else {
        // A check has to say whether this node may run a job, so there a strict failure has to name it.
        (plan.strict && plan.kind().gates_a_job() && finding.status == Status::Warn).then_some("--strict")
    }
}

/// As information, these two say that all is well: an idle link saves power, or the user chose the sockets.
pub(super) fn is_as_designed(finding: &Finding) -> bool {
    finding.own_status() == Status::Pass && [Code::PcieNarrowed, Code::NcclSockets].contains(&finding.code)
}

/// Returns the nodes that have the finding's fault themselves: first those that share it with many others,
/// and then the rest.
fn sort_out_own_faults(result: &RunResult, finding: &Finding) -> (BTreeSet<NodeName>, BTreeSet<NodeName>) {
    let code = finding.code;
    // Several nodes miss a baseline together when the traffic between them does.
    if Nature::of(code) != Nature::OwnFault || (code == Code::BelowBaseline && finding.nodes.len() > 1) {
        return Default::default();
    }
    let unresolved = result.unresolved.iter().filter(|candidates| candidates.code == code);
    let fabric = (result.culprits.iter().chain(&result.unresolved))
        .filter(|culprit| !culprit.kind.is_inside_a_node() && code == Code::PortErrors);
    let excused: BTreeSet<_> = unresolved.chain(fabric).flat_map(|culprit| &culprit.nodes).collect();
    let sharing = nodes_that_share(result, code);
    finding
        .nodes
        .iter()
        .filter(|node| !excused.contains(node))
        .cloned()
        .partition(|node| sharing.contains(node))
}

/// Returns the nodes whose class or whose leaf has the fault so widely that the cause lies outside them.
fn nodes_that_share(result: &RunResult, code: Code) -> BTreeSet<&NodeName> {
    let with_code = result.findings.iter().filter(|finding| finding.code == code && !is_as_designed(finding));
    let affected: BTreeSet<_> = with_code.flat_map(|finding| &finding.nodes).collect();
    let untested: BTreeSet<_> = result.coverage.skipped.iter().map(|skipped| &skipped.name).collect();
    let (mut classes, mut leaves) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for node in &result.nodes {
        if untested.contains(&node.name) && !affected.contains(&node.name) {
            continue;
        }
        classes.entry(&node.class).or_default().push(&node.name);
        if let Some(leaf) = &node.leaf {
            leaves.entry(leaf).or_default().push(&node.name);
        }
    }
    let mut sharing = BTreeSet::new();
    for group in classes.values().chain(leaves.values()) {
        let with_fault: Vec<_> = group.iter().copied().filter(|node| affected.contains(node)).collect();
        if is_shared(with_fault.len(), group.len()) {
            sharing.extend(with_fault);
        }
    }
    sharing
}

/// Fails the nodes. The culprits are their devices that have the finding, or else the nodes themselves.
fn blame(result: &mut RunResult, finding: &Finding, nodes: &BTreeSet<NodeName>) {
    let mut devices: HashMap<NodeName, Vec<&DeviceResult>> = HashMap::new();
    for device in &mut result.devices {
        if nodes.contains(&device.node) && device.degradation_reasons.contains(&finding.code) {
            device.status = Status::Fail;
            devices.entry(device.node.clone()).or_default().push(device);
        }
    }
    for node in result.nodes.iter_mut().filter(|node| nodes.contains(&node.name)) {
        node.status = Status::Fail;
        let server = Component {
            name: node.name.to_string(),
            model: node.server_model.clone(),
            ..Component::default()
        };
        let culprits = match devices.get(&node.name) {
            Some(devices) => devices.iter().map(|device| device_culprit(finding, &server, device)).collect(),
            None => {
                let evidence = evidence(finding, node.name.as_str());
                vec![Culprit {
                    components: vec![server],
                    ..node_culprit(&node.name, finding.code, &evidence)
                }]
            }
        };
        for culprit in culprits {
            if !result.culprits.iter().any(|known| known.name == culprit.name && known.code == culprit.code) {
                result.culprits.push(culprit);
            }
        }
    }
}

fn device_culprit(finding: &Finding, server: &Component, device: &DeviceResult) -> Culprit {
    let name = device.name();
    let evidence = evidence(finding, &name);
    Culprit {
        components: vec![server.clone(), device.component()],
        ..Culprit::new(CulpritKind::Device, name, vec![device.node.clone()], finding.code, &evidence)
    }
}

/// The evidence becomes the reason of a drain, so it has to start with this part and not with another node's.
fn evidence(finding: &Finding, name: &str) -> String {
    if finding.nodes.len() == 1 {
        finding.message.clone()
    } else {
        format!("{name} is among those with this finding: {}", finding.message)
    }
}
