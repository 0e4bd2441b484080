//! Naming the devices of one node that are short of a baseline or of a published figure.

use fleetramp_model::finding::Code;
use fleetramp_model::measurement::Metric;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Culprit, CulpritKind};

use crate::evidence::{Findings, node_culprit};
use crate::fleet::{DeviceId, Fleet};

/// Continues a sentence about the slowest device with the others and their shares of the reference, as in
/// ", with gpu1 at 80% and gpu3 at 82%". The text is empty if there are none.
pub(super) fn name_others(fleet: &Fleet, others: impl Iterator<Item = (DeviceId, f64)>) -> String {
    let name = |(device, share_pct): (DeviceId, f64)| {
        format!("{} at {share_pct:.0}%", fleet.inventory(&device.node).device_label(device.index))
    };
    match others.map(name).collect::<Vec<_>>().split_last() {
        None => String::new(),
        Some((only, [])) => format!(", with {only}"),
        Some((last, rest)) => format!(", with {} and {last}", rest.join(", ")),
    }
}

/// The culprit is the device if only one is slow, and otherwise its node.
pub(super) fn culprit(
    fleet: &Fleet,
    node: &NodeName,
    devices: &[DeviceId],
    code: Code,
    message: &str,
) -> Culprit {
    match devices {
        [device] => {
            Culprit::new(CulpritKind::Device, fleet.device_name(device), vec![node.clone()], code, message)
        }
        _ => node_culprit(node, code, message),
    }
}

/// Blames each part once, with the evidence of every metric that it is short in, so that one repair mends all.
pub(super) fn blame(found: Vec<(&Metric, Culprit)>, findings: &mut Findings) {
    let mut merged: Vec<(Vec<&Metric>, Culprit)> = Vec::new();
    for (metric, culprit) in found {
        match merged.iter_mut().find(|(_, known)| known.name == culprit.name) {
            None => merged.push((vec![metric], culprit)),
            Some((metrics, _)) if metrics.contains(&metric) => {}
            Some((metrics, known)) => {
                metrics.push(metric);
                known.evidence = format!("{} {}", known.evidence, culprit.evidence);
                known.in_traffic |= culprit.in_traffic;
            }
        }
    }
    for (_, culprit) in merged {
        findings.blame(culprit);
    }
}
