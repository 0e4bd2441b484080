//! The tables of a run's curves, and of the figures of whole nodes.

use std::time::Duration;

use fleetramp_model::curve::{Curve, CurvePoint};
use fleetramp_model::metric::show;
use fleetramp_model::result::RunResult;
use fleetramp_model::units::{show_bandwidth, show_duration, show_size};
use fleetramp_model::workload::WorkloadName;

use crate::tables::{Table, percent, shown};

/// Names the curve, and its class if the run has several.
pub(crate) fn title(result: &RunResult, curve: &Curve) -> String {
    let what = match curve.workload {
        WorkloadName::Training => format!("Training, {}", curve.name),
        WorkloadName::Script => format!("The script {}, {}", curve.name, curve.metric),
        _ => format!("{}, busbw", curve.name),
    };
    if result.curves.iter().all(|other| other.class == curve.class) {
        what
    } else {
        format!("{what}, on {}", curve.class)
    }
}

pub(crate) fn table(curve: &Curve) -> Table {
    let is_training = curve.workload == WorkloadName::Training;
    let row = |point: &CurvePoint| {
        let mut row = vec![
            point.node_count.to_string(),
            shown(point.value, |value| show(&curve.metric, value)),
            shown(point.efficiency_pct, percent),
        ];
        match &point.training {
            Some(step) => row.extend([
                Duration::try_from_secs_f64(step.step_s).map_or_else(|_| "-".into(), show_duration),
                format!("{:.2}", step.jitter),
                percent(step.lost_to_communication_pct),
                format!("{} at {:.0}%", step.straggler, step.straggler_share_pct),
            ]),
            None if is_training => row.extend(["-"; 4].map(String::from)),
            None => {}
        }
        row
    };
    let header = if is_training {
        vec!["Nodes", "Steps/s", "Eff.", "Step", "Jitter", "Lost", "Slowest"]
    } else {
        vec!["Nodes", "Figure", "Eff."]
    };
    Table { header, rows: curve.points.iter().map(row).collect() }
}

/// Says what the columns of a curve's table mean.
pub(crate) fn legend(curve: &Curve) -> &'static str {
    match curve.workload {
        WorkloadName::Training => {
            "Jitter is a step's 99th percentile over its median. Lost is the share of a step that the traffic adds."
        }
        WorkloadName::Script => "A figure is the sum over the nodes, or their mean where less is better.",
        _ => "",
    }
}

/// Lists the busbw of every collective with a curve, at each size and number of nodes.
pub(crate) fn sizes(result: &RunResult) -> Table {
    let mut rows = Vec::new();
    for (curve, point) in
        result.curves.iter().flat_map(|curve| curve.points.iter().map(move |point| (curve, point)))
    {
        rows.extend(point.sizes.iter().map(|size| {
            vec![
                curve.name.clone(),
                point.node_count.to_string(),
                show_size(size.size_bytes),
                show_bandwidth(size.busbw_bytes_per_s),
            ]
        }));
    }
    Table { header: vec!["Collective", "Nodes", "Size", "busbw"], rows }
}

/// Lists the figures of each node's memory and script. For each figure, the worst node comes first.
pub(crate) fn node_figures(result: &RunResult) -> Table {
    let mut all: Vec<_> = result
        .nodes
        .iter()
        .flat_map(|node| node.figures.iter().map(move |(name, &value)| (node, name, value)))
        .collect();
    let signed = |name: &str, value: f64| result.plan.metric_of_node_figure(name).goal.sign() * value;
    all.sort_by(|a, b| {
        b.0.status.cmp(&a.0.status).then(a.1.cmp(b.1)).then(signed(a.1, a.2).total_cmp(&signed(b.1, b.2)))
    });
    let row = |(node, name, value): (&fleetramp_model::scorecard::NodeResult, &String, f64)| {
        vec![node.name.to_string(), node.status.to_string(), name.clone(), show(name, value)]
    };
    Table { header: vec!["Node", "Status", "Figure", "Best"], rows: all.into_iter().map(row).collect() }
}
