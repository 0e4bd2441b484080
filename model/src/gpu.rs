//! A node's GPUs as its inventory has them, and the vendor's libraries that drive them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::word::word_enum;
use crate::workload::Precision;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Gpu {
    /// As `nvidia-smi` numbers it, which differs from its place among the devices when others are left out.
    pub index: Option<u32>,
    pub uuid: String,
    pub serial: Option<String>,
    /// As in sysfs: `0000:3b:00.0`.
    pub bus_id: String,
    pub vbios: Option<String>,
    pub compute_capability_major: u32,
    pub compute_capability_minor: u32,
    pub sm_count: u32,
    pub memory_bytes: u64,
    pub power_limit_w: Option<u32>,
    pub default_power_limit_w: Option<u32>,
    /// The widest link that both the card and its slot can make.
    pub max_pcie_width: Option<u32>,
    /// The newest generation of PCIe that both the card and its slot have.
    pub max_pcie_generation: Option<u32>,
    pub max_sm_clock_mhz: Option<u32>,
    /// The driver slows the GPU when its memory is hotter than this.
    pub max_memory_temperature_c: Option<u32>,
    /// Where the hardware halves its clocks to protect itself.
    pub slowdown_temperature_c: Option<u32>,
    pub ecc: Option<bool>,
    pub persistence: Option<bool>,
    pub application_clock_mhz: Option<u32>,
    pub application_memory_clock_mhz: Option<u32>,
    /// The keys of `env` whose values it has, and could not be asked for.
    pub unread: Vec<String>,
}

/// A GPU by the names of PanDA's spec, whether or not it can be loaded.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    pub vendor: Option<String>,
    pub model: Option<String>,
    /// In MiB.
    pub vram: Option<u64>,
    pub architecture: Option<String>,
    /// The newest CUDA that the driver runs.
    pub framework_version: Option<String>,
    pub driver_version: Option<String>,
    pub bus_id: Option<String>,
    /// GPUs with the same value reach each other over NVLink, even on different nodes. It is the cluster's UUID
    /// and the clique's id, with a dot between them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nvlink_clique: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vbios: Option<String>,
    /// This many of its NVLinks are up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nvlinks: Option<u32>,
}

impl Gpu {
    /// As `nvidia-smi -q` names it.
    pub fn architecture(&self) -> Option<&'static str> {
        Some(match (self.compute_capability_major, self.compute_capability_minor) {
            (3, _) => "Kepler",
            (5, _) => "Maxwell",
            (6, _) => "Pascal",
            (7, 0..5) => "Volta",
            (7, _) => "Turing",
            (8, 0..9) => "Ampere",
            (8, _) => "Ada Lovelace",
            (9, _) => "Hopper",
            (10, 0..=3) | (11 | 12, _) => "Blackwell",
            _ => return None,
        })
    }

    pub fn supports(&self, precision: Precision) -> bool {
        let least = match precision {
            Precision::Fp64 | Precision::Fp32 | Precision::Fp16 => (6, 0),
            Precision::Int8 => (7, 5),
            Precision::Tf32 | Precision::Bf16 => (8, 0),
            Precision::Fp8 => (8, 9),
        };
        (self.compute_capability_major, self.compute_capability_minor) >= least
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Library {
    pub path: String,
    pub version: String,
}

/// The files that the node's ranks load.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GpuLibraries {
    /// Its version is the newest CUDA that the driver runs.
    pub cuda: Library,
    /// Its version is the driver's.
    pub nvml: Library,
    pub cublas_lt: Library,
    pub nccl: Option<Library>,
    /// Why `nccl` is absent.
    pub nccl_problem: Option<String>,
}

impl GpuLibraries {
    /// Gives the form in which a result records a passive check, which looks for no library but NVML.
    /// The JSON cannot leave CUDA or cuBLASLt out, and an absent `nccl` would mean that the node has
    /// none, so their versions are `unknown`.
    pub fn with_only_nvml(nvml: Library) -> Self {
        let unknown = || Library { path: String::new(), version: crate::environment::UNKNOWN.into() };
        Self { nvml, cuda: unknown(), cublas_lt: unknown(), nccl: Some(unknown()), nccl_problem: None }
    }
}

word_enum! {
    Unused {
        /// It is kept from this worker on purpose, as by a batch system or a container.
        Hidden = "hidden",
        /// It may be well, and fleetramp cannot load it.
        Unsupported = "unsupported",
        /// No job could use it either.
        Broken = "broken",
    }
}

/// A GPU of the node that is not among its devices.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnusedGpu {
    /// Absent when the driver knows of a GPU and cannot say which.
    pub bus_id: Option<String>,
    pub kind: Unused,
    pub reason: String,
}
