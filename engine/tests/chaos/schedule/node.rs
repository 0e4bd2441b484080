//! A worker's state machine, with its disk, its knob and its ranks, all of which take their time.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use fleetramp_engine::worker::{Action, Remains, Worker};
use fleetramp_model::inventory::Inventory;
use fleetramp_model::name::NodeName;
use fleetramp_model::outcome::{ComputeFigures, RankEnd};
use fleetramp_model::pipe::{FromRank, ToRank};
use fleetramp_model::protocol::{Assignment, AttemptId, NodeReport, RoundId, ToCoordinator, ToWorker};
use fleetramp_model::round::Role;
use fleetramp_model::time::Moment;

use super::World;
use super::network::Pipe;
use super::promises::{self, Figure};

pub(super) const LONGEST_CHORE: Duration = Duration::from_millis(800);

pub(super) struct Job {
    pub assignment: Assignment,
    /// By the node's own clock.
    pub start: Option<Moment>,
    must_finish: bool,
    pub reaped_at: Option<Moment>,
    /// Each setting that the knob had while the job was loaded.
    knobs_seen: Vec<Option<RoundId>>,
}

#[derive(Default)]
pub(super) struct Connection {
    pub up: Pipe<ToCoordinator>,
    pub down: Pipe<ToWorker>,
}

pub(super) struct Node {
    pub name: NodeName,
    clock_ahead: Duration,
    worker: Option<Worker>,
    pub connection: Option<Connection>,
    /// It has not yet seen that its connection is gone.
    thinks_it_is_connected: bool,
    dial_at: Moment,
    /// A rank has outlived SIGKILL under this worker.
    is_wedged: bool,
    pub paused_until: Moment,
    pub cut_off_until: Moment,
    pub jobs: BTreeMap<AttemptId, Job>,
    disk: BTreeMap<AttemptId, NodeReport>,
    /// The round whose value it has. The journal outlasts the worker.
    pub knob: Option<RoundId>,
    /// In order, each with whether it sets the knob or restores it.
    pub knob_work: VecDeque<(Moment, RoundId, bool)>,
    /// By the last ping that it read, or from when it could next act.
    pub lease_end: Moment,
}

impl Node {
    pub(super) fn new(name: &NodeName, clock_ahead: Duration) -> Self {
        Self {
            name: name.clone(),
            clock_ahead,
            worker: None,
            connection: None,
            thinks_it_is_connected: false,
            dial_at: Moment(0),
            is_wedged: false,
            paused_until: Moment(0),
            cut_off_until: Moment(0),
            jobs: BTreeMap::new(),
            disk: BTreeMap::new(),
            knob: None,
            knob_work: VecDeque::new(),
            lease_end: Moment(0),
        }
    }

    pub(super) fn is_clean(&self) -> bool {
        self.worker.as_ref().is_some_and(Worker::is_idle)
            && self.jobs.is_empty()
            && self.disk.is_empty()
            && self.knob.is_none()
    }

    /// Its ranks die with it.
    pub(super) fn kill(&mut self, world: &mut World, until: Moment) {
        world.tally.restarts += 1;
        (self.worker, self.connection, self.thinks_it_is_connected, self.paused_until) =
            (None, None, false, until);
        self.is_wedged = false;
        self.jobs.clear();
        self.knob_work.clear();
    }

    pub(super) fn break_connection(&mut self, now: Moment) {
        (self.connection, self.dial_at) = (None, now + Duration::from_secs(1));
    }

    /// Returns whether there was a message.
    pub(super) fn receive(&mut self, world: &mut World) -> bool {
        let is_listening = world.now >= self.paused_until.max(self.cut_off_until);
        let message = self
            .connection
            .as_mut()
            .filter(|_| is_listening)
            .and_then(|connection| connection.down.arrived(world.now));
        let Some(message) = message else { return false };
        if let ToWorker::Ping { lease, .. } = message {
            self.lease_end = world.now + lease;
        }
        self.event(world, |worker, now| worker.on_message(now, message));
        true
    }

    pub(super) fn on_time(&mut self, world: &mut World, can_connect: bool) {
        if world.now < self.paused_until {
            return self.lease_end = self.lease_end.max(world.now);
        }
        if self.worker.is_none() {
            (self.worker, self.knob) = (Some(Worker::new(self.disk.values().cloned().collect())), None);
        }
        let is_reachable = world.now >= self.cut_off_until;
        if self.connection.is_none() && is_reachable && std::mem::take(&mut self.thinks_it_is_connected) {
            self.event(world, Worker::on_disconnected);
        }
        if self.connection.is_none() && is_reachable && can_connect && world.now >= self.dial_at {
            (self.connection, self.thinks_it_is_connected) = (Some(Connection::default()), true);
            let inventory = Inventory::bare(self.name.clone());
            self.event(world, |worker, _| worker.on_connected(inventory, 0));
        }
        if let Some((_, round, sets)) = self.knob_work.pop_front_if(|(at, ..)| *at <= world.now) {
            self.knob = sets.then(|| round.clone());
            let error = (world.rng.u8(..30) == 0).then(|| "it did not read back".into());
            self.event(world, |worker, _| {
                if sets { worker.on_applied(round, error, false) } else { worker.on_restored(round, None) }
            });
        }
        for attempt in self.jobs.keys().cloned().collect::<Vec<_>>() {
            self.work(world, &attempt);
        }
        if self.worker.as_ref().is_some_and(|worker| !worker.is_idle()) {
            self.event(world, Worker::on_time);
        }
    }

