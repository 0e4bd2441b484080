//! What the inventories say of the fleet, before any load runs.

mod gpus;
mod network;
mod nvlink;
mod switches;

use std::collections::BTreeMap;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::gpu::Unused;
use fleetramp_model::hostlist::fold;
use fleetramp_model::inventory::Inventory;
use fleetramp_model::name::NodeName;
use fleetramp_model::text::count;
use fleetramp_model::workload::{Algorithm, Traffic};

use crate::evidence::{Evidence, Findings};
use crate::fleet::{Class, Fleet};

/// Returns the evidence that a run starts with.
pub(crate) fn inspect(fleet: &Fleet) -> Evidence {
    let mut evidence = Evidence::default();
    let findings = &mut evidence.findings;
    findings.keep_nodes_in_for(&fleet.plan.ignore);
    let nodes: Vec<_> = fleet.nodes().cloned().collect();
    if fleet.plan.kind().scores_steps() {
        let what = "these workers share a machine. They take turns in the node stage, and \
                    compete in the fleet stage.";
        findings.note_about(fleet.nodes_sharing_a_machine(&nodes), Status::Pass, Code::SharedMachine, what);
    }
    if fleet.has_topology {
        let unplaced = nodes.into_iter().filter(|node| fleet.leaf_group(node).is_none()).collect();
        let what = "not in the topology file, so they come last, no switch is named for them, and \
                    their uplinks may go untested.";
        findings.note_about(unplaced, Status::Warn, Code::TopologyIncomplete, what);
    }
    gpus::inspect(fleet, findings);
    if fleet.classes.iter().any(|class| class.traffic().is_some()) {
        switches::inspect(fleet, findings);
    }
    check_expectations(fleet, findings);
    report_classes(fleet, findings);
    for class in &fleet.classes {
        network::inspect(fleet, class, findings);
    }

    let library_chooses = |traffic: &Traffic| {
        traffic.algorithm == Algorithm::Library && traffic.backend.properties().library.is_some()
    };
    if fleet.classes.iter().filter_map(Class::traffic).any(library_chooses) {
        let message = "The library chose the algorithm between nodes. Its ideal busbw varies with the \
                       number of ranks, so efficiencies may be off in either direction.";
        findings.note_for_run(Status::Pass, Code::LibraryAlgorithm, message);
    }
    evidence
}

/// Fails each node that does not match `--expect`. A node that cannot be checked is inconclusive.
fn check_expectations(fleet: &Fleet, findings: &mut Findings) {
    let Some(expected) = &fleet.plan.expect else { return };
    let mut by_reason: BTreeMap<_, Vec<NodeName>> = BTreeMap::new();
    for node in fleet.inventories().filter(|node| fleet.plan.idle_node() != Some(&node.name)) {
        if let Err(mismatch) = expected.check(node.hardware()) {
            by_reason
                .entry((mismatch.is_certain, mismatch.reasons.join("; ")))
                .or_default()
                .push(node.name.clone());
        }
    }
    for ((is_certain, reasons), nodes) in by_reason {
        let names = fold(&nodes);
        if is_certain {
            findings.blame_each_node(
                &nodes,
                Code::NotAsExpected,
                &format!("{names}: not as expected ({reasons})."),
            );
        } else {
            let message = format!("--expect could not be checked on {names}: {reasons}.");
            findings.note(Status::Inconclusive, Code::LimitUnchecked, &message, nodes);
        }
    }
}

/// Says that the fleet is mixed, if it is. It warns of a small class that looks like the largest one with
/// devices missing, since such nodes would otherwise only be compared with each other.
fn report_classes(fleet: &Fleet, findings: &mut Findings) {
    let [largest, others @ ..] = &fleet.classes[..] else { return };
    if others.is_empty() {
        return;
    }
    let each: Vec<_> =
        fleet.classes.iter().map(|class| format!("{} with {}", fold(&class.nodes), class.name)).collect();
    let message = format!(
        "The fleet has {} classes of node, and each ramps by itself: {}.",
        each.len(),
        each.join("; ")
    );
    findings.note_for_run(Status::Pass, Code::MixedFleet, &message);

    let usual = fleet.inventory(&largest.nodes[0]);
    let (unit, units): (_, fn(&Inventory) -> usize) =
        if usual.loads_gpus() { ("GPU", visible_gpu_count) } else { ("core", Inventory::core_count) };
    let has_fewer = |name: &&NodeName| {
        let node = fleet.inventory(name);
        node.devices[0].model == usual.devices[0].model && units(node) < units(usual)
    };
    for class in others.iter().filter(|class| class.nodes.len() < largest.nodes.len()) {
        let short: Vec<_> = class.nodes.iter().filter(has_fewer).cloned().collect();
        let Some(first) = short.first() else { continue };
        let what = format!(
            "{} in use, where the {} of the same model have {}.",
            count(units(fleet.inventory(first)), unit),
            count(largest.nodes.len(), "node"),
            units(usual)
        );
        findings.note_about(short, Status::Warn, Code::MissingDevice, &what);
    }
}

/// Counts the GPUs that cannot be loaded too, since those have findings of their own.
fn visible_gpu_count(node: &Inventory) -> usize {
    node.devices.len() + node.unused_gpus.iter().filter(|gpu| gpu.kind != Unused::Hidden).count()
}
