//! A node's power sensors, and what they read. Whatever could not be read is absent, and never zero.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::word::word_enum;

/// Readings that cover less of a window give it no energy.
pub const LEAST_COVERAGE_PCT: f64 = 50.0;

word_enum! {
    /// The best for a whole node first.
    Source {
        Hdeem = "hdeem",
        Cray = "cray",
        Ipmi = "ipmi",
        Redfish = "redfish",
        Hwmon = "hwmon",
        Rapl = "rapl",
        Nvml = "nvml",
    }
}

word_enum! {
    /// Sensors of different scopes overlap, and are never added.
    Scope {
        Node = "node",
        Cpu = "cpu",
        Memory = "memory",
        Gpu = "gpu",
        Part = "part",
    }
}

/// How a node's sensors are found. It has no secret, since it goes into plans and results.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PowerSettings {
    /// `None` for all that are found.
    pub sources: Option<Vec<Source>>,
    pub sensors: Vec<String>,
    /// A host, or the URL of Redfish. `{host}` stands for the node's short name.
    pub bmc: Option<String>,
    pub bmc_user: Option<String>,
    pub bmc_password_file: Option<PathBuf>,
    pub bmc_ca: Option<PathBuf>,
    pub bmc_insecure: bool,
    pub sysfs: Option<PathBuf>,
    /// Each source has a default of its own for these two.
    pub interval_ms: Option<u64>,
    pub slow_read_ms: Option<u64>,
}

impl PowerSettings {
    pub fn pace(&self, (interval_ms, slow_read_ms): (u64, u64)) -> [Duration; 2] {
        [self.interval_ms.unwrap_or(interval_ms), self.slow_read_ms.unwrap_or(slow_read_ms)]
            .map(Duration::from_millis)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Sensor {
    pub source: Source,
    pub name: String,
    pub scope: Scope,
    /// It counts energy. Otherwise its watts are integrated.
    pub is_counter: bool,
}

impl std::fmt::Display for Sensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.source, crate::text::one_line(&self.name))
    }
}

/// One sensor over some time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Energy {
    pub sensor: Sensor,
    pub mean_w: Option<f64>,
    /// Absent when readings cover less than half of the time.
    pub joules: Option<f64>,
    pub coverage_pct: f64,
    pub readings: u32,
    /// Reads that failed or were too slow, and resets of a counter.
    pub discarded: u32,
}

/// A machine over one round's window.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NodePower {
    pub duration_s: f64,
    /// The lowest of the rests so far.
    pub idle_w: Option<f64>,
    /// Over the window's second half, since a BMC follows a change late.
    pub loaded_w: Option<f64>,
    /// In the order of their sources.
    pub sensors: Vec<Energy>,
    /// Why there is no figure of the whole node.
    pub problem: Option<String>,
}

impl NodePower {
    /// The sensor that `idle_w` and `loaded_w` are from.
    pub fn whole(&self) -> Option<&Energy> {
        self.sensors.iter().find(|energy| energy.sensor.scope == Scope::Node)
    }
}

/// In the node stage the figures are of one node, as the step's others are. In the fleet stage they are
/// sums over the machines that were measured.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepPower {
    /// Under the step's first workload.
    pub idle_w: Option<f64>,
    pub loaded_w: Option<f64>,
    pub delta_w: Option<f64>,
    /// `loaded_w` summed over the measured machines, in either stage.
    pub total_w: Option<f64>,
    /// Over all of the step's windows.
    pub joules: Option<f64>,
    pub total_joules: Option<f64>,
    pub flops_per_joule: Option<f64>,
    /// busbw over the power of one node.
    pub bytes_per_joule: Option<f64>,
    pub reporting_ratio: Option<f64>,
    pub machines: usize,
    pub measured_machines: usize,
    /// Of the whole-node readings, over all the machines and windows.
    pub coverage_pct: f64,
    pub sensors: Vec<Energy>,
}

/// A whole run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunPower {
    /// Of the machines that were measured, over every window.
    pub joules: Option<f64>,
    /// The most that one round's machines drew together.
    pub peak_w: Option<f64>,
    pub coverage_pct: f64,
    /// Why whole nodes went unmeasured.
    pub not_measured: Option<String>,
}
