//! The sweep's result, from whatever has been measured so far.

use std::collections::BTreeMap;

use fleetramp_model::estimates::ModelEstimates;
use fleetramp_model::finding::{Code, Status};
use fleetramp_model::knob::Knob;
use fleetramp_model::metric::{self, QUIET_VICTIM, VICTIM};
use fleetramp_model::ranking::{Arm as ArmResult, ArmStatus, Ranking, SweepResult};
use fleetramp_model::result::RunResult;
use fleetramp_model::sweep::Goal;
use fleetramp_model::text::count;

use super::arm::Arm;
use super::criteria::Criteria;
use super::guided::GuidedSearch;
use super::ranking::Ranker;
use super::stages::ScaleStage;
use super::state::SweepState;
use crate::conclusion::{node_result, report_coverage, report_environments, run_result};
use crate::evidence::Findings;
use crate::run::RunInfo;

/// A victim whose figures change by less than this factor has seen no congestion.
const VICTIM_NOTICES_FROM: f64 = 1.2;
const MOST_ARMS_NAMED: usize = 5;

/// Builds the result. `why_stopped` is `None` once the sweep is over. A sweep that stopped or halted names no
/// winner.
pub(super) fn build(
    state: &SweepState,
    run: &RunInfo,
    rounds_done: u32,
    why_stopped: Option<&str>,
) -> RunResult {
    let (fleet, mut evidence) = (&state.fleet, state.evidence.clone());
    let mut rankings = rank_each_stage(state);
    for ranking in &rankings {
        report_dropped_arms(ranking, &mut evidence.findings);
    }
    evidence.findings.remove_repeats();
    let mut ranking = rankings.remove(0);
    report_caveats(state, &ranking, &mut evidence.findings);

    let stop = state
        .halted
        .as_deref()
        .map(|why| (Code::NotMeasured, why))
        .or(why_stopped.map(|why| (Code::Interrupted, why)));
    if let Some((code, why)) = stop {
        let (done, left) = (state.trials_done as usize, state.stages.trials_left());
        let message =
            format!("The sweep stopped early, with {done} of {} done: {why}.", count(done + left, "trial"));
        evidence.findings.note_for_run(Status::Inconclusive, code, &message);
        ranking.winner = None;
        ranking.ties.clear();
    }
    evidence.report_warnings(fleet);
    report_environments(fleet, run, &mut evidence.findings);
    let coverage = report_coverage(fleet, &mut evidence, stop.is_none());
    let sweep = SweepResult {
        objective: state.criteria.objective.clone(),
        goal: state.criteria.goal.or(state.plan.goal).unwrap_or(Goal::Max),
        effects: Ranker::new(&state.stages.largest().schedule, &state.criteria).effects(&state.plan),
        model: model_estimates(state, &ranking),
        ranking,
        smaller_node_counts: rankings,
        restored: !evidence.findings.has(Code::KnobNotRestored),
        trials: state.trials_done,
    };
    RunResult {
        nodes: fleet.plan.nodes.iter().map(|node| node_result(fleet, run, &evidence, node)).collect(),
        sweep: Some(sweep),
        ..run_result(fleet, run, evidence, coverage, why_stopped.is_none(), rounds_done)
    }
}

/// Says what a guided search has learnt around the first arm of the ranking that ran without a fault. A search
/// that is not over says nothing, since it would call every knob idle that it has yet to look at.
fn model_estimates(state: &SweepState, ranking: &Ranking) -> Option<ModelEstimates> {
    let schedule = &state.stages.largest().schedule;
    let sound = ranking.arms.iter().filter(|arm| arm.status <= ArmStatus::ScreenedOut);
    let best = sound.filter_map(ArmResult::number).next()?;
    schedule.search().filter(|_| !schedule.is_screening())?.estimates(Arm::Numbered(best))
}

/// Ranks every arm at the largest node count, which comes first, and the finalists at each smaller one.
fn rank_each_stage(state: &SweepState) -> Vec<Ranking> {
    let largest = state.stages.largest();
    let arms =
        largest.schedule.search().map_or_else(|| Arm::first(state.plan.arm_count()), GuidedSearch::arms);
    let mut rankings = vec![rank(state, largest, &arms)];
    rankings
        .extend(state.stages.begun()[1..].iter().map(|stage| rank(state, stage, largest.schedule.live())));
    add_scalability(&state.criteria, &mut rankings);
    rankings
}

/// Ranks the arms of one stage. An arm that gave wrong data or hung at any node count is disqualified at all
/// of them.
fn rank(state: &SweepState, stage: &ScaleStage, arms: &[Arm]) -> Ranking {
    let mut ranker = Ranker::new(&stage.schedule, &state.criteria);
    for other in state.stages.begun() {
        ranker.adopt_disqualifications(&other.schedule);
    }
    if stage.schedule.search().is_some() {
        for fewer in &state.stages.begun()[1..] {
            ranker.require_holding(&fewer.schedule, fewer.node_count);
        }
    }
    Ranking {
        node_count: stage.node_count.min(state.fleet.plan.nodes.len()),
        ..ranker.rank(arms, |arm| knobs_to_show(state, arm))
    }
}

