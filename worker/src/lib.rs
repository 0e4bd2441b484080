//! The process on each node. It dials the coordinator, reports its inventory, and runs each rank
//! as a supervised child. What to do is decided by the engine's state machine; this crate does it.

mod connection;
pub mod inventory;
pub mod mpi;
mod ranks;
mod runtime;
mod spool;

use std::path::PathBuf;
use std::time::Duration;

use fleetramp_model::name::NodeName;
use fleetramp_proto::tls::Credentials;

pub use crate::runtime::{WorkerError, run};

/// The hidden commands of the `fleetramp` program that a worker starts its children with.
pub mod commands {
    /// `rank NUMBER`, with the worker's socket as standard input.
    pub const RANK: &str = "rank";
    /// `tether PROGRAM ARGUMENTS…` runs a program that dies with the worker.
    pub const TETHER: &str = "tether";
    /// `mpi-agent SOCKET HOST WORDS…` is what `mpirun` calls in place of ssh.
    pub const MPI_AGENT: &str = "mpi-agent";
}

pub struct Config {
    pub name: NodeName,
    /// `HOST:PORT`, the likeliest first. All lead to the same coordinator.
    pub addresses: Vec<String>,
    pub credentials: Credentials,
    /// Where unacknowledged reports wait.
    pub state: PathBuf,
    /// The `fleetramp` program.
    pub program: PathBuf,
    pub patience: Patience,
}

/// How long the worker goes on dialling before it gives up.
#[derive(Debug, Clone, Copy)]
pub struct Patience {
    pub at_first: Duration,
    pub after_a_loss: Duration,
}
