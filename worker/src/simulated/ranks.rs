//! Simulated ranks answer orders with the events that real ones would send.

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::Duration;

use fleetramp_analysis::simulation::{Ending, Member, RoundSettings, SimulatedFleet, SimulatedTrial};
use fleetramp_engine::worker::Remains;
use fleetramp_kernels::clock::now;
use fleetramp_model::knob::Knob;
use fleetramp_model::outcome::{Fault, FaultKind, RankEnd};
use fleetramp_model::pipe::{FromRank, ToRank};
use fleetramp_model::protocol::{Assignment, AttemptId, RoundId};
use fleetramp_model::round::{KnobSetting, Role};
use fleetramp_model::time::Moment;
use fleetramp_model::workload::Workload;
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

use super::readings;
use crate::ranks::events::{Event, Events, Order};

/// A rank sends this many heartbeats in one progress time-out. A real rank has a core to send more from, but
/// here 80,000 share one.
const HEARTBEATS: u32 = 4;

/// A simulation holds the workers of one process. They tell each other here who is in a trial, as real ranks
/// learn it from the network.
pub struct Simulation {
    pub(super) fleet: SimulatedFleet,
    realism: Realism,
    trials: Mutex<HashMap<AttemptId, Weak<SharedTrial>>>,
    /// These knobs are set for each round. One node's count for all, as those of the subnet manager do.
    knobs: Mutex<HashMap<RoundId, BTreeMap<Knob, String>>>,
}

#[derive(Debug, Clone, Copy)]
pub struct Realism {
    /// With this, a window takes as long as a real one would. Otherwise it ends at its start.
    pub real_time: bool,
    /// With this, reports carry sensor readings.
    pub telemetry: bool,
}

struct SharedTrial {
    workload: Workload,
    rank_count: u32,
    members: Mutex<Vec<Member>>,
    ending: OnceLock<Ending>,
}

#[derive(Clone)]
pub(crate) struct SimulatedNode {
    pub(super) simulation: Arc<Simulation>,
    pub(super) index: usize,
}

impl Simulation {
    pub fn new(fleet: SimulatedFleet, realism: Realism) -> Arc<Self> {
        Arc::new(Self { fleet, realism, trials: Mutex::default(), knobs: Mutex::default() })
    }

    fn join(&self, assignment: &Assignment, member: Member) -> Arc<SharedTrial> {
        let Assignment { attempt, workload, rank_count, .. } = assignment;
        let mut trials = self.trials.lock().unwrap_or_else(PoisonError::into_inner);
        let trial = trials.get(attempt).and_then(Weak::upgrade).unwrap_or_else(|| {
            Arc::new(SharedTrial {
                workload: workload.clone(),
                rank_count: *rank_count,
                members: Mutex::default(),
                ending: OnceLock::new(),
            })
        });
        trials.insert(attempt.clone(), Arc::downgrade(&trial));
        trial.members.lock().unwrap_or_else(PoisonError::into_inner).push(member);
        trial
    }

    /// Works out the ending of every trial of the assignment's round that has all its members and no ending
    /// yet. They are worked out together, since they share links.
    fn start_round(&self, assignment: &Assignment) {
        let trials = self.trials.lock().unwrap_or_else(PoisonError::into_inner);
        let mut starting = Vec::new();
        for (attempt, trial) in trials.iter().filter(|(attempt, _)| attempt.round == assignment.attempt.round)
        {
            let Some(trial) = trial.upgrade().filter(|trial| trial.ending.get().is_none()) else { continue };
            let mut members = trial.members.lock().unwrap_or_else(PoisonError::into_inner).clone();
            members.sort_by_key(|(node, _)| *node);
            if members.iter().map(|(_, slots)| slots.len()).sum::<usize>() >= trial.rank_count as usize {
                starting.push((attempt, trial, members));
            }
        }
        starting.sort_by_key(|(attempt, ..)| attempt.trial);
        let simulated: Vec<_> = starting
            .iter()
            .map(|(attempt, trial, members)| SimulatedTrial { attempt, workload: &trial.workload, members })
            .collect();
        let Assignment { seed, timing, oversight, .. } = assignment;
        let settings = RoundSettings {
            run_seed: *seed,
            warm_up: timing.warm_up,
            window: timing.window,
            series_slices: oversight.series_slices,
        };
        let knobs = self.knobs().get(&assignment.attempt.round).cloned().unwrap_or_default();
        let endings = self.fleet.run_under(&knobs, &simulated, settings);
        for ((_, trial, _), ending) in starting.iter().zip(endings) {
            trial.ending.get_or_init(|| ending);
        }
    }

