//! The scheduler with its connections and its clock, shared by the service and the runs.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use fleetramp_engine::scheduler::{Action, Scheduler, Settings, SubmitError};
use fleetramp_model::inventory::Inventory;
use fleetramp_model::name::{NodeName, RunId};
use fleetramp_model::outcome::RoundOutcome;
use fleetramp_model::protocol::{Hello, RoundId, ToCoordinator};
use fleetramp_model::round::Round;
use fleetramp_model::time::Moment;
use fleetramp_proto::{Wire, v1};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

/// A worker that falls this many messages behind is disconnected.
const OUTBOX: usize = 1024;

pub(crate) type Outgoing = Result<v1::ToWorker, tonic::Status>;

/// One of a worker's connections. A newer one replaces it, and it is then no longer heard.
#[derive(Debug, Clone)]
pub(crate) struct Connection {
    node: NodeName,
    number: u64,
}

#[derive(Default)]
struct State {
    scheduler: Scheduler,
    outboxes: HashMap<NodeName, (u64, mpsc::Sender<Outgoing>)>,
    connections_made: u64,
    dismissed: HashSet<NodeName>,
    reserving: HashMap<RunId, oneshot::Sender<()>>,
    executing: HashMap<RunId, oneshot::Sender<RoundOutcome>>,
}

struct Shared {
    state: Mutex<State>,
    /// The zero of the coordinator's monotonic clock.
    began: Instant,
    timer_moved: Notify,
}

#[derive(Clone)]
pub struct Hub(Arc<Shared>);

impl Hub {
    pub fn new(settings: Settings) -> Self {
        let state = Mutex::new(State { scheduler: Scheduler::new(settings), ..State::default() });
        Self(Arc::new(Shared { state, began: Instant::now(), timer_moved: Notify::new() }))
    }

    /// The inventory of a worker that is connected.
    pub fn inventory(&self, node: &NodeName) -> Option<Inventory> {
        self.with(|state, _| state.scheduler.inventory(node).cloned())
    }

    /// The worker takes no further part, and is not let in again.
    pub fn gone(&self, node: &NodeName, reason: String) {
        self.with(|state, now| {
            if state.dismissed.insert(node.clone()) {
                state.scheduler.on_gone(now, node, reason);
            }
        });
    }

    /// The receiver hears when the run holds the nodes.
    pub(crate) fn reserve(&self, run: &RunId, nodes: Vec<NodeName>) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        self.with(|state, _| {
            state.reserving.insert(run.clone(), sender);
            state.scheduler.reserve(run.clone(), nodes);
        });
        receiver
    }

    pub(crate) fn execute(
        &self,
        id: RoundId,
        round: Round,
    ) -> Result<oneshot::Receiver<RoundOutcome>, SubmitError> {
        let (sender, receiver) = oneshot::channel();
        self.with(|state, now| {
            state.executing.insert(id.run.clone(), sender);
            state.scheduler.submit(now, id, round).map(|()| receiver)
        })
    }

    pub(crate) fn cancel(&self, run: &RunId) {
        self.with(|state, now| state.scheduler.cancel(now, run));
    }

    pub(crate) fn committed(&self, run: &RunId) {
        self.with(|state, _| state.scheduler.on_committed(run));
    }

    pub(crate) fn release(&self, run: &RunId) {
        self.with(|state, _| {
            state.reserving.remove(run);
            state.executing.remove(run);
            state.scheduler.release(run);
        });
    }

    /// `None` for a worker that is gone.
    pub(crate) fn connect(&self, hello: Box<Hello>) -> Option<(Connection, mpsc::Receiver<Outgoing>)> {
        let (outbox, outgoing) = mpsc::channel(OUTBOX);
        self.with(|state, now| {
            if state.dismissed.contains(&hello.inventory.name) {
                return None;
            }
            state.connections_made += 1;
            let connection =
                Connection { node: hello.inventory.name.clone(), number: state.connections_made };
            state.outboxes.insert(connection.node.clone(), (connection.number, outbox));
            state.scheduler.on_message(now, &connection.node, ToCoordinator::Hello { hello });
            Some((connection, outgoing))
        })
    }

    /// Returns whether the connection is still the worker's.
    pub(crate) fn receive(&self, connection: &Connection, message: ToCoordinator) -> bool {
        self.with(|state, now| {
            let is_current = state.is_current(connection);
            if is_current {
                state.scheduler.on_message(now, &connection.node, message);
            }
            is_current
        })
    }

    pub(crate) fn disconnect(&self, connection: &Connection) {
        self.with(|state, now| {
            if state.is_current(connection) {
                state.outboxes.remove(&connection.node);
                state.scheduler.on_disconnected(now, &connection.node);
            }
        });
    }

    /// Fires the scheduler's timers, for ever.
    pub(crate) async fn keep_time(&self) {
        loop {
            let next = self.with(|state, now| {
                state.scheduler.on_time(now);
                state.scheduler.next_timer()
            });
            let moved = self.0.timer_moved.notified();
            match next {
                Some(at) => _ = timeout_at(self.0.began + Duration::from_nanos(at.0), moved).await,
                None => moved.await,
            }
        }
    }

    fn with<T>(&self, event: impl FnOnce(&mut State, Moment) -> T) -> T {
        let mut state = self.0.state.lock().unwrap_or_else(PoisonError::into_inner);
        let (now, timer) = (Moment::default() + self.0.began.elapsed(), state.scheduler.next_timer());
        let result = event(&mut state, now);
        state.act(now);
        if state.scheduler.next_timer() != timer {
            self.0.timer_moved.notify_one();
        }
        result
    }
}

impl State {
    fn is_current(&self, connection: &Connection) -> bool {
        self.outboxes.get(&connection.node).is_some_and(|(number, _)| *number == connection.number)
    }

    fn act(&mut self, now: Moment) {
        let mut actions = self.scheduler.take_actions();
        while !actions.is_empty() {
            for action in actions {
                match action {
                    Action::Send { node, message } => {
                        if self
                            .outboxes
                            .get(&node)
                            .is_some_and(|(_, outbox)| outbox.try_send(Ok(message.to_wire())).is_err())
                        {
                            self.outboxes.remove(&node);
                            self.scheduler.on_disconnected(now, &node);
                        }
                    }
                    Action::Disconnect { node } => _ = self.outboxes.remove(&node),
                    Action::Reserved { run } => _ = self.reserving.remove(&run).map(|waiter| waiter.send(())),
                    Action::RoundFinished { round, outcome } => {
                        _ = self.executing.remove(&round.run).map(|waiter| waiter.send(outcome));
                    }
                }
            }
            actions = self.scheduler.take_actions();
        }
    }
}
