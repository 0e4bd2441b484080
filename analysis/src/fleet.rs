//! The roster as a strategy uses it: classes of like nodes, their rails, and trials on them.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use fleetramp_model::inventory::{DeviceKind, Inventory, Rail};
use fleetramp_model::name::NodeName;
use fleetramp_model::plan::Plan;
use fleetramp_model::roster::{Roster, Skipped};
use fleetramp_model::round::{Rank, Role, Trial};
use fleetramp_model::text::count;
use fleetramp_model::units::show_size;
use fleetramp_model::workload::{Algorithm, Backend, Collective, Compute, Precision, Traffic, Workload};

use crate::rails;

/// The rail that the fleet stage uses. One ring crosses only one of a node's NICs anyway.
pub const MAIN_RAIL: usize = 0;
/// The default size gives each rank a chunk that is not all latency, within these bounds.
const SIZE_PER_RANK: u64 = 256 << 10;
const DEFAULT_SIZES: (u64, u64) = (8 << 20, 256 << 20);
/// Each rank of a TCP alltoall holds two sockets for every other rank.
const MOST_TCP_ALLTOALL_RANKS: usize = 1024;

#[derive(Debug)]
struct Member {
    inventory: Inventory,
    leaf: Option<usize>,
    rails: Vec<Option<String>>,
}

/// Nodes with the same devices. Each class ramps by itself.
#[derive(Debug)]
pub struct Class {
    pub name: String,
    /// Leaf by leaf.
    pub nodes: Vec<NodeName>,
    pub devices: usize,
    pub rails: usize,
    /// The class's collective, or why it cannot have the one that the plan asks for.
    pub traffic: Result<Option<Traffic>, String>,
}

#[derive(Debug)]
pub struct Fleet {
    pub plan: Plan,
    /// The largest first.
    pub classes: Vec<Class>,
    pub skipped: Vec<Skipped>,
    pub has_topology: bool,
    pub is_simulated: bool,
    members: HashMap<NodeName, Member>,
}

impl Fleet {
    pub fn new(plan: Plan, roster: Roster) -> Self {
        let backend = choose_backend(&plan, &roster.nodes);
        let (leaves, is_simulated) = (roster.leaves(), roster.nodes.iter().any(|node| node.simulated));
        let mut skipped = roster.skipped;
        let mut groups: BTreeMap<String, Vec<Member>> = BTreeMap::new();
        for (inventory, leaf) in roster.nodes.into_iter().zip(leaves) {
            if inventory.devices.is_empty() {
                skipped.push(Skipped { name: inventory.name, reason: "it has no device to load".into() });
            } else if backend == Ok(Some(Backend::Mpi)) && inventory.mpi.is_none() {
                let reason = format!("it cannot run MPI: {}", inventory.mpi_problem.unwrap_or_default());
                skipped.push(Skipped { name: inventory.name, reason });
            } else {
                groups.entry(class_name(&inventory)).or_default().push(Member {
                    inventory,
                    leaf,
                    rails: Vec::new(),
                });
            }
        }

        let (mut classes, mut members) = (Vec::new(), HashMap::new());
        for (name, mut group) in groups {
            group.sort_by_key(|member| member.leaf.unwrap_or(usize::MAX));
            let inventories: Vec<_> = group.iter().map(|member| &member.inventory).collect();
            let traffic = backend
                .clone()
                .and_then(|backend| backend.map(|b| traffic(&plan, b, &inventories)).transpose());
            let rails = match &traffic {
                Ok(Some(traffic)) => rails::choose(&plan, traffic.backend, &inventories),
                _ => vec![Vec::new(); group.len()],
            };
            classes.push(Class {
                name,
                nodes: inventories.iter().map(|inventory| inventory.name.clone()).collect(),
                devices: inventories[0].devices.len(),
                rails: rails[0].len(),
                traffic,
            });
            let with_rails = group.into_iter().zip(rails).map(|(member, rails)| Member { rails, ..member });
            members.extend(with_rails.map(|member| (member.inventory.name.clone(), member)));
        }
        classes.sort_by_key(|class| std::cmp::Reverse(class.nodes.len()));
        Self {
            plan,
            classes,
            skipped,
            has_topology: !roster.topology.leaves.is_empty(),
            is_simulated,
            members,
        }
    }

    pub fn inventory(&self, node: &NodeName) -> &Inventory {
        &self.members[node].inventory
    }

    /// `n7/cpu3`.
    pub fn device_name(&self, node: &NodeName, device: u32) -> String {
        format!("{node}/{}{device}", self.inventory(node).devices[device as usize].kind)
    }

    pub fn leaf(&self, node: &NodeName) -> Option<usize> {
        self.members[node].leaf
    }

    /// The node's port on its class's `index`th rail.
    pub fn rail(&self, node: &NodeName, index: usize) -> Option<&Rail> {
        self.inventory(node).rail(self.members[node].rails.get(index)?.as_ref()?)
    }

    pub fn rail_count(&self, node: &NodeName) -> usize {
        self.members[node].rails.iter().flatten().count()
    }

    /// Those of the nodes that share their machine with another of them.
    pub fn sharing_a_machine(&self, nodes: &[NodeName]) -> Vec<NodeName> {
        let mut workers: HashMap<&str, usize> = HashMap::new();
        nodes.iter().for_each(|node| *workers.entry(&self.inventory(node).boot_id).or_default() += 1);
        nodes.iter().filter(|node| workers[self.inventory(node).boot_id.as_str()] > 1).cloned().collect()
    }