    fn knobs(&self) -> MutexGuard<'_, HashMap<RoundId, BTreeMap<Knob, String>>> {
        self.knobs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn leave(&self, attempt: &AttemptId) {
        self.trials.lock().unwrap_or_else(PoisonError::into_inner).remove(attempt);
    }
}

impl SimulatedNode {
    pub(crate) fn set_knobs(&self, round: &RoundId, settings: &[KnobSetting]) {
        let values = settings.iter().map(|setting| (setting.knob.clone(), setting.value.clone()));
        self.simulation.knobs().entry(round.clone()).or_default().extend(values);
    }

    pub(crate) fn restore_knobs(&self, round: &RoundId) {
        self.simulation.knobs().remove(round);
    }

    pub(crate) async fn run(
        self,
        assignment: Assignment,
        events: Events,
        orders: mpsc::Receiver<Order>,
        mut reaping: oneshot::Receiver<bool>,
    ) {
        let trial = self.simulation.join(&assignment, (self.index, assignment.slots.clone()));
        tokio::select! {
            () = self.act(&trial, &assignment, &events, orders) => drop(reaping.await),
            _ = &mut reaping => {}
        }
        self.simulation.leave(&assignment.attempt);
        let telemetry =
            if self.simulation.realism.telemetry { readings::of(&assignment) } else { Vec::new() };
        events.send(Event::Reaped(Box::new(Remains { telemetry, ..Remains::default() }))).await;
    }

    /// Returns when the ranks have nothing more to say.
    async fn act(
        &self,
        trial: &SharedTrial,
        assignment: &Assignment,
        events: &Events,
        mut orders: mpsc::Receiver<Order>,
    ) {
        let send = async |message: FromRank| {
            for rank in (assignment.first_rank..).take(assignment.slots.len()) {
                events.send(Event::Message { rank, message: message.clone() }).await;
            }
        };
        // A collective's ranks meet first, as NCCL's do.
        send(assignment.workload.traffic().map_or(FromRank::Ready, |_| FromRank::Offer(String::new()))).await;
        let (mut due, mut ending): (Option<Moment>, _) = (None, None);
        // It is late only if the word to start is.
        let mut late_s = None;
        let mut heartbeat = pin!(sleep(assignment.timing.progress_timeout / HEARTBEATS));
        loop {
            let waiting = matches!(ending, Some(&Ending::HangsOn(_)));
            tokio::select! {
                Some(Order::Tell(told)) = orders.recv() => match told {
                    ToRank::Start(at) => {
                        late_s = Some(now().since(at).as_secs_f64());
                        ending = Some(self.ending(trial, assignment));
                        let window = if self.simulation.realism.real_time { assignment.timing.window } else { Duration::ZERO };
                        due = (assignment.role == Role::Measured).then(|| at + window);
                    }
                    ToRank::Finish => due = Some(now()),
                    ToRank::Rendezvous(_) => send(FromRank::Ready).await,
                    ToRank::Spec(_) => {}
                },
                () = sleep(due.unwrap_or_default().since(now())), if due.is_some() && !waiting => {
                    for (rank, position) in (assignment.first_rank..).zip(0..assignment.slots.len()) {
                        if let Some(end) = ending.and_then(|ending: &Ending| ending.report(self.index, position)) {
                            events.send(Event::Message { rank, message: FromRank::Done { end: end.clone(), late_s } }).await;
                        }
                    }
                    return;
                }
                () = &mut heartbeat => {
                    send(FromRank::Alive { progress: if waiting { 0 } else { now().0 }, waiting }).await;
                    heartbeat.set(sleep(assignment.timing.progress_timeout / HEARTBEATS));
                }
            }
            if ending == Some(&Ending::HangsOn(self.index)) {
                return;
            }
        }
    }

    /// By the start, every member has joined.
    fn ending<'a>(&self, trial: &'a SharedTrial, assignment: &Assignment) -> &'a Ending {
        if trial.ending.get().is_none() {
            self.simulation.start_round(assignment);
        }
        trial.ending.get_or_init(|| {
            let apart =
                Fault::new(FaultKind::Error, "a trial cannot span two `fleetramp simulate` processes");
            Ending::All(RankEnd::Failed(apart))
        })
    }
}
