//! What `result.json` says of the links between nodes, and of the uplinks between leaves.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::name::NodeName;
use crate::pace::Pace;
use crate::word::word_enum;

word_enum! {
    PairStage {
        Screen = "screen",
        /// Every node paired with a distant one, all at once.
        CrossLeaf = "cross_leaf",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pair {
    pub stage: PairStage,
    pub nodes: Vec<NodeName>,
    pub rail: String,
    pub busbw_bytes_per_s: Option<f64>,
    pub share_of_reference_pct: Option<f64>,
    /// The pair's traffic as a share of its link's rate, where that is known.
    #[serde(default)]
    pub link_share_pct: Option<f64>,
    #[serde(default)]
    pub pace: Option<Pace>,
}

/// One rail of a leaf whose uplink the run loaded, and compared with its peers'.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Uplink {
    pub leaf: String,
    pub rail: String,
    /// This many pairs of nodes crossed the uplink at once on this rail.
    pub flows: usize,
    /// What one of those flows sustained on average, beside the other leaf that gave the most.
    pub busbw_bytes_per_s: f64,
}
