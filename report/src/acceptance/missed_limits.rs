//! The parts that failed by `--min-flops` or a `--floor`. They are no culprits, and their finding quotes only the
//! worst of them, so each gets its own figures here for its ticket.

use std::collections::{BTreeMap, HashSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::measurement::NamedFigure;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Component, Culprit, CulpritKind, RunResult};
use fleetramp_model::scorecard::{DeviceResult, NodeResult};
use fleetramp_model::units::show_flops;

struct Miss<'a> {
    code: Code,
    device: Option<&'a DeviceResult>,
    sentence: String,
}

/// Returns the parts in the form of culprits. A node is one part if more than one of its devices missed a limit.
pub(super) fn parts(result: &RunResult, figures: &[NamedFigure]) -> Vec<Culprit> {
    let mut parts = Vec::new();
    let by_node = misses(result, figures);
    for node in &result.nodes {
        let Some(misses) = by_node.get(&node.name) else { continue };
        let mut devices: Vec<_> = misses.iter().filter_map(|miss| miss.device).collect();
        let is_of_devices = devices.len() == misses.len();
        devices.sort_by_key(|device| device.index);
        devices.dedup_by_key(|device| device.index);
        let (kind, name) = match devices[..] {
            [device] if is_of_devices => (CulpritKind::Device, device.name()),
            _ => (CulpritKind::Node, node.name.to_string()),
        };
        for miss in misses {
            parts.push(Culprit {
                components: components(node, &devices),
                ..Culprit::new(kind, name.clone(), vec![node.name.clone()], miss.code, &miss.sentence)
            });
        }
    }
    parts
}

/// The findings say which nodes failed. The limits only pick out the figures to quote.
fn misses<'a>(result: &'a RunResult, figures: &[NamedFigure<'a>]) -> BTreeMap<&'a NodeName, Vec<Miss<'a>>> {
    let failed_by = |code| -> HashSet<&NodeName> {
        let findings = result.findings.iter().filter(|own| own.code == code && own.status == Status::Fail);
        findings.flat_map(|finding| &finding.nodes).collect()
    };
    let mut by_node: BTreeMap<_, Vec<_>> = BTreeMap::new();

    let failed = failed_by(Code::BelowMinFlops);
    for device in result.devices.iter().filter(|device| failed.contains(&device.node)) {
        for (&precision, &limit) in &result.plan.limits.min_flops_per_s {
            let Some(flops) = device.flops_for_limits(precision).filter(|&flops| flops < limit) else {
                continue;
            };
            let (name, own, least) = (device.name(), show_flops(flops), show_flops(limit));
            by_node.entry(&device.node).or_default().push(Miss {
                code: Code::BelowMinFlops,
                device: Some(device),
                sentence: format!("{name} gave {own} in {precision}, against a limit of {least}."),
            });
        }
    }

    let failed = failed_by(Code::BelowFloor);
    for figure in figures {
        let Some(node) = figure.node.filter(|node| failed.contains(node)) else { continue };
        for floor in result.plan.limits.floors.iter().filter(|floor| figure.is_held_to(floor)) {
            if figure.goal.sign() * figure.value < figure.goal.sign() * floor.value() {
                let (own, limit) = (figure.show(figure.value), figure.show(floor.value()));
                by_node.entry(node).or_default().push(Miss {
                    code: Code::BelowFloor,
                    device: figure.device,
                    sentence: format!(
                        "{} gave {} of {own}, against a limit of {limit}.",
                        figure.of, figure.name
                    ),
                });
            }
        }
    }
    by_node
}

fn components(node: &NodeResult, devices: &[&DeviceResult]) -> Vec<Component> {
    let server = Component {
        name: node.name.to_string(),
        model: node.server_model.clone(),
        serial: node.server_serial.clone(),
        ..Component::default()
    };
    [server].into_iter().chain(devices.iter().map(|device| device.component())).collect()
}
