//! A class is a set of nodes with the same devices. Only nodes of one class are compared with each other.

use std::collections::BTreeMap;

use fleetramp_model::inventory::{Device, DeviceKind, Inventory};
use fleetramp_model::name::NodeName;
use fleetramp_model::plan::Plan;
use fleetramp_model::text::count;
use fleetramp_model::workload::{
    Backend, BackendProperties, Precision, Traffic, Training, Workload, WorkloadKind,
};

use super::ids::{ClassId, RailId};

#[derive(Debug)]
pub(crate) struct Class {
    pub id: ClassId,
    pub name: String,
    /// The nodes are in leaf order, so that neighbours in the list are neighbours on the fabric.
    pub nodes: Vec<NodeName>,
    /// Each node has this many devices.
    pub device_count: usize,
    /// Most nodes have this many rails under test.
    pub rail_count: usize,
    /// Each step runs these on every device, in this order.
    pub device_workloads: Vec<Workload>,
    /// Each node runs these on its GPUs once, apart from the steps.
    pub gpu_loads: Vec<Workload>,
    /// This is the class's collective, if the plan asks for one. The error says why it cannot have it.
    pub collective: Result<Option<Traffic>, String>,
    /// Where the plan has several collectives, this has each of them, or why the class cannot run it.
    pub curves: Vec<Result<Traffic, String>>,
    /// This is the training step, whether or not the plan asks for it. The error says why it cannot run.
    pub training: Result<Training, String>,
    /// `latency` runs over this backend. Without one it uses verbs, where the nodes have that.
    pub latency_backend: Option<Backend>,
}

impl Class {
    pub(crate) fn traffic(&self) -> Option<&Traffic> {
        self.collective.as_ref().ok()?.as_ref()
    }

    /// Returns the collective only if its backend runs between the devices of one node.
    pub(crate) fn traffic_inside_nodes(&self) -> Option<&Traffic> {
        self.traffic().filter(|traffic| !traffic.backend.properties().has_one_rank_a_node)
    }

    /// A rank needs a peer, except on NCCL, which also runs a collective of one GPU.
    pub(crate) fn can_train_inside_a_node(&self) -> bool {
        self.traffic_inside_nodes().is_some() && (self.device_count > 1 || self.ranks_need_own_gpu())
    }

    /// Returns how many ranks each node has in a collective between whole nodes.
    pub(crate) fn ranks_per_node(&self) -> usize {
        if self.backend().is_some_and(|backend| backend.has_one_rank_a_node) { 1 } else { self.device_count }
    }

    /// Returns the collective only if the nodes have a rail to run it between them.
    pub(crate) fn traffic_between_nodes(&self) -> Option<&Traffic> {
        if self.rail_count > 0 { self.traffic() } else { None }
    }

    pub(crate) fn backend(&self) -> Option<BackendProperties> {
        self.traffic().map(|traffic| traffic.backend.properties())
    }

    /// Says whether each rank of the collective needs a GPU to itself.
    pub(crate) fn ranks_need_own_gpu(&self) -> bool {
        self.backend().is_some_and(|backend| backend.needs_own_gpu)
    }

    pub(crate) fn rails(&self) -> impl Iterator<Item = RailId> + use<> {
        (0..self.rail_count).map(RailId::One)
    }

    /// Returns the rail of the fleet stage. A ring on MPI or TCP crosses only one of a node's NICs.
    pub(crate) fn main_rail(&self) -> RailId {
        let drives_all_rails = self.backend().is_some_and(|backend| backend.drives_all_rails);
        if drives_all_rails && self.rail_count > 1 { RailId::All } else { RailId::FIRST }
    }

    /// Returns the precisions that the devices compute in, in the order in which they run.
    pub(crate) fn precisions(&self) -> impl Iterator<Item = Precision> {
        self.device_workloads.iter().filter_map(Workload::precision)
    }
}

/// Describes the node's devices, as in "8 × NVIDIA H100". Nodes with the same description are one class.
pub(super) fn class_name(node: &Inventory) -> String {
    let first = &node.devices[0];
    match first.kind {
        DeviceKind::Cpu => {
            format!("{} × {} of {}", node.devices.len(), count(first.cores.len(), "core"), first.model)
        }
        DeviceKind::Gpu => {
            let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
            for device in &node.devices {
                *counts.entry(&device.model).or_default() += 1;
            }
            let models: Vec<_> = counts.iter().map(|(model, count)| format!("{count} × {model}")).collect();
            models.join(" and ")
        }
    }
}

/// Returns what each of the node's devices runs. Its oldest device decides, so that all can run the same.
pub(super) fn device_workloads(plan: &Plan, node: &Inventory) -> Vec<Workload> {
    let generation = |device: &&Device| {
        device.gpu.as_ref().map(|gpu| (gpu.compute_capability_major, gpu.compute_capability_minor))
    };
    let Some(oldest) = node.devices.iter().min_by_key(generation) else { return Vec::new() };
    WorkloadKind::ALL.iter().flat_map(|kind| kind.planned_for(plan, oldest)).collect()
}
