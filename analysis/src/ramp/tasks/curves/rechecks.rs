//! What is wrong with a curve of traffic: a dip at one size, or a loss over the nodes.
//!
//! A point has no healthy peers to serve as a control. So its flaw counts only if it shows in every one of three
//! trials, and then it blames no node.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::text::count;
use fleetramp_model::units::{show_bandwidth, show_size};
use fleetramp_model::workload::Memory;

use super::points::busbw_between_nodes;
use crate::evidence::Findings;
use crate::fleet::ClassId;
use crate::judge::Judge;
use crate::judge::confirmation::TRIALS;
use crate::judge::dips::{self, Dip};
use crate::ramp::state::RampState;
use crate::ramp::task::{FollowUps, Task};
use crate::schedule::{GroupResults, RoundQueue, Sharing};
use crate::scores::percent;
use crate::trial_result::TrialResult;

#[derive(Debug, Clone, Copy)]
enum Flaw {
    Dip(Dip),
    /// The busbw between nodes is this share of that on the fewest nodes, which was `first_busbw`.
    Loss {
        share_pct: f64,
        first_busbw: f64,
    },
}

#[derive(Debug)]
pub(super) struct Rechecks {
    class: ClassId,
    /// Each comes with the latest result that showed it.
    flaws: Vec<(TrialResult, Flaw)>,
    trials_done: usize,
}

fn dips_of(result: &TrialResult) -> Vec<Dip> {
    let is_on_gpus = result.trial.workload.backend().is_some_and(|backend| backend.memory == Memory::Gpu);
    dips::all(&result.sizes(), is_on_gpus).collect()
}

fn loss(judge: Judge, result: &TrialResult, first_busbw: f64) -> Option<Flaw> {
    let share_pct = percent(busbw_between_nodes(result)?, first_busbw)?;
    judge.has_sagged(share_pct).then_some(Flaw::Loss { share_pct, first_busbw })
}

impl Rechecks {
    /// Takes the deepest dip of the curve, and the first point that has lost too much.
    pub(super) fn of(state: &RampState, class: ClassId, results: &[GroupResults]) -> Self {
        let (judge, points) = (Judge::of(&state.fleet.plan), || results.iter().flatten());
        let all_dips = points().flat_map(|result| dips_of(result).into_iter().map(move |dip| (result, dip)));
        let dip =
            all_dips.min_by(|a, b| a.1.share().total_cmp(&b.1.share())).map(|(at, dip)| (at, Flaw::Dip(dip)));
        let first_busbw = points().find_map(busbw_between_nodes);
        let loss = points().find_map(|result| Some((result, loss(judge, result, first_busbw?)?)));
        let flaws = dip.into_iter().chain(loss).map(|(result, flaw)| (result.clone(), flaw)).collect();
        Self { class, flaws, trials_done: 1 }
    }
}

impl Task for Rechecks {
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        // A culprit that has been found since explains the point that it was in.
        self.flaws.retain(|(result, _)| !result.trial.nodes().any(|node| state.evidence.is_settled(node)));
        let groups = self.flaws.iter().map(|(result, _)| vec![result.trial.clone()]).collect();
        let window = state.fleet.plan.phases.steady;
        RoundQueue::of(&state.fleet, "measuring a slow point again", window, Sharing::OtherNodes, groups)
    }

    /// A trial that gives no figure clears nothing.
    fn finish(mut self: Box<Self>, done: RoundQueue, state: &mut RampState) -> FollowUps {
        let judge = Judge::of(&state.fleet.plan);
        let mut still_there = Vec::new();
        for ((earlier, flaw), result) in self.flaws.drain(..).zip(done.results().iter().flatten()) {
            let again = match flaw {
                _ if !result.is_measured() => Some(flaw),
                Flaw::Dip(dip) => dips_of(result)
                    .into_iter()
                    .find(|own| own.at.size_bytes == dip.at.size_bytes)
                    .map(Flaw::Dip),
                Flaw::Loss { first_busbw, .. } => loss(judge, result, first_busbw),
            };
            still_there.extend(again.map(|flaw| (earlier, flaw)));
        }
        (self.flaws, self.trials_done) = (still_there, self.trials_done + 1);
        if self.trials_done < TRIALS {
            return vec![self];
        }
        for (result, flaw) in &self.flaws {
            report(&state.fleet.class(self.class).name, result, *flaw, &mut state.evidence.findings);
        }
        Vec::new()
    }
}

fn report(class: &str, result: &TrialResult, flaw: Flaw, findings: &mut Findings) {
    let (label, nodes) = (result.trial.workload.label(), result.nodes());
    let (code, message) = match flaw {
        Flaw::Dip(Dip { at, expected }) => (
            Code::SlowSize,
            format!(
                "{label} on {} gave {} at {}, against {} at the sizes around it, in {TRIALS} trials in a row. Look at \
                 the library's tuning for that size.",
                fold(&nodes),
                show_bandwidth(at.busbw_bytes_per_s),
                show_size(at.size_bytes),
                show_bandwidth(expected)
            ),
        ),
        Flaw::Loss { share_pct, .. } => (
            Code::CurveLoss,
            format!(
                "On {} of {class}, the traffic of {label} keeps {share_pct:.0}% of its rate between the fewest nodes, \
                 in {TRIALS} trials in a row. The fabric may be oversubscribed by design. Otherwise, search with \
                 `fleetramp locate --collective {}`.",
                count(nodes.len(), "node"),
                result.trial.workload.traffic().map_or("", |traffic| traffic.collective.word())
            ),
        ),
    };
    findings.note_for_run(Status::Warn, code, &message);
}
