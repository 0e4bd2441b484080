//! The sweep's result, from whatever has been measured so far.

use std::collections::BTreeMap;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::knob::Knob;
use fleetramp_model::metric::{self, QUIET_VICTIM, VICTIM};
use fleetramp_model::ranking::{Arm, ArmStatus, Ranking, SweepResult};
use fleetramp_model::result::RunResult;
use fleetramp_model::scorecard::NodeResult;
use fleetramp_model::sweep::Goal;
use fleetramp_model::text::count;

use super::ranking::Judge;
use super::tournament::Entrant;
use super::{Heat, Sweep};
use crate::ledger::Ledger;
use crate::strategy::RunInfo;

/// A victim whose figures move by less than this has seen no congestion.
const VICTIM_NOTICES_FROM: f64 = 1.2;
const MOST_NAMED: usize = 5;

impl Sweep {
    pub(super) fn result(&self, run: &RunInfo, why_stopped: &str) -> RunResult {
        let (mut ledger, complete) = (self.ledger.clone(), self.round.is_none());
        let mut rankings: Vec<_> =
            self.heats.iter().enumerate().map(|(turn, heat)| self.ranking(heat, turn == 0)).collect();
        self.add_scalability(&mut rankings);
        rankings.iter().for_each(|ranking| note_dropped(ranking, &mut ledger));
        ledger.findings.dedup();
        let mut ranking = rankings.remove(0);
        self.note_limits(&ranking, &mut ledger);
        let stopped = self
            .halted
            .as_deref()
            .map(|why| (Code::NotMeasured, why))
            .or((!complete).then_some((Code::Interrupted, why_stopped)));
        if let Some((code, why)) = stopped {
            let (done, left) = (self.trials as usize, self.trials_left());
            let message = format!(
                "The sweep stopped early, with {done} of {} done: {why}.",
                count(done + left, "trial")
            );
            ledger.note(Status::Inconclusive, code, &message, Vec::new());
        }
        ledger.close_concerns(&self.fleet);
        ledger.note_environments(&self.fleet, run);
        let coverage = ledger.coverage(&self.fleet, complete && self.halted.is_none());
        let restored = !ledger.findings.iter().any(|finding| finding.code == Code::KnobNotRestored);
        if stopped.is_some() {
            (ranking.winner, ranking.ties) = (None, Vec::new());
        }
        let sweep = SweepResult {
            objective: self.criteria.objective.clone(),
            goal: self.criteria.goal.or(self.plan.goal).unwrap_or(Goal::Max),
            effects: self.judge(&self.heats[0]).effects(&self.plan),
            ranking,
            smaller_node_counts: rankings,
            restored,
            trials: self.trials,
        };
        let nodes: Vec<NodeResult> =
            self.fleet.plan.nodes.iter().map(|node| ledger.node_result(&self.fleet, run, node)).collect();
        RunResult {
            nodes,
            sweep: Some(sweep),
            ..ledger.into_result(&self.fleet, run, coverage, complete, self.rounds)
        }
    }

    fn judge<'a>(&'a self, heat: &'a Heat) -> Judge<'a> {
        Judge { tournament: &heat.tournament, criteria: &self.criteria }
    }

    /// The smaller node counts have only the finalists.
    fn ranking(&self, heat: &Heat, has_all: bool) -> Ranking {
        let arms = if has_all {
            (0..self.plan.arm_count()).collect()
        } else {
            self.heats[0].tournament.live.clone()
        };
        let knobs = |entrant: Entrant| match entrant {
            Some(arm) => {
                self.plan.arm(arm).into_iter().map(|(knob, value)| (knob.clone(), value.to_owned())).collect()
            }
            None if self.found_algorithms.is_empty()
                || self.plan.axes.iter().all(|axis| axis.knob != Knob::TcpAlgorithm) =>
            {
                BTreeMap::new()
            }
            None => {
                [(Knob::TcpAlgorithm, Vec::from_iter(self.found_algorithms.iter().cloned()).join(","))].into()
            }
        };
        // An arm that gave wrong data or hung at one node count is out at all of them.
        let mut tournament = heat.tournament.clone();
        let dropped = self.heats.iter().flat_map(|heat| &heat.tournament.dropped);
        tournament.dropped.extend(
            dropped
                .filter(|(_, (status, _))| *status == ArmStatus::Disqualified)
                .map(|(arm, why)| (*arm, why.clone())),
        );
        Ranking {
            node_count: heat.node_count.min(self.fleet.plan.nodes.len()),
            ..Judge { tournament: &tournament, criteria: &self.criteria }.rank(arms.into_iter(), knobs)
        }
    }

