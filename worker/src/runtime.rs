//! The worker's loop: events into the state machine, and its actions out.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;

use fleetramp_engine::worker::{Action, TICK, Worker};
use fleetramp_kernels::clock::now;
use fleetramp_model::protocol::AttemptId;
use fleetramp_proto::{Wire, v1};
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval};

use crate::ranks::{self, Node, Order, Supervisor};
use crate::spool::Spool;
use crate::{Config, connection, inventory};

const QUEUE: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    #[error("cannot use {}: {source}", folder.display())]
    State { folder: PathBuf, source: io::Error },
    #[error(
        "cannot reach the coordinator ({0}); if a firewall is in the way, choose an open port with --listen"
    )]
    Unreachable(String),
}

struct Runtime {
    machine: Worker,
    node: Arc<Node>,
    spool: Spool,
    outbox: Option<mpsc::Sender<v1::ToCoordinator>>,
    supervisors: HashMap<AttemptId, Supervisor>,
    rank_events: mpsc::Sender<(AttemptId, ranks::Event)>,
}

/// Works until `stop` ends or the coordinator stays out of reach, and leaves no process behind.
///
/// It needs a single-threaded runtime: children die with the thread that started them.
pub async fn run(config: Config, stop: impl Future<Output = ()>) -> Result<(), WorkerError> {
    let (spool, spooled) = Spool::open(&config.state)
        .map_err(|source| WorkerError::State { folder: config.state.clone(), source })?;
    let (inventory, mpi) = inventory::take(config.name.clone(), &config.program).await;
    let (rank_events, mut from_ranks) = mpsc::channel(QUEUE);
    let (link_events, mut from_link) = mpsc::channel(QUEUE);
    let mut runtime = Runtime {
        machine: Worker::new(spooled),
        node: Arc::new(Node { inventory, program: config.program.clone(), mpi }),
        spool,
        outbox: None,
        supervisors: HashMap::new(),
        rank_events,
    };
    let mut link = pin!(connection::keep_connected(
        &config.addresses,
        &config.credentials,
        config.patience,
        link_events
    ));
    let mut stop = pin!(stop);
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);

    let mut ending = None;
    while ending.is_none() || !runtime.machine.is_idle() {
        let running = ending.is_none();
        tokio::select! {
            () = &mut stop, if running => ending = Some(Ok(())),
            reason = &mut link, if running => ending = Some(Err(WorkerError::Unreachable(reason))),
            Some(event) = from_link.recv(), if running => runtime.on_link(event),
            Some((attempt, event)) = from_ranks.recv() => runtime.on_ranks(attempt, event),
            _ = ticks.tick(), if !runtime.machine.is_idle() => runtime.machine.on_time(now()),
        }
        if running && ending.is_some() {
            runtime.machine.shut_down(now());
        }
        runtime.act();
    }
    ending.unwrap_or(Ok(()))
}

impl Runtime {
    fn on_link(&mut self, event: connection::Event) {
        match event {
            connection::Event::Connected(outbox) => {
                self.outbox = Some(outbox);
                self.machine.on_connected(self.node.inventory.clone());
            }
            connection::Event::Message(message) => self.machine.on_message(now(), *message),
            connection::Event::Disconnected => {
                self.outbox = None;
                self.machine.on_disconnected(now());
            }
        }
    }

    fn on_ranks(&mut self, attempt: AttemptId, event: ranks::Event) {
        let machine = &mut self.machine;
        match event {
            ranks::Event::Message { rank, message } => {
                machine.on_rank_message(now(), &attempt, rank, message)
            }
            ranks::Event::Ended { rank, fault } => machine.on_rank_ended(now(), &attempt, rank, fault),
            ranks::Event::LaunchEnded(detail) => machine.on_launch_ended(now(), &attempt, detail),
            ranks::Event::AgentCalled { node, words } => machine.on_agent_called(attempt, node, words),
            ranks::Event::Reaped { survivors, log } => {
                self.supervisors.remove(&attempt);
                machine.on_reaped(&attempt, &survivors, log);
            }
        }
    }

    fn act(&mut self) {
        loop {
            let actions = self.machine.take_actions();
            if actions.is_empty() {
                return;
            }
            actions.into_iter().for_each(|action| self.carry_out(action));
        }
    }

    fn carry_out(&mut self, action: Action) {
        match action {
            Action::Send(message) => {
                // A connection that cannot keep up is closed. The next one starts from the spool.
                self.outbox.take_if(|outbox| outbox.try_send(message.to_wire()).is_err());
            }
            Action::Spawn(assignment) => {
                let attempt = assignment.attempt.clone();
                self.supervisors.insert(
                    attempt,
                    Supervisor::start(self.node.clone(), assignment, self.rank_events.clone()),
                );
            }
            Action::StartDaemon { attempt, words } => self.order(&attempt, Order::StartDaemon(words)),
            Action::Tell { attempt, message } => self.order(&attempt, Order::Tell(message)),
            Action::Reap { attempt, clean } => match self.supervisors.get_mut(&attempt) {
                Some(supervisor) => supervisor.reap(clean),
                None => self.machine.on_reaped(&attempt, &[], String::new()),
            },
            // The report is also in memory, so a full disk costs only the copy for a restart.
            Action::Spool(report) => warn_of(self.spool.put(&report)),
            Action::Unspool(attempt) => warn_of(self.spool.remove(&attempt)),
            Action::ApplyKnobs { round, knobs } => {
                let refusal =
                    knobs.first().map(|setting| format!("this worker has no knob named {:?}", setting.knob));
                self.machine.on_applied(round, refusal);
            }
            Action::RestoreKnobs { round } => self.machine.on_restored(round, None),
        }
    }

    fn order(&self, attempt: &AttemptId, order: Order) {
        if let Some(supervisor) = self.supervisors.get(attempt) {
            supervisor.order(order);
        }
    }
}

fn warn_of(result: io::Result<()>) {
    if let Err(error) = result {
        tracing::warn!("the spool of reports: {error}");
    }
}
