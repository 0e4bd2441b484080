//! What a trial runs. The coordinator sends these typed descriptions, never shell text.

mod backend;
mod choice;
mod properties;
pub mod schedule;
mod training;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::backend::{Backend, BackendProperties, CollectiveLibrary, DefaultSizes, Memory, Rendezvous};
pub use self::choice::WorkloadName;
pub use self::properties::{Extent, WorkloadKind, WorkloadProperties};
pub use self::training::{LayerSize, Parallelism, Training, TrainingPlan};
use crate::measurement::{GPUDIRECT_LOOPBACK, LOOPBACK, Metric, PORT_TO_PORT};
use crate::word::word_enum;

/// A message may have these sizes. MPI counts its elements in a signed 32-bit number.
pub const SIZES_BYTES: RangeInclusive<u64> = 4..=4 << 30;

word_enum! {
    Precision {
        Fp64 = "fp64",
        Fp32 = "fp32",
        Tf32 = "tf32",
        Fp16 = "fp16",
        Bf16 = "bf16",
        Fp8 = "fp8",
        Int8 = "int8",
    }
}

impl Precision {
    pub const ON_CPU: [Self; 2] = [Self::Fp32, Self::Fp64];
    /// The order in which they run. A step's headline figure is in the first that does.
    pub const IN_TURN: [Self; 7] =
        [Self::Bf16, Self::Fp16, Self::Fp32, Self::Fp64, Self::Tf32, Self::Fp8, Self::Int8];
}

word_enum! {
    Collective {
        AllReduce = "all_reduce",
        AllGather = "all_gather",
        ReduceScatter = "reduce_scatter",
        Alltoall = "alltoall",
        Broadcast = "broadcast",
        Sendrecv = "sendrecv",
    }
}

impl Collective {
    /// busbw / algbw over `ranks` ranks, as nccl-tests defines it.
    pub fn bus_factor(self, ranks: usize) -> f64 {
        let others = (ranks as f64 - 1.0) / ranks as f64;
        match self {
            Self::AllReduce => 2.0 * others,
            Self::AllGather | Self::ReduceScatter | Self::Alltoall => others,
            Self::Broadcast | Self::Sendrecv => 1.0,
        }
    }

    /// Returns how often its data has to pass from one node to another in turn, on a ring of this many.
    pub fn stages(self, nodes: usize) -> usize {
        let others = nodes.saturating_sub(1);
        match self {
            Self::AllReduce => 2 * others,
            Self::AllGather | Self::ReduceScatter | Self::Broadcast => others,
            Self::Alltoall | Self::Sendrecv => others.min(1),
        }
    }

    /// Says whether the buffer is cut into one chunk for each rank, and every chunk goes round the ring.
    pub fn is_a_ring_of_chunks(self) -> bool {
        match self {
            Self::AllReduce | Self::AllGather | Self::ReduceScatter => true,
            Self::Broadcast | Self::Alltoall | Self::Sendrecv => false,
        }
    }

    /// Says whether each rank sends to other nodes. A ring leaves a node by one rank only.
    pub fn sends_from_every_rank(self) -> bool {
        match self {
            Self::Alltoall => true,
            Self::AllReduce | Self::AllGather | Self::ReduceScatter | Self::Broadcast | Self::Sendrecv => {
                false
            }
        }
    }

    /// Says whether two nodes that run it both send.
    pub fn goes_both_ways(self) -> bool {
        match self {
            Self::AllReduce | Self::AllGather | Self::ReduceScatter | Self::Alltoall | Self::Sendrecv => true,
            Self::Broadcast => false,
        }
    }
}

