//! What a standing coordinator says of its callers, its nodes and its runs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::environment::Env;
use crate::finding::{Code, Status};
use crate::inventory::Inventory;
use crate::name::{NodeName, RunId};
use crate::result::{CulpritKind, RunKind};
use crate::word::word_enum;

word_enum! {
    /// What a certificate entitles its holder to.
    CertRole {
        Coordinator = "coordinator",
        Worker = "worker",
        Admin = "admin",
        Viewer = "viewer",
    }
}

word_enum! {
    RunState {
        Queued = "queued",
        Running = "running",
        Finished = "finished",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunSummary {
    pub ramp_run_id: RunId,
    pub kind: RunKind,
    pub state: RunState,
    pub run_at_utc: String,
    /// A folded host list.
    pub nodes: String,
    pub simulated: bool,
    pub started_by: String,
    pub cancelled_by: Option<String>,
    pub cancelled_at_utc: Option<String>,
    /// What it is doing or waiting for.
    pub activity: Option<String>,
    pub time_left_s: Option<f64>,
    /// Of its planned time. It falls back when suspects have to be retested.
    pub progress_pct: Option<f64>,
    pub overall_status: Option<Status>,
    pub scalability_score: Option<f64>,
}

/// A worker that has connected since the coordinator started.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeSummary {
    pub inventory: Inventory,
    pub connected: bool,
    /// The run that holds it.
    pub run: Option<RunId>,
    /// Set when its certificate expires soon.
    pub warning: Option<String>,
}

word_enum! {
    Load {
        Compute = "compute",
        /// A collective over its own devices.
        Inside = "inside",
        Between = "between",
    }
}

/// What one finished run found of one node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeRecord {
    pub ramp_run_id: RunId,
    pub run_at_utc: String,
    pub simulated: bool,
    pub status: Status,
    pub env_hash: Option<String>,
    /// The run's profile, and what the two figures are of.
    pub workload: String,
    /// What it was given to do, each with what its figure can be compared under.
    pub loads: BTreeMap<Load, String>,
    /// Of its slowest device.
    pub flops_per_s: Option<f64>,
    /// Inside the node.
    pub busbw_bytes_per_s: Option<f64>,
    /// Of its slowest rail, in its best pair.
    pub pair_busbw_bytes_per_s: Option<f64>,
    /// Of the findings that name it.
    pub codes: Vec<String>,
}

impl NodeRecord {
    /// With what it can be compared under.
    pub fn figure(&self, load: Load) -> Option<(&str, f64)> {
        let figure = match load {
            Load::Compute => self.flops_per_s,
            Load::Inside => self.busbw_bytes_per_s,
            Load::Between => self.pair_busbw_bytes_per_s,
        };
        Some((self.loads.get(&load)?, figure?))
    }
}

/// What the dashboard and the metrics say of the fleet.
#[derive(Debug, Clone, Default)]
pub struct FleetState {
    /// Those that have connected since the coordinator started, and those that an earlier run judged.
    pub nodes: Vec<NodeState>,
    pub envs: BTreeMap<String, Env>,
    /// The nodes on which a run may have left a setting changed, and which have run no trial since.
    pub unrestored: BTreeSet<NodeName>,
    pub fabric_faults: Vec<FabricFault>,
    /// These are summaries, of the nodes whose history has a flag.
    pub flagged: Vec<crate::history::NodeHistory>,
}

/// A switch or an uplink that a run found at fault, and that no later run has cleared.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FabricFault {
    pub kind: CulpritKind,
    /// This is the leaf's name.
    pub name: String,
    pub code: Code,
    /// These nodes are behind it.
    pub nodes: Vec<NodeName>,
    pub evidence: String,
    /// This is the last run that found it.
    pub ramp_run_id: RunId,
    pub run_at_utc: String,
    pub simulated: bool,
}

word_enum! {
    Presence {
        Idle = "idle",
        InRun = "in_run",
        Away = "away",
    }
}

#[derive(Debug, Clone)]
pub struct NodeState {
    pub name: NodeName,
    pub presence: Presence,
    pub run: Option<RunId>,
    pub simulated: bool,
    /// Absent if it has not connected since the coordinator started.
    pub env_hash: Option<String>,
    pub devices: Option<String>,
    /// Set when its certificate expires soon.
    pub warning: Option<String>,
    /// From the last run that failed it or could have.
    pub verdict: Option<NodeRecord>,
}

/// The run of one kind that finished last.
#[derive(Debug, Clone)]
pub struct LastRun {
    pub summary: RunSummary,
    /// Of its findings that are more than information.
    pub codes: Vec<String>,
}
