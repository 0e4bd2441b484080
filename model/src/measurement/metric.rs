//! The quantities that workloads measure.

use crate::finding::Code;
use crate::sweep::Goal;

/// The hardware whose speed a metric shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resource {
    Device,
    /// The link between a GPU and its host.
    HostLink,
    /// Whatever carries a collective: NVLink, the host's memory or the network.
    Interconnect,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Metric {
    /// Results and exports use this name. It ends in its unit, such as `_bytes_per_s` or `_s`.
    pub name: &'static str,
    /// Messages use this name.
    pub label: &'static str,
    pub goal: Goal,
    pub resource: Resource,
    /// A device that is slow by this metric gets a finding with this code.
    pub slow_device_code: Code,
}

pub const FLOPS: Metric = Metric {
    name: "flops_per_s",
    label: "compute",
    goal: Goal::Max,
    resource: Resource::Device,
    slow_device_code: Code::SlowDevice,
};

/// A copy inside a GPU's memory counts the bytes read plus the bytes written.
pub const MEMORY_COPY: Metric = Metric {
    name: "memory_bytes_per_s",
    label: "memory bandwidth",
    goal: Goal::Max,
    resource: Resource::Device,
    slow_device_code: Code::SlowDevice,
};

pub const HOST_COPY: Metric = Metric {
    name: "host_to_device_bytes_per_s",
    label: "host-to-device bandwidth",
    goal: Goal::Max,
    resource: Resource::HostLink,
    slow_device_code: Code::SlowCopy,
};

/// The pattern test reads and writes nearly all of a GPU's memory, and this counts both.
pub const MEMORY_PATTERNS: Metric = Metric {
    name: "memory_pattern_bytes_per_s",
    label: "pattern bandwidth",
    goal: Goal::Max,
    resource: Resource::Device,
    slow_device_code: Code::SlowDevice,
};

/// This is the opposite direction to [`HOST_COPY`].
pub const HOST_DOWNLOAD: Metric = Metric {
    name: "device_to_host_bytes_per_s",
    label: "device-to-host bandwidth",
    goal: Goal::Max,
    resource: Resource::HostLink,
    slow_device_code: Code::SlowCopy,
};

/// This counts the bytes of both directions while they run at once.
pub const HOST_BOTH_WAYS: Metric = Metric {
    name: "host_both_ways_bytes_per_s",
    label: "two-way host bandwidth",
    goal: Goal::Max,
    resource: Resource::HostLink,
    slow_device_code: Code::SlowCopy,
};

/// This is one way between two GPUs, in the slower direction. A GPU's own figure is that of its best pair.
pub const PEER_COPY: Metric = Metric {
    name: "peer_bytes_per_s",
    label: "peer bandwidth",
    goal: Goal::Max,
    resource: Resource::Interconnect,
    slow_device_code: Code::SlowDevice,
};

/// This counts the bytes of both directions between two GPUs while they run at once.
pub const PEER_BOTH_WAYS: Metric = Metric {
    name: "peer_both_ways_bytes_per_s",
    label: "two-way peer bandwidth",
    goal: Goal::Max,
    resource: Resource::Interconnect,
    slow_device_code: Code::SlowDevice,
};

/// This is the throughput while a pulse lasts, so the rests between pulses do not count.
pub const PULSE_FLOPS: Metric = Metric {
    name: "pulse_flops_per_s",
    label: "compute in pulses",
    goal: Goal::Max,
    resource: Resource::Device,
    slow_device_code: Code::SlowDevice,
};

/// This is one rank's throughput while its products run beside its traffic.
pub const TRAINING_FLOPS: Metric = Metric {
    name: "training_flops_per_s",
    label: "compute in training",
    goal: Goal::Max,
    resource: Resource::Device,
    slow_device_code: Code::SlowDevice,
};

/// This is STREAM's triad on one NUMA node, which counts two reads and one write. A node's figure has the NUMA
/// node before this name, as in `numa1/host_memory_bytes_per_s`.
pub const HOST_MEMORY: Metric = Metric {
    name: "host_memory_bytes_per_s",
    label: "memory bandwidth",
    goal: Goal::Max,
    resource: Resource::Device,
    slow_device_code: Code::SlowHostMemory,
};

/// This stands for any figure of the site's script of which more is better.
pub const SCRIPT_RATE: Metric = Metric {
    name: "script_rate",
    label: "the script's figure",
    goal: Goal::Max,
    resource: Resource::Device,
    slow_device_code: Code::SlowScript,
};

/// This stands for any figure of the site's script of which less is better.
pub const SCRIPT_COST: Metric = Metric { name: "script_cost", goal: Goal::Min, ..SCRIPT_RATE };

pub const BUSBW: Metric = Metric {
    name: crate::metric::BUSBW,
    label: "busbw",
    goal: Goal::Max,
    resource: Resource::Interconnect,
    slow_device_code: Code::SlowDevice,
};

/// A port sends to itself, so this shows the adapter and its PCIe link, and not its cable.
pub const LOOPBACK: Metric = Metric {
    name: "loopback_bytes_per_s",
    label: "loopback bandwidth",
    goal: Goal::Max,
    resource: Resource::Interconnect,
    slow_device_code: Code::SlowLoopback,
};

/// A port sends to another of its node, through both cables and the switch.
pub const PORT_TO_PORT: Metric = Metric {
    name: "port_to_port_bytes_per_s",
    label: "bandwidth to another port",
    goal: Goal::Max,
    resource: Resource::Interconnect,
    slow_device_code: Code::SlowLoopback,
};

/// This is a loopback whose buffers are in the memory of the port's nearest GPU.
pub const GPUDIRECT_LOOPBACK: Metric = Metric {
    name: "gpudirect_bytes_per_s",
    label: "GPUDirect bandwidth",
    goal: Goal::Max,
    resource: Resource::Interconnect,
    slow_device_code: Code::SlowGpudirect,
};

/// This is half of the round trip of a small message between two nodes.
pub const LATENCY_MEDIAN: Metric = Metric {
    name: "latency_median_s",
    label: "median latency",
    goal: Goal::Min,
    resource: Resource::Interconnect,
    slow_device_code: Code::HighLatency,
};

/// One message in a hundred takes longer than this.
pub const LATENCY_P99: Metric = Metric {
    name: "latency_p99_s",
    label: "p99 latency",
    goal: Goal::Min,
    resource: Resource::Interconnect,
    slow_device_code: Code::HighLatency,
};

impl Metric {
    /// Turns a value into a speed, for which more is always better. A time becomes its reciprocal.
    pub fn speed(&self, value: f64) -> f64 {
        match self.goal {
            Goal::Max => value,
            Goal::Min => value.recip(),
        }
    }

    /// Turns a speed back into a value in the metric's own unit.
    pub fn value(&self, speed: f64) -> f64 {
        self.speed(speed)
    }

    /// Writes a speed in the metric's own unit, for people to read.
    pub fn show_speed(&self, speed: f64) -> String {
        crate::metric::show(self.name, self.value(speed))
    }
}
