//! The training step that a class can run.

use fleetramp_model::inventory::Inventory;
use fleetramp_model::plan::Plan;
use fleetramp_model::workload::{Backend, Precision, Traffic, Training, WorkloadName};

use super::backend;

/// Plans the step on these nodes, whether or not the plan names it, since the soak uses it too. The error says why
/// they cannot run it.
pub(super) fn plan(plan: &Plan, backend: Backend, nodes: &[&Inventory]) -> Result<Training, String> {
    // An older worker could not even read the order to run it.
    let is_older = |node: &&&Inventory| !node.simulated && !knows(node, WorkloadName::Training);
    if let Some(node) = nodes.iter().find(is_older) {
        return Err(format!("the worker of {} is of an older release", node.name));
    }
    let (chosen, devices) = (plan.training.unwrap_or_default(), &nodes[0].devices);
    let all_support = |precision: &Precision| devices.iter().all(|device| device.supports(*precision));
    let precision = (plan.precisions.iter().copied().chain(Precision::IN_TURN))
        .find(all_support)
        .ok_or("its devices have no precision in common")?;

    let collective = chosen.parallelism.collectives()[chosen.parallelism.collectives().len() - 1];
    let ranks = nodes.len() * devices.len();
    let traffic = backend::plan_collective(plan, backend, collective, nodes, ranks)?;
    let usual = chosen.layer_size.size_bytes(backend.properties().memory);
    let size = plan.size_bytes.unwrap_or(usual.min(backend::largest_size(backend, nodes) / 2));
    Ok(Training {
        parallelism: chosen.parallelism,
        traffic: Traffic { sizes_bytes: vec![size], smaller_sizes_pct: 0, ..traffic },
        precision,
        products: chosen.layer_size.products(devices[0].kind),
    })
}

/// Says whether the node's worker lists the workload.
pub(crate) fn knows(node: &Inventory, name: WorkloadName) -> bool {
    node.workloads.iter().any(|own| own == name.word())
}
