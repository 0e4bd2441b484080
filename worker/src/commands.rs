//! The hidden commands of the `fleetramp` program that a worker starts its children with.

pub use crate::compat::commands::*;

/// `rank NUMBER` runs one rank, with the worker's socket as standard input.
pub const RANK: &str = "rank";
/// `exec-child PROGRAM ARGUMENTS…` runs a program that dies with the worker.
pub const EXEC_CHILD: &str = "exec-child";
/// `mpi-agent SOCKET HOST WORDS…` is what `mpirun` calls in place of ssh.
pub const MPI_AGENT: &str = "mpi-agent";
/// `mpi-rank` runs a rank that `mpirun` or `srun` has started.
pub const MPI_RANK: &str = "mpi-rank";
/// `mpi-probe FILE` loads an MPI library and prints its name.
pub const MPI_PROBE: &str = "mpi-probe";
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
