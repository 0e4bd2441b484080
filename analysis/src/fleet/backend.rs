//! Which backend runs a fleet's collectives, and at what message sizes.

use std::collections::HashMap;

use fleetramp_model::inventory::Inventory;
use fleetramp_model::plan::Plan;
use fleetramp_model::units::show_size;
use fleetramp_model::workload::{
    Backend, BackendProperties, Collective, CollectiveLibrary, Memory, Traffic, WorkloadName,
};

/// A rank holds its input, its output and, for some algorithms, a copy. A fourth share is left free.
const BUFFERS_IN_MEMORY: u64 = 4;
/// The sizes below the scored one get this share of the window between them.
const SMALLER_SIZES_PCT: u32 = 15;

/// Chooses the backend for nodes that all load GPUs, or that all load CPUs. It returns `None` if there is
/// no collective to run, and an error that says why if there should be one and cannot.
pub(super) fn choose(plan: &Plan, nodes: &[&Inventory]) -> Result<Option<Backend>, String> {
    if nodes.is_empty() || !(plan.runs_collectives() || carries_latency(plan, nodes)) {
        return Ok(None);
    }
    let Some(backend) = plan.backend else { return choose_by_inventory(plan, nodes) };
    if backend.properties().needs_verbs {
        return match nodes[0].why_no_verbs() {
            Some(why) if nodes.iter().all(|node| node.why_no_verbs().is_some()) => {
                Err(format!("verbs cannot run: {why}"))
            }
            _ if nodes.len() == 1 => {
                Err("verbs runs only between nodes; one node has the loopback workload".into())
            }
            _ => Ok(Some(backend)),
        };
    }
    match backend.properties().library {
        Some(CollectiveLibrary::Nccl)
            if nodes.iter().all(|node| node.nccl().is_none() && !node.simulated) =>
        {
            Err(nodes[0].nccl_problem().unwrap_or("NCCL needs GPUs, and there are none to load").into())
        }
        Some(CollectiveLibrary::Nccl | CollectiveLibrary::Mpi) | None => Ok(Some(backend)),
    }
}

/// Says whether `latency` goes over the backend of the collectives, and not over verbs by itself. It does only if the
/// user has named it, since a host's own stack makes a latency noisy.
pub(super) fn carries_latency(plan: &Plan, nodes: &[&Inventory]) -> bool {
    let has_verbs = || nodes.iter().any(|node| node.has_verbs());
    plan.names_workload(WorkloadName::Latency)
        && nodes.len() > 1
        && !nodes[0].simulated
        && plan.backend.map_or_else(|| !has_verbs(), |backend| !backend.properties().needs_verbs)
}

/// `--backend auto` prefers NCCL, then an MPI that the site has chosen, and then verbs. It never falls back to TCP
/// on nodes that have a faster fabric, since that would score the management network.
fn choose_by_inventory(plan: &Plan, nodes: &[&Inventory]) -> Result<Option<Backend>, String> {
    if nodes.iter().any(|node| node.nccl().is_some()) {
        return Ok(Some(Backend::Nccl));
    }
    let nccl_problem = nodes[0].nccl_problem();
    if nccl_problem.is_some() && nodes.len() == 1 && nodes[0].devices.len() == 1 {
        // A single GPU has nothing to exchange data with, so it does not miss NCCL.
        return Ok(None);
    }
    let with_mpi = nodes.iter().filter(|node| node.mpi.is_some() && !node.is_mpi_only_the_systems).count();
    let has_fabric =
        nodes.len() > 1 && nodes.iter().any(|node| node.has_rdma() || !node.unused_gpus.is_empty());
    let tcp_will_do = nccl_problem.is_none() && !has_fabric && plan.hcas.is_empty();
    if tcp_will_do && with_mpi < nodes.len() {
        Ok(Some(Backend::Tcp))
    } else if with_mpi > 0 {
        Ok(Some(Backend::Mpi))
    } else if nodes.len() > 1 && plan.interfaces.is_empty() && nodes.iter().any(|node| node.has_verbs()) {
        Ok(Some(Backend::Verbs))
    } else if nodes.iter().any(|node| node.mpi.is_some()) {
        Ok(Some(Backend::Mpi))
    } else if let Some(problem) = nccl_problem {
        Err(problem.into())
    } else {
        let no_verbs =
            nodes[0].verbs_problem.as_ref().map(|why| format!(" or verbs ({why})")).unwrap_or_default();
        Err(format!(
            "the nodes have GPUs or RDMA ports but cannot run MPI ({}){no_verbs}, and TCP might score the \
             management network. Set MPI up with --worker-setup, or choose --backend tcp",
            nodes[0].mpi_problem.as_deref().unwrap_or_default()
        ))
    }
}

