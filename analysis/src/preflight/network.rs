//! What of a class's network the run will not be able to test.

use std::collections::BTreeMap;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::name::NodeName;
use fleetramp_model::workload::WorkloadName;

use crate::evidence::Findings;
use crate::fleet::{Class, Fleet, is_named, rdma_ports};

pub(super) fn inspect(fleet: &Fleet, class: &Class, findings: &mut Findings) {
    report_untested_ports(fleet, class, findings);
    match &class.collective {
        Err(why) => {
            let what = format!("no collective ran, because {why}.");
            findings.note_about(class.nodes.clone(), Status::Inconclusive, Code::NotMeasured, &what);
        }
        Ok(Some(_)) if class.nodes.len() > 1 => report_missing_rails(fleet, class, findings),
        Ok(Some(_)) if fleet.classes.len() > 1 => {
            let what = "no other node is of its class, so its network was not tested.";
            findings.note_about(class.nodes.clone(), Status::Warn, Code::NoPeers, what);
        }
        Ok(Some(_) | None) => {}
    }
}

/// Says whether `loopback` or `latency` runs on any of the class's nodes.
pub(super) fn tests_ports(fleet: &Fleet, class: &Class) -> bool {
    let plan = &fleet.plan;
    (plan.runs(WorkloadName::Loopback) || (plan.runs(WorkloadName::Latency) && class.nodes.len() > 1))
        && class.nodes.iter().any(|node| !rdma_ports::to_test(plan, fleet.inventory(node)).is_empty())
}

/// Says on which nodes `loopback` or `latency` cannot run. That is inconclusive if the user asked for it by name.
/// Otherwise it is said only of a node that has RDMA ports.
fn report_untested_ports(fleet: &Fleet, class: &Class, findings: &mut Findings) {
    let plan = &fleet.plan;
    for name in plan.workload_names().filter(|name| name.tests_ports()) {
        let is_named = plan.names_workload(name);
        let mut by_reason: BTreeMap<&str, Vec<NodeName>> = BTreeMap::new();
        for node in class.nodes.iter().map(|node| fleet.inventory(node)) {
            let why = match node.why_no_verbs() {
                _ if !is_named && (node.simulated || !node.has_rdma()) => continue,
                Some(why) => why,
                None if node.simulated => "the simulation has no such workload",
                None if rdma_ports::to_test(plan, node).is_empty() => "it has no port that --hca names",
                None if is_named && name == WorkloadName::Latency && class.nodes.len() == 1 => {
                    "it has no partner"
                }
                None => continue,
            };
            by_reason.entry(why).or_default().push(node.name.clone());
        }
        let status = if is_named { Status::Inconclusive } else { Status::Pass };
        for (why, nodes) in by_reason {
            findings.note_about(nodes, status, Code::PortUntested, &format!("{name} did not run: {why}."));
        }
    }
}

/// Reports nodes that lack the main rail, ports that the user named and the class lacks, and nodes that have
/// fewer rails than their peers.
fn report_missing_rails(fleet: &Fleet, class: &Class, findings: &mut Findings) {
    let first = fleet.inventory(&class.nodes[0]);
    let ports: Vec<_> = first.rails.iter().map(|rail| rail.name.as_str()).collect();
    let advice = format!("{} has {}; choose with --interface or --hca.", first.name, ports.join(", "));

    let (connected, unconnected): (Vec<_>, Vec<_>) =
        class.nodes.iter().cloned().partition(|node| fleet.rail(node, class.main_rail()).is_some());
    let what = format!("a port for the fleet stage's traffic is missing or down. {advice}");
    findings.note_about(unconnected, Status::Inconclusive, Code::MissingRail, &what);

    for name in fleet.plan.interfaces.iter().chain(&fleet.plan.hcas) {
        let is_tested =
            connected.iter().flat_map(|node| fleet.rails(node)).any(|(_, rail)| is_named(rail, name));
        if !is_tested {
            let what = format!("{name} was not tested, since it is missing or down on most nodes. {advice}");
            findings.note_about(connected.clone(), Status::Inconclusive, Code::MissingRail, &what);
        }
    }

    let short = connected.into_iter().filter(|node| fleet.rail_count(node) < class.rail_count).collect();
    let what = format!("fewer ports are up than the {} that its peers have.", class.rail_count);
    findings.note_about(short, Status::Warn, Code::MissingRail, &what);
}
