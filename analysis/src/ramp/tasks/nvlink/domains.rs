//! Holding each whole NVLink domain against its peers, and against what a healthy pair predicts for it.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::measurement::Bottleneck;
use fleetramp_model::result::Stage;
use fleetramp_model::units::show_bandwidth;

use super::trial;
use crate::fleet::{ClassId, nvlink};
use crate::judge::confirmation::TRIALS;
use crate::judge::{Judge, Reference};
use crate::ramp::state::RampState;
use crate::ramp::task::{FollowUps, Task};
use crate::schedule::RoundQueue;
use crate::trial_result::{Failure, TrialResult};

/// Runs every domain at once until each has been well, or the slow ones have been slow in all their trials. A ramp's
/// last domain step counts as the first of those.
#[derive(Debug)]
pub(crate) struct DomainCheck {
    class: ClassId,
    /// These domains have been slow in every trial so far.
    slow: Option<Vec<Slow>>,
    trials_done: usize,
}

#[derive(Debug)]
struct Slow {
    result: TrialResult,
    expected: f64,
    /// Other domains gave the expected figure. If not, it is only a prediction.
    has_peers: bool,
}

impl DomainCheck {
    pub(crate) fn new(class: ClassId) -> Self {
        Self { class, slow: None, trials_done: 0 }
    }

    fn last_step<'a>(&self, state: &'a RampState) -> Option<&'a [TrialResult]> {
        let step = state.steps.of_class(self.class).rfind(|step| step.stage == Stage::Domain);
        step.filter(|_| self.trials_done == 0).map(|step| step.collectives.as_slice())
    }

    fn slow_among(&self, state: &RampState, results: &[TrialResult]) -> Vec<Slow> {
        let judge = Judge::of(&state.fleet.plan);
        let predicted = |result: &TrialResult| {
            state.predict(self.class, Stage::Domain, result).map(|prediction| prediction.busbw)
        };
        // Domains differ in size, so each is compared by its share of its own prediction.
        let share = |result: &TrialResult| Some(result.figure()? / predicted(result)?);
        let slow = |result: &TrialResult| {
            let shares: Vec<_> =
                results.iter().filter(|other| are_of_like_size(result, other)).filter_map(share).collect();
            let peers = Reference::of(&shares)
                .filter(|_| shares.len() > 1)
                .map(|peers| judge.against(peers, Bottleneck::Dedicated));
            let (share, predicted) = (share(result)?, predicted(result)?);
            match peers.filter(|peers| peers.is_slow(share)) {
                Some(peers) => Some(Slow {
                    result: result.clone(),
                    expected: predicted * peers.reference(),
                    has_peers: true,
                }),
                None => judge.has_sagged(100.0 * share).then(|| Slow {
                    result: result.clone(),
                    expected: predicted,
                    has_peers: false,
                }),
            }
        };
        results
            .iter()
            .filter(|result| !result.trial.nodes().any(|node| state.evidence.is_settled(node)))
            .filter_map(slow)
            .collect()
    }
}

/// The prediction errs alike only for domains that differ by at most a quarter.
fn are_of_like_size(a: &TrialResult, b: &TrialResult) -> bool {
    let (a, b) = (a.trial.ranks.len(), b.trial.ranks.len());
    4 * a.abs_diff(b) <= a.max(b)
}

impl Task for DomainCheck {
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        let fleet = &state.fleet;
        let traffic =
            nvlink::traffic(fleet, fleet.class(self.class)).filter(|_| self.last_step(state).is_none());
        let Some(traffic) = traffic else { return RoundQueue::default() };
        let domains = nvlink::domains(fleet, &state.nodes_for(self.class, Stage::Domain));
        let trials = domains.iter().map(|nodes| trial(fleet, &traffic, nodes)).collect();
        RoundQueue::at_once(fleet, "whole NVLink domains", fleet.plan.phases.solo, trials)
    }

    fn finish(mut self: Box<Self>, done: RoundQueue, state: &mut RampState) -> FollowUps {
        let results = self.last_step(state).or(done.results().first().map(Vec::as_slice)).unwrap_or_default();
        let mut slow = self.slow_among(state, results);
        let without_imex = results.iter().filter(|result| result.failure().is_some_and(Failure::is_of_imex));
        let nodes = without_imex.flat_map(TrialResult::nodes).collect();
        let what = "IMEX works for pairs of these nodes, and failed for their whole domain. Check `nvidia-imex-ctl -N`.";
        state.evidence.findings.note_about(nodes, Status::Warn, Code::ImexBroken, what);
        if let Some(earlier) = &self.slow {
            slow.retain(|now| {
                earlier.iter().any(|then| {
                    then.result.trial.nodes().any(|node| now.result.trial.nodes().any(|own| own == node))
                })
            });
        }
        self.trials_done += 1;
        if !slow.is_empty() && self.trials_done < TRIALS {
            self.slow = Some(slow);
            return vec![self];
        }
        for Slow { result, expected, has_peers } in slow {
            let (status, against) = if has_peers {
                (Status::Fail, "the other domains give")
            } else {
                (Status::Warn, "its pairs predict")
            };
            let message = format!(
                "The NVLink domain of {} was slow in {TRIALS} trials: {} where {against} {}. No one node explains it, so \
                 look at the rack's NVSwitches.",
                fold(result.trial.nodes()),
                show_bandwidth(result.figure().unwrap_or(0.0)),
                show_bandwidth(expected)
            );
            state.evidence.findings.leave_unresolved(&result.nodes(), Code::SlowNvlinkDomain, &message);
            state.evidence.findings.note_shared(
                status,
                Status::Warn,
                Code::SlowNvlinkDomain,
                &message,
                result.nodes(),
            );
        }
        Vec::new()
    }
}
