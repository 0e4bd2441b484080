//! How a collective kept its pace, which its median iteration does not show.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::name::NodeName;

/// A collective at its scored size, over the whole window.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pace {
    /// This is all bytes over all the time that they took, stalls included. A link is judged by it.
    pub sustained_busbw_bytes_per_s: f64,
    /// The slowest comes first.
    pub slowest_iterations: Vec<Iteration>,
    /// The rank that waited least comes first, since it is the one that the others waited for. Only the first
    /// 16 are kept.
    pub waiting: Vec<Waiting>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Iteration {
    /// It began this long after the start of the window.
    pub at_s: f64,
    pub time_s: f64,
}

/// One rank's share of the time that all the ranks spent at barriers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Waiting {
    pub rank: u32,
    pub node: NodeName,
    pub share_pct: f64,
}
