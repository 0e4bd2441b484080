//! What `result.json` says of a soak.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Compute and traffic together on all of a class's nodes. It is not scored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Soak {
    /// A folded host list.
    pub nodes: String,
    pub duration_s: f64,
    pub compute_flops_per_s: Option<f64>,
    pub busbw_bytes_per_s: Option<f64>,
}
