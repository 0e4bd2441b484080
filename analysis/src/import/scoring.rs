//! Turning scored series into the steps, the score and the status of one result.

use std::collections::BTreeSet;

use fleetramp_model::finding::Status;
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{RunResult, Step};

use super::series::ScoredSeries;
use crate::evidence::unresolved_set;
use crate::judge::Judge;
use crate::judge::limits::{NamedFigure, check_last_step};
use crate::policy;
use crate::scores::Scaling;

/// Numbers the steps of each series in turn, adds each series' findings, and gives the result the lowest
/// series' score.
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
        if let Some(finding) = series.slow_reference.take() {
            if !finding.nodes.is_empty() {
                result.unresolved.push(unresolved_set(&finding.nodes, finding.code, &finding.message));
            }
            result.findings.push(finding);
        }
        let scaling = Scaling::of(&steps, knee_pct);
        let score = steps
            .last()
            .zip(scaling.score)
            .map(|(last, value)| NamedFigure { of: last.class.clone(), value });
        result.findings.extend(check_last_step(
            &result.plan.limits,
            score,
            series.slowest_of_last_step.take(),
        ));
        scalings.push(scaling);
        result.steps.append(&mut series.steps);
    }
    let worst = Scaling::worst(scalings);
    result.scalability_score = worst.score;
    result.knee_step = worst.knee_step;
}

/// Gives the run its status, and its lists of healthy and excluded nodes. A node is healthy if it is no worse
/// than a warning, is behind no culprit, and is neither unresolved nor `in_doubt`.
pub(super) fn finish(result: &mut RunResult, in_doubt: &BTreeSet<NodeName>) {
    let unresolved: BTreeSet<_> = result.unresolved.iter().flat_map(|set| &set.nodes).collect();
    let blamed: BTreeSet<_> = result.culprits.iter().flat_map(|culprit| &culprit.nodes).collect();
    let passed = result.nodes.iter().filter(|node| node.status <= Status::Warn).map(|node| &node.name);
    let is_clear =
        |node: &&NodeName| !in_doubt.contains(node) && !unresolved.contains(node) && !blamed.contains(node);
    result.healthy_nodes = fold(passed.filter(is_clear));
    result.exclude_nodes = fold(blamed);
    policy::finish(result);
}
