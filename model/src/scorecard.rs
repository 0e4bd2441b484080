//! What `result.json` says of each node and each device.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::finding::{Code, Status};
use crate::gpu::{Gpu, GpuLibraries};
use crate::inventory::DeviceKind;
use crate::name::NodeName;
use crate::outcome::Burn;
use crate::result::Component;
use crate::telemetry::{Counter, PhaseTelemetry};
use crate::word::word_enum;
use crate::workload::{Backend, Collective, Precision};

word_enum! {
    /// Whether the GPUs ran at a locked clock. Ordered from best to worst.
    Normalization {
        NotRequested = "not_requested",
        Locked = "locked",
        /// The lock was set, and a GPU was not seen to run at it.
        NotHeld = "not_held",
        /// The lock could not be set.
        Failed = "failed",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeResult {
    pub name: NodeName,
    pub status: Status,
    pub env_hash: Option<String>,
    /// Absent if the node was not there to be asked at the end.
    pub env_hash_after: Option<String>,
    pub class: Option<String>,
    /// Of its class's collectives.
    pub backend: Option<Backend>,
    /// The leaf switch of its first rail, where the topology has it.
    pub leaf: Option<String>,
    pub server_model: Option<String>,
    /// Only a worker that runs as root can read this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server_serial: Option<String>,
    pub gpu_libraries: Option<GpuLibraries>,
    pub normalization_status: Normalization,
    /// The last step that it took part in.
    pub ramp_step: Option<u32>,
    /// Its compute efficiency with all its devices loaded, at most 100.
    pub scalability_score: Option<f64>,
    /// Over all its devices, by the median iteration.
    pub busbw_bytes_per_s: Option<f64>,
    pub interconnect: Option<Interconnect>,
    /// For each measurement with a published reference, this has the node's lowest share of that.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub published_shares_pct: BTreeMap<String, f64>,
    /// For each RDMA port, this has its best figure of each metric of `loopback` and `latency`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub ports: BTreeMap<String, BTreeMap<String, f64>>,
    /// These are its best figures as a whole node, such as `numa0/host_memory_bytes_per_s` and `script/rate`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub figures: BTreeMap<String, f64>,
}

impl NodeResult {
    /// With no figures.
    pub fn new(name: NodeName, status: Status) -> Self {
        Self {
            name,
            status,
            env_hash: None,
            env_hash_after: None,
            class: None,
            backend: None,
            leaf: None,
            server_model: None,
            server_serial: None,
            gpu_libraries: None,
            normalization_status: Normalization::NotRequested,
            ramp_step: None,
            scalability_score: None,
            busbw_bytes_per_s: None,
            interconnect: None,
            published_shares_pct: BTreeMap::new(),
            ports: BTreeMap::new(),
            figures: BTreeMap::new(),
        }
    }
}

/// The collective over all of a node's devices, at the scored size.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Interconnect {
    pub collective: Collective,
    pub size_bytes: u64,
    pub iterations: u64,
    pub mean_algbw_bytes_per_s: f64,
    pub peak_algbw_bytes_per_s: f64,
    pub mean_busbw_bytes_per_s: f64,
    pub peak_busbw_bytes_per_s: f64,
    pub transports: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeviceResult {
    pub node: NodeName,
    pub index: u32,
    /// As `nvidia-smi` numbers it. `index` counts only the devices that the run had.
    pub driver_index: Option<u32>,
    pub kind: DeviceKind,
    pub model: String,
    pub cores: Vec<u32>,
    pub uuid: Option<String>,
    pub serial: Option<String>,
    pub bus_id: Option<String>,
    pub gpu: Option<Gpu>,
    pub locked_clock_mhz: Option<u32>,
    pub status: Status,
    /// The codes of the findings that its status follows from.
    pub degradation_reasons: Vec<Code>,
    pub notes: Vec<String>,
    pub scores: Scores,
    pub solo_flops_per_s: BTreeMap<Precision, f64>,
    /// With all of its node's devices loaded.
    pub loaded_flops_per_s: BTreeMap<Precision, f64>,
    /// This is from the last step of the fleet stage, if the device was in it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub in_fleet_flops_per_s: BTreeMap<Precision, f64>,
    /// The windows that the scores are from, in the order run.
    #[serde(deserialize_with = "without_spare_room")]
    pub precisions: Vec<PrecisionDetail>,
    pub unsupported_precisions: Vec<Precision>,
    /// The best of the run.
    pub memory_bytes_per_s: Option<f64>,
    pub host_to_device_bytes_per_s: Option<f64>,
    /// The best figure of the run for each metric that has no field of its own. It is left out when empty.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub figures: BTreeMap<String, f64>,
    /// By how much each counter that could be read grew during the run.
    pub errors: BTreeMap<Counter, u64>,
    pub xids: Vec<u32>,
    /// What a vendor asks for. Only a GPU that has reported something against itself has them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub readings: BTreeMap<String, String>,
    /// The first precision's window.
    pub series: Series,
}

/// A growing `Vec` reserves at least four entries, and the unused ones would be much of a large result's memory.
fn without_spare_room<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PrecisionDetail>, D::Error> {
    Box::<[PrecisionDetail]>::deserialize(deserializer).map(Vec::from)
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PrecisionDetail {
    pub precision: Precision,
    pub flops_per_s: f64,
    /// By its fastest iteration, which is what a CPU is compared by.
    pub fastest_flops_per_s: f64,
    /// Of the model's peak at the measured clock, where that is known.
    pub peak_share_pct: Option<f64>,
    pub verified_products: u64,
    pub burn: Option<Burn>,
    pub telemetry: Option<PhaseTelemetry>,
}

/// Each is evenly spaced over the window, and empty if it was not measured.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Series {
    pub flops_per_s: Vec<f64>,
    pub power_w: Vec<f64>,
    pub temperature_c: Vec<f64>,
    pub sm_clock_mhz: Vec<f64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Scores {
    pub compute: Option<f64>,
    pub tops_per_sm_per_ghz: Option<f64>,
    pub power_sustain: Option<f64>,
    pub thermal_sustain: Option<f64>,
    pub stability: Option<f64>,
    /// Its node's busbw over all its devices, in GB/s.
    pub interconnect: Option<f64>,
    pub composite: Option<f64>,
}

impl DeviceResult {
    /// Returns what a vendor needs to know of the device to repair it.
    pub fn component(&self) -> Component {
        Component {
            name: self.label(),
            model: Some(self.model.clone()),
            serial: self.serial.clone(),
            uuid: self.uuid.clone(),
            bus_id: self.bus_id.clone(),
            readings: self.readings.clone(),
            ..Component::default()
        }
    }

    /// `gpu3`.
    pub fn label(&self) -> String {
        format!("{}{}", self.kind, self.number())
    }

    /// Returns a name such as `n7/gpu3`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.node, self.label())
    }

    /// Returns the figure that `--min-flops` goes by: the solo one, or the loaded one if the plan has no solo step.
    pub fn flops_for_limits(&self, precision: Precision) -> Option<f64> {
        self.solo_flops_per_s.get(&precision).or(self.loaded_flops_per_s.get(&precision)).copied()
    }

    /// The one in its names, which is `nvidia-smi`'s.
    pub fn number(&self) -> u32 {
        self.driver_index.unwrap_or(self.index)
    }
}
