//! The process on each node. It dials the coordinator, reports its inventory, and runs each rank
//! as a supervised child. What to do is decided by the engine's state machine; this crate does it.

pub mod alone;
mod child;
mod connection;
pub mod inventory;
mod knobs;
pub mod mpi;
mod power;
mod ranks;
mod real;
mod runtime;
pub mod simulated;
mod site;
mod spool;
mod telemetry;

pub use crate::connection::{Dial, Patience};
pub use crate::knobs::{Restoration, restore_left_knobs, run_clock_call};
pub use crate::power::sampler::run as run_power_sampler;
pub use crate::ranks::user::RankUser;
pub use crate::real::{Config, Confinement, WorkerError, run};
pub use crate::telemetry::sampler::run as run_sampler;

/// The readers of sensors stay this long after a trial, which spans the rest before the next step. Then
/// they leave, so that an idle standing worker neither keeps a GPU from being reset nor asks its BMC.
const LINGER: std::time::Duration = std::time::Duration::from_secs(30);

/// The hidden commands of the `fleetramp` program that a worker starts its children with.
pub mod commands {
    /// `rank NUMBER`, with the worker's socket as standard input.
    pub const RANK: &str = "rank";
    /// `tether PROGRAM ARGUMENTS…` runs a program that dies with the worker.
    pub const TETHER: &str = "tether";
    /// `mpi-agent SOCKET HOST WORDS…` is what `mpirun` calls in place of ssh.
    pub const MPI_AGENT: &str = "mpi-agent";
    /// `gpu-probe FOLDERS…` prints what GPUs can be loaded, as JSON.
    pub const GPU_PROBE: &str = "gpu-probe";
    /// `gpu-glance FOLDERS…` prints what NVML alone knows of the GPUs, as JSON.
    pub const GPU_GLANCE: &str = "gpu-glance";
    /// `gpu-sampler NVML GPUS…` reads the GPUs' sensors until its standard input ends.
    pub const GPU_SAMPLER: &str = "gpu-sampler";
    /// `power-sampler JSON` reads the node's power until its standard input ends.
    pub const POWER_SAMPLER: &str = "power-sampler";
    /// `gpu-clock NVML UUID/BUS_ID VALUE` locks or unlocks a GPU's clock.
    pub const GPU_CLOCK: &str = "gpu-clock";
}
