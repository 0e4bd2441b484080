//! What `result.json` says of a sweep's arms.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::estimates::ModelEstimates;
use crate::knob::Knob;
use crate::sweep::Goal;
use crate::word::word_enum;

pub const CONTROL: &str = "control";

pub fn arm_id(arm: usize) -> String {
    format!("arm{arm}")
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SweepResult {
    /// Absent if no trial gave it.
    pub objective: Option<String>,
    pub goal: Goal,
    /// At the largest node count.
    #[serde(flatten)]
    pub ranking: Ranking,
    /// The same at each smaller node count.
    pub smaller_node_counts: Vec<Ranking>,
    /// A guided sweep has none, since its arms are not spread evenly over the values.
    pub effects: Vec<Effect>,
    /// Only a guided sweep has this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelEstimates>,
    /// Whether every worker has said that every setting is back.
    pub restored: bool,
    pub trials: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ranking {
    pub node_count: usize,
    /// The best first, the control among them.
    pub arms: Vec<Arm>,
    pub winner: Option<String>,
    /// The arms that cannot be told from the winner.
    pub ties: Vec<String>,
    /// The blocks that the intervals are from.
    pub blocks: usize,
    /// The least gain that would have been seen four times in five.
    pub least_visible_gain_pct: Option<f64>,
    /// What it would take to see half of that, or 2% if that is more.
    pub repeats_for_half: Option<u32>,
}

word_enum! {
    /// Ordered as the ranking is.
    ArmStatus {
        /// It ran in the blocks that count.
        Compared = "compared",
        /// It did too, and missed a constraint, or did not hold under another pattern or node count.
        MissedConstraint = "missed_constraint",
        /// It did not reach the finals. Its figures are of that stage.
        ScreenedOut = "screened_out",
        /// It gave wrong data or hung.
        Disqualified = "disqualified",
        /// Its trial failed twice running.
        Failed = "failed",
        /// A value could not be set, or did not read back.
        NotApplied = "not_applied",
        NotRun = "not_run",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Arm {
    pub id: String,
    /// The control has only what could be seen of the settings as found.
    pub knobs: BTreeMap<Knob, String>,
    pub is_control: bool,
    pub status: ArmStatus,
    pub reason: Option<String>,
    pub samples: usize,
    /// With 95% intervals.
    pub metrics: BTreeMap<String, Interval>,
    /// Over the control, where more is always better. The interval is widened for the number of arms.
    pub gain_pct: Option<Interval>,
    /// Its objective here against that at the smallest node count, where more is always better.
    pub scalability_pct: Option<f64>,
}

/// One sample has no bounds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Interval {
    pub mean: f64,
    pub ci_low: Option<f64>,
    pub ci_high: Option<f64>,
}

/// The mean of the objective over all arms in which a knob had one value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Effect {
    pub knob: Knob,
    pub value: String,
    pub arms: usize,
    pub mean: f64,
    pub gain_pct: Option<f64>,
}

impl Arm {
    /// Returns its place in the grid, or among the arms that a guided sweep proposed. The control has none.
    pub fn number(&self) -> Option<usize> {
        self.id.strip_prefix("arm")?.parse().ok()
    }
}
