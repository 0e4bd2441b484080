//! What each workload is like, and when a ramp runs it.
//!
//! Other code asks for a property and never for a workload by name. Every `match` here is exhaustive, so
//! the compiler asks for all that has to be decided about a new workload.

use std::time::Duration;

use super::{Compute, Memory, Pulses, Workload, WorkloadName};
use crate::inventory::Device;
use crate::measurement::{
    BUSBW, FLOPS, GPUDIRECT_LOOPBACK, HOST_BOTH_WAYS, HOST_COPY, HOST_DOWNLOAD, LATENCY_MEDIAN, LATENCY_P99,
    LOOPBACK, MEMORY_COPY, MEMORY_PATTERNS, Metric, PEER_BOTH_WAYS, PEER_COPY, PORT_TO_PORT, PULSE_FLOPS,
    TRAINING_FLOPS,
};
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
        Memory = "memory",
        Copy = "copy",
        Peer = "peer",
        Pulse = "pulse",
        Loopback = "loopback",
        Latency = "latency",
        PortQuery = "port_query",
        Training = "training",
        HostMemory = "host_memory",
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
    /// It has two ranks on the GPUs of one node, and the first reports for both.
    Pair,
    /// It has one rank, which drives an RDMA port of its own node.
    Port,
    /// It has two ranks, on the RDMA ports of two nodes, and the first reports for both.
    TwoPorts,
    /// It has one rank, which loads all of a node's cores and names its figures itself.
    Node,
}

impl Extent {
    pub fn is_of_ports(self) -> bool {
        match self {
            Self::Port | Self::TwoPorts => true,
            Self::Device | Self::Collective | Self::External | Self::Passive | Self::Pair | Self::Node => {
                false
            }
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct WorkloadProperties {
    pub extent: Extent,
    /// Each of these is judged. A trial counts as measured once it has given the first.
    pub metrics: &'static [Metric],
    /// It takes a device to its power limit, so the nodes' warm-ups are staggered.
    pub draws_peak_power: bool,
    /// Its mean power is near its highest, so the mean can serve as a forecast.
    pub draws_steady_power: bool,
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
                draws_steady_power: true,
                phase: Phase::Steady,
            },
            Self::Traffic => WorkloadProperties {
                extent: Extent::Collective,
                metrics: &[BUSBW],
                draws_peak_power: false,
                draws_steady_power: true,
                phase: Phase::Collective,
            },
            Self::Script => WorkloadProperties {
                extent: Extent::External,
                metrics: &[],
                draws_peak_power: false,
                draws_steady_power: true,
                phase: Phase::Steady,
            },
            Self::Memory => WorkloadProperties {
                extent: Extent::Device,
                metrics: &[MEMORY_COPY, MEMORY_PATTERNS],
                draws_peak_power: true,
                draws_steady_power: true,
                phase: Phase::Steady,
            },
            Self::Copy => WorkloadProperties {
                extent: Extent::Device,
                metrics: &[HOST_COPY, HOST_DOWNLOAD, HOST_BOTH_WAYS],
                draws_peak_power: false,
                draws_steady_power: true,
                phase: Phase::Steady,
            },
            Self::Peer => WorkloadProperties {
                extent: Extent::Pair,
                metrics: &[PEER_COPY, PEER_BOTH_WAYS],
                draws_peak_power: false,
                draws_steady_power: true,
                phase: Phase::Steady,
            },
            Self::Pulse => WorkloadProperties {
                extent: Extent::Device,
                metrics: &[PULSE_FLOPS],
                draws_peak_power: true,
                draws_steady_power: false,
                phase: Phase::Steady,
            },
            Self::Loopback => WorkloadProperties {
                extent: Extent::Port,
                metrics: &[LOOPBACK, PORT_TO_PORT, GPUDIRECT_LOOPBACK],
                draws_peak_power: false,
                draws_steady_power: true,
                phase: Phase::Collective,
            },
            Self::Latency => WorkloadProperties {
                extent: Extent::TwoPorts,
                metrics: &[LATENCY_MEDIAN, LATENCY_P99],
                draws_peak_power: false,
                draws_steady_power: true,
                phase: Phase::Collective,
            },
            Self::Training => WorkloadProperties {
                extent: Extent::Collective,
                metrics: &[BUSBW, TRAINING_FLOPS],
                draws_peak_power: true,
                draws_steady_power: false,
                phase: Phase::Collective,
            },
            Self::HostMemory => WorkloadProperties {
                extent: Extent::Node,
                metrics: &[],
                draws_peak_power: true,
                draws_steady_power: false,
                phase: Phase::Steady,
            },
            Self::Watch | Self::PortQuery => WorkloadProperties {
                extent: Extent::Passive,
                metrics: &[],
                draws_peak_power: false,
                draws_steady_power: true,
                phase: Phase::Steady,
            },
        }
    }