word_enum! {
    /// How an all-reduce runs between nodes.
    Algorithm {
        /// Its ideal busbw is flat in the number of ranks, so steps can be compared.
        Ring = "ring",
        Library = "library",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Workload {
    Compute(Compute),
    Traffic(Traffic),
    Script(Script),
    Watch(Watch),
    Memory(MemoryPatterns),
    Copy(HostCopies),
    Peer(PeerCopies),
    Pulse(Pulses),
    Loopback(Loopback),
    Latency(Latency),
    PortQuery(PortQuery),
    Training(Training),
    HostMemory(HostMemory),
}

/// Its one rank streams through the memory of every NUMA node at once, on all of the node's cores.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HostMemory {}

/// Its one rank asks switches for the state of some ports, through its rail. It changes and clears nothing.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PortQuery {
    pub ports: Vec<PortAddress>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PortAddress {
    /// This is the switch's LID.
    pub lid: u32,
    pub port: u32,
}

impl PortQuery {
    /// A rank asks for no more ports than this, since management packets share the switches' small processors.
    pub const MOST_PORTS: usize = 64;
}

impl PortAddress {
    /// A rank reports each reading of the port under its name, after this prefix.
    pub fn prefix(self) -> String {
        format!("{}/{}/", self.lid, self.port)
    }
}

/// An RDMA stream that starts at the port of its one rank, and ends on the same node.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Loopback {
    /// The stream goes through the switch to this other port. Without one, the port sends to itself.
    pub target: Option<String>,
    /// Both buffers are in the memory of the rank's GPU.
    pub in_gpu_memory: bool,
}

impl Loopback {
    pub fn metric(&self) -> &'static Metric {
        match (self.in_gpu_memory, &self.target) {
            (true, _) => &GPUDIRECT_LOOPBACK,
            (false, Some(_)) => &PORT_TO_PORT,
            (false, None) => &LOOPBACK,
        }
    }
}

/// Round trips of a small RDMA message between the ports of a trial's two ranks.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Latency {}

/// Copies inside a GPU's memory, and patterns over nearly all of it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MemoryPatterns {}

/// Copies between a GPU and its host.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HostCopies {}

/// Copies between the GPUs of a trial's two ranks, which are on one node.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PeerCopies {}

/// Matrix products that start and stop on all of a node's GPUs at once.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pulses {
    pub precision: Precision,
}

impl Pulses {
    /// The pulses go through all of their lengths in this time. A GPU is faster in the short ones, so only
    /// windows of whole cycles give figures that can be compared.
    pub const CYCLE: Duration = Duration::from_secs(3);
}

/// No load. Its ranks only read what their GPU or their rail is doing.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Watch {}

word_enum! {
    /// Whose output a script prints.
    Reader {
        Lst = "lst",
        NcclTests = "nccl-tests",
        Osu = "osu",
        Perftest = "perftest",
        Imb = "imb",
    }
}

/// The user's own workload, as a trial of one rank. The window is its time-out.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Script {
    /// In the worker's own list.
    pub name: String,
    /// With neither this nor `patterns`, every reader is tried.
    pub reader: Option<Reader>,
    /// From a metric's name to a regular expression.
    pub patterns: BTreeMap<String, String>,
    /// The nodes that it may use, as a host list.
    pub nodes: String,
    /// It tests the node that it runs on, so that an exit status of failure counts against that node.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tests_its_node: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Compute {
    pub precision: Precision,
    /// The run has the `memory` workload, so a GPU's rank times no copy inside its memory.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skips_memory_copy: bool,
    /// The run has the `copy` workload, so a GPU's rank times no copy from its host.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skips_host_copy: bool,
}

