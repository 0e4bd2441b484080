//! The search that follows a pair screen, one pass at a time. In `locate` it also retests the suspects inside
//! nodes, in the same rounds.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use fleetramp_model::name::NodeName;
use fleetramp_model::outcome::RoundOutcome;
use fleetramp_model::round::Round;

use super::device_watch::load_devices;
use super::second_looks;
use super::watch::{Activity, Watch};
use crate::evidence::Evidence;
use crate::fleet::{ClassId, Fleet};
use crate::locate::faster::FasterParts;
use crate::locate::{CrossingExample, LinkSearch, Turn, blame, inside_nodes};
use crate::ramp::healthy_links::{HealthyLink, LinkKind};
use crate::ramp::state::RampState;
use crate::ramp::task::{FollowUps, Task};
use crate::retest::{Part, Patience, RetestQueue, Suspect};
use crate::schedule::{GroupResults, RoundQueue, Sharing};
use crate::trials::is_inside_one_node;

#[derive(Debug)]
pub(super) struct Search {
    class: ClassId,
    window: Duration,
    links: LinkSearch,
    /// Its figures across leaves go into the result. Those of a diagnosis do not.
    is_listed: bool,
    /// These results have suspects inside nodes, which join the queue when the search begins.
    waiting: Option<Vec<GroupResults>>,
    queue: RetestQueue,
    watch: Watch,
    passes: usize,
    /// The current pass has this activity, and starts with this many groups of the queue's.
    pass: (Activity, usize),
}

impl Search {
    pub(super) fn new(
        class: ClassId,
        window: Duration,
        links: LinkSearch,
        inside_nodes: Vec<GroupResults>,
    ) -> Self {
        let (queue, watch) = Default::default();
        let pass = (Activity::Links(Turn::Usual), 0);
        Self {
            class,
            window,
            links,
            is_listed: false,
            waiting: Some(inside_nodes),
            queue,
            watch,
            passes: 0,
            pass,
        }
    }

    /// Makes it the class's main search, whose figures are listed and which goes on for `--for`.
    pub(super) fn into_the_main_one(self, fleet: &Fleet) -> Self {
        Self { is_listed: true, watch: Watch::share_of_one_search(fleet), ..self }
    }

    fn begin(&mut self, state: &RampState, results: &[GroupResults]) {
        let (fleet, evidence) = (&state.fleet, &state.evidence);
        self.links.begin(fleet, fleet.class(self.class), evidence);
        let mut suspects = inside_nodes::suspects(fleet, results, &self.links.suspected_nodes());
        suspects.retain(|suspect| evidence.is_worth_retesting(suspect));
        self.queue.add(
            second_looks::with_those_that_fit(fleet, &self.links, suspects),
            fleet.class(self.class).nodes.len(),
        );
    }

    /// Tells the search among the links of the nodes whose compute is slow. One that is slow on most of several
    /// devices is at fault as a whole, so its links need no retest.
    fn pass_on_slow_nodes(&mut self, state: &RampState) {
        let mut slow_devices: BTreeMap<&NodeName, BTreeSet<u32>> = BTreeMap::new();
        for (record, ruling) in self.queue.records() {
            if let Part::Device(device) = &record.part
                && ruling.is_some_and(|ruling| ruling.is_confirmed())
            {
                slow_devices.entry(&device.node).or_default().insert(device.index);
            }
        }
        let device_count = state.fleet.class(self.class).device_count;
        slow_devices.retain(|_, devices| 2 * devices.len() > device_count);
        self.links.note_slow_compute(&slow_devices.keys().copied().collect());
        self.links
            .leave_out(|node| state.is_out(node) || (device_count > 1 && slow_devices.contains_key(node)));
    }

