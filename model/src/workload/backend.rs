//! The libraries and protocols that can carry a collective, and what each is like.
//!
//! Other code asks for a property and never for a backend by name, so a new backend is one row here.

use crate::word::word_enum;

word_enum! {
    Backend {
        Nccl = "nccl",
        Mpi = "mpi",
        Tcp = "tcp",
        Verbs = "verbs",
    }
}

/// Where a rank keeps its buffers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Memory {
    Host,
    Gpu,
}

/// A library that has to be installed on each node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CollectiveLibrary {
    Nccl,
    Mpi,
}

/// Whose address a rank needs before it can connect.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rendezvous {
    /// It needs only that of the first rank.
    FirstRank,
    /// It needs that of each rank that it sends to.
    Peers,
    /// It also needs that of each rank that it receives from.
    PeersBothWays,
}

/// The message sizes that a run uses when the user gives none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DefaultSizes {
    /// A collective's size grows by this much for each rank, so that no rank's share is all latency.
    pub per_rank_bytes: u64,
    pub least_bytes: u64,
    pub most_bytes: u64,
    /// A single flow of a sweep sends this much at a time, which lets a window hold many messages.
    pub flow_bytes: u64,
}

const HOST_SIZES: DefaultSizes = DefaultSizes {
    per_rank_bytes: 256 << 10,
    least_bytes: 8 << 20,
    most_bytes: 256 << 20,
    flow_bytes: 1 << 20,
};
/// NCCL splits each chunk over tens of channels, on links that are a hundred times as fast.
const GPU_SIZES: DefaultSizes =
    DefaultSizes { per_rank_bytes: 4 << 20, least_bytes: 1 << 30, most_bytes: 4 << 30, flow_bytes: 64 << 20 };
/// One rank has the whole port, and a ring needs a megabyte in flight to keep 400 Gbit/s busy.
const RDMA_SIZES: DefaultSizes =
    DefaultSizes { per_rank_bytes: 1 << 20, least_bytes: 64 << 20, most_bytes: 4 << 30, flow_bytes: 8 << 20 };

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct BackendProperties {
    /// Messages call the backend by this name.
    pub name: &'static str,
    pub memory: Memory,
    /// A backend without a library is built into fleetramp, and runs its own algorithms.
    pub library: Option<CollectiveLibrary>,
    /// Each rank needs a GPU that no other process is using.
    pub needs_own_gpu: bool,
    /// One collective spreads its traffic over all of a node's rails.
    pub drives_all_rails: bool,
    /// It can use an RDMA port. Otherwise it needs an IP address.
    pub uses_rdma: bool,
    /// It runs on nothing but RDMA ports that have reliable connections.
    pub needs_verbs: bool,
    /// One rank fills a port, and a second would only compete with it for the port and for the host's memory.
    /// So a node has one rank, there is no collective inside a node, and a node's rails are tested in turn.
    pub has_one_rank_a_node: bool,
    /// It opens TCP sockets itself, so `tcp:congestion_control` reaches its traffic.
    pub owns_tcp_sockets: bool,
    /// `mpirun` or `srun` may start its ranks, as the node's library needs. Otherwise the worker does.
    pub is_launched_by_mpirun: bool,
    pub rendezvous: Rendezvous,
    pub default_sizes: DefaultSizes,
    /// Deadlines allow for a link that is this slow.
    pub slowest_link_bytes_per_s: f64,
    pub most_alltoall_ranks: Option<usize>,
}

impl Backend {
    pub const fn properties(self) -> BackendProperties {
        match self {
            Self::Nccl => BackendProperties {
                name: "NCCL",
                memory: Memory::Gpu,
                library: Some(CollectiveLibrary::Nccl),
                needs_own_gpu: true,
                drives_all_rails: true,
                uses_rdma: true,
                needs_verbs: false,
                has_one_rank_a_node: false,
                owns_tcp_sockets: false,
                is_launched_by_mpirun: false,
                rendezvous: Rendezvous::FirstRank,
                default_sizes: GPU_SIZES,
                slowest_link_bytes_per_s: 100e6,
                most_alltoall_ranks: None,
            },
            Self::Mpi => BackendProperties {
                name: "MPI",
                memory: Memory::Host,
                library: Some(CollectiveLibrary::Mpi),
                needs_own_gpu: false,
                drives_all_rails: false,
                uses_rdma: true,
                needs_verbs: false,
                has_one_rank_a_node: false,
                owns_tcp_sockets: false,
                is_launched_by_mpirun: true,
                rendezvous: Rendezvous::FirstRank,
                default_sizes: HOST_SIZES,
                slowest_link_bytes_per_s: 5e6,
                most_alltoall_ranks: None,
            },
            Self::Tcp => BackendProperties {
                name: "TCP",
                memory: Memory::Host,
                library: None,
                needs_own_gpu: false,
                drives_all_rails: false,
                uses_rdma: false,
                needs_verbs: false,
                has_one_rank_a_node: false,
                owns_tcp_sockets: true,
                is_launched_by_mpirun: false,
                rendezvous: Rendezvous::Peers,
                default_sizes: HOST_SIZES,
                slowest_link_bytes_per_s: 5e6,
                // Each rank holds two sockets for every other rank.
                most_alltoall_ranks: Some(1024),
            },
            Self::Verbs => BackendProperties {
                name: "verbs",
                memory: Memory::Host,
                library: None,
                needs_own_gpu: false,
                drives_all_rails: false,
                uses_rdma: true,
                needs_verbs: true,
                has_one_rank_a_node: true,
                owns_tcp_sockets: false,
                is_launched_by_mpirun: false,
                rendezvous: Rendezvous::PeersBothWays,
                default_sizes: RDMA_SIZES,
                slowest_link_bytes_per_s: 10e6,
                // Each rank hears the numbers of every other rank's queue pairs.
                most_alltoall_ranks: Some(256),
            },
        }
    }
}
