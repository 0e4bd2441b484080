//! What `result.json` says of the rounds, and of the suspects that they retested.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::name::NodeName;
use crate::telemetry::Phase;
use crate::word::word_enum;

/// Times count the rounds alone, so a pause before a `resume` leaves no gap.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RoundRecord {
    pub round: u32,
    pub label: String,
    pub start_s: f64,
    pub duration_s: f64,
    pub node_count: usize,
    pub trial_count: usize,
    pub cancelled: bool,
    /// What the measured machines drew together in the window.
    pub node_power_w: Option<f64>,
    /// Empty without GPU telemetry.
    pub phases: Vec<PhaseRecord>,
}

/// The round's GPUs in one phase. Each series is evenly spaced over it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PhaseRecord {
    pub phase: Phase,
    pub start_s: f64,
    pub duration_s: f64,
    pub power_w: Vec<Band>,
    pub temperature_c: Vec<Band>,
    pub sm_clock_mhz: Vec<Band>,
}

/// Over the GPUs, at one time.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Band {
    pub min: f64,
    pub mean: f64,
    pub max: f64,
}

word_enum! {
    Verdict {
        Confirmed = "confirmed",
        /// Confirmed as slow, but it is a CPU, and another user may be the cause.
        MerelySlow = "merely_slow",
        Unresolved = "unresolved",
        Cleared = "cleared",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Suspect {
    pub name: String,
    /// Empty for a switch or an uplink.
    pub nodes: Vec<NodeName>,
    /// What its retests say of it alone. Parts that failed alike may be one culprit, their node or their switch.
    pub verdict: Verdict,
    /// What the figures are: `flops_per_s` or `busbw_bytes_per_s`.
    pub metric: String,
    pub retests: Vec<Retest>,
}

word_enum! {
    RetestOutcome {
        Good = "good",
        Slow = "slow",
        /// It gave wrong data, hung, crashed or could not run.
        Trouble = "trouble",
        /// A partner, the control or a worker failed, so it says nothing.
        Void = "void",
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Retest {
    pub outcome: RetestOutcome,
    pub figure: Option<f64>,
    /// The lower of its peers' figure and that of the same trial on healthy parts.
    pub reference: Option<f64>,
}
