//! The worker's loop: events into the state machine, and its actions out.

use std::collections::HashMap;
use std::io;
use std::pin::pin;
use std::time::Duration;

use fleetramp_engine::worker::{Action, TICK, Worker};
use fleetramp_kernels::clock::now;
use fleetramp_model::inventory::Inventory;
use fleetramp_model::protocol::{AttemptId, NodeReport, ToCoordinator};
use fleetramp_proto::channel::CallError;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep};

use crate::connection;
use crate::knobs::{self, KnobQueue, Knobs, Work};
use crate::mpi::Installation;
use crate::node::Node;
use crate::ranks::events::{Event as RankEvent, Order};
use crate::ranks::supervisor::{Ranks, Supervisor};
use crate::spool::Spool;

const RETRY_RESTORE_EVERY: Duration = Duration::from_secs(10);
const TO_BE_HEARD: Duration = Duration::from_secs(3);
const QUEUE: usize = 256;

/// A real worker and a simulated one differ in these parts.
pub(crate) struct Parts {
    pub inventory: Inventory,
    pub ranks: Ranks,
    pub spool: Option<Spool>,
    pub spooled: Vec<NodeReport>,
    /// With `None`, the worker accepts any setting and changes nothing.
    pub knobs: Option<Knobs>,
}

struct Runtime {
    machine: Worker,
    inventory: Inventory,
    instance: u64,
    ranks: Ranks,
    spool: Option<Spool>,
    knobs: KnobQueue,
    outbox: Option<mpsc::Sender<ToCoordinator>>,
    supervisors: HashMap<AttemptId, Supervisor>,
    rank_events: mpsc::Sender<(AttemptId, RankEvent)>,
    /// At most one survey runs at a time.
    survey: JoinSet<(Inventory, Option<Installation>)>,
    latest_survey: u64,
}

