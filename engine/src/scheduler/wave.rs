//! Attempts that start together: all of a round's trials, or the lost ones once more.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use fleetramp_model::name::NodeName;
use fleetramp_model::protocol::{AttemptId, RoundId, ToWorker};
use fleetramp_model::round::{Role, Round};

use super::attempt::{Attempt, Starts};
use super::context::{Context, Presence};

/// The start is set ahead by a round trip and the time to tell every node, so that all hear of it first.
const LEAD_PER_NODE: Duration = Duration::from_micros(50);
const SHORTEST_LEAD: Duration = Duration::from_millis(20);
const LONGEST_LEAD: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Wave {
    pub number: u32,
    /// These are in the order of their trials.
    attempts: Vec<Attempt>,
    trials_of: HashMap<NodeName, Vec<u32>>,
    holding_up_start: BTreeSet<u32>,
    open_measured: BTreeSet<u32>,
    open_background: BTreeSet<u32>,
    finishing: bool,
}

impl Wave {
    pub(super) fn prepare(
        cx: &mut Context,
        id: &RoundId,
        round: &Round,
        trials: &[u32],
        number: u32,
    ) -> Self {
        let mut wave = Self { number, attempts: Vec::with_capacity(trials.len()), ..Self::default() };
        let mut turns: HashMap<&NodeName, u32> = HashMap::new();
        for &trial in trials {
            for node in round.trials[trial as usize].nodes() {
                wave.trials_of.entry(node.clone()).or_default().push(trial);
                let turn = turns.len() as u32;
                turns.entry(node).or_insert(turn);
            }
        }
        let delay = |node: &NodeName| round.stagger * turns[node] / (turns.len() as u32 - 1).max(1);
        for &trial in trials {
            let id = AttemptId { round: id.clone(), trial, number };
            let attempt = Attempt::prepare(cx, id, round, &round.trials[trial as usize], delay);
            wave.holding_up_start.insert(trial);
            match attempt.role {
                Role::Measured => wave.open_measured.insert(trial),
                Role::Background => wave.open_background.insert(trial),
            };
            wave.attempts.push(attempt);
        }
        wave.attempts.sort_unstable_by_key(|attempt| attempt.id.trial);
        wave
    }

    pub(super) fn is_ready(&self) -> bool {
        self.holding_up_start.is_empty()
    }

    pub(super) fn is_ended(&self) -> bool {
        self.open_measured.is_empty() && self.open_background.is_empty()
    }

    pub(super) fn open_nodes(&self) -> BTreeSet<NodeName> {
        self.attempts.iter().flat_map(Attempt::open_nodes).cloned().collect()
    }

    pub(super) fn nodes_not_present(&self, cx: &Context) -> BTreeSet<NodeName> {
        self.trials_of.keys().filter(|node| *cx.presence(node) != Presence::Present).cloned().collect()
    }

    pub(super) fn start(&mut self, cx: &mut Context) {
        let round_trips = self.trials_of.keys().filter_map(|node| cx.links.get(node)?.clock.round_trip());
        let to_tell_all = SHORTEST_LEAD.max(LEAD_PER_NODE * self.trials_of.len() as u32);
        let lead = to_tell_all + round_trips.max().unwrap_or_default();
        let (at, mut starts) = (cx.now + lead.min(LONGEST_LEAD), Starts::new());
        self.with_all(cx, |attempt, cx| attempt.start(cx, at, &mut starts));
        for (node, (at, attempts)) in starts {
            cx.send(&node, ToWorker::Start { attempts, at });
        }
    }

    /// Background load ends when the last measured trial has.
    pub(super) fn finish_background_if_due(&mut self, cx: &mut Context) {
        if self.open_measured.is_empty() && !self.finishing {
            self.finishing = true;
            self.with_all(cx, Attempt::finish);
        }
    }

    pub(super) fn with_trial(
        &mut self,
        cx: &mut Context,
        trial: u32,
        event: impl FnOnce(&mut Attempt, &mut Context),
    ) {
        let is_in_place = self.attempts.get(trial as usize).is_some_and(|attempt| attempt.id.trial == trial);
        // Only a wave of retries lacks some of the round's trials.
        let search = || self.attempts.binary_search_by_key(&trial, |attempt| attempt.id.trial).ok();
        let Some(position) = is_in_place.then_some(trial as usize).or_else(search) else { return };
        let attempt = &mut self.attempts[position];
        event(attempt, cx);
        if attempt.holds_up_start() {
            self.holding_up_start.insert(trial);
        } else {
            self.holding_up_start.remove(&trial);
        }
        if attempt.is_ended() {
            self.open_measured.remove(&trial);
            self.open_background.remove(&trial);
        }
    }

    pub(super) fn with_node(
        &mut self,
        cx: &mut Context,
        node: &NodeName,
        event: impl Fn(&mut Attempt, &mut Context),
    ) {
        for trial in self.trials_of.get(node).cloned().unwrap_or_default() {
            self.with_trial(cx, trial, &event);
        }
    }

    pub(super) fn with_all(&mut self, cx: &mut Context, mut event: impl FnMut(&mut Attempt, &mut Context)) {
        for trial in self.attempts.iter().map(|attempt| attempt.id.trial).collect::<Vec<_>>() {
            self.with_trial(cx, trial, &mut event);
        }
    }

    /// Empties a wave that has ended. It keeps its number.
    pub(super) fn take_attempts(&mut self) -> Vec<Attempt> {
        std::mem::take(&mut self.attempts)
    }
}
