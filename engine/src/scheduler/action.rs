//! What the scheduler asks its caller to do, or tells it has happened.

use fleetramp_model::name::{NodeName, RunId};
use fleetramp_model::outcome::RoundOutcome;
use fleetramp_model::protocol::{RoundId, ToWorker};

#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    Send {
        node: NodeName,
        message: ToWorker,
    },
    /// Close the worker's connection.
    Disconnect {
        node: NodeName,
    },
    /// The worker has answered that survey, and `Scheduler::inventory` has its answer.
    Surveyed {
        node: NodeName,
        number: u64,
    },
    /// The run holds its nodes and may submit rounds.
    Reserved {
        run: RunId,
    },
    /// Commit the outcome, then call `Scheduler::on_committed`.
    RoundFinished {
        round: RoundId,
        outcome: RoundOutcome,
    },
}
