//! `locate --for` on a class that has no links to test.

use std::collections::HashSet;

use fleetramp_model::name::NodeName;
use fleetramp_model::outcome::RoundOutcome;
use fleetramp_model::round::Round;

use super::retests::report_retests;
use super::watch::Watch;
use crate::evidence::Evidence;
use crate::fleet::{Class, ClassId, Fleet};
use crate::locate::inside_nodes;
use crate::ramp::state::RampState;
use crate::ramp::task::{FollowUps, Task};
use crate::retest::{Patience, RetestQueue, Suspect};
use crate::schedule::{RoundQueue, Sharing};
use crate::trials::{self, TrialGroup};

#[derive(Debug)]
pub(crate) struct DeviceWatch {
    class: ClassId,
    queue: RetestQueue,
    watch: Watch,
    passes: usize,
    /// The current pass starts with this many groups of the queue's.
    retest_count: usize,
}

impl DeviceWatch {
    pub(crate) fn new(fleet: &Fleet, class: ClassId) -> Self {
        Self {
            class,
            queue: RetestQueue::default(),
            watch: Watch::share_of_one_search(fleet),
            passes: 0,
            retest_count: 0,
        }
    }
}

impl Task for DeviceWatch {
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        let mut groups = self.queue.start_pass();
        self.retest_count = groups.len();
        if self.watch.patience() == Patience::Watching {
            let busy = groups.iter().flatten().flat_map(|trial| trial.nodes()).collect();
            groups.extend(load_devices(state, state.fleet.class(self.class), self.passes, &busy));
        }
        let window = state.fleet.plan.phases.solo;
        let mut rounds =
            RoundQueue::of(&state.fleet, "every device again", window, Sharing::OtherMachines, groups);
        rounds.leave_out(|node| state.is_out(node));
        rounds
    }

    fn record_round(&mut self, _: &Fleet, round: &Round, outcome: &RoundOutcome) {
        self.watch.record(round, outcome);
    }

    fn finish(mut self: Box<Self>, done: RoundQueue, state: &mut RampState) -> FollowUps {
        let (retests, others) = done.results().split_at(self.retest_count);
        self.passes += 1;
        self.watch.note_pass(done.results().iter().flatten().any(|result| !result.has_no_result()));
        state.time_to_watch = state.time_to_watch.saturating_sub(self.watch.take_time_spent());
        self.queue.finish_pass(retests, self.watch.patience());
        let suspects = inside_nodes::suspects(&state.fleet, others, &HashSet::new());
        self.queue
            .add(suspects.into_iter().filter(Suspect::was_bad), state.fleet.class(self.class).nodes.len());
        if self.watch.patience() == Patience::Watching || !self.queue.is_done() {
            return vec![self];
        }
        self.report_so_far(&state.fleet, &mut state.evidence);
        Vec::new()
    }

    fn report_so_far(&self, fleet: &Fleet, evidence: &mut Evidence) {
        report_retests(fleet, evidence, &self.queue);
    }
}

/// Builds a group for each node that is free and that nothing points to, with the workload on all its devices.
pub(super) fn load_devices(
    state: &RampState,
    class: &Class,
    turn: usize,
    busy: &HashSet<&NodeName>,
) -> Vec<TrialGroup> {
    let Some(workload) =
        class.device_workloads.iter().cycle().nth(turn % class.device_workloads.len().max(1))
    else {
        return Vec::new();
    };
    let is_free = |node: &&NodeName| !busy.contains(node) && !state.evidence.is_settled(node);
    let free = class.nodes.iter().filter(is_free);
    free.map(|node| trials::on_devices(std::slice::from_ref(node), 0..class.device_count, workload)).collect()
}
