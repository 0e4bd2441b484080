//! The messages between a worker and its ranks: one JSON value a line, over a Unix socket.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::gpu::GpuLibraries;
use crate::inventory::Rail;
use crate::name::NodeName;
use crate::outcome::RankEnd;
use crate::protocol::Offer;
use crate::round::{Role, Timing};
use crate::time::Moment;
use crate::verbs::VerbsSettings;
use crate::workload::Workload;

/// Holds the path of the attempt's socket.
pub const SOCKET_VARIABLE: &str = "FLEETRAMP_RANK_SOCKET";
/// How often a rank says that it is alive.
pub const HEARTBEAT: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RankSpec {
    pub workload: Workload,
    pub role: Role,
    pub timing: Timing,
    pub seed: u64,
    /// The wait before the warm-up, and how long the load outlasts the window.
    pub delay: Duration,
    pub rank: u32,
    pub rank_count: u32,
    /// Empty for a rank without a device, which is not pinned.
    pub cores: Vec<u32>,
    /// Absent in a trial that stays inside one node.
    pub rail: Option<Rail>,
    pub gpu: Option<RankGpu>,
    /// The congestion control of a TCP rank's sockets.
    pub tcp_algorithm: Option<String>,
    /// The user and group to become, for a rank that starts as root to make its sockets.
    pub user: Option<(u32, u32)>,
    pub script: Option<PathBuf>,
    /// This is the round's [`series_slices`](crate::telemetry::Oversight::series_slices).
    #[serde(default)]
    pub series_slices: u32,
    #[serde(default)]
    pub verbs: Option<RankVerbs>,
    #[serde(default)]
    pub mpi: Option<RankMpi>,
}

/// A rank needs these in order to run on the site's MPI.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RankMpi {
    pub library: PathBuf,
    /// This is the first of the ranks on its node.
    pub first_rank: u32,
    pub ranks_on_node: u32,
    /// Its worker started it, so nothing has told the library about the other ranks.
    pub has_no_launcher: bool,
    /// The worker removes this folder however the ranks end.
    pub scratch: Option<PathBuf>,
}

/// What a rank needs in order to drive its RDMA port itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RankVerbs {
    /// Its peers call it by this name when a connection fails.
    pub node: NodeName,
    pub settings: VerbsSettings,
}

/// The GPU that a rank loads.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RankGpu {
    pub uuid: String,
    pub libraries: GpuLibraries,
    /// Differs between workers, also between those of one machine.
    pub host_id: String,
    pub ranks_on_node: usize,
    /// In a trial of a pair of GPUs, this is the UUID of the other.
    #[serde(default)]
    pub partner_uuid: Option<String>,
    /// These are the UUIDs of all GPUs that the worker may load, which the ranks of a collective have to see.
    #[serde(default)]
    pub node_uuids: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToRank {
    Spec(Box<RankSpec>),
    Rendezvous(Vec<Offer>),
    Start(Moment),
    Finish,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FromRank {
    /// The first message. The worker answers with the rank's spec.
    Hello {
        rank: u32,
    },
    /// `progress` grows while work gets done. `waiting` is set while that depends on other ranks.
    Alive {
        progress: u64,
        waiting: bool,
    },
    Offer(String),
    /// MPI_Init has returned.
    JoinedMpi,
    Ready,
    Done {
        end: RankEnd,
        late_s: Option<f64>,
    },
}
