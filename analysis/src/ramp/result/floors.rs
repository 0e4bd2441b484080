//! Holding every figure of a result to the user's floors.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::floor::Floor;
use fleetramp_model::hostlist::fold;
use fleetramp_model::measurement::{MeasuredPart, Measurement};
use fleetramp_model::metric::show;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::RunResult;
use fleetramp_model::sweep::Goal;
use fleetramp_model::text::count;
use fleetramp_model::workload::WorkloadName;

use crate::evidence::Evidence;
use crate::fleet::{DeviceId, Fleet};
use crate::judge::limits::{misses, unchecked};
use crate::judge::slips::is_far_under;

/// One figure that a floor can be about.
struct Figure<'a> {
    name: String,
    value: f64,
    goal: Goal,
    /// This names the part, or the nodes of a curve's last point.
    of: String,
    model: &'a str,
    /// A curve's figure is that of no one node.
    node: Option<&'a NodeName>,
    device: Option<u32>,
}

/// `result` is the result without the floors' findings.
pub(super) fn check(fleet: &Fleet, result: &RunResult, evidence: &mut Evidence) {
    let figures = figures(fleet, result);
    for floor in &fleet.plan.limits.floors {
        let has_the_model =
            |node: &&NodeName| fleet.inventory(node).devices.iter().any(|own| floor.holds_for(&own.model));
        let mut nodes: BTreeSet<_> = fleet.nodes().filter(has_the_model).collect();
        if nodes.is_empty() {
            let message = format!("--floor {floor} did not apply, since no node has that model.");
            evidence.findings.note_for_run(Status::Pass, Code::LimitUnchecked, &message);
            continue;
        }
        let held: Vec<_> =
            figures.iter().filter(|own| floor.is_about(&own.name) && floor.holds_for(own.model)).collect();
        if let Some(figure) = held.iter().find(|figure| !floor.suits(&figure.name)) {
            let why = format!("{} is not in that unit; give a plain number", figure.name);
            evidence.findings.add(unchecked(&format!("--floor {floor}"), &why));
            continue;
        }
        report_misses(floor, &held, evidence);
        note_a_slip(floor, &held, evidence);

        for figure in &held {
            match figure.node {
                Some(node) => _ = nodes.remove(node),
                None => nodes.clear(),
            }
        }
        nodes.retain(|node| !evidence.is_blamed_or_dropped_out(node));
        if !nodes.is_empty() && result.complete {
            let names: BTreeSet<_> = figures.iter().map(|figure| figure.name.as_str()).collect();
            let why = format!(
                "{} gave no such figure. The run has {}",
                fold(nodes),
                Vec::from_iter(names).join(", ")
            );
            evidence.findings.add(unchecked(&format!("--floor {floor}"), &why));
        }
    }
}

fn note_a_slip(floor: &Floor, held: &[&Figure], evidence: &mut Evidence) {
    let is_far_off = |figure: &&Figure| match figure.goal {
        Goal::Max => is_far_under(floor.value(), figure.value),
        Goal::Min => is_far_under(figure.value, floor.value()),
    };
    if let Some(first) = held.first().filter(|_| held.iter().all(is_far_off)) {
        let [given, own] = [floor.value(), first.value].map(|value| show(&first.name, value));
        let message =
            format!("--floor {floor} means {given}, and {} gave {own}. Does it lack its unit?", first.of);
        evidence.findings.note_for_run(Status::Pass, Code::LimitImplausible, &message);
    }
}

fn report_misses(floor: &Floor, held: &[&Figure], evidence: &mut Evidence) {
    let signed = |figure: &Figure| figure.goal.sign() * figure.value;
    let missed: Vec<_> =
        held.iter().filter(|figure| misses(signed(figure), figure.goal.sign() * floor.value())).collect();
    let Some(worst) = missed.iter().min_by(|a, b| signed(a).total_cmp(&signed(b))) else { return };
    let nodes: BTreeSet<_> = missed.iter().filter_map(|figure| figure.node).cloned().collect();
    let mut message = format!(
        "{} gave {} of {}, and missed --floor {floor}.",
        worst.of,
        worst.name,
        show(&worst.name, worst.value)
    );
    if missed.len() > 1 && !nodes.is_empty() {
        message += &format!(" In all, {} on {} missed it.", count(missed.len(), "figure"), fold(&nodes));
    }
    for (node, index) in missed.iter().filter_map(|figure| figure.node.zip(figure.device)) {
        evidence.findings.mark_device(&DeviceId::new(node, index), Status::Fail, Code::BelowFloor);
    }
    evidence.findings.note(Status::Fail, Code::BelowFloor, &message, Vec::from_iter(nodes));
}

fn figures<'a>(fleet: &'a Fleet, result: &'a RunResult) -> Vec<Figure<'a>> {
    let model_of =
        |node: &NodeName| fleet.inventory(node).devices.first().map_or("", |device| device.model.as_str());
    let of_measurement = |port: Option<&str>, own: Measurement<'a>| {
        let device = if let MeasuredPart::Device(index) = own.part {
            Some(DeviceId::new(own.node, index))
        } else {
            None
        };
        Figure {
            name: if port.is_some() { own.metric.name.into() } else { own.name() },
            value: own.value,
            goal: own.metric.goal,
            of: match (&device, port) {
                (Some(device), _) => fleet.device_name(device),
                (None, Some(port)) => format!("{}/{port}", own.node),
                (None, None) => own.node.to_string(),
            },
            model: device.as_ref().map_or(model_of(own.node), |device| &fleet.device(device).model),
            node: Some(own.node),
            device: device.map(|device| device.index),
        }
    };
    let mut all: Vec<_> = result.measurements().into_iter().map(|own| of_measurement(None, own)).collect();
    all.extend(result.port_measurements().into_iter().map(|(port, own)| of_measurement(Some(port), own)));
    for node in &result.nodes {
        all.extend(node.figures.iter().map(|(name, &value)| Figure {
            name: name.clone(),
            value,
            goal: fleet.plan.metric_of_node_figure(name).goal,
            of: node.name.to_string(),
            model: model_of(&node.name),
            node: Some(&node.name),
            device: None,
        }));
    }
    let models: BTreeMap<_, _> =
        fleet.classes.iter().map(|class| (&class.name, model_of(&class.nodes[0]))).collect();
    for curve in &result.curves {
        let Some((point, value)) = curve.points.last().and_then(|point| Some((point, point.value?))) else {
            continue;
        };
        let (prefix, goal) = match (curve.workload, &fleet.plan.script) {
            (WorkloadName::Script, Some(script)) => ("fleet", script.goal_of(&curve.metric)),
            (WorkloadName::Collective, _) => (curve.name.as_str(), Goal::Max),
            (other, _) => (other.word(), Goal::Max),
        };
        let (name, model) = (format!("{prefix}_{}", curve.metric), models[&curve.class]);
        all.push(Figure { name, value, goal, of: point.nodes.clone(), model, node: None, device: None });
    }
    all
}
