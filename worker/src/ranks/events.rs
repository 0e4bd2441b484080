//! The worker's loop sends orders to an attempt's task, and the task answers with events.

use fleetramp_engine::worker::Remains;
use fleetramp_model::outcome::Fault;
use fleetramp_model::pipe::{FromRank, ToRank};
use fleetramp_model::protocol::AttemptId;
use tokio::sync::mpsc;

pub(crate) enum Event {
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

pub(crate) enum Order {
    Tell(ToRank),
    StartDaemon(Vec<String>),
}

#[derive(Clone)]
pub(crate) struct Events {
    attempt: AttemptId,
    sender: mpsc::Sender<(AttemptId, Event)>,
}

impl Events {
    pub(crate) fn new(attempt: AttemptId, sender: mpsc::Sender<(AttemptId, Event)>) -> Self {
        Self { attempt, sender }
    }

    pub(crate) async fn send(&self, event: Event) {
        let _ = self.sender.send((self.attempt.clone(), event)).await;
    }
}
