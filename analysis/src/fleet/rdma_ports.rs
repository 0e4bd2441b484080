//! Which of a node's RDMA ports the loopback tests, and with which partner or GPU.

use std::collections::BTreeMap;

use fleetramp_model::inventory::{Inventory, Rail};
use fleetramp_model::plan::Plan;
use fleetramp_model::workload::WorkloadName;

use super::port_gpus;
use super::rails::preferred_rails;

/// Ports of one kind should be equally fast, and may be on one network.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PortKind {
    is_ethernet: bool,
    rate_bits_per_s: Option<u64>,
}

pub(crate) fn kind(rail: &Rail) -> PortKind {
    PortKind { is_ethernet: rail.port.is_ethernet, rate_bits_per_s: rail.rate_bits_per_s }
}

/// Returns the ports that the user named, or else those of the node's fastest network, as a collective would
/// choose them. A port for management may be unable to carry RDMA by design.
pub(crate) fn to_test<'a>(plan: &Plan, node: &'a Inventory) -> Vec<&'a Rail> {
    let usable = node.rails.iter().filter(|rail| rail.port.has_verbs).collect();
    preferred_rails(node, usable, &plan.hcas).into_iter().filter_map(|name| node.rail(name)).collect()
}

/// Returns a ring for each kind of port that there are several of. Each port sends to the next in its ring.
pub(crate) fn rings<'a>(ports: &[&'a Rail]) -> Vec<Vec<[&'a Rail; 2]>> {
    let mut by_kind: BTreeMap<_, Vec<&Rail>> = BTreeMap::new();
    for &port in ports {
        by_kind.entry(kind(port)).or_default().push(port);
    }
    let ring = |ports: Vec<&'a Rail>| {
        (0..ports.len()).map(|at| [ports[at], ports[(at + 1) % ports.len()]]).collect()
    };
    by_kind.into_values().filter(|ports| ports.len() > 1).map(ring).collect()
}

/// Gives each GPU its nearest port. GPUDirect is slow by design between a GPU and a distant port, so a port that
/// shares no switch with a GPU takes part only if the user asked for the loopback by name.
pub(crate) fn with_their_gpus<'a>(plan: &Plan, node: &Inventory, ports: &[&'a Rail]) -> Vec<(&'a Rail, u32)> {
    if node.gpu_libraries.is_none() || !node.loads_gpus() {
        return Vec::new();
    }
    let takes_part =
        |rail: &&&Rail| rail.port.shares_a_switch_with_a_gpu || plan.names_workload(WorkloadName::Loopback);
    let (ports, gpu_count) = (ports.iter().filter(takes_part).collect::<Vec<_>>(), node.devices.len() as u32);
    let all: Vec<_> = ports.iter().map(|rail| Some(&rail.port)).collect();
    let first_turn = port_gpus::turns(&all, gpu_count).into_iter().next().unwrap_or_default();
    let gpus = port_gpus::gpu_of_each(
        &first_turn.iter().map(|&position| all[position]).collect::<Vec<_>>(),
        gpu_count,
    );
    first_turn.into_iter().zip(gpus).filter_map(|(position, gpu)| Some((*ports[position], gpu?))).collect()
}
