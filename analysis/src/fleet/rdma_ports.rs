//! Which of a node's RDMA ports the loopback tests, and with which partner or GPU.

use std::collections::BTreeMap;

use fleetramp_model::inventory::{Inventory, Rail};
use fleetramp_model::plan::Plan;
use fleetramp_model::workload::WorkloadName;

use super::{is_named, port_gpus};

/// A PCIe switch has one or two GPUs. A port that is equally near to more has no known place, as in a guest.
const MOST_GPUS_ON_A_SWITCH: u32 = 2;

/// Returns the ports that the user named, or else all that the site's `NCCL_IB_HCA` does not leave out.
pub(crate) fn to_test<'a>(plan: &Plan, node: &'a Inventory) -> Vec<&'a Rail> {
    let is_wanted = |rail: &Rail| match &plan.hcas[..] {
        [] => !rail.port.is_passed_over,
        names => names.iter().any(|name| is_named(rail, name)),
    };
    node.rails.iter().filter(|rail| rail.port.has_verbs && is_wanted(rail)).collect()
}

/// Ports with an equal key should be equally fast, and may be on one network.
pub(crate) fn kind(rail: &Rail) -> (bool, Option<u64>) {
    (rail.port.is_ethernet, rail.rate_bits_per_s)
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

pub(crate) fn has_a_known_place(rail: &Rail) -> bool {
    rail.port.equally_near.is_some_and(|gpus| gpus <= MOST_GPUS_ON_A_SWITCH)
}

/// Gives each GPU its nearest port. GPUDirect is slow by design between a GPU and a distant port, so a port whose
/// place is not known takes part only if the user asked for the loopback by name.
pub(crate) fn with_their_gpus<'a>(plan: &Plan, node: &Inventory, ports: &[&'a Rail]) -> Vec<(&'a Rail, u32)> {
    if node.gpu_libraries.is_none() || !node.loads_gpus() {
        return Vec::new();
    }
    let takes_part = |rail: &&&Rail| has_a_known_place(rail) || plan.names_workload(WorkloadName::Loopback);
    let (ports, gpu_count) = (ports.iter().filter(takes_part).collect::<Vec<_>>(), node.devices.len() as u32);
    let all: Vec<_> = ports.iter().map(|rail| Some(&rail.port)).collect();
    let first_turn = port_gpus::turns(&all, gpu_count).into_iter().next().unwrap_or_default();
    let gpus = port_gpus::gpu_of_each(
        &first_turn.iter().map(|&position| all[position]).collect::<Vec<_>>(),
        gpu_count,
    );
    first_turn.into_iter().zip(gpus).filter_map(|(position, gpu)| Some((*ports[position], gpu?))).collect()
}
