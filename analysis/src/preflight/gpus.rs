//! GPUs that cannot be loaded, and what of the plan the others cannot do.

use std::collections::BTreeMap;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::gpu::Unused;
use fleetramp_model::inventory::Inventory;
use fleetramp_model::name::NodeName;
use fleetramp_model::text::count;
use fleetramp_model::workload::{Memory, Precision, WorkloadName};

use crate::evidence::Findings;
use crate::fleet::{Class, Fleet, gpu_loads};

pub(super) fn inspect(fleet: &Fleet, findings: &mut Findings) {
    report_unused_gpus(fleet, findings);
    for class in &fleet.classes {
        report_unsupported_precisions(fleet, class, findings);
        report_fallback_from_nccl(fleet, class, findings);
        super::nvlink::inspect(fleet, class, findings);
        report_workloads_left_out(fleet, class, findings);
        report_older_workers(fleet, class, findings);
    }
    if fleet.plan.locked_clock_mhz().is_some() && !fleet.inventories().any(Inventory::loads_gpus) {
        findings.note_for_run(
            Status::Warn,
            Code::KnobFailed,
            "No clock was locked, since no node has a GPU to load.",
        );
    }
}

/// Fails a node with a broken GPU, and says which other GPUs go untested.
fn report_unused_gpus(fleet: &Fleet, findings: &mut Findings) {
    let mut untested: BTreeMap<(Status, String), Vec<NodeName>> = BTreeMap::new();
    for node in fleet.inventories() {
        for ((kind, reason), bus_ids) in unused_gpus_by_reason(node) {
            let gpus = format!("{} ({})", count(bus_ids.len(), "GPU"), bus_ids.join(", "));
            let status = match kind {
                Unused::Broken => {
                    let message = format!("{} cannot use {gpus}: {reason}.", node.name);
                    findings.blame_node(&node.name, Code::GpuUnusable, &message);
                    continue;
                }
                // A job is often given only some of a node's GPUs, and is tested on those.
                Unused::Hidden if node.loads_gpus() || fleet.plan.kind().gates_a_job() => Status::Pass,
                Unused::Hidden | Unused::Unsupported => Status::Inconclusive,
            };
            untested
                .entry((status, format!("{gpus} went untested: {reason}.")))
                .or_default()
                .push(node.name.clone());
        }
    }
    for ((status, what), nodes) in untested {
        findings.note_about(nodes, status, Code::GpusUntested, &what);
    }
}

fn unused_gpus_by_reason(node: &Inventory) -> BTreeMap<(Unused, &str), Vec<&str>> {
    let mut bus_ids: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for gpu in &node.unused_gpus {
        bus_ids
            .entry((gpu.kind, gpu.reason.as_str()))
            .or_default()
            .push(gpu.bus_id.as_deref().unwrap_or("bus id unknown"));
    }
    bus_ids
}

/// Says which precisions the user asked for and the class lacks. It is inconclusive if that leaves none.
fn report_unsupported_precisions(fleet: &Fleet, class: &Class, findings: &mut Findings) {
    let supported: Vec<_> = class.precisions().collect();
    let lacking = Precision::ALL
        .iter()
        .filter(|&precision| fleet.plan.names_precision(*precision) && !supported.contains(precision));
    let lacking: Vec<_> = lacking.map(|precision| precision.word()).collect();
    if !lacking.is_empty() && fleet.plan.runs_compute() {
        let status = if supported.is_empty() { Status::Inconclusive } else { Status::Pass };
        let what = format!("{} did not run, since {} has none.", lacking.join(", "), class.name);
        findings.note_about(class.nodes.clone(), status, Code::PrecisionUnsupported, &what);
    }
}

/// Says which workloads the user named and the class cannot run. It is inconclusive if that leaves none.
fn report_workloads_left_out(fleet: &Fleet, class: &Class, findings: &mut Findings) {
    let (plan, node) = (&fleet.plan, fleet.inventory(&class.nodes[0]));
    let named = plan.workload_names().filter(|&name| plan.names_workload(name) && name.is_a_gpu_load());
    let tests_host_memory = gpu_loads::tests_host_memory(plan, node);
    let runs_on_cpus = |name| name == WorkloadName::Memory && tests_host_memory;
    let left_out: Vec<_> = named
        .filter(|&name| gpu_loads::on(node, name).is_none() && !runs_on_cpus(name))
        .map(WorkloadName::word)
        .collect();
    if !left_out.is_empty() {
        let runs_any = !class.gpu_loads.is_empty()
            || !class.device_workloads.is_empty()
            || class.traffic().is_some()
            || tests_host_memory
            || plan.script.is_some()
            || super::network::tests_ports(fleet, class);
        let status = if runs_any { Status::Pass } else { Status::Inconclusive };
        let what =
            format!("{} did not run, since {} has too few GPUs for that.", left_out.join(", "), class.name);
        findings.note_about(class.nodes.clone(), status, Code::NotMeasured, &what);
    }
}

/// Says which nodes' workers lack a workload. It is inconclusive if the user asked for that one by name.
fn report_older_workers(fleet: &Fleet, class: &Class, findings: &mut Findings) {
    for workload in &class.gpu_loads {
        let older =
            class.nodes.iter().filter(|node| !gpu_loads::is_known_to(fleet.inventory(node), workload));
        let is_named = workload.label().parse().is_ok_and(|name| fleet.plan.names_workload(name));
        let status = if is_named { Status::Inconclusive } else { Status::Pass };
        let what = format!("{} did not run, since the worker is of an older release.", workload.label());
        findings.note_about(older.cloned().collect(), status, Code::NotMeasured, &what);
    }
}

/// Warns when `--backend auto` found no NCCL on nodes with GPUs, since their links to the GPUs then go
/// untested.
fn report_fallback_from_nccl(fleet: &Fleet, class: &Class, findings: &mut Findings) {
    if let Some(problem) = fleet.inventory(&class.nodes[0]).nccl_problem()
        && let Some(backend) = class.backend()
        && backend.memory == Memory::Host
        && fleet.plan.backend.is_none()
    {
        let what = format!("collectives ran on {} in the hosts' memory, since {problem}.", backend.name);
        findings.note_about(class.nodes.clone(), Status::Warn, Code::NcclMissing, &what);
    }
}
