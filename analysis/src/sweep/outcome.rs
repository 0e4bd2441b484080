//! What a round amounts to for the arm that it ran.

use fleetramp_model::metric::{ENERGY, Metrics, POWER};
use fleetramp_model::outcome::{KnobErrorKind, RoundOutcome};
use fleetramp_model::round::Round;

use super::pattern_metrics;
use super::state::SweepState;
use crate::power::RoundPower;
use crate::trial_result::{FailureKind, TrialResult};

pub(super) enum SampleOutcome {
    Measured {
        metrics: Metrics,
        /// The first trial's sockets used these congestion-control algorithms.
        tcp_algorithms: Vec<String>,
    },
    /// The round was stopped or lost a node. It says nothing of the arm, and runs again.
    Spoiled,
    /// The round failed in a way that may not happen again.
    Failed(String),
    NotApplied(String),
    WrongData(String),
    Hung(String),
    /// No further round may run.
    MustHalt(String),
}

impl SampleOutcome {
    /// Reads a round's outcome. The order matters: a setting that is left changed outweighs everything, and
    /// wrong data counts even in a round that was spoiled.
    pub(super) fn of(state: &SweepState, round: &Round, outcome: &RoundOutcome) -> Self {
        let knob_error = |kind| {
            let error = outcome.knob_errors.iter().find(|error| error.kind == kind)?;
            Some(format!("{}: {}", error.node, error.message))
        };
        if knob_error(KnobErrorKind::LeftChanged).is_some() {
            return Self::MustHalt("a setting could not be put back".into());
        }
        if let Some(why) = knob_error(KnobErrorKind::Refused) {
            return Self::MustHalt(why);
        }
        let results: Vec<_> = round
            .trials
            .iter()
            .zip(&outcome.trials)
            .map(|(trial, outcome)| TrialResult::new(trial.clone(), outcome))
            .collect();
        let failure = results.iter().filter_map(TrialResult::failure).min_by_key(|failure| failure.kind);
        if let Some(wrong) = failure.filter(|failure| failure.kind == FailureKind::Wrong) {
            return Self::WrongData(wrong.detail.clone());
        }
        if outcome.cancelled
            || knob_error(KnobErrorKind::Lapsed).is_some()
            || state.members.iter().any(|node| state.is_out(node))
        {
            return Self::Spoiled;
        }
        if let Some(why) = knob_error(KnobErrorKind::NotSet) {
            return Self::NotApplied(why);
        }
        // A flow that was run again by itself met no congestion, so its figure cannot be used.
        if outcome.trials.iter().any(|trial| trial.attempts.len() > 1) {
            return Self::Failed("a worker dropped out".into());
        }
        match failure {
            Some(failure) if matches!(failure.kind, FailureKind::Error | FailureKind::Crashed) => {
                Self::Failed(failure.detail.clone())
            }
            Some(failure) => Self::Hung(failure.detail.clone()),
            None => match metrics(state, round, outcome, &results) {
                Some(metrics) => Self::Measured { metrics, tcp_algorithms: tcp_algorithms(&results[0]) },
                None => Self::Failed("it gave no figure".into()),
            },
        }
    }
}

/// Returns the metrics of a round in which nothing failed: those of the script or the pattern, the ports'
/// counters, and the energy. A quiet round gives only the victim's, so that it does not overwrite those of
/// the loaded round.
fn metrics(
    state: &SweepState,
    round: &Round,
    outcome: &RoundOutcome,
    results: &[TrialResult],
) -> Option<Metrics> {
    if state.is_quiet_round_next() {
        return pattern_metrics::of_trials(&state.fleet, state.pattern(), results, true);
    }
    let mut metrics = Metrics::new();
    if let Some((joules, watts)) = RoundPower::in_fleet(&state.fleet, round, outcome).joules_and_watts() {
        metrics.extend([(ENERGY.to_owned(), joules), (POWER.to_owned(), watts)]);
    }
    if let Some(of_script) = results.first()?.named_figures() {
        metrics.extend(of_script.clone());
    } else {
        metrics.extend(pattern_metrics::of_trials(&state.fleet, state.pattern(), results, false)?);
        metrics.extend(pattern_metrics::counters(&round.trials, outcome));
    }
    Some(metrics)
}

/// Picks the algorithms out of a trial's transports, which the TCP backend reports as in `TCP/cubic`.
fn tcp_algorithms(result: &TrialResult) -> Vec<String> {
    let transports = result.traffic_figures().into_iter().flat_map(|figures| &figures.transports);
    transports.filter_map(|name| name.strip_prefix("TCP/")).map(str::to_owned).collect()
}
