//! A scheduler and its workers, joined by instant links, with scripted ranks and a virtual clock.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetramp_engine::scheduler::{self, Scheduler};
use fleetramp_engine::worker::{self, TICK, Worker};
use fleetramp_model::inventory::Inventory;
use fleetramp_model::name::{NodeName, RunId};
use fleetramp_model::outcome::{RankEnd, RoundOutcome, TrafficFigures};
use fleetramp_model::pipe::{FromRank, ToRank};
use fleetramp_model::protocol::{Assignment, AttemptId, NodeReport, RoundId, ToCoordinator};
use fleetramp_model::round::{Role, Round};
use fleetramp_model::time::Moment;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Ranks {
    #[default]
    Work,
    /// Silent once started, like a stopped process.
    Stop,
    /// Alive, and waiting for peers for ever.
    Wait,
}

pub(crate) struct Job {
    pub assignment: Assignment,
    /// On the node's own clock.
    pub start: Option<Moment>,
    finish: bool,
}

#[derive(Default)]
pub(crate) struct Node {
    pub worker: Worker,
    pub clock_ahead: Duration,
    pub connected: bool,
    pub ranks: Ranks,
    pub jobs: BTreeMap<AttemptId, Job>,
    pub disk: BTreeMap<AttemptId, NodeReport>,
    pub knob_is_set: bool,
    pub knob_error: Option<String>,
    pub restore_error: Option<String>,
    pub spawns: usize,
}

pub(crate) struct World {
    pub now: Moment,
    pub scheduler: Scheduler,
    pub nodes: BTreeMap<NodeName, Node>,
    pub finished: Option<RoundOutcome>,
    pub epoch: u32,
    /// Deliver everything twice.
    pub echo: bool,
}

pub(crate) fn name(text: &str) -> NodeName {
    text.parse().unwrap()
}

pub(crate) fn run_id() -> RunId {
    "run".parse().unwrap()
}

impl World {
    pub(crate) fn new(names: &[&str]) -> Self {
        let node = |(hours, text): (u64, &&str)| {
            (name(text), Node { clock_ahead: Duration::from_hours(hours), ..Node::default() })
        };
        let nodes = (1..).zip(names).map(node).collect();
        let mut world = Self {
            now: Moment(0),
            scheduler: Scheduler::default(),
            nodes,
            finished: None,
            epoch: 0,
            echo: false,
        };
        world.restart_coordinator();
        for node in names {
            world.connect(node);
        }
        world
    }

    pub(crate) fn node(&mut self, node: &str) -> &mut Node {
        self.nodes.get_mut(&name(node)).unwrap()
    }

    pub(crate) fn restart_coordinator(&mut self) {
        for node in self.nodes.keys().cloned().collect::<Vec<_>>() {
            self.disconnect(node.as_str());
        }
        (self.scheduler, self.finished, self.epoch) = (Scheduler::default(), None, self.epoch + 1);
        self.scheduler.reserve(run_id(), self.nodes.keys().cloned().collect());
    }

    pub(crate) fn connect(&mut self, node: &str) {
        let inventory = Inventory::bare(name(node));
        self.node(node).connected = true;
        self.node(node).worker.on_connected(inventory, 0);
        self.deliver();
    }

    pub(crate) fn disconnect(&mut self, node: &str) {
        let now = self.now + self.node(node).clock_ahead;
        self.node(node).connected = false;
        self.node(node).worker.on_disconnected(now);
        self.scheduler.on_disconnected(self.now, &name(node));
        self.deliver();
    }

    /// Its ranks die with it. Its disk stays.
    pub(crate) fn kill_worker(&mut self, node: &str) {
        let state = self.node(node);
        state.worker = Worker::new(state.disk.values().cloned().collect());
        state.jobs.clear();
        self.disconnect(node);
    }

    pub(crate) fn submit(&mut self, round: Round) {
        self.scheduler
            .submit(self.now, RoundId { run: run_id(), epoch: self.epoch, index: 0 }, round)
            .unwrap();
        self.deliver();
    }

    pub(crate) fn commit(&mut self) {
        self.scheduler.on_committed(&run_id());
        self.deliver();
    }

    /// Returns how long it took.
    pub(crate) fn run_until(&mut self, done: impl Fn(&Self) -> bool) -> Duration {
        let began = self.now;
        while !done(self) {
            assert!(self.now.since(began) < Duration::from_hours(1), "it never happened");
            self.now = self.now + TICK;
            self.scheduler.on_time(self.now);
            for node in self.nodes.values_mut() {
                node.tick(self.now + node.clock_ahead);
            }
            self.deliver();
        }
        self.now.since(began)
    }

