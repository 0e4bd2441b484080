//! A curve's points, from the results of its trials.

use std::collections::BTreeSet;

use fleetramp_model::curve::{Curve, CurvePoint};
use fleetramp_model::hostlist::fold;
use fleetramp_model::metric::{BUSBW, STEPS};
use fleetramp_model::script_plan::SCRIPT_PREFIX;
use fleetramp_model::stats::mean;
use fleetramp_model::sweep::Goal;
use fleetramp_model::workload::WorkloadName;

use super::Subject;
use crate::fleet::{Class, Fleet};
use crate::schedule::GroupResults;
use crate::scores::{fabric_share, percent};
use crate::trial_result::TrialResult;

/// A point's value, and the speed that its efficiency goes by.
#[derive(Clone, Copy)]
struct Figure {
    value: f64,
    speed: Option<f64>,
}

/// Returns the subject's curve. A script has one for each of its figures.
pub(super) fn curves(
    fleet: &Fleet,
    class: &Class,
    subject: &Subject,
    results: &[GroupResults],
) -> Vec<Curve> {
    let curve =
        |workload, name: String, metric: &str, figure: &dyn Fn(&GroupResults) -> Option<Figure>| Curve {
            class: class.name.clone(),
            workload,
            name,
            metric: metric.into(),
            points: points(fleet, results, figure),
        };
    let mut curves = match subject {
        Subject::Collective(traffic) => {
            let figure = |group: &GroupResults| {
                Some(Figure { value: group[0].figure()?, speed: busbw_between_nodes(&group[0]) })
            };
            vec![curve(WorkloadName::Collective, traffic.collective.to_string(), BUSBW, &figure)]
        }
        Subject::Training(_) => {
            let figure = |group: &GroupResults| {
                let value = group[0].training(fleet)?.steps_per_s;
                Some(Figure { value, speed: Some(value) })
            };
            vec![curve(
                WorkloadName::Training,
                fleet.plan.training.unwrap_or_default().to_string(),
                STEPS,
                &figure,
            )]
        }
        Subject::Script(own) => {
            let all_figures = results.iter().flatten().filter_map(TrialResult::named_figures);
            let names: BTreeSet<_> = all_figures.flat_map(|figures| figures.keys()).collect();
            let of_metric = |name: &String| {
                let metric = name.strip_prefix(SCRIPT_PREFIX).unwrap_or(name);
                curve(WorkloadName::Script, own.script.name.clone(), metric, &|group| {
                    of_script(fleet, group, name)
                })
            };
            names.into_iter().map(of_metric).collect()
        }
    };
    curves.retain(|curve| !curve.points.is_empty());
    curves
}

fn points(
    fleet: &Fleet,
    results: &[GroupResults],
    figure: &dyn Fn(&GroupResults) -> Option<Figure>,
) -> Vec<CurvePoint> {
    let first_speed = results.iter().find_map(|group| figure(group)?.speed);
    let point = |group: &GroupResults| {
        let nodes: Vec<_> = group.iter().flat_map(|result| result.trial.nodes()).collect();
        let (figure, training) = (figure(group), group[0].training(fleet));
        CurvePoint {
            node_count: nodes.len(),
            nodes: fold(nodes),
            value: figure.map(|figure| figure.value),
            efficiency_pct: figure.and_then(|figure| percent(figure.speed?, first_speed?)),
            sizes: if training.is_some() { Vec::new() } else { group[0].sizes() },
            training,
        }
    };
    results.iter().map(point).collect()
}

/// Returns the part of a trial's busbw that crosses the fabric, which a healthy fleet keeps at any number of nodes.
pub(super) fn busbw_between_nodes(result: &TrialResult) -> Option<f64> {
    let (trial, node_count) = (&result.trial, result.trial.nodes().count());
    let share =
        fabric_share(trial.workload.traffic()?.collective, trial.ranks.len(), trial.ranks.len() / node_count);
    Some(result.figure()? * share).filter(|_| node_count > 1)
}

fn of_script(fleet: &Fleet, group: &GroupResults, name: &str) -> Option<Figure> {
    let values: Vec<_> =
        group.iter().map(|result| result.named_figures()?.get(name).copied()).collect::<Option<_>>()?;
    let (mean, metric) = (mean(&values)?, fleet.plan.metric_of_node_figure(name));
    let value = match metric.goal {
        Goal::Max => values.iter().sum(),
        Goal::Min => mean,
    };
    Some(Figure { value, speed: (mean > 0.0).then(|| metric.speed(mean)) }).filter(|_| value.is_finite())
}
