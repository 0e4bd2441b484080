//! The files that only a sweep's folder has.

use std::collections::BTreeSet;

use fleetramp_model::ranking::{Arm, Interval};
use fleetramp_model::result::RunResult;
use fleetramp_model::sweep::SweepPlan;
use fleetramp_model::text::one_line;

use super::view::View;
use crate::spreadsheet::text_cell;

pub const INDEX: &str = "index_file";

pub fn conf_path(arm: usize) -> String {
    format!("conf/conf{arm}")
}

/// Each arm's file and its values.
pub fn index(plan: &SweepPlan) -> String {
    let line = |arm| {
        let values = plan
            .arm(arm)
            .into_iter()
            .map(|(knob, value)| format!(" {}={value}", knob.to_string().trim_start_matches("opensm:")));
        format!("{}{}\n", conf_path(arm), values.collect::<String>())
    };
    (0..plan.arm_count()).map(line).collect()
}

/// Each by its name. A ramp has none.
pub fn all(run: &RunResult) -> Vec<(&'static str, String)> {
    let Some(view) = View::of(run) else { return Vec::new() };
    let mut files = vec![("results.csv", table(view))];
    if view.plan.sm_host.is_some() && view.plan.guided.is_none() {
        files.extend([(INDEX, index(view.plan)), ("results.out", by_file(view))]);
    }
    files.extend(view.snippets());
    files
}

pub(crate) fn table(View { run, plan, sweep }: View) -> String {
    let rankings = || [&sweep.ranking].into_iter().chain(&sweep.smaller_node_counts);
    let metrics: BTreeSet<_> = rankings()
        .flat_map(|ranking| &ranking.arms)
        .flat_map(|arm| arm.metrics.keys())
        .map(String::as_str)
        .collect();
    let figures = ["gain_pct"]
        .iter()
        .chain(&metrics)
        .flat_map(|name| ["", "_ci_low", "_ci_high"].map(|part| format!("{name}{part}")));
    let header = ["node_count", "rank", "arm", "status", "winner", "simulated", "samples"]
        .map(String::from)
        .into_iter();
    let header = header
        .chain(plan.axes.iter().map(|axis| axis.knob.to_string()))
        .chain(figures)
        .chain(["scalability_pct".into(), "reason".into()]);
    let mut text = header.map(|name| text_cell(&name)).collect::<Vec<_>>().join(",") + "\n";
    let number = |figure: Option<f64>| figure.map(|figure| figure.to_string()).unwrap_or_default();
    let bounds = |figure: Option<&Interval>| {
        [figure.map(|own| own.mean), figure.and_then(|own| own.ci_low), figure.and_then(|own| own.ci_high)]
            .map(number)
    };
    for ranking in rankings() {
        for (rank, arm) in (1..).zip(&ranking.arms) {
            let is_winner = ranking.winner.as_ref() == Some(&arm.id);
            let mut cells = vec![format!(
                "{},{rank},{},{},{is_winner},{},{}",
                ranking.node_count,
                text_cell(&arm.id),
                arm.status,
                run.simulated,
                arm.samples
            )];
            cells.extend(
                plan.axes
                    .iter()
                    .map(|axis| arm.knobs.get(&axis.knob).map(|value| text_cell(value)).unwrap_or_default()),
            );
            cells.extend(
                [arm.gain_pct.as_ref()]
                    .into_iter()
                    .chain(metrics.iter().map(|name| arm.metrics.get(*name)))
                    .flat_map(bounds),
            );
            cells.extend([
                number(arm.scalability_pct),
                arm.reason.as_deref().map(text_cell).unwrap_or_default(),
            ]);
            text += &(cells.join(",") + "\n");
        }
    }
    text
}

/// Each arm's file with its means, in the grid's order.
fn by_file(view: View) -> String {
    let mut arms: Vec<_> =
        view.sweep.ranking.arms.iter().filter_map(|arm| Some((arm.number()?, arm))).collect();
    arms.sort_by_key(|(number, _)| *number);
    let line = |(number, arm): (usize, &Arm)| {
        let means = arm
            .metrics
            .iter()
            .map(|(name, figure)| format!(" {}={}", one_line(name).replace(' ', "_"), figure.mean));
        format!("{} status={}{}\n", conf_path(number), arm.status, means.collect::<String>())
    };
    arms.into_iter().map(line).collect()
}
