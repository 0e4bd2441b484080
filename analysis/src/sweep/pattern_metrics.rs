//! The metrics of one round of a traffic pattern.

use std::collections::{BTreeMap, BTreeSet};

use crate::fleet::Fleet;
use fleetramp_model::counter::saturated_counter;
use fleetramp_model::metric::{
    BUSBW, FAIRNESS, GOODPUT, JITTER, LOST_TO_COMMUNICATION, Metrics, QUIET_VICTIM, STEPS, VICTIM,
};
use fleetramp_model::name::NodeName;
use fleetramp_model::outcome::RoundOutcome;
use fleetramp_model::round::Trial;
use fleetramp_model::sweep::Pattern;

use crate::trial_result::TrialResult;
use crate::trials::ends;

/// Returns the pattern's metrics, or `None` unless every trial gave its figures. In a quiet round the
/// victim's metrics get names of their own.
pub(super) fn of_trials(
    fleet: &Fleet,
    pattern: Pattern,
    results: &[TrialResult],
    is_quiet: bool,
) -> Option<Metrics> {
    let first = results.first()?;
    let figures = match pattern {
        Pattern::Incast => of_flows(results)?.to_vec(),
        Pattern::Collective => vec![(BUSBW, first.figure()?)],
        Pattern::Alltoall => vec![(BUSBW, first.figure()?), (GOODPUT, goodput_into_a_node(first)?)],
        Pattern::Training => {
            let step = first.training(fleet)?;
            let lost = step.lost_to_communication_pct;
            vec![
                (STEPS, step.steps_per_s),
                (JITTER, step.jitter),
                (LOST_TO_COMMUNICATION, lost),
                (BUSBW, first.figure()?),
            ]
        }
        Pattern::Victim => {
            let small_messages = first.traffic_figures()?.points.first()?;
            let names = if is_quiet { QUIET_VICTIM } else { VICTIM };
            let of_victim =
                names.into_iter().zip([small_messages.median_s, small_messages.p99_s, first.figure()?]);
            of_victim.chain(of_flows(&results[1..])?).collect()
        }
    };
    Some(
        figures
            .into_iter()
            .filter(|(_, figure)| figure.is_finite())
            .map(|(name, figure)| (name.to_owned(), figure))
            .collect(),
    )
}

/// Returns an incast's goodput into one sink, and Jain's index of how fairly its flows shared the links.
fn of_flows(flows: &[TrialResult]) -> Option<[(&'static str, f64); 2]> {
    let rates =
        flows.iter().map(|flow| flow.traffic_figures()?.goodput_bytes_per_s).collect::<Option<Vec<_>>>()?;
    let sinks: BTreeSet<_> = flows.iter().map(|flow| ends(&flow.trial)[1]).collect();
    let sum: f64 = rates.iter().sum();
    let sum_of_squares: f64 = rates.iter().map(|rate| rate * rate).sum();
    Some([(GOODPUT, sum / sinks.len() as f64), (FAIRNESS, sum * sum / sum_of_squares / rates.len() as f64)])
}

/// Returns the rate at which an alltoall's data reaches one node from the others. What a node's ranks send
/// each other does not cross its link, and is left out.
fn goodput_into_a_node(alltoall: &TrialResult) -> Option<f64> {
    let nodes = alltoall.trial.nodes().count() as f64;
    let ranks_per_node = alltoall.trial.ranks.len() as f64 / nodes;
    Some(alltoall.traffic_figures()?.goodput_bytes_per_s? * (ranks_per_node * (nodes - 1.0) / nodes))
}

/// Returns the growth of each port counter, summed over the nodes. All ranks of a node read the same
/// counters, so a node's growth is the largest that any of them saw.
pub(super) fn counters(trials: &[Trial], outcome: &RoundOutcome) -> Metrics {
    let mut by_node: BTreeMap<(&String, &NodeName), u64> = BTreeMap::new();
    for (trial, outcome) in trials.iter().zip(&outcome.trials) {
        for report in outcome.attempts.last().into_iter().flat_map(|attempt| &attempt.ranks) {
            let (Some(rank), Some(counters)) =
                (trial.ranks.get(report.rank as usize), report.end.port_counters())
            else {
                continue;
            };
            for (name, &grown) in counters {
                let largest = by_node.entry((name, &rank.node)).or_default();
                *largest = grown.max(*largest);
            }
        }
    }
    let mut totals = Metrics::new();
    for ((name, _), grown) in by_node {
        *totals.entry(name.clone()).or_default() += grown as f64;
    }
    // A saturated counter hides its growth, and an arm must not win by that.
    let saturated: Vec<_> =
        totals.keys().filter_map(|key| saturated_counter(key)).map(String::from).collect();
    totals.retain(|key, _| saturated_counter(key).is_none() && !saturated.contains(key));
    totals
}