/// `link` keeps the connection to the coordinator, and returns when there will be none again.
pub(crate) async fn serve<L: Future<Output = CallError>>(
    parts: Parts,
    link: impl FnOnce(mpsc::Sender<connection::Event>) -> L,
    stop: impl Future<Output = ()>,
) -> Result<(), CallError> {
    let Parts { inventory, ranks, spool, spooled, knobs } = parts;
    let (rank_events, mut from_ranks) = mpsc::channel(QUEUE);
    let (link_events, mut from_link) = mpsc::channel(QUEUE);
    let mut runtime = Runtime {
        machine: Worker::new(spooled),
        inventory,
        instance: fastrand::u64(..),
        ranks,
        spool,
        knobs: KnobQueue::new(knobs),
        outbox: None,
        supervisors: HashMap::new(),
        rank_events,
        survey: JoinSet::new(),
        latest_survey: 0,
    };
    let mut link = pin!(link(link_events));
    let mut stop = pin!(stop);
    // Thousands of simulated workers share the cores with the coordinator that they are to measure.
    let tick = if matches!(runtime.ranks, Ranks::Simulated(_)) { 4 * TICK } else { TICK };
    let [mut ticks, mut retries] = [tick, RETRY_RESTORE_EVERY].map(|period| {
        let mut ticks = interval(period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        ticks
    });

    let (mut ending, mut has_last_words) = (None, false);
    while ending.is_none() || !runtime.machine.is_idle() || runtime.knobs.is_busy() {
        let running = ending.is_none();
        let simulated_due =
            if let Ranks::Simulated(node) = &runtime.ranks { node.next_timer() } else { None };
        tokio::select! {
            () = &mut stop, if running => ending = Some(Ok(())),
            error = &mut link, if running => ending = Some(Err(error)),
            done = runtime.knobs.next_done(), if runtime.knobs.is_busy() => match done {
                knobs::Done::Applied(round, error) => {
                    let is_refusal = matches!(error, Some(knobs::NotApplied::Refused(_)));
                    runtime.machine.on_applied(round, error.map(|error| error.to_string()), is_refusal);
                }
                knobs::Done::Restored(round, error) => {
                    has_last_words = !running;
                    runtime.machine.on_restored(round, error);
                }
                knobs::Done::Quietly => {}
            },
            _ = retries.tick(), if running && runtime.knobs.needs_retry() => runtime.knobs.push(Work::Retry),
            Some(event) = from_link.recv(), if running => {
                // The answers to what came in one write then go out in one.
                for event in [event].into_iter().chain(std::iter::from_fn(|| from_link.try_recv().ok()).take(QUEUE)) {
                    runtime.on_link(event);
                    runtime.act();
                }
            }
            Some(Ok((inventory, mpi))) = runtime.survey.join_next() => runtime.on_surveyed(inventory, mpi),
            Some((attempt, event)) = from_ranks.recv() => runtime.on_ranks(attempt, event),
            () = sleep(simulated_due.unwrap_or_default().since(now())), if simulated_due.is_some() => {
                if let Ranks::Simulated(node) = &mut runtime.ranks {
                    node.on_time(now());
                }
            }
            _ = ticks.tick(), if !runtime.machine.is_idle() => runtime.machine.on_time(now()),
        }
        if running && ending.is_some() {
            runtime.machine.shut_down(now());
        }
        runtime.act();
    }
    // The coordinator has to hear that the settings are back. It closes its end once it has read all of ours.
    if has_last_words && ending == Some(Ok(())) && runtime.outbox.take().is_some() {
        let closed = async { while let Some(connection::Event::Message(_)) = from_link.recv().await {} };
        tokio::select! {
            () = closed => {}
            _ = link => {}
            () = sleep(TO_BE_HEARD) => {}
        }
    }
    ending.unwrap_or(Ok(()))
}

impl Runtime {
    fn on_link(&mut self, event: connection::Event) {
        match event {
            connection::Event::Connected(outbox) => {
                self.outbox = Some(outbox);
                self.machine.on_connected(self.inventory.clone(), self.instance);
            }
            connection::Event::Message(message) => {
                if let Ranks::Real(node) = &self.ranks {
                    self.machine.power_w = node.site.power.as_ref().and_then(|power| power.watts());
                }
                self.machine.on_message(now(), *message);
            }
            connection::Event::Disconnected => {
                self.outbox = None;
                self.machine.on_disconnected(now());
            }
        }
    }

    fn on_ranks(&mut self, attempt: AttemptId, event: RankEvent) {
        let machine = &mut self.machine;
        match event {
            RankEvent::Message { rank, message } => machine.on_rank_message(now(), &attempt, rank, message),
            RankEvent::Ended { rank, fault } => machine.on_rank_ended(now(), &attempt, rank, fault),
            RankEvent::LaunchEnded(detail) => machine.on_launch_ended(now(), &attempt, detail),
            RankEvent::AgentCalled { node, words } => machine.on_agent_called(attempt, node, words),
            RankEvent::Reaped(remains) => {
                self.supervisors.remove(&attempt);
                machine.on_reaped(&attempt, *remains);
            }
        }
    }

    fn survey(&mut self, number: u64) {
        self.latest_survey = number;
        match &self.ranks {
            Ranks::Real(node) if self.survey.is_empty() => {
                let site = node.site.clone();
                self.survey.spawn(async move { tokio::join!(site.look(), site.wake_sensors()).0 });
            }
            Ranks::Real(_) => {}
            Ranks::Simulated(_) => self.machine.on_surveyed(number, self.inventory.clone()),
        }
    }

    /// A run that has begun meanwhile keeps the node as it was planned for.
    fn on_surveyed(&mut self, inventory: Inventory, mpi: Option<Installation>) {
        if let Ranks::Real(node) = &mut self.ranks
            && inventory != self.inventory
            && self.machine.is_idle()
        {
            self.knobs.push(Work::Learn(Box::new(inventory.clone())));
            *node = Node::new(node.site.clone(), inventory.clone(), mpi);
            self.inventory = inventory;
        }
        self.machine.on_surveyed(self.latest_survey, self.inventory.clone());
    }

    fn act(&mut self) {
        loop {
            if let Ranks::Simulated(node) = &mut self.ranks {
                for (attempt, event) in node.take_events() {
                    self.on_ranks(attempt, event);
                }
            }
            let actions = self.machine.take_actions();
            if actions.is_empty() {
                return;
            }
            for action in actions {
                self.carry_out(action);
            }
        }
    }

    fn carry_out(&mut self, action: Action) {
        match action {
            Action::Send(message) => {
                // A connection that cannot keep up is closed. The next one starts from the spool.
                if let Some(outbox) = &self.outbox
                    && outbox.try_send(message).is_err()
                {
                    self.outbox = None;
                }
            }
            Action::Spawn(assignment) => match &mut self.ranks {
                Ranks::Real(node) => {
                    let attempt = assignment.attempt.clone();
                    self.supervisors.insert(
                        attempt,
                        Supervisor::start(node.clone(), assignment, self.rank_events.clone()),
                    );
                }
                Ranks::Simulated(node) => node.spawn(now(), assignment),
            },
            Action::StartDaemon { attempt, words } => self.order(&attempt, Order::StartDaemon(words)),
            Action::Tell { attempt, message } => match &mut self.ranks {
                Ranks::Real(_) => self.order(&attempt, Order::Tell(message)),
                Ranks::Simulated(node) => node.tell(now(), &attempt, &message),
            },
            Action::Reap { attempt, clean } => match (&mut self.ranks, self.supervisors.get_mut(&attempt)) {
                (Ranks::Simulated(node), _) => node.reap(attempt),
                (Ranks::Real(_), Some(supervisor)) => supervisor.reap(clean),
                (Ranks::Real(_), None) => self.machine.on_reaped(&attempt, Default::default()),
            },
            // The report is also in memory, so a full disk costs only the copy for a restart.
            Action::Spool(report) => self.change_spool(|spool| spool.put(&report)),
            Action::Unspool(attempt) => self.change_spool(|spool| spool.remove(&attempt)),
            Action::ApplyKnobs { round, knobs } => {
                if let Ranks::Simulated(node) = &self.ranks {
                    node.set_knobs(&round, &knobs);
                }
                self.knobs.push(Work::Apply(round, knobs));
            }
            Action::Survey { number } => self.survey(number),
            Action::RestoreKnobs { round } => {
                if let Ranks::Simulated(node) = &self.ranks {
                    node.restore_knobs(&round);
                }
                self.knobs.push(Work::Restore(round));
            }
        }
    }

    fn order(&self, attempt: &AttemptId, order: Order) {
        if let Some(supervisor) = self.supervisors.get(attempt) {
            supervisor.order(order);
        }
    }

    fn change_spool(&self, change: impl FnOnce(&Spool) -> io::Result<()>) {
        if let Some(Err(error)) = self.spool.as_ref().map(change) {
            tracing::warn!("the spool of reports: {error}");
        }
    }
}
