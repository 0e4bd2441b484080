//! How the nodes and the run differ from those of the baseline, and which differences may excuse a slow
//! figure.

use std::collections::BTreeMap;

use fleetramp_model::baseline::{BaselineClass, BaselineTraffic};
use fleetramp_model::environment::{Difference, LOCKED_CLOCK, Layer, UNKNOWN, differences, listed};
use fleetramp_model::finding::{Code, Status};
use fleetramp_model::name::NodeName;
use fleetramp_model::round::Trial;
use fleetramp_model::workload::{CollectiveLibrary, Traffic};

use crate::evidence::Findings;
use crate::fleet::{Class, Fleet};
use crate::trials::{first_node, is_inside_one_node};

/// A GPU slows as it warms, so a window more than this many times as long as the baseline's is not like it.
const LIKE_WINDOWS_WITHIN: f64 = 2.5;

/// Returns the part of the plan's baseline that has the class's model of device.
pub(super) fn baseline_of<'a>(fleet: &'a Fleet, class: &Class) -> Option<&'a BaselineClass> {
    fleet.plan.baseline.as_ref()?.class_for(&fleet.inventory(&class.nodes[0]).devices)
}

/// Returns the baseline's traffic if that is the same collective as this one, on nodes with as many devices.
pub(super) fn like_traffic<'a>(
    baseline: &'a BaselineClass,
    class: &Class,
    own: &Traffic,
) -> Option<&'a BaselineTraffic> {
    baseline.traffic.as_ref().filter(|known| {
        own.backend == known.backend
            && own.collective == known.collective
            && own.sizes_bytes.last() == Some(&known.size_bytes)
            && class.device_count == baseline.devices
    })
}

/// Warns of nodes whose hardware, firmware or system settings are not those of the baseline's nodes. Such a
/// change is the node's own, so it excuses no slow figure.
pub(super) fn report_changed_nodes(fleet: &Fleet, class: &Class, findings: &mut Findings) {
    let mut by_change: BTreeMap<String, Vec<NodeName>> = BTreeMap::new();
    for node in &class.nodes {
        let changes = environment_changes(fleet, class, node);
        let listed = listed(changes.iter().filter(|change| !is_chosen_by_the_run(&change.key)));
        if !listed.is_empty() {
            by_change.entry(listed).or_default().push(node.clone());
        }
    }
    for (change, nodes) in by_change {
        findings.note_about(
            nodes,
            Status::Warn,
            Code::UnlikeBaseline,
            &format!("not as the baseline's nodes were: {change}."),
        );
    }
}

/// Lists, in words, the differences from the baseline's run that could have made this trial slow on a
/// healthy node. The text is empty if there are none.
pub(super) fn excuses(fleet: &Fleet, class: &Class, slow: &Trial) -> String {
    let on_node = |node: &NodeName| {
        let changes = changes_of_the_run(fleet, class, node);
        listed(changes.iter().filter(|change| could_slow(&change.key, slow) && !is_a_patch(change, slow)))
    };
    slow.nodes().map(on_node).max().unwrap_or_default()
}

/// Returns a sentence on the patches since the baseline, with a space before it. The text is empty if there are
/// none.
pub(super) fn patches(fleet: &Fleet, class: &Class, slow: &Trial) -> String {
    let changes = changes_of_the_run(fleet, class, first_node(slow));
    let patches = listed(changes.iter().filter(|change| is_a_patch(change, slow)));
    if patches.is_empty() { patches } else { format!(" A patch since the baseline is no excuse: {patches}.") }
}

/// Says whether the driver has stayed in its branch, or the kernel in its series. Sites take such patches every few
/// weeks, and a gate that each of them disarmed would seldom be armed. A kernel's patch can slow a network.
fn is_a_patch(change: &Difference, slow: &Trial) -> bool {
    let fixed_parts = match change.key.as_str() {
        "driver" => 1,
        "kernel" if is_inside_one_node(slow) => 2,
        _ => return false,
    };
    let versions = change.before.as_ref().zip(change.after.as_ref());
    versions.is_some_and(|(old, new)| old.split('.').take(fixed_parts).eq(new.split('.').take(fixed_parts)))
}

/// Returns how the node's environment differs from the baseline's, without what either of them could not
/// read.
fn environment_changes(fleet: &Fleet, class: &Class, node: &NodeName) -> Vec<Difference> {
    let Some(baseline) = baseline_of(fleet, class).filter(|baseline| !baseline.env.is_empty()) else {
        return Vec::new();
    };
    let node = fleet.inventory(node);
    let mut changes = differences(&baseline.env, &fleet.env_under_load(node, &node.env));
    changes.retain(|change| {
        ![&change.before, &change.after].into_iter().flatten().any(|value| value.contains(UNKNOWN))
    });
    changes
}

/// Says whether the person who starts a run chooses this part of the environment, as with libraries and
/// variables.
fn is_chosen_by_the_run(key: &str) -> bool {
    Layer::of(key) == Layer::Software || key.starts_with("env:") || key == LOCKED_CLOCK
}

/// Returns how this run differs from the baseline's on one node: in its software, its `--set` values or its
/// window.
fn changes_of_the_run(fleet: &Fleet, class: &Class, node: &NodeName) -> Vec<Difference> {
    let plan = &fleet.plan;
    let Some(baseline) = &plan.baseline else { return Vec::new() };
    let mut changes = environment_changes(fleet, class, node);
    changes.retain(|change| is_chosen_by_the_run(&change.key));

    let [then, now] = [&baseline.settings, &plan.settings].map(|settings| {
        settings.iter().map(|(knob, value)| (format!("--set {knob}"), value.clone())).collect()
    });
    changes.extend(differences(&then, &now));

    let window_s = plan.phases.steady.as_secs_f64();
    if fleet.inventory(node).loads_gpus() && window_s > LIKE_WINDOWS_WITHIN * baseline.window_s {
        changes.push(Difference {
            key: "window_s".into(),
            before: Some(baseline.window_s.to_string()),
            after: Some(window_s.to_string()),
        });
    }
    changes
}

/// Says whether a change of this library, variable or setting could have slowed this trial. A key that
/// belongs to no known library could have slowed anything.
fn could_slow(key: &str, slow: &Trial) -> bool {
    let name = key.trim_start_matches("--set ").trim_start_matches("env:");
    let library = slow.workload.backend().and_then(|backend| backend.library);
    let is_between_nodes = !is_inside_one_node(slow);
    match name.split('_').next().unwrap_or_default() {
        "nccl" | "NCCL" => library == Some(CollectiveLibrary::Nccl),
        "mpi" | "OMPI" => library == Some(CollectiveLibrary::Mpi),
        // MPI runs on UCX or libfabric everywhere, and NCCL has plugins that use them between nodes.
        "UCX" | "FI" => match library {
            Some(CollectiveLibrary::Mpi) => true,
            Some(CollectiveLibrary::Nccl) => is_between_nodes,
            None => false,
        },
        "nic.firmware" => is_between_nodes,
        "cublas" | "NVIDIA" => !slow.workload.is_collective(),
        _ => true,
    }
}
