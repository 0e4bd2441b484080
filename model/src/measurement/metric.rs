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

pub const BUSBW: Metric = Metric {
    name: crate::metric::BUSBW,
    label: "busbw",
    goal: Goal::Max,
    resource: Resource::Interconnect,
    slow_device_code: Code::SlowDevice,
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