    /// Returns the workloads of this kind that each step of a ramp runs on the device by itself.
    pub fn planned_for(self, plan: &Plan, device: &Device) -> Vec<Workload> {
        match self {
            Self::Compute => {
                let has_own_rank = |name| device.gpu.is_some() && plan.runs(name);
                let compute = |precision| Compute {
                    precision,
                    skips_memory_copy: has_own_rank(WorkloadName::Memory),
                    skips_host_copy: has_own_rank(WorkloadName::Copy),
                };
                plan.precisions_on(device).into_iter().map(compute).map(Workload::Compute).collect()
            }
            Self::Traffic
            | Self::Script
            | Self::Watch
            | Self::Memory
            | Self::Copy
            | Self::Peer
            | Self::Pulse
            | Self::Loopback
            | Self::Latency
            | Self::Training
            | Self::HostMemory
            | Self::PortQuery => Vec::new(),
        }
    }

    /// Returns its name in `--workloads`, if it takes flags of its own to see one of its faults again.
    pub fn name_to_repeat_it_by(self) -> Option<WorkloadName> {
        match self {
            Self::Training => Some(WorkloadName::Training),
            Self::Script => Some(WorkloadName::Script),
            Self::HostMemory => Some(WorkloadName::Memory),
            Self::Compute
            | Self::Traffic
            | Self::Watch
            | Self::Memory
            | Self::Copy
            | Self::Peer
            | Self::Pulse
            | Self::Loopback
            | Self::Latency
            | Self::PortQuery => None,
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
            Self::Memory(_) => WorkloadKind::Memory,
            Self::Copy(_) => WorkloadKind::Copy,
            Self::Peer(_) => WorkloadKind::Peer,
            Self::Pulse(_) => WorkloadKind::Pulse,
            Self::Loopback(_) => WorkloadKind::Loopback,
            Self::Latency(_) => WorkloadKind::Latency,
            Self::PortQuery(_) => WorkloadKind::PortQuery,
            Self::Training(_) => WorkloadKind::Training,
            Self::HostMemory(_) => WorkloadKind::HostMemory,
        }
    }

    /// One loopback gives only one of its kind's metrics.
    pub fn properties(&self) -> WorkloadProperties {
        let Self::Loopback(loopback) = self else { return self.kind().properties() };
        WorkloadProperties { metrics: std::slice::from_ref(loopback.metric()), ..self.kind().properties() }
    }

    pub fn is_collective(&self) -> bool {
        self.properties().extent == Extent::Collective
    }

    /// Returns the window that it is measured for, where the plan asks for this one.
    pub fn window(&self, planned: Duration) -> Duration {
        let Self::Pulse(_) = self else { return planned };
        Pulses::CYCLE * planned.div_duration_f64(Pulses::CYCLE).ceil().max(1.0) as u32
    }

    /// Says whether a rank that is placed on a GPU puts load on it.
    pub fn loads_its_gpu(&self) -> bool {
        match self.properties().extent {
            Extent::Device | Extent::Pair => true,
            Extent::Collective => {
                self.training().is_some()
                    || self.backend().is_some_and(|backend| backend.memory == Memory::Gpu)
            }
            Extent::External | Extent::Passive | Extent::Port | Extent::TwoPorts | Extent::Node => false,
        }
    }

    /// Returns the word that labels its rounds, such as `bf16` or `all_reduce`.
    pub fn label(&self) -> &'static str {
        let collective =
            self.traffic().filter(|_| self.training().is_none()).map(|traffic| traffic.collective.word());
        self.precision().map(|precision| precision.word()).or(collective).unwrap_or(self.kind().word())
    }
}
