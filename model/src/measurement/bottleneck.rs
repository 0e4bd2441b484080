//! What limits a figure. This is the only place that decides whether a figure is CPU-bound.

use super::metric::{Metric, PEER_BOTH_WAYS, Resource};
use crate::inventory::DeviceKind;
use crate::workload::{Backend, Memory};

/// IP traffic that stays under this share of its link's rate is held back by the CPUs, and not by the link.
const LINK_BOUND_FROM_PCT: f64 = 80.0;
/// Sixteen lanes of PCIe 5 carry 63 GB/s each way, so two GPUs that copy faster than this have NVLink.
const NVLINK_FROM_BYTES_PER_S: f64 = 70e9;

/// The bottleneck decides which statistic of a trial is judged, and how wide a margin it gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bottleneck {
    /// The figure is that of a GPU or a link that nothing else is using.
    Dedicated,
    /// The figure is that of a link between two workers on one machine, whose ranks compete for its cores.
    LinkOnSharedCores,
    /// The figure is that of one flow among several on an uplink.
    SharedLink,
    /// The figure is that of IP traffic between machines, whose cores hold it well under the link's rate.
    CpuBoundLink,
    /// The figure is that of cores, which other programs may be using.
    Cpu,
    /// The figure is that of a GPU's link to its host, which differs by slot even on a healthy node.
    HostLink,
    /// The figure is that of an RDMA port by itself, which its slot and the traffic of others can hold back.
    Port,
    /// The figure is a latency, which grows with each switch on the way even in a healthy fabric.
    Distance,
    /// The figure is that of a NUMA node's memory. It is steady on an idle node, but other programs may share it.
    HostMemory,
}

/// A way to sum a trial's iterations up in one figure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Statistic {
    /// This is the mean of a compute trial, and the median iteration of a collective.
    Typical,
    /// Other users of a CPU disturb the fastest iteration least.
    Fastest,
    /// This is all the work over all the time that it took, so it shows the stalls that a median hides.
    Sustained,
    /// This is all bytes over the window, checks and barriers included. Only these figures add up across flows
    /// that share a link.
    Goodput,
}

/// What is known of the way between the two nodes of a pair.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Route {
    /// Both workers are on one machine and have one address, so there is no link between them at all.
    Loopback,
    /// Both workers are on one machine, and have a link between them.
    SameMachine,
    /// `link_share_pct` is the share of the link's rate that a healthy pair reaches.
    Ip {
        link_share_pct: Option<f64>,
    },
    Rdma,
}

impl Bottleneck {
    /// Returns the bottleneck of a metric that one device gives by itself.
    pub fn of_device(kind: DeviceKind, metric: &Metric) -> Self {
        match (kind, metric.resource) {
            (DeviceKind::Cpu, _) => Self::Cpu,
            (DeviceKind::Gpu, Resource::HostLink) => Self::HostLink,
            (DeviceKind::Gpu, Resource::Device | Resource::Interconnect) => Self::Dedicated,
        }
    }

    /// Returns the bottleneck of copies between two GPUs, which give this value when they are healthy.
    pub fn between_gpus(metric: &Metric, healthy_value: f64) -> Self {
        let directions = if *metric == PEER_BOTH_WAYS { 2.0 } else { 1.0 };
        if healthy_value / directions >= NVLINK_FROM_BYTES_PER_S { Self::Dedicated } else { Self::HostLink }
    }

    /// Returns the bottleneck of a collective inside one node. A simulated node has no cores to share.
    pub fn inside_node(backend: Backend, is_simulated: bool) -> Self {
        match backend.properties().memory {
            Memory::Host if !is_simulated => Self::Cpu,
            Memory::Host | Memory::Gpu => Self::Dedicated,
        }
    }

    /// Returns the bottleneck of a collective between nodes.
    pub fn between_nodes(route: Route) -> Self {
        match route {
            Route::Loopback => Self::Cpu,
            Route::SameMachine => Self::LinkOnSharedCores,
            Route::Ip { link_share_pct: Some(pct) } if pct < LINK_BOUND_FROM_PCT => Self::CpuBoundLink,
            Route::Ip { .. } | Route::Rdma => Self::Dedicated,
        }
    }

    /// Returns the bottleneck of the same traffic when many flows cross one uplink at once.
    pub fn across_uplink(self) -> Self {
        match self {
            Self::CpuBoundLink
            | Self::Cpu
            | Self::HostLink
            | Self::Port
            | Self::Distance
            | Self::HostMemory => self,
            Self::Dedicated | Self::LinkOnSharedCores | Self::SharedLink => Self::SharedLink,
        }
    }

    /// Says whether the figure depends on how much of the cores its ranks get.
    pub fn is_bound_by_cores(self) -> bool {
        match self {
            Self::CpuBoundLink | Self::Cpu => true,
            Self::Dedicated
            | Self::LinkOnSharedCores
            | Self::SharedLink
            | Self::HostLink
            | Self::Port
            | Self::HostMemory
            | Self::Distance => false,
        }
    }

    pub fn statistic(self) -> Statistic {
        match self {
            Self::Dedicated | Self::LinkOnSharedCores | Self::CpuBoundLink => Statistic::Sustained,
            Self::SharedLink => Statistic::Goodput,
            Self::Cpu | Self::HostMemory => Statistic::Fastest,
            Self::HostLink | Self::Port | Self::Distance => Statistic::Typical,
        }
    }
}
