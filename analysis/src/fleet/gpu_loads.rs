//! The workloads that a class of GPUs runs once, apart from the steps.

use fleetramp_model::inventory::{DeviceKind, Inventory};
use fleetramp_model::plan::Plan;
use fleetramp_model::workload::{
    Extent, HostCopies, MemoryPatterns, PeerCopies, Precision, Pulses, Workload, WorkloadName,
};

/// Returns those of the plan that the node can run. Simulated GPUs run only those that the user named, since
/// the simulation has no fault that they alone would find.
pub(super) fn planned(plan: &Plan, node: &Inventory) -> Vec<Workload> {
    let is_real = node.devices.iter().all(|device| device.gpu.is_some());
    plan.workload_names()
        .filter(|&name| is_real || plan.names_workload(name))
        .filter_map(|name| on(node, name))
        .collect()
}

/// Says whether the node's worker has the workload. An older one could not even read the order to run it.
pub(crate) fn is_known_to(node: &Inventory, workload: &Workload) -> bool {
    node.workloads.iter().any(|name| name == workload.label())
}

/// Returns the workload of that name, if it is one of these and the node can run it.
pub(crate) fn on(node: &Inventory, name: WorkloadName) -> Option<Workload> {
    let all_support = |&precision: &Precision| node.devices.iter().all(|device| device.supports(precision));
    let workload = match name {
        WorkloadName::Gemm
        | WorkloadName::Collective
        | WorkloadName::Loopback
        | WorkloadName::Latency
        | WorkloadName::Training
        | WorkloadName::Script => {
            return None;
        }
        WorkloadName::Memory => Workload::Memory(MemoryPatterns {}),
        WorkloadName::Copy => Workload::Copy(HostCopies {}),
        WorkloadName::Peer => Workload::Peer(PeerCopies {}),
        WorkloadName::Pulse => {
            Workload::Pulse(Pulses { precision: Precision::IN_TURN.into_iter().find(all_support)? })
        }
    };
    let least_gpus = if workload.properties().extent == Extent::Pair { 2 } else { 1 };
    let gpus = node.devices.iter().filter(|device| device.kind == DeviceKind::Gpu).count();
    (gpus >= least_gpus).then_some(workload)
}

/// Says whether the node's CPUs get the test of the host's memory. It takes gigabytes, so a short profile has it only
/// if the user names it.
pub(crate) fn tests_host_memory(plan: &Plan, node: &Inventory) -> bool {
    node.devices.iter().all(|device| device.kind == DeviceKind::Cpu)
        && plan.runs(WorkloadName::Memory)
        && (plan.profile.is_thorough() || plan.names_workload(WorkloadName::Memory))
}
