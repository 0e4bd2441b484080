//! The messages between a coordinator and a worker. `fleetramp-proto` carries them over gRPC.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::inventory::Inventory;
use crate::name::{NodeName, RunId};
use crate::outcome::RankReport;
use crate::power::NodePower;
use crate::round::{KnobSetting, Role, Timing};
use crate::telemetry::{Oversight, Telemetry};
use crate::time::Moment;
use crate::workload::Workload;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RoundId {
    pub run: RunId,
    /// How often a coordinator has opened the run. It tells a round that is run again after a
    /// restart from the one that the restart cut short.
    pub epoch: u32,
    pub index: u32,
}

/// One try at one trial. A message about any attempt but the live one changes nothing.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptId {
    pub round: RoundId,
    pub trial: u32,
    pub number: u32,
}

/// One node's part in an attempt.
#[derive(Debug, Clone, PartialEq)]
pub struct Assignment {
    pub attempt: AttemptId,
    pub workload: Workload,
    pub role: Role,
    pub timing: Timing,
    pub oversight: Oversight,
    pub seed: u64,
    /// This node's wait before its warm-up, and how long its load outlasts the window.
    pub delay: Duration,
    pub rank_count: u32,
    /// The number of the first of `slots`.
    pub first_rank: u32,
    pub slots: Vec<Slot>,
    /// How many ranks each node of the trial has. Only its first node, which runs MPI's launcher, is told.
    pub layout: Vec<u32>,
    /// In a trial of MPI, these are the nodes that `layout` counts.
    pub node_names: Vec<NodeName>,
}

/// Where on its node a rank runs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Slot {
    pub device: Option<u32>,
    pub rail: Option<String>,
}

/// What one rank tells the others so that they can reach it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer {
    pub rank: u32,
    pub data: String,
}

/// A node's result of an attempt, sent once none of its processes is left.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeReport {
    pub attempt: AttemptId,
    pub ranks: Vec<RankReport>,
    pub log: String,
    /// Of the ranks that are on GPUs.
    pub telemetry: Vec<Telemetry>,
    pub power: Option<Box<NodePower>>,
}

/// The first message on every connection.
#[derive(Debug, Clone, PartialEq)]
pub struct Hello {
    pub inventory: Inventory,
    /// Random for each worker process, which tells a reconnection from a second worker of one name.
    pub instance: u64,
    /// Attempts that the worker has started, or has an unacknowledged report of.
    pub held: Vec<AttemptId>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ToWorker {
    /// Renews the lease and asks for the worker's clock.
    Ping {
        sent: Moment,
        lease: Duration,
    },
    Apply {
        round: RoundId,
        knobs: Vec<KnobSetting>,
    },
    Restore {
        round: RoundId,
    },
    Prepare {
        assignment: Box<Assignment>,
    },
    /// Sent once every rank has made its offer. It has those that the node needs, in rank order.
    Rendezvous {
        attempt: AttemptId,
        offers: Vec<Offer>,
    },
    /// Start this node's MPI daemon with the words that `mpirun` gave its launch agent.
    Relay {
        attempt: AttemptId,
        words: Vec<String>,
    },
    /// All of the node's at once, so that the last node hears in time. `at` is on the worker's own clock.
    Start {
        attempts: Vec<AttemptId>,
        at: Moment,
    },
    /// End background load and report its figures.
    Finish {
        attempt: AttemptId,
    },
    Abort {
        attempt: AttemptId,
    },
    /// The reports are committed, or no longer wanted.
    Ack {
        attempts: Vec<AttemptId>,
    },
    /// Take the inventory afresh.
    Survey {
        number: u64,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub enum ToCoordinator {
    Hello {
        hello: Box<Hello>,
    },
    Pong {
        sent: Moment,
        clock: Moment,
        /// The whole node's, now.
        power_w: Option<f64>,
    },
    /// The knobs were set and read back, unless there is an error.
    Applied {
        round: RoundId,
        error: Option<String>,
        /// No other value would fare better.
        is_refusal: bool,
    },
    Restored {
        round: RoundId,
        error: Option<String>,
    },
    Offers {
        attempt: AttemptId,
        offers: Vec<Offer>,
    },
    /// Pass these words to the trial's `node`th node.
    Relay {
        attempt: AttemptId,
        node: u32,
        words: Vec<String>,
    },
    Ready {
        attempt: AttemptId,
    },
    Report {
        report: NodeReport,
    },
    Surveyed {
        number: u64,
        inventory: Box<Inventory>,
    },
}
