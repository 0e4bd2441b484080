//! How a workload scales over the number of nodes, apart from the steps that give the score.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::result::SizeResult;
use crate::workload::WorkloadName;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Curve {
    pub class: String,
    pub workload: WorkloadName,
    /// This is the collective, the training step's shape, or the script's name.
    pub name: String,
    /// The points' values are of this metric. Its name ends in its unit, unless it is a script's own.
    pub metric: String,
    /// The fewest nodes come first.
    pub points: Vec<CurvePoint>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CurvePoint {
    pub node_count: usize,
    /// These are the members, as a folded host list.
    pub nodes: String,
    /// A script's value is the sum over the nodes where more is better, and otherwise their mean.
    pub value: Option<f64>,
    /// This is each node's speed as a share of that at the first point. A collective's first point is a pair.
    pub efficiency_pct: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sizes: Vec<SizeResult>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub training: Option<TrainingResult>,
}

/// What one trial of the training step gave. A layer lasts as long as its slowest rank takes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TrainingResult {
    pub steps: u64,
    pub steps_per_s: f64,
    /// This is the median step.
    pub step_s: f64,
    /// This is the 99th percentile of the steps' times over their median.
    pub jitter: f64,
    /// The slowest rank takes this long for a step's products when there is no traffic.
    pub compute_alone_s: f64,
    /// A step's collectives take this long, beside the products.
    pub traffic_s: f64,
    /// This share of the median step would be saved if there were no traffic.
    pub lost_to_communication_pct: f64,
    /// One rank alone has none.
    pub busbw_bytes_per_s: Option<f64>,
    /// This device computed slowest, so the others waited for it. One is always the slowest, and only a finding
    /// blames it.
    pub straggler: String,
    /// This is its compute as a share of the median rank's.
    pub straggler_share_pct: f64,
}
