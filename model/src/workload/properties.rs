//! What each workload is like, and when a ramp runs it.
//!
//! Other code asks for a property and never for a workload by name. Every `match` here is exhaustive, so
//! the compiler asks for all that has to be decided about a new workload.

use super::{Compute, Memory, Workload};
use crate::inventory::Device;
use crate::measurement::{BUSBW, FLOPS, HOST_COPY, MEMORY_COPY, Metric};
use crate::plan::Plan;
use crate::telemetry::Phase;
use crate::word::word_enum;

word_enum! {
    /// A workload without its parameters.
    WorkloadKind {
        Compute = "compute",
        Traffic = "traffic",
        Script = "script",
        Watch = "watch",
    }
}

/// What a trial of a workload runs on, and so what its figures describe.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// It has one rank, which loads one device.
    Device,
    /// Its ranks exchange data, and share one result.
    Collective,
    /// The user's own program decides what it uses.
    External,
    /// Its ranks only read sensors.
    Passive,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct WorkloadProperties {
    pub extent: Extent,
    /// Each of these is judged. A trial counts as measured once it has given the first.
    pub metrics: &'static [Metric],
    /// It takes a device to its power limit, so the nodes' warm-ups are staggered.
    pub draws_peak_power: bool,
    /// Telemetry files the measured window under this phase.
    pub phase: Phase,
}

impl WorkloadKind {
    pub const fn properties(self) -> WorkloadProperties {
        match self {
            Self::Compute => WorkloadProperties {
                extent: Extent::Device,
                metrics: &[FLOPS, MEMORY_COPY, HOST_COPY],
                draws_peak_power: true,
                phase: Phase::Steady,
            },
            Self::Traffic => WorkloadProperties {
                extent: Extent::Collective,
                metrics: &[BUSBW],
                draws_peak_power: false,
                phase: Phase::Collective,
            },
            Self::Script => WorkloadProperties {
                extent: Extent::External,
                metrics: &[],
                draws_peak_power: false,
                phase: Phase::Steady,
            },
            Self::Watch => WorkloadProperties {
                extent: Extent::Passive,
                metrics: &[],
                draws_peak_power: false,
                phase: Phase::Steady,
            },
        }
    }

    /// Returns the workloads of this kind that each step of a ramp runs on the device by itself.
    pub fn planned_for(self, plan: &Plan, device: &Device) -> Vec<Workload> {
        match self {
            Self::Compute => {
                let precisions = plan.precisions_on(device).into_iter();
                precisions.map(|precision| Workload::Compute(Compute { precision })).collect()
            }
            Self::Traffic | Self::Script | Self::Watch => Vec::new(),
        }
    }

    /// Finds the metric that a result stores under this name.
    pub(crate) fn metric_named(name: &str) -> Option<&'static Metric> {
        Self::ALL.iter().flat_map(|kind| kind.properties().metrics).find(|metric| metric.name == name)
    }
}

impl Workload {
    pub fn kind(&self) -> WorkloadKind {
        match self {
            Self::Compute(_) => WorkloadKind::Compute,
            Self::Traffic(_) => WorkloadKind::Traffic,
            Self::Script(_) => WorkloadKind::Script,
            Self::Watch(_) => WorkloadKind::Watch,
        }
    }

    pub fn properties(&self) -> WorkloadProperties {
        self.kind().properties()
    }

    pub fn is_collective(&self) -> bool {
        self.properties().extent == Extent::Collective
    }

    /// Says whether a rank that is placed on a GPU puts load on it.
    pub fn loads_its_gpu(&self) -> bool {
        match self.properties().extent {
            Extent::Device => true,
            Extent::Collective => self.backend().is_some_and(|backend| backend.memory == Memory::Gpu),
            Extent::External | Extent::Passive => false,
        }
    }

    /// Returns the word that labels its rounds, such as `bf16` or `all_reduce`.
    pub fn label(&self) -> &'static str {
        let collective = self.traffic().map(|traffic| traffic.collective.word());
        self.precision().map(|precision| precision.word()).or(collective).unwrap_or(self.kind().word())
    }
}
