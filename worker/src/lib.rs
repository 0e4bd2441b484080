//! The process on each node. It dials the coordinator, reports its inventory, and runs each rank
//! as a supervised child. What to do is decided by the engine's state machine; this crate does it.

mod connection;
pub mod inventory;
mod knobs;
pub mod mpi;
mod ranks;
mod real;
mod runtime;
pub mod simulated;
mod spool;

pub use crate::connection::{Dial, Patience};
pub use crate::ranks::user::RankUser;
pub use crate::real::{Config, Confinement, WorkerError, run};

/// The hidden commands of the `fleetramp` program that a worker starts its children with.
pub mod commands {
    /// `rank NUMBER`, with the worker's socket as standard input.
    pub const RANK: &str = "rank";
    /// `tether PROGRAM ARGUMENTS…` runs a program that dies with the worker.
    pub const TETHER: &str = "tether";
    /// `mpi-agent SOCKET HOST WORDS…` is what `mpirun` calls in place of ssh.
    pub const MPI_AGENT: &str = "mpi-agent";
}