    fn add_scalability(&self, rankings: &mut [Ranking]) {
        let [larger @ .., smallest] = rankings else { return };
        let figure = |arm: &Arm| {
            Some(arm.metrics.get(self.criteria.objective.as_ref()?)?.mean)
                .filter(|_| arm.status <= ArmStatus::MissedConstraint)
        };
        for arm in larger.iter_mut().flat_map(|ranking| &mut ranking.arms) {
            let base = smallest.arms.iter().find(|own| own.id == arm.id).and_then(figure);
            let ratio = figure(arm).zip(base).map(|(own, base)| (own / base).powf(self.criteria.sign()));
            arm.scalability_pct = ratio.map(|ratio| 100.0 * ratio).filter(|pct| pct.is_finite());
        }
    }

    /// What the figures cannot be taken to say.
    fn note_limits(&self, ranking: &Ranking, ledger: &mut Ledger) {
        let mut note = |status, code, message: &str| ledger.note(status, code, message, Vec::new());
        let tournament = &self.heats[0].tournament;
        if tournament.live.is_empty() {
            note(Status::Inconclusive, Code::NotMeasured, "No arm was left to compare with the control.");
        }
        if !self.plan.read_back {
            note(
                Status::Warn,
                Code::ReadBackWaived,
                &format!(
                    "The read-back was waived, so nothing shows that the arms' values took effect.{}",
                    if self.plan.sm_host.is_some() {
                        " If the subnet's settings could not be read at all, it was left with those of the site's file, or with congestion control off."
                    } else {
                        ""
                    }
                ),
            );
        }
        if self.retries > usize::from(self.is_retry) {
            let message = format!(
                "{} failed once, and ran at the second try.",
                count(self.retries - usize::from(self.is_retry), "trial")
            );
            note(Status::Warn, Code::TrialError, &message);
        }
        let is_congested = |arm: &Arm| {
            let mean = |name: &str| arm.metrics.get(name).map(|figure| figure.mean);
            let ratios = VICTIM
                .into_iter()
                .zip(QUIET_VICTIM)
                .filter_map(|(loaded, quiet)| Some(mean(loaded)? / mean(quiet)?));
            metric::counters().any(|name| mean(name).is_some_and(|grown| grown > 0.0))
                || ratios.into_iter().any(|ratio| ratio.max(1.0 / ratio) >= VICTIM_NOTICES_FROM)
        };
        if self.plan.script.is_none() && ranking.blocks > 0 && !ranking.arms.iter().any(is_congested) {
            let message = "The sweep did not congest the fabric: no congestion counter moved, and no victim saw a change. \
                           Quiet traffic never triggers congestion control, so try more nodes or another --pattern.";
            note(Status::Warn, Code::NotCongested, message);
        }
    }
}

/// One finding for each way to drop out.
fn note_dropped(ranking: &Ranking, ledger: &mut Ledger) {
    for (status, code, what) in [
        (ArmStatus::NotApplied, Code::NotApplied, "not applied"),
        (ArmStatus::Failed, Code::ArmFailed, "failed"),
        (ArmStatus::Disqualified, Code::ArmDisqualified, "disqualified"),
    ] {
        let arms: Vec<_> = ranking.arms.iter().filter(|arm| arm.status == status).collect();
        let Some(first) = arms.first() else { continue };
        let mut names: Vec<_> = arms.iter().take(MOST_NAMED).map(|arm| arm.id.as_str()).collect();
        names.extend((arms.len() > MOST_NAMED).then_some("…"));
        let reason = first.reason.as_deref().unwrap_or_default();
        let message =
            format!("{} {what} ({}). For {}, {reason}", count(arms.len(), "arm"), names.join(", "), first.id);
        ledger.note(Status::Warn, code, &message, Vec::new());
    }
}
