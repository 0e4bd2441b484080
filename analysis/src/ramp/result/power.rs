//! Comparing the rise of a node's own power under load with what its GPUs report.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::name::NodeName;
use fleetramp_model::scorecard::DeviceResult;

use crate::evidence::Findings;
use crate::fleet::{ClassId, DeviceId};
use crate::power::{PowerRise, power_rises};
use crate::ramp::state::RampState;

/// A node's power is expected to rise by between these shares of what its GPUs report.
const LEAST_RATIO: f64 = 0.75;
const MOST_RATIO: f64 = 1.25;

/// Reports the nodes whose power rose by much less or much more than their GPUs say, and lowers the composite
/// scores of the former. A BMC can be wrong as well as a GPU, so neither finding changes a status.
pub(super) fn compare_with_node_power(
    state: &RampState,
    class: ClassId,
    devices: &mut [DeviceResult],
    findings: &mut Findings,
) {
    let rises = state.steps.at_full_load(class).map(|step| power_rises(&step.power)).unwrap_or_default();
    let (mut too_little, mut too_much) = (Vec::new(), Vec::new());
    for gpus in devices.chunk_by_mut(|a, b| a.node == b.node) {
        let Some((&node, &PowerRise { ratio, gpus_w })) = rises.get_key_value(&gpus[0].node) else {
            continue;
        };
        // The rise cannot include what the GPUs already drew at rest.
        let idle_w: Option<f64> = gpus
            .iter()
            .map(|gpu| state.evidence.gpu_health.of(&DeviceId::new(node, gpu.index))?.idle_w)
            .sum();
        if idle_w.is_some_and(|idle_w| ratio + idle_w / gpus_w < LEAST_RATIO) {
            lower_composites(gpus, ratio);
            too_little.push((node.clone(), ratio));
        } else if ratio > MOST_RATIO {
            too_much.push((node.clone(), ratio));
        }
    }
    let meaning =
        "Either sensor may be wrong, or the GPUs do less than they say; their composites are lowered.";
    report(too_little, Code::PowerShortfall, meaning, findings);
    report(too_much, Code::NonGpuPower, "Much of the draw is not the GPUs'.", findings);
}

fn lower_composites(gpus: &mut [DeviceResult], ratio: f64) {
    for gpu in gpus {
        gpu.scores.composite = gpu.scores.composite.map(|score| score * ratio / LEAST_RATIO);
        gpu.notes.push(format!(
            "Its composite is multiplied by {:.2}, since the node's power rose by only {ratio:.2} of what \
             its GPUs report.",
            ratio / LEAST_RATIO
        ));
    }
}

/// Writes one finding for these nodes, which quotes the ratio that is furthest from 1.
fn report(ratios: Vec<(NodeName, f64)>, code: Code, meaning: &str, findings: &mut Findings) {
    let furthest =
        ratios.iter().map(|&(_, ratio)| ratio).max_by(|a, b| (a - 1.0).abs().total_cmp(&(b - 1.0).abs()));
    if let Some(ratio) = furthest {
        let what = format!("under load, power rose by {ratio:.2} times what the GPUs report. {meaning}");
        findings.note_about(ratios.into_iter().map(|(node, _)| node).collect(), Status::Pass, code, &what);
    }
}