    pub(crate) fn run_until_started(&mut self) {
        self.run_until(|world| {
            world.nodes.values().flat_map(|node| node.jobs.values()).any(|job| job.start.is_some())
        });
    }

    pub(crate) fn outcome(&mut self) -> RoundOutcome {
        self.run_until(|world| world.finished.is_some());
        self.finished.take().unwrap()
    }

    /// Carries out both sides' actions until there are none.
    pub(crate) fn deliver(&mut self) {
        let copies = 1 + usize::from(self.echo);
        let mut busy = true;
        while std::mem::take(&mut busy) {
            for action in self.scheduler.take_actions() {
                busy = true;
                match action {
                    scheduler::Action::Send { node, message } => {
                        let node = self.nodes.get_mut(&node).unwrap();
                        for _ in (0..copies).filter(|_| node.connected) {
                            node.worker.on_message(self.now + node.clock_ahead, message.clone());
                        }
                    }
                    scheduler::Action::RoundFinished { outcome, .. } => {
                        assert!(self.finished.replace(outcome).is_none())
                    }
                    scheduler::Action::Disconnect { .. }
                    | scheduler::Action::Surveyed { .. }
                    | scheduler::Action::Reserved { .. } => {}
                }
            }
            for (name, node) in &mut self.nodes {
                for action in node.worker.take_actions() {
                    busy = true;
                    if let Some(message) =
                        node.carry_out(self.now + node.clock_ahead, action).filter(|_| node.connected)
                    {
                        for _ in 0..copies {
                            self.scheduler.on_message(self.now, name, message.clone());
                        }
                    }
                }
            }
        }
    }
}

impl Node {
    fn carry_out(&mut self, now: Moment, action: worker::Action) -> Option<ToCoordinator> {
        match action {
            worker::Action::Send(message) => return Some(message),
            worker::Action::Spawn(assignment) => {
                self.spawns += 1;
                let attempt = assignment.attempt.clone();
                self.jobs.insert(attempt.clone(), Job { assignment, start: None, finish: false });
                self.say(now, &attempt, FromRank::Offer("address".into()));
            }
            worker::Action::Tell { attempt, message } => match message {
                ToRank::Rendezvous(offers) => {
                    assert_eq!(offers.iter().map(|offer| offer.rank).collect::<Vec<_>>(), [0]);
                    self.say(now, &attempt, FromRank::Ready);
                }
                ToRank::Start(at) => self.jobs.get_mut(&attempt)?.start = Some(at),
                ToRank::Finish => self.jobs.get_mut(&attempt)?.finish = true,
                ToRank::Spec(_) => {}
            },
            worker::Action::Reap { attempt, .. } => {
                self.jobs.remove(&attempt);
                self.worker.on_reaped(&attempt, Default::default());
            }
            worker::Action::Spool(report) => _ = self.disk.insert(report.attempt.clone(), report),
            worker::Action::Unspool(attempt) => _ = self.disk.remove(&attempt),
            worker::Action::ApplyKnobs { round, .. } => {
                self.knob_is_set = true;
                self.worker.on_applied(round, self.knob_error.clone(), false);
            }
            worker::Action::RestoreKnobs { round } => {
                self.knob_is_set = false;
                self.worker.on_restored(round, self.restore_error.clone());
            }
            worker::Action::StartDaemon { .. } | worker::Action::Survey { .. } => {}
        }
        None
    }

    fn tick(&mut self, now: Moment) {
        for attempt in self.jobs.keys().cloned().collect::<Vec<_>>() {
            let Job { assignment, start, finish } = &self.jobs[&attempt];
            let window_is_over = start.is_some_and(|start| now >= start + assignment.timing.window);
            let is_over = if assignment.role == Role::Measured { window_is_over } else { *finish };
            let message = match self.ranks {
                Ranks::Stop if start.is_some() => continue,
                Ranks::Wait => FromRank::Alive { progress: 0, waiting: true },
                _ if is_over => FromRank::Done {
                    end: RankEnd::Exchanged(TrafficFigures::default()),
                    late_s: Some(self.clock_ahead.as_secs_f64() / 3600.0),
                },
                _ => FromRank::Alive { progress: now.0, waiting: false },
            };
            self.say(now, &attempt, message);
        }
        self.worker.on_time(now);
    }

    fn say(&mut self, now: Moment, attempt: &AttemptId, message: FromRank) {
        let assignment = &self.jobs[attempt].assignment;
        for rank in (assignment.first_rank..).take(assignment.slots.len()) {
            self.worker.on_rank_message(now, attempt, rank, message.clone());
        }
    }
}
