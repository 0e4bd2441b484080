//! Repeats on the same nodes are scored by their mean, which would hide one run that was far slower.

use std::collections::BTreeSet;

use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::result::{RunResult, Step};
use fleetramp_model::units::show_bandwidth;

use super::blame::is_blamed;
use super::log_series::{NodeSet, Series, Spread};
use crate::evidence::unresolved_set;
use crate::judge::Judge;
use crate::judge::limits::NamedFigure;

/// Returns each set's repeats at the size that its trial is taken at. `trials` is in the order of the series.
fn spreads<'a>(series: &'a Series, trials: &'a [Step]) -> impl Iterator<Item = (&'a NodeSet, &'a Spread)> {
    series.iter().zip(trials).filter_map(|((set, repeats), trial)| {
        let size = trial.sizes.last().filter(|_| trial.busbw_bytes_per_s.is_some())?;
        Some((set, repeats.spread_at(size.size_bytes)?))
    })
}

/// Writes one warning for the sets that had a slow repeat and have no culprit, and leaves them unresolved.
pub(super) fn warn_of_slow_repeats(result: &mut RunResult, series: &Series, trials: &[Step]) {
    let judge = Judge::of(&result.plan);
    let mut outliers = Vec::new();
    for (set, spread) in spreads(series, trials) {
        if let Some(usual) = judge.outlier_among_repeats(spread.slowest_busbw, spread.runs, &spread.sample)
            && !set.nodes.iter().any(|node| is_blamed(result, node))
        {
            outliers.push((set, spread, usual));
        }
    }
    let share = |(_, spread, usual): &(&NodeSet, &Spread, f64)| spread.slowest_busbw / usual;
    let Some((set, spread, usual)) = outliers.iter().min_by(|a, b| share(a).total_cmp(&share(b))) else {
        return;
    };
    let message = format!(
        "Of {} runs of {} on {}, the slowest gave {} against the usual {}, in {}. The fault may come and go.",
        spread.runs,
        trials[0].class,
        set.name(),
        show_bandwidth(spread.slowest_busbw),
        show_bandwidth(*usual),
        spread.file_of_slowest
    );
    leave_unresolved(result, Code::SlowRepeat, message, outliers.iter().map(|(set, ..)| *set).collect());
}

/// Adds one warning about these sets, whose message describes the worst of them, and leaves their nodes
/// unresolved.
pub(super) fn leave_unresolved(result: &mut RunResult, code: Code, mut message: String, sets: Vec<&NodeSet>) {
    if sets.len() > 1 {
        message += &format!(" There are {} sets of nodes like this.", sets.len());
    }
    let nodes: BTreeSet<_> = sets.iter().flat_map(|set| &set.nodes).cloned().collect();
    let nodes = Vec::from_iter(nodes);
    if !nodes.is_empty() {
        result.unresolved.push(unresolved_set(&nodes, code, &message));
    }
    result.findings.push(Finding::new(Status::Warn, code, &message, nodes));
}

/// Returns the slowest repeat of the largest size of job, since `--min-busbw` holds for every run.
pub(super) fn slowest_of_last_step(series: &Series, trials: &[Step]) -> Option<NamedFigure> {
    let size = |set: &NodeSet| (set.node_count, set.ranks);
    let largest = series.keys().map(size).max()?;
    let last = spreads(series, trials).filter(|(set, _)| size(set) == largest);
    let (set, spread) = last.min_by(|a, b| a.1.slowest_busbw.total_cmp(&b.1.slowest_busbw))?;
    let run = if spread.runs > 1 { format!(", in {}", spread.file_of_slowest) } else { String::new() };
    Some(NamedFigure {
        of: format!("{} ({}{run})", set.name(), trials[0].class),
        value: spread.slowest_busbw,
    })
}
