//! What `result.json` says of a soak.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::pace::Pace;

/// Compute and traffic together on all of a class's nodes. It is not scored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Soak {
    /// A folded host list.
    pub nodes: String,
    pub duration_s: f64,
    pub compute_flops_per_s: Option<f64>,
    /// This is by the median iteration.
    pub busbw_bytes_per_s: Option<f64>,
    #[serde(default)]
    pub pace: Option<Pace>,
    /// Every trial gave its figures, and they were judged.
    #[serde(default)]
    pub is_whole: bool,
    #[serde(default)]
    pub traffic: Option<SoakSeries>,
    /// This is the sum over `devices`.
    #[serde(default)]
    pub compute: Option<SoakSeries>,
    #[serde(default)]
    pub devices: Vec<SoakSeries>,
}

/// One part's figure through a soak. All its figures are in the unit of `metric`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SoakSeries {
    /// `traffic`, `compute`, or a device such as `n17/gpu3`.
    pub name: String,
    pub metric: String,
    /// The figure in equal slices of the soak, of which there are at most 120. It is empty if the worker sent
    /// no series.
    pub slices: Vec<f64>,
    pub mean: f64,
    /// These are the means of the first and the lowest stretch. A stretch is a tenth of the soak, of at least
    /// 2 s and at most a minute.
    pub start: Option<f64>,
    pub lowest: Option<f64>,
    /// What the part should give by the last step, where the two can be compared.
    pub last_step: Option<f64>,
    /// It fell this long after the start. This is zero if it was low from the first stretch on.
    pub fell_at_s: Option<f64>,
}

impl SoakSeries {
    /// Returns the lowest stretch as a share of the first.
    pub fn kept_pct(&self) -> Option<f64> {
        Some(100.0 * self.lowest? / self.start?).filter(|pct| pct.is_finite())
    }
}
