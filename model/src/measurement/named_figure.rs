//! The figures that a user's limit can be about, under the names that `--floor` knows them by.

use std::collections::HashMap;

use super::{MeasuredPart, Measurement};
use crate::floor::Floor;
use crate::name::NodeName;
use crate::result::RunResult;
use crate::scorecard::DeviceResult;
use crate::sweep::Goal;
use crate::workload::WorkloadName;

pub struct NamedFigure<'a> {
    pub name: String,
    pub value: f64,
    pub goal: Goal,
    /// This names the part, or the nodes of a curve's last point.
    pub of: String,
    pub model: &'a str,
    /// A curve's figure is that of no one node.
    pub node: Option<&'a NodeName>,
    pub device: Option<&'a DeviceResult>,
}

impl NamedFigure<'_> {
    pub fn is_held_to(&self, floor: &Floor) -> bool {
        floor.is_about(&self.name) && floor.suits(&self.name) && floor.holds_for(self.model)
    }

    /// Shows a value in this figure's unit.
    pub fn show(&self, value: f64) -> String {
        crate::metric::show(&self.name, value)
    }
}

/// Returns every figure of the result that a floor can be about.
pub fn named_figures<'a>(result: &'a RunResult) -> Vec<NamedFigure<'a>> {
    let devices: HashMap<_, _> = result.devices.iter().map(|own| ((&own.node, own.index), own)).collect();
    let model_of = |node: &'a NodeName| -> &'a str {
        devices.get(&(node, 0)).copied().map_or("", |own| own.model.as_str())
    };
    let of_measurement = |port: Option<&str>, own: Measurement<'a>| {
        let device = match own.part {
            MeasuredPart::Device(index) => devices.get(&(own.node, index)).copied(),
            MeasuredPart::OwnCollective | MeasuredPart::SlowestRail | MeasuredPart::Rail => None,
        };
        NamedFigure {
            name: if port.is_some() { own.metric.name.into() } else { own.name() },
            value: own.value,
            goal: own.metric.goal,
            of: match (device, port) {
                (Some(device), _) => device.name(),
                (None, Some(port)) => format!("{}/{port}", own.node),
                (None, None) => own.node.to_string(),
            },
            model: device.map_or(model_of(own.node), |device| device.model.as_str()),
            node: Some(own.node),
            device,
        }
    };
    let mut all: Vec<_> = result.measurements().into_iter().map(|own| of_measurement(None, own)).collect();
    all.extend(result.port_measurements().into_iter().map(|(port, own)| of_measurement(Some(port), own)));
    for node in &result.nodes {
        all.extend(node.figures.iter().map(|(name, &value)| NamedFigure {
            name: name.clone(),
            value,
            goal: result.plan.metric_of_node_figure(name).goal,
            of: node.name.to_string(),
            model: model_of(&node.name),
            node: Some(&node.name),
            device: None,
        }));
    }
    for curve in &result.curves {
        let Some((point, value)) = curve.points.last().and_then(|point| Some((point, point.value?))) else {
            continue;
        };
        let (prefix, goal) = match (curve.workload, &result.plan.script) {
            (WorkloadName::Script, Some(script)) => ("fleet", script.goal_of(&curve.metric)),
            (WorkloadName::Collective, _) => (curve.name.as_str(), Goal::Max),
            (other, _) => (other.word(), Goal::Max),
        };
        let member = result.nodes.iter().find(|node| node.class.as_ref() == Some(&curve.class));
        let (name, model) =
            (format!("{prefix}_{}", curve.metric), member.map_or("", |node| model_of(&node.name)));
        all.push(NamedFigure { name, value, goal, of: point.nodes.clone(), model, node: None, device: None });
    }
    all
}