    fn record_rulings(&self, fleet: &Fleet, evidence: &mut Evidence) {
        let mut rulings = self.links.decided();
        rulings.extend(self.queue.decided().into_iter().map(|decided| (decided, None)));
        blame::record_rulings(fleet, evidence, &rulings);
        let ruled: HashSet<_> = rulings.iter().map(|(decided, _)| &decided.record.part).collect();
        let records = self.links.records().chain(self.queue.records().map(|(record, _)| record));
        blame::list_unfinished(
            fleet,
            evidence,
            records.filter(|record| !ruled.contains(&record.part) && record.has_had_a_bad_figure()),
        );
    }

    fn conclude(&self, state: &mut RampState) {
        let RampState { fleet, evidence, .. } = state;
        self.record_rulings(fleet, evidence);
        self.links.record_fabric(fleet, evidence);
        FasterParts::report_the_most(self.links.faster_parts(fleet), &mut evidence.findings);
        if self.is_listed {
            state.uplinks.extend(self.links.listed_uplinks(fleet));
            let known = state.healthy_links.entry(self.class).or_default();
            for CrossingExample { rail, flows, busbw, test } in self.links.crossing_examples(fleet) {
                let bottleneck =
                    known.iter().find(|link| link.rail == rail).map(|link| link.bottleneck.across_uplink());
                known.extend(bottleneck.map(|bottleneck| HealthyLink {
                    kind: LinkKind::Crossing { flows },
                    rail,
                    speed: busbw,
                    bottleneck,
                    test,
                }));
            }
        }
    }
}

impl Task for Search {
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        let (fleet, class) = (&state.fleet, state.fleet.class(self.class));
        if let Some(results) = self.waiting.take() {
            self.begin(state, &results);
        }
        let retests = self.queue.start_pass();
        let busy: HashSet<_> = retests.iter().flatten().flat_map(|trial| trial.nodes()).collect();
        let activity = self.watch.next_activity(class, self.links.has_links());
        let (others, label) = match activity {
            Activity::Links(turn) => (self.links.start_pass(fleet, &busy, turn), self.links.label()),
            Activity::Devices(turn) => (load_devices(state, class, turn, &busy), Some("every device again")),
        };
        self.pass = (activity, retests.len());
        let label = label
            .filter(|_| retests.is_empty())
            .map_or_else(|| format!("retesting suspects, pass {}", self.passes + 1), String::from);
        let groups = [retests, others].concat();
        let sharing = if groups.iter().flatten().any(is_inside_one_node) {
            Sharing::OtherMachines
        } else {
            Sharing::OtherNodes
        };
        let mut rounds = RoundQueue::of(fleet, &label, self.window, sharing, groups);
        rounds.leave_out(|node| state.is_out(node));
        rounds
    }

    fn record_round(&mut self, _: &Fleet, round: &Round, outcome: &RoundOutcome) {
        self.watch.record(round, outcome);
    }

    fn finish(mut self: Box<Self>, done: RoundQueue, state: &mut RampState) -> FollowUps {
        let (activity, retest_count) = self.pass;
        let (retests, others) = done.results().split_at(retest_count);
        let has_run = done.results().iter().flatten().any(|result| !result.has_no_result());
        self.passes += usize::from(has_run);
        self.watch.note_pass(has_run);
        state.time_to_watch = state.time_to_watch.saturating_sub(self.watch.take_time_spent());

        let patience = self.watch.patience();
        self.queue.finish_pass(retests, patience);
        self.pass_on_slow_nodes(state);
        match activity {
            Activity::Links(_) => self.links.finish_pass(others, patience),
            Activity::Devices(_) => {
                let suspects = inside_nodes::suspects(&state.fleet, others, &HashSet::new())
                    .into_iter()
                    .filter(Suspect::was_bad);
                self.queue.add(suspects, state.fleet.class(self.class).nodes.len());
            }
        }
        if patience == Patience::Watching
            || activity != Activity::Links(Turn::Usual)
            || !self.queue.is_done()
            || !self.links.is_done()
        {
            return vec![self];
        }
        self.conclude(state);
        Vec::new()
    }

    fn report_so_far(&self, fleet: &Fleet, evidence: &mut Evidence) {
        self.record_rulings(fleet, evidence);
    }
}
