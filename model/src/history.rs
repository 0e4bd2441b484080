//! What many runs together show of one node and of the parts that have been in it.

use serde::{Deserialize, Serialize};

use crate::finding::Status;
use crate::name::{NodeName, RunId};
use crate::word::word_enum;

/// A node's whole history can take megabytes, so no more nodes than this are given in detail at once.
pub const MOST_NODES_IN_DETAIL: usize = 64;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeHistory {
    pub name: NodeName,
    pub simulated: bool,
    /// The history has this many runs of the node, and it failed this many of them.
    pub run_count: u32,
    pub failure_count: u32,
    pub last_run_at_utc: String,
    pub last_status: Status,
    /// The gravest come first.
    pub flags: Vec<HistoryFlag>,
    /// These two are empty in a summary of the fleet. The oldest run comes first.
    pub runs: Vec<PastRun>,
    pub parts: Vec<PartHistory>,
}

word_enum! {
    /// The gravest come first.
    FlagKind {
        /// The part has failed in two runs or more.
        RepeatOffender = "repeat_offender",
        /// A figure gets worse from run to run.
        Drift = "drift",
        /// A figure got worse at one time, and has stayed so.
        Step = "step",
        /// The part has failed in one run.
        FailedOnce = "failed_once",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HistoryFlag {
    pub kind: FlagKind,
    /// This is the part's present name, such as `n17`, `n17/gpu3` or `n17/mlx5_0`.
    pub part: String,
    pub serial: Option<String>,
    /// A drift and a step have these two. The loss is of speed, as fitted at the latest run.
    pub metric: Option<String>,
    pub loss_pct: Option<f64>,
    pub since_utc: String,
    pub message: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PastRun {
    pub ramp_run_id: RunId,
    pub run_at_utc: String,
    pub status: Status,
    /// These are the codes of the warnings and failures that name the node.
    pub codes: Vec<String>,
}

/// A part with a serial has its figures from every node that it has been in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PartHistory {
    /// This is its name where it was last seen, which may be in another node.
    pub name: String,
    pub serial: Option<String>,
    pub series: Vec<FigureSeries>,
}

/// One figure of one part, over the runs that measured it in the same way.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FigureSeries {
    pub metric: String,
    pub conditions: String,
    /// The oldest comes first.
    pub points: Vec<PastFigure>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PastFigure {
    pub ramp_run_id: RunId,
    pub run_at_utc: String,
    /// The part was in this node then.
    pub node: NodeName,
    pub value: f64,
}