    /// How far the warm-ups of this many nodes are spread.
    pub fn stagger(&self, nodes: usize) -> Duration {
        match self.plan.phases.stagger_s {
            _ if nodes < 2 => Duration::ZERO,
            Some(seconds) => Duration::try_from_secs_f64(seconds).unwrap_or_default(),
            None if nodes <= 8 => Duration::ZERO,
            None => (Duration::from_millis(10) * nodes as u32).min(Duration::from_secs(10)),
        }
    }

    /// A collective with a rank on every device of the nodes, on one of their class's rails.
    pub fn between(&self, traffic: &Traffic, nodes: &[NodeName], rail: usize) -> Trial {
        let ranks = nodes
            .iter()
            .flat_map(|node| ranks(node, self.inventory(node).devices.len(), self.rail(node, rail)));
        Trial { workload: Workload::Traffic(traffic.clone()), role: Role::Measured, ranks: ranks.collect() }
    }
}

impl Class {
    pub fn traffic(&self) -> Option<&Traffic> {
        self.traffic.as_ref().ok()?.as_ref()
    }
}

fn ranks(node: &NodeName, devices: usize, rail: Option<&Rail>) -> impl Iterator<Item = Rank> {
    let rail = rail.map(|rail| rail.name.clone());
    (0..devices as u32).map(move |device| Rank {
        node: node.clone(),
        device: Some(device),
        rail: rail.clone(),
    })
}

pub fn compute_trial(node: &NodeName, device: usize, precision: Precision) -> Trial {
    let rank = Rank { node: node.clone(), device: Some(device as u32), rail: None };
    Trial { workload: Workload::Compute(Compute { precision }), role: Role::Measured, ranks: vec![rank] }
}

/// A collective over a node's first devices. Inside a node the library chooses the algorithm.
pub fn trial_inside(traffic: &Traffic, node: &NodeName, devices: usize) -> Trial {
    let workload = Workload::Traffic(Traffic { algorithm: Algorithm::Library, ..traffic.clone() });
    Trial { workload, role: Role::Measured, ranks: ranks(node, devices, None).collect() }
}

fn class_name(node: &Inventory) -> String {
    let device = &node.devices[0];
    match device.kind {
        DeviceKind::Cpu => {
            format!("{} × {} of {}", node.devices.len(), count(device.cores.len(), "core"), device.model)
        }
        DeviceKind::Gpu => format!("{} × {}", node.devices.len(), device.model),
    }
}

fn choose_backend(plan: &Plan, nodes: &[Inventory]) -> Result<Option<Backend>, String> {
    let has_mpi = |node: &Inventory| node.mpi.is_some();
    let has_fabric =
        nodes.len() > 1 && nodes.iter().any(|node| node.has_rdma() || !node.untested_gpus.is_empty());
    match plan.backend {
        _ if !plan.runs_collectives() => Ok(None),
        Some(backend) => Ok(Some(backend)),
        None if nodes.iter().all(has_mpi) => Ok(Some(Backend::Mpi)),
        None if !has_fabric && plan.hcas.is_empty() => Ok(Some(Backend::Tcp)),
        None if nodes.iter().any(has_mpi) => Ok(Some(Backend::Mpi)),
        None => Err(format!(
            "the nodes have GPUs or RDMA ports but cannot run MPI ({}), and TCP might score the management \
             network. Set MPI up with --worker-setup, or choose --backend tcp",
            nodes[0].mpi_problem.as_deref().unwrap_or_default()
        )),
    }
}

fn traffic(plan: &Plan, backend: Backend, nodes: &[&Inventory]) -> Result<Traffic, String> {
    let ranks = nodes.len() * nodes[0].devices.len();
    if backend == Backend::Tcp && plan.collective == Collective::Alltoall && ranks > MOST_TCP_ALLTOALL_RANKS {
        return Err(format!(
            "alltoall on TCP takes at most {MOST_TCP_ALLTOALL_RANKS} ranks, and there are {ranks}"
        ));
    }
    // A rank holds its input, its output and, for some algorithms, a copy.
    let mut ranks_on: HashMap<&str, u64> = HashMap::new();
    nodes.iter().for_each(|node| *ranks_on.entry(&node.boot_id).or_default() += node.devices.len() as u64);
    let fits =
        nodes.iter().map(|node| node.memory_bytes / ranks_on[node.boot_id.as_str()] / 4).min().unwrap_or(0);
    let default = (SIZE_PER_RANK * ranks as u64).next_power_of_two().clamp(DEFAULT_SIZES.0, DEFAULT_SIZES.1);
    let size = plan.size_bytes.unwrap_or(default.min(1 << fits.max(1).ilog2()));
    if size > fits {
        return Err(format!(
            "buffers of {} do not fit in memory; give --size {} or less",
            show_size(size),
            show_size(fits)
        ));
    }
    let smaller = [size / 64, size / 4].into_iter().filter(|&size| size >= 4 * ranks as u64);
    let sizes_bytes = smaller.chain([size]).collect();
    Ok(Traffic { backend, collective: plan.collective, algorithm: plan.algorithm, sizes_bytes })
}
