//! The usual trials, built from a fleet's nodes.

use fleetramp_model::name::NodeName;
use fleetramp_model::round::{Rank, Role, Trial};
use fleetramp_model::workload::{Algorithm, Extent, Script, Traffic, Training, Workload};

use crate::fleet::{Class, DeviceId, Fleet, RailId};

/// The trials of a group must run at the same time.
pub(crate) type TrialGroup = Vec<Trial>;

/// Builds a group that runs the workload on each of these devices of each of these nodes, one trial each.
pub(crate) fn on_devices(
    nodes: &[NodeName],
    devices: impl Iterator<Item = usize> + Clone,
    workload: &Workload,
) -> TrialGroup {
    let mut group = Vec::new();
    for node in nodes {
        for device in devices.clone() {
            let rank = Rank { node: node.clone(), device: Some(device as u32), rail: None };
            group.push(Trial { workload: workload.clone(), role: Role::Measured, ranks: vec![rank] });
        }
    }
    group
}

/// Builds a trial of a workload on two GPUs of one node.
pub(crate) fn on_pair(node: &NodeName, gpus: [u32; 2], workload: &Workload) -> Trial {
    let ranks = gpus.map(|gpu| Rank { node: node.clone(), device: Some(gpu), rail: None });
    Trial { workload: workload.clone(), role: Role::Measured, ranks: ranks.into() }
}

/// Builds groups in which each of the node's devices is the first of one trial. A workload on pairs gives each
/// GPU its neighbour as a partner, and needs several groups for that.
pub(crate) fn led_by_each_device(node: &NodeName, device_count: u32, workload: &Workload) -> Vec<TrialGroup> {
    if workload.properties().extent != Extent::Pair {
        return vec![on_devices(std::slice::from_ref(node), 0..device_count as usize, workload)];
    }
    let mut groups = vec![TrialGroup::new(); 3];
    for gpu in 0..device_count {
        let (group, partner) = if gpu ^ 1 < device_count { (gpu % 2, gpu ^ 1) } else { (2, gpu - 1) };
        groups[group as usize].push(on_pair(node, [gpu, partner], workload));
    }
    groups.retain(|group| !group.is_empty());
    groups
}

/// Builds a collective over some of one node's devices. Inside a node the library chooses the algorithm.
pub(crate) fn inside_node(traffic: &Traffic, node: &NodeName, devices: impl Iterator<Item = u32>) -> Trial {
    Trial {
        workload: Workload::Traffic(Traffic { algorithm: Algorithm::Library, ..traffic.clone() }),
        role: Role::Measured,
        ranks: devices.map(|device| Rank { node: node.clone(), device: Some(device), rail: None }).collect(),
    }
}

/// Builds a collective on one rail, between whole nodes.
pub(crate) fn between_nodes(fleet: &Fleet, traffic: &Traffic, nodes: &[NodeName], rail: RailId) -> Trial {
    let mut ranks = Vec::new();
    for node in nodes {
        let rail = fleet.rail(node, rail).map(|rail| &rail.name);
        for device in devices_with_a_rank(fleet, traffic, node) {
            ranks.push(Rank { node: node.clone(), device, rail: rail.cloned() });
        }
    }
    Trial { workload: Workload::Traffic(traffic.clone()), role: Role::Measured, ranks }
}

/// Builds a training step with a rank on every device of these nodes. Between nodes it takes the main rail.
pub(crate) fn training(fleet: &Fleet, class: &Class, training: &Training, nodes: &[NodeName]) -> Trial {
    let (mut training, mut ranks) = (training.clone(), Vec::new());
    if nodes.len() == 1 {
        training.traffic.algorithm = Algorithm::Library;
    }
    for node in nodes {
        let rail = fleet.rail(node, class.main_rail()).filter(|_| nodes.len() > 1).map(|rail| &rail.name);
        let rank = |device| Rank { node: node.clone(), device: Some(device), rail: rail.cloned() };
        ranks.extend((0..class.device_count as u32).map(rank));
    }
    Trial { workload: Workload::Training(training), role: Role::Measured, ranks }
}

/// Builds a trial in which the site's script tests the node that it runs on.
pub(crate) fn script(script: &Script, node: &NodeName) -> Trial {
    let workload =
        Workload::Script(Script { nodes: node.to_string(), tests_its_node: true, ..script.clone() });
    Trial {
        workload,
        role: Role::Measured,
        ranks: vec![Rank { node: node.clone(), device: None, rail: None }],
    }
}

/// Returns the device of each rank that a whole node has in the collective.
pub(crate) fn devices_with_a_rank(fleet: &Fleet, traffic: &Traffic, node: &NodeName) -> Vec<Option<u32>> {
    if traffic.backend.properties().has_one_rank_a_node {
        vec![None]
    } else {
        (0..fleet.inventory(node).devices.len() as u32).map(Some).collect()
    }
}

pub(crate) fn first_port(trial: &Trial) -> &str {
    trial.ranks[0].rail.as_deref().unwrap_or_default()
}

/// Returns the other port that a loopback sends to, if it is such a trial.
pub(crate) fn loopback_target(trial: &Trial) -> Option<&str> {
    if let Workload::Loopback(loopback) = &trial.workload { loopback.target.as_deref() } else { None }
}

pub(crate) fn first_node(trial: &Trial) -> &NodeName {
    &trial.ranks[0].node
}

/// Returns the nodes of the first and the last rank, which are the two ends of a pair.
pub(crate) fn ends(trial: &Trial) -> [&NodeName; 2] {
    [first_node(trial), &trial.ranks[trial.ranks.len() - 1].node]
}

/// Returns the device of the first rank, which is the only rank of a device workload.
pub(crate) fn first_device(trial: &Trial) -> DeviceId {
    DeviceId::new(first_node(trial), trial.ranks[0].device.unwrap_or_default())
}

pub(crate) fn is_inside_one_node(trial: &Trial) -> bool {
    trial.nodes().nth(1).is_none()
}

pub(crate) fn is_on_rail(fleet: &Fleet, trial: &Trial, rail: RailId) -> bool {
    let rank = &trial.ranks[0];
    fleet.rail(&rank.node, rail).is_some_and(|rail| Some(&rail.name) == rank.rail.as_ref())
}

/// Says whether the trial is a collective between the nodes of an NVLink domain.
pub(crate) fn is_over_nvlink(trial: &Trial) -> bool {
    trial.workload.traffic().is_some_and(|traffic| traffic.over_nvlink)
}
