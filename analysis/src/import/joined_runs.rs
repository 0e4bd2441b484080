//! Joining separate runs with one `ramp_run_id`, such as a job array over node counts, into one ramp.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::environment::{Difference, differences, listed};
use fleetramp_model::plan::Plan;
use fleetramp_model::result::{RunKind, RunResult, Step, StepState};

use super::series::{ScoredSeries, Source, crossing_share, cut_to_a_shared_size};
use super::{merge, scoring};
use crate::compare::{settings, workload_differences};
use crate::judge::{Judge, Reference};

/// Why the runs cannot be joined.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unlike(String);

/// Scores the steps of all the runs as one ramp, and keeps all that each run found. Each run comes with the
/// name that the user gave for it. Only the limits, thresholds and policy of `limits` are used.
pub fn join(mut runs: Vec<(String, RunResult)>, limits: &Plan) -> Result<RunResult, Unlike> {
    runs.sort_by_cached_key(|(_, run)| (run.plan.nodes.len(), run.run_at_utc.clone(), run.plan.seed));
    // A run that was given twice counts once.
    runs.dedup_by(|a, b| a.1 == b.1);
    let largest = largest_of_like_runs(&runs)?;
    let nodes: BTreeSet<_> = runs.iter().flat_map(|(_, run)| run.plan.nodes.iter().cloned()).collect();
    let plan = Plan {
        nodes: Vec::from_iter(nodes),
        limits: limits.limits.clone(),
        strict: limits.strict,
        fail_on: limits.fail_on.clone(),
        ignore: limits.ignore.clone(),
        thresholds: limits.thresholds,
        ..largest.plan.clone()
    };
    let mut result = RunResult {
        simulated: largest.simulated,
        backend: largest.backend,
        normalization_status: largest.normalization_status,
        ..RunResult::new(RunKind::Ramp, largest.ramp_run_id.clone(), largest.run_at_utc.clone(), plan)
    };
    let mut by_class: BTreeMap<&str, Vec<Step>> = BTreeMap::new();
    for step in runs.iter().flat_map(|(_, run)| &run.steps).filter(|step| step.state != StepState::Skipped) {
        by_class.entry(&step.class).or_default().push(step.clone());
    }
    let judge = Judge::of(&result.plan);
    scoring::add_series(
        &mut result,
        by_class.into_values().map(|trials| score_class(judge, trials)).collect(),
    );
    merge::all(&mut result, &runs);
    scoring::finish(&mut result, &merge::nodes_not_vouched_for(&runs));
    Ok(result)
}

/// Returns the last run, which is the largest. It is an error if any run is not a ramp of ours with the same
/// id and workload.
fn largest_of_like_runs(runs: &[(String, RunResult)]) -> Result<&RunResult, Unlike> {
    let (largest_name, largest) = runs.last().ok_or(Unlike("there is no run".into()))?;
    for (name, run) in runs {
        if run.kind != RunKind::Ramp || !run.imported.is_empty() {
            return Err(Unlike(format!("{name} is not a run of `fleetramp ramp`")));
        }
        if run.ramp_run_id != largest.ramp_run_id {
            return Err(Unlike(format!(
                "{name} has the id {} and {largest_name} has {}; give the runs of one ramp the same \
                 --ramp-run-id",
                run.ramp_run_id, largest.ramp_run_id
            )));
        }
        let unlike = differences_that_matter(largest, run);
        if !unlike.is_empty() {
            return Err(Unlike(format!(
                "{largest_name} and {name} ran different workloads: {}",
                listed(&unlike)
            )));
        }
    }
    Ok(largest)
}

/// Returns the differences in workload and settings that forbid joining two runs. The message size may
/// differ, since their ladders may still share a rung. A run on a single device has no backend, and may be
/// joined to any.
fn differences_that_matter(largest: &RunResult, run: &RunResult) -> Vec<Difference> {
    let mut found = workload_differences(largest, run);
    found.retain(|difference| {
        difference.key != "size" && (run.backend.is_some() || difference.key != "backend")
    });
    found.extend(differences(&settings(largest), &settings(run)));
    found
}

/// Scores one class's steps from all the runs. The reference comes from the runs' own pair screens, and is
/// worked back from each step's efficiency. A step that had to be cut to a smaller message size does not
/// count towards it.
fn score_class(judge: Judge, mut trials: Vec<Step>) -> ScoredSeries {
    let busbws_before_cut: Vec<_> = trials.iter().map(|trial| trial.busbw_bytes_per_s).collect();
    let has_shared_size = cut_to_a_shared_size(&mut trials);
    let mut pair_busbws = Vec::new();
    for (trial, before_cut) in trials.iter().zip(busbws_before_cut) {
        if let (Some(busbw), Some(efficiency_pct)) =
            (trial.busbw_bytes_per_s, trial.collective_efficiency_pct)
            && before_cut == Some(busbw)
            && efficiency_pct > 0.0
        {
            pair_busbws.push(100.0 * busbw * crossing_share(trial) / efficiency_pct);
        }
    }
    ScoredSeries::new(
        judge,
        trials,
        has_shared_size,
        Source::Runs { healthy_pair: Reference::of(&pair_busbws).map(|pair| pair.value) },
    )
}
