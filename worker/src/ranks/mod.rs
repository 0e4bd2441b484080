//! One task for each attempt, which owns its ranks, real or simulated.

pub(crate) mod pipe;
mod processes;
mod task;
pub(crate) mod user;

use std::sync::Arc;

use fleetramp_engine::worker::Remains;
use fleetramp_model::inventory::Inventory;
use fleetramp_model::outcome::Fault;
use fleetramp_model::pipe::{FromRank, ToRank};
use fleetramp_model::protocol::{Assignment, AttemptId};
use fleetramp_process::own_program;
use tokio::process::Command;
use tokio::sync::{mpsc, oneshot};

use self::task::Task;

use crate::mpi;
use crate::simulated::SimulatedNode;
use crate::site::Site;
use crate::telemetry::Monitor;

/// An attempt gets a rendezvous, a daemon, a start and a finish. More are repeats.
const ORDERS: usize = 16;

/// What ranks need of their node.
pub struct Node {
    pub inventory: Inventory,
    pub mpi: Option<mpi::Installation>,
    pub site: Arc<Site>,
    pub monitor: Option<Arc<Monitor>>,
}

impl Node {
    /// Makes a hidden command that runs as the ranks' user, with the round's variables.
    pub fn own_command(&self, hidden_command: &str) -> Command {
        let mut command = own_program(hidden_command);
        command.arg0(&self.site.program).envs(&self.site.knobs.borrow().variables);
        if let Some(user) = self.site.rank_user() {
            command.uid(user.uid).gid(user.gid).current_dir("/").env("HOME", "/");
        }
        command
    }

    /// Makes the command of a rank that gives up root by itself. Nothing of the plan is in its environment.
    pub fn own_command_as_root(&self, hidden_command: &str) -> Command {
        let mut command = own_program(hidden_command);
        command.arg0(&self.site.program).current_dir("/");
        command
    }
}

pub enum Ranks {
    Real(Arc<Node>),
    Simulated(SimulatedNode),
}

pub enum Event {
    Message {
        rank: u32,
        message: FromRank,
    },
    /// The rank's process is gone or has to go, and `fault` says why, in case it had not reported.
    Ended {
        rank: u32,
        fault: Fault,
    },
    LaunchEnded(String),
    AgentCalled {
        node: u32,
        words: Vec<String>,
    },
    Reaped(Box<Remains>),
}

pub enum Order {
    Tell(ToRank),
    StartDaemon(Vec<String>),
}

#[derive(Clone)]
pub struct Events {
    attempt: AttemptId,
    sender: mpsc::Sender<(AttemptId, Event)>,
}

impl Events {
    pub async fn send(&self, event: Event) {
        let _ = self.sender.send((self.attempt.clone(), event)).await;
    }
}

pub struct Supervisor {
    orders: mpsc::Sender<Order>,
    reap: Option<oneshot::Sender<bool>>,
}

impl Supervisor {
    pub fn start(ranks: &Ranks, assignment: Assignment, sender: mpsc::Sender<(AttemptId, Event)>) -> Self {
        let (orders, ordered) = mpsc::channel(ORDERS);
        let (reap, reaping) = oneshot::channel();
        let events = Events { attempt: assignment.attempt.clone(), sender };
        match ranks {
            Ranks::Real(node) => {
                tokio::spawn(Task::new(node.clone(), assignment, events).run(ordered, reaping))
            }
            Ranks::Simulated(node) => tokio::spawn(node.clone().run(assignment, events, ordered, reaping)),
        };
        Self { orders, reap: Some(reap) }
    }

    pub fn order(&self, order: Order) {
        let _ = self.orders.try_send(order);
    }

    pub fn reap(&mut self, clean: bool) {
        if let Some(reap) = self.reap.take() {
            let _ = reap.send(clean);
        }
    }
}