/// Says why the node cannot take part on the backend that its peers use, if that is so.
pub(super) fn missing_library(node: &Inventory, backend: Backend) -> Option<String> {
    if backend.properties().needs_verbs {
        // A node whose ports are all down is left in, to be reported as one that lacks a rail.
        return node
            .why_no_verbs()
            .filter(|_| node.has_rdma())
            .map(|why| format!("it cannot run verbs: {why}"));
    }
    match backend.properties().library? {
        CollectiveLibrary::Mpi if node.mpi.is_some() => None,
        CollectiveLibrary::Mpi => {
            Some(format!("it cannot run MPI: {}", node.mpi_problem.as_deref().unwrap_or_default()))
        }
        CollectiveLibrary::Nccl => {
            node.nccl_problem().map(|problem| format!("it cannot run NCCL: {problem}"))
        }
    }
}

/// Builds the collective of one class, with a ladder of up to three sizes. The largest size is the scored
/// one. It is the user's, or else the baseline's, or else a default that grows with the number of ranks.
pub(super) fn plan_collective(
    plan: &Plan,
    backend: Backend,
    collective: Collective,
    nodes: &[&Inventory],
    ranks: usize,
) -> Result<Traffic, String> {
    let properties = backend.properties();
    if let Some(most) = properties.most_alltoall_ranks
        && collective == Collective::Alltoall
        && ranks > most
    {
        return Err(format!(
            "alltoall on {} takes at most {most} ranks, and there are {ranks}",
            properties.name
        ));
    }

    let largest_that_fits = largest_size(backend, nodes);
    let defaults = properties.default_sizes;
    let default_size = (defaults.per_rank_bytes * ranks as u64)
        .next_power_of_two()
        .clamp(defaults.least_bytes, defaults.most_bytes)
        .min(1 << largest_that_fits.max(1).ilog2());
    let baseline_size = (plan.baseline.as_ref())
        .and_then(|baseline| baseline.class_for(&nodes[0].devices)?.traffic.as_ref())
        .filter(|known| known.backend == backend && known.size_bytes <= largest_that_fits)
        .map(|known| known.size_bytes);
    let size = plan.size_bytes.or(baseline_size).unwrap_or(default_size);
    if size > largest_that_fits {
        let (size, most) = (show_size(size), show_size(largest_that_fits));
        return Err(format!("buffers of {size} do not fit in memory; give --size {most} or less"));
    }

    // Each rank needs at least one element of four bytes.
    let smaller = [size / 64, size / 4].into_iter().filter(|&size| size >= 4 * ranks as u64);
    Ok(Traffic {
        backend,
        collective,
        algorithm: plan.algorithm,
        sizes_bytes: smaller.chain([size]).collect(),
        smaller_sizes_pct: SMALLER_SIZES_PCT,
        over_nvlink: false,
    })
}

/// Gives a collective a ladder of five sizes, which have half of the window between them, so that a dip shows.
pub(super) fn with_fine_ladder(traffic: Traffic, ranks: usize) -> Traffic {
    let size = traffic.sizes_bytes.last().copied().unwrap_or(0);
    let smaller =
        [256, 64, 16, 4].map(|divisor| size / divisor).into_iter().filter(|&size| size >= 4 * ranks as u64);
    Traffic { sizes_bytes: smaller.chain([size]).collect(), smaller_sizes_pct: 50, ..traffic }
}

/// Returns the largest size whose buffers fit in the memory of every rank.
pub(super) fn largest_size(backend: Backend, nodes: &[&Inventory]) -> u64 {
    memory_per_rank(backend.properties(), nodes) / BUFFERS_IN_MEMORY
}

/// Returns the least memory that any rank has. In the host's memory, all ranks of a machine share it.
fn memory_per_rank(backend: BackendProperties, nodes: &[&Inventory]) -> u64 {
    let gpus = nodes.iter().flat_map(|node| &node.devices).filter_map(|device| device.gpu.as_ref());
    if backend.memory == Memory::Gpu
        && let Some(least) = gpus.map(|gpu| gpu.memory_bytes).filter(|&bytes| bytes > 0).min()
    {
        return least;
    }
    let mut ranks_on_machine: HashMap<&str, u64> = HashMap::new();
    for node in nodes {
        *ranks_on_machine.entry(&node.boot_id).or_default() +=
            if backend.has_one_rank_a_node { 1 } else { node.devices.len() as u64 };
    }
    nodes.iter().map(|node| node.memory_bytes / ranks_on_machine[node.boot_id.as_str()]).min().unwrap_or(0)
}