/// Returns an arm's settings for the result. The control has none, but in a sweep of TCP algorithms it shows
/// those that its sockets were seen to use.
fn knobs_to_show(state: &SweepState, arm: Arm) -> BTreeMap<Knob, String> {
    let varies_algorithm = state.plan.axes.iter().any(|axis| axis.knob == Knob::TcpAlgorithm);
    match arm {
        Arm::Numbered(_) => {
            state.values(arm).into_iter().map(|(knob, value)| (knob.clone(), value.to_owned())).collect()
        }
        Arm::Control if varies_algorithm && !state.algorithms_as_found.is_empty() => {
            [(Knob::TcpAlgorithm, Vec::from_iter(state.algorithms_as_found.iter().cloned()).join(","))].into()
        }
        Arm::Control => BTreeMap::new(),
    }
}

/// Gives each arm at the larger node counts its objective as a share of its own at the smallest. Where less
/// is better the ratio is inverted, so that under 100% always means a loss.
fn add_scalability(criteria: &Criteria, rankings: &mut [Ranking]) {
    let [larger @ .., smallest] = rankings else { return };
    let objective_of = |arm: &ArmResult| {
        let figure = arm.metrics.get(criteria.objective.as_ref()?)?;
        (arm.status <= ArmStatus::MissedConstraint).then_some(figure.mean)
    };
    for arm in larger.iter_mut().flat_map(|ranking| &mut ranking.arms) {
        let at_smallest = smallest.arms.iter().find(|other| other.id == arm.id).and_then(objective_of);
        let ratio = objective_of(arm).zip(at_smallest).map(|(own, base)| (own / base).powf(criteria.sign()));
        arm.scalability_pct = ratio.map(|ratio| 100.0 * ratio).filter(|pct| pct.is_finite());
    }
}

/// Says what limits the meaning of the figures: no arm left, no read-back, trials that needed a second try,
/// or a fabric that was never congested.
fn report_caveats(state: &SweepState, ranking: &Ranking, findings: &mut Findings) {
    if state.stages.largest().schedule.live().is_empty() {
        findings.note_for_run(
            Status::Inconclusive,
            Code::NotMeasured,
            "No arm was left to compare with the control.",
        );
    }
    if !state.plan.read_back {
        let mut message =
            "The read-back was waived, so nothing shows that the arms' values took effect.".to_owned();
        if state.plan.sm_host.is_some() {
            message += " If the subnet's settings could not be read at all, it was left with \
                        those of the site's file, or with congestion control off.";
        }
        findings.note_for_run(Status::Warn, Code::ReadBackWaived, &message);
    }
    let ran_at_second_try = state.second_tries.saturating_sub(usize::from(state.sample.is_second_try));
    if ran_at_second_try > 0 {
        let message =
            format!("{} failed once, and ran at the second try.", count(ran_at_second_try, "trial"));
        findings.note_for_run(Status::Warn, Code::TrialError, &message);
    }
    let has_real_traffic = state.plan.script.is_none()
        && !state.members.iter().any(|node| state.fleet.inventory(node).simulated);
    if has_real_traffic && ranking.blocks > 0 && !ranking.arms.iter().any(saw_congestion) {
        let message = "The sweep did not congest the fabric: no congestion counter moved, and no victim \
                       saw a change. Quiet traffic never triggers congestion control, so try \
                       more nodes or another --pattern.";
        findings.note_for_run(Status::Warn, Code::NotCongested, message);
    }
}

/// Says whether a port counter grew under this arm, or its victim's figures differed from the quiet ones.
fn saw_congestion(arm: &ArmResult) -> bool {
    let mean = |name: &str| arm.metrics.get(name).map(|figure| figure.mean);
    let mut victim_ratios =
        VICTIM.into_iter().zip(QUIET_VICTIM).filter_map(|(loaded, quiet)| Some(mean(loaded)? / mean(quiet)?));
    metric::counters().any(|name| mean(name).is_some_and(|grown| grown > 0.0))
        || victim_ratios.any(|ratio| ratio.max(1.0 / ratio) >= VICTIM_NOTICES_FROM)
}

/// Writes one warning for each way in which arms dropped out, with the reason of the first such arm.
fn report_dropped_arms(ranking: &Ranking, findings: &mut Findings) {
    for (status, code, what) in [
        (ArmStatus::NotApplied, Code::NotApplied, "not applied"),
        (ArmStatus::Failed, Code::ArmFailed, "failed"),
        (ArmStatus::Disqualified, Code::ArmDisqualified, "disqualified"),
    ] {
        let arms: Vec<_> = ranking.arms.iter().filter(|arm| arm.status == status).collect();
        let Some(first) = arms.first() else { continue };
        let mut names: Vec<_> = arms.iter().take(MOST_ARMS_NAMED).map(|arm| arm.id.as_str()).collect();
        if arms.len() > MOST_ARMS_NAMED {
            names.push("…");
        }
        let reason = first.reason.as_deref().unwrap_or_default();
        let message =
            format!("{} {what} ({}). For {}, {reason}", count(arms.len(), "arm"), names.join(", "), first.id);
        findings.note_for_run(Status::Warn, code, &message);
    }
}