    fn work(&mut self, world: &mut World, attempt: &AttemptId) {
        let (job, now) = (self.jobs.get_mut(attempt).unwrap(), world.now + self.clock_ahead);
        if let Some(at) = job.reaped_at {
            if at <= world.now {
                let rank = job.assignment.first_rank;
                self.jobs.remove(attempt);
                let survivors = Vec::from_iter((world.rng.u16(..500) == 0).then_some(rank));
                self.is_wedged |= !survivors.is_empty();
                self.event(world, |worker, _| {
                    worker.on_reaped(attempt, Remains { survivors, ..Remains::default() })
                });
            }
            return;
        }
        job.knobs_seen
            .extend((job.start.is_some() && !job.knobs_seen.contains(&self.knob)).then(|| self.knob.clone()));
        let is_over = match job.assignment.role {
            Role::Measured => job.start.is_some_and(|start| now >= start + job.assignment.timing.window),
            Role::Background => job.must_finish,
        };
        let (rank, mut message) =
            (job.assignment.first_rank, FromRank::Alive { progress: now.0, waiting: job.start.is_none() });
        if is_over {
            let figures =
                ComputeFigures { verified_products: world.figures.len() as u64, ..ComputeFigures::default() };
            world.figures.push(Figure {
                attempt: attempt.clone(),
                rank,
                knobs_seen: job.knobs_seen.clone(),
                is_counted: false,
            });
            message = FromRank::Done { end: RankEnd::Computed(figures), late_s: None };
        }
        self.event(world, |worker, now| worker.on_rank_message(now, attempt, rank, message));
    }

    fn event(&mut self, world: &mut World, event: impl FnOnce(&mut Worker, Moment)) {
        let worker = self.worker.as_mut().unwrap();
        event(worker, world.now + self.clock_ahead);
        for action in worker.take_actions() {
            self.carry_out(world, action);
        }
        world.tally.events += 1;
        promises::check_node(self, world.now);
    }

    fn carry_out(&mut self, world: &mut World, action: Action) {
        match action {
            Action::Send(message) => match (&mut self.connection, &message) {
                (Some(connection), ToCoordinator::Hello { .. }) => {
                    connection.up.open_with(world.now, message)
                }
                (Some(connection), _) => connection.up.send(world, message),
                (None, _) => {}
            },
            Action::Spawn(assignment) => {
                assert!(
                    !self.is_wedged && self.jobs.keys().all(|own| own.round == assignment.attempt.round),
                    "a rank starts beside what is left of another"
                );
                let (attempt, rank) = (assignment.attempt.clone(), assignment.first_rank);
                let job = Job {
                    assignment,
                    start: None,
                    must_finish: false,
                    reaped_at: None,
                    knobs_seen: Vec::new(),
                };
                assert!(
                    self.jobs.insert(attempt.clone(), job).is_none(),
                    "an attempt was spawned twice at once"
                );
                self.event(world, |worker, now| {
                    worker.on_rank_message(now, &attempt, rank, FromRank::Offer(String::new()))
                });
            }
            Action::Tell { attempt, message } => {
                let job = self.jobs.get_mut(&attempt).unwrap();
                let rank = job.assignment.first_rank;
                match message {
                    ToRank::Rendezvous(_) => self.event(world, |worker, now| {
                        worker.on_rank_message(now, &attempt, rank, FromRank::Ready)
                    }),
                    ToRank::Start(at) => job.start = Some(at),
                    ToRank::Finish => job.must_finish = true,
                    ToRank::Spec(_) => {}
                }
            }
            Action::Reap { attempt, .. } => match self.jobs.get_mut(&attempt) {
                Some(job) => job.reaped_at = Some(world.within(LONGEST_CHORE)),
                None => self.event(world, |worker, _| worker.on_reaped(&attempt, Default::default())),
            },
            Action::Spool(report) => _ = self.disk.insert(report.attempt.clone(), report),
            Action::Unspool(attempt) => _ = self.disk.remove(&attempt),
            Action::ApplyKnobs { round, .. } => {
                self.knob_work.push_back((world.within(LONGEST_CHORE), round, true))
            }
            Action::RestoreKnobs { round } => {
                world.tally.leases_ended += u64::from(world.now >= self.lease_end);
                self.knob_work.push_back((world.within(LONGEST_CHORE), round, false));
            }
            Action::StartDaemon { .. } | Action::Survey { .. } => {}
        }
    }
}