impl Compute {
    /// Returns the products of a run that has no other workload on its devices.
    pub fn new(precision: Precision) -> Self {
        Self { precision, skips_memory_copy: false, skips_host_copy: false }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Traffic {
    pub backend: Backend,
    pub collective: Collective,
    pub algorithm: Algorithm,
    /// Ascending. The last is the scored one.
    pub sizes_bytes: Vec<u64>,
    /// The share of the window that the other sizes get between them.
    pub smaller_sizes_pct: u32,
    /// Its ranks are on several nodes of one NVLink domain, and have no rail.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub over_nvlink: bool,
}

impl Traffic {
    /// A collective shows progress only between iterations, so deadlines allow for one iteration on
    /// the slowest link that the backend is used on.
    pub fn longest_iteration(&self, ranks_on_node: usize) -> Duration {
        let backend = self.backend.properties();
        // A ring over GPUs crosses a node's link twice. In every other case, each rank may cross it once.
        let is_gpu_ring = backend.memory == Memory::Gpu && self.collective != Collective::Alltoall;
        let crossings = if is_gpu_ring { 2 } else { ranks_on_node };
        let size = self.sizes_bytes.last().copied().unwrap_or(0);
        Duration::from_secs_f64(size as f64 * crossings as f64 / backend.slowest_link_bytes_per_s)
    }
}

impl Workload {
    pub fn traffic(&self) -> Option<&Traffic> {
        match self {
            Self::Traffic(traffic) | Self::Training(Training { traffic, .. }) => Some(traffic),
            Self::Compute(_)
            | Self::Script(_)
            | Self::Watch(_)
            | Self::Memory(_)
            | Self::Copy(_)
            | Self::Peer(_)
            | Self::Pulse(_)
            | Self::Loopback(_)
            | Self::Latency(_)
            | Self::HostMemory(_)
            | Self::PortQuery(_) => None,
        }
    }

    pub fn precision(&self) -> Option<Precision> {
        match self {
            Self::Compute(compute) => Some(compute.precision),
            Self::Traffic(_)
            | Self::Script(_)
            | Self::Watch(_)
            | Self::Memory(_)
            | Self::Copy(_)
            | Self::Peer(_)
            | Self::Pulse(_)
            | Self::Loopback(_)
            | Self::Latency(_)
            | Self::Training(_)
            | Self::HostMemory(_)
            | Self::PortQuery(_) => None,
        }
    }

    /// Returns the precision of its matrix products, whether or not they are scored.
    pub fn product_precision(&self) -> Option<Precision> {
        if let Self::Pulse(pulses) = self { Some(pulses.precision) } else { self.precision() }
    }

    pub fn script(&self) -> Option<&Script> {
        match self {
            Self::Script(script) => Some(script),
            Self::Compute(_)
            | Self::Traffic(_)
            | Self::Watch(_)
            | Self::Memory(_)
            | Self::Copy(_)
            | Self::Peer(_)
            | Self::Pulse(_)
            | Self::Loopback(_)
            | Self::Latency(_)
            | Self::Training(_)
            | Self::HostMemory(_)
            | Self::PortQuery(_) => None,
        }
    }

    pub fn training(&self) -> Option<&Training> {
        if let Self::Training(training) = self { Some(training) } else { None }
    }

    /// Returns the properties of the backend that carries its traffic, if it has any.
    pub fn backend(&self) -> Option<BackendProperties> {
        self.traffic().map(|traffic| traffic.backend.properties())
    }

    /// Returns the ranks whose rendezvous offers the ranks in `own` need. If each node heard from all the
    /// others, a run of 10,000 nodes would send 800 million offers.
    pub fn offers_needed(&self, own: Range<u32>, rank_count: usize) -> BTreeSet<u32> {
        let Some(traffic) = self.traffic() else {
            return if self.properties().extent == Extent::TwoPorts { [0, 1].into() } else { [0].into() };
        };
        let mut distances = traffic.collective.tcp_distances(rank_count);
        match traffic.backend.properties().rendezvous {
            Rendezvous::FirstRank => return [0].into(),
            Rendezvous::Peers => {}
            Rendezvous::PeersBothWays => {
                distances.extend(distances.clone().iter().map(|ahead| rank_count - ahead))
            }
        }
        let peer = |rank: u32, distance: usize| ((rank as usize + distance) % rank_count) as u32;
        own.flat_map(|rank| distances.iter().map(move |&distance| peer(rank, distance))).collect()
    }

    /// Says whether its ranks drive an RDMA port through libibverbs themselves.
    pub fn uses_verbs(&self) -> bool {
        self.properties().extent.is_of_ports() || self.backend().is_some_and(|backend| backend.needs_verbs)
    }

    #[deprecated(note = "ask `Workload::backend` for the property that matters")]
    pub fn uses(&self, backend: Backend) -> bool {
        self.traffic().is_some_and(|traffic| traffic.backend == backend)
    }
}
