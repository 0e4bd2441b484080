//! Turning scored series into the steps, the score and the status of one result.

use std::collections::BTreeSet;

use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{RunResult, Step};
use fleetramp_model::units::show_bandwidth;

use super::series::ScoredSeries;
use crate::judge::Judge;
use crate::judge::limits::misses;
use crate::scores::{Scaling, scalability_score};

/// Numbers the steps of each series in turn, adds each series' findings, and gives the result the lowest series' score.
pub(super) fn add_series(result: &mut RunResult, all: Vec<ScoredSeries>) {
    let knee_pct = Judge::of(&result.plan).knee_pct();
    let step_count: usize = all.iter().map(|series| series.steps.len()).sum();
    let mut scalings = Vec::new();
    for mut series in all {
        for (number, step) in (result.steps.len() as u32 + 1..).zip(&mut series.steps) {
            step.ramp_step = number;
            step.ramp_total = step_count as u32;
            step.ramp_run_id = result.ramp_run_id.clone();
        }
        let steps: Vec<&Step> = series.steps.iter().collect();
        result.findings.extend(series.findings(knee_pct));
        scalings.push(Scaling::of(&steps, knee_pct));
        check_limits(result, &steps);
        result.steps.append(&mut series.steps);
    }
    let worst = Scaling::worst(scalings);
    result.scalability_score = worst.score;
    result.knee_step = worst.knee_step;
}

fn check_limits(result: &mut RunResult, steps: &[&Step]) {
    let (limits, Some(last)) = (&result.plan.limits, steps.last()) else { return };
    let show_score: fn(f64) -> String = |score| format!("{score:.2}");
    let checks = [
        ("--min-score", Code::BelowMinScore, limits.min_score_pct, scalability_score(steps), show_score),
        (
            "--min-busbw",
            Code::BelowMinBusbw,
            limits.min_busbw_bytes_per_s,
            last.busbw_bytes_per_s,
            show_bandwidth,
        ),
    ];
    for (flag, code, limit, figure, show) in checks {
        let (status, code, message) = match (limit, figure) {
            (Some(limit), Some(figure)) if misses(figure, limit) => (
                Status::Fail,
                code,
                format!(
                    "{} has {} at its last step, under {flag} of {}.",
                    last.class,
                    show(figure),
                    show(limit)
                ),
            ),
            (Some(_), None) => (
                Status::Inconclusive,
                Code::LimitUnchecked,
                format!("{flag} could not be checked: {} has no such figure at its last step.", last.class),
            ),
            _ => continue,
        };
        result.findings.push(Finding::new(status, code, &message, Vec::new()));
    }
}

/// Gives the run its status, and its lists of healthy and excluded nodes. A node is healthy if it is no worse than a
/// warning, is behind no culprit, and is not `in_doubt`.
pub(super) fn finish(result: &mut RunResult, in_doubt: &BTreeSet<NodeName>) {
    result.settle_status();
    let blamed: BTreeSet<_> = result.culprits.iter().flat_map(|culprit| &culprit.nodes).collect();
    let passed = result.nodes.iter().filter(|node| node.status <= Status::Warn).map(|node| &node.name);
    result.healthy_nodes = fold(passed.filter(|node| !in_doubt.contains(node) && !blamed.contains(node)));
    result.exclude_nodes = fold(blamed);
}
