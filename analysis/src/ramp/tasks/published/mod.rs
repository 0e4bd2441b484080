//! Holding a class against the published figures of its GPUs, which catches a lone node and a fleet that was
//! never right.
//!
//! There may be no healthy part to serve as a control. So what is short is measured again under the same
//! load, and the better figure counts.

mod verdicts;

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::measurement::Bottleneck;
use fleetramp_model::name::NodeName;
use fleetramp_model::round::Trial;

use crate::fleet::{ClassId, DeviceId};
use crate::judge::Basis;
use crate::judge::published::status;
use crate::published::{Expectation, NoReference, describe_gaps, is_ever_published};
use crate::ramp::node_figures::{FigureKey, NodeFigure};
use crate::ramp::state::RampState;
use crate::ramp::task::{FollowUps, Task};
use crate::schedule::{RoundQueue, Sharing};
use crate::trials::TrialGroup;

const RETEST_LABEL: &str = "measuring again what is short of the published figures";

#[derive(Debug)]
pub(crate) struct PublishedCheck {
    class: ClassId,
    /// Each figure that is being retested had this many trials before.
    trials_before: BTreeMap<(NodeName, FigureKey), usize>,
}

/// A figure that is short of its reference.
struct Short<'a> {
    node: &'a NodeName,
    key: &'a FigureKey,
    figure: &'a NodeFigure,
    expected: Expectation<'a>,
    status: Status,
}

impl Short<'_> {
    fn share_pct(&self) -> f64 {
        self.figure.share_pct(&self.expected)
    }
}

impl PublishedCheck {
    pub(crate) fn new(class: ClassId) -> Self {
        Self { class, trials_before: BTreeMap::new() }
    }
}

impl Task for PublishedCheck {
    /// A link to the host can only warn, and it goes by its best figure of the run, so it gets no retest.
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        let mut groups: Vec<TrialGroup> = Vec::new();
        for node in &state.fleet.class(self.class).nodes {
            let first_of_node = groups.len();
            for Short { key, figure, .. } in short_figures(state, node) {
                if figure.bottleneck != Bottleneck::HostLink {
                    self.trials_before.insert((node.clone(), key.clone()), figure.trials);
                    if !groups[first_of_node..].contains(&*figure.group) {
                        groups.push(figure.group.to_vec());
                    }
                }
            }
        }
        let window = state.fleet.plan.phases.steady;
        let mut rounds = RoundQueue::of(&state.fleet, RETEST_LABEL, window, Sharing::OtherMachines, groups);
        rounds.leave_out_unless(|node| state.is_out(node), |trial| self.spares(state, trial));
        rounds
    }

    fn spares(&self, state: &RampState, trial: &Trial) -> bool {
        state.loads_only_gpus_left_to_test(trial)
    }

    /// The ramp has recorded the retests' figures by now.
    fn finish(self: Box<Self>, _: RoundQueue, state: &mut RampState) -> FollowUps {
        let class = state.fleet.class(self.class);
        let was_not_retested = |short: &Short| {
            self.trials_before.get(&(short.node.clone(), short.key.clone())) == Some(&short.figure.trials)
        };
        let (unconfirmed, confirmed): (Vec<_>, Vec<_>) =
            class.nodes.iter().flat_map(|node| short_figures(state, node)).partition(was_not_retested);
        // The short figures borrow the state, so the findings are added to a copy.
        let mut findings = state.evidence.findings.clone();
        verdicts::report(&state.fleet, class, &confirmed, &mut findings);
        verdicts::report_unconfirmed(&state.fleet, &unconfirmed, &mut findings);
        for (message, nodes) in gaps(state, &class.nodes) {
            findings.note_about(nodes, Status::Pass, Code::NoReference, &message);
        }
        state.evidence.findings = findings;
        Vec::new()
    }
}

/// Returns the node's figures that are short, apart from those that a known culprit explains, and those of parts
/// that get no more load.
fn short_figures<'a>(state: &'a RampState, node: &'a NodeName) -> Vec<Short<'a>> {
    let mut all = Vec::new();
    for (key, figure) in state.node_figures.of_node(node) {
        let Ok(expected) = figure.expectation(&state.fleet, &state.evidence, key.1) else { continue };
        let status = status(figure.share_pct(&expected), figure.bottleneck);
        let is_own = |trial: &&Trial| key.1.is_none() || trial.ranks.iter().any(|rank| rank.device == key.1);
        if status > Status::Pass
            && figure.group.iter().filter(is_own).any(|trial| state.can_run(trial))
            && !is_explained(state, node, key.1)
        {
            all.push(Short { node, key, figure, expected, status });
        }
    }
    all
}

/// A GPU that has failed beside its peers is not reported again, and it slows its node's collective too.
fn is_explained(state: &RampState, node: &NodeName, device: Option<u32>) -> bool {
    let findings = &state.evidence.findings;
    let Some(index) = device else {
        return findings.is_blamed(node) || findings.is_excused_for_slowness(node);
    };
    let mut reasons =
        findings.device_marks(&DeviceId::new(node, index)).into_iter().flat_map(|marks| &marks.reasons);
    reasons.any(|&(status, code)| status == Status::Fail && Basis::of(code).is_slowness())
}

/// Words what had no reference, with the nodes that each text holds for.
fn gaps(state: &RampState, nodes: &[NodeName]) -> BTreeMap<String, Vec<NodeName>> {
    let mut by_message: BTreeMap<String, Vec<NodeName>> = BTreeMap::new();
    for node in nodes {
        let mut gaps = BTreeSet::new();
        for ((_, device), figure) in state.node_figures.of_node(node) {
            if let Err(why) = figure.expectation(&state.fleet, &state.evidence, *device)
                && (why != NoReference::NotInTable || is_ever_published(figure.subject.metric))
            {
                gaps.insert((why, figure.subject.label()));
            }
        }
        if !gaps.is_empty() {
            by_message.entry(describe_gaps(&gaps)).or_default().push(node.clone());
        }
    }
    by_message
}
