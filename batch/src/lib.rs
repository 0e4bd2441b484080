//! Working with what a cluster already has: starting workers by ssh, Slurm or PBS, reading a job's
//! allocation, and draining nodes, in Kubernetes too.

mod clock_time;
pub mod drain;
pub mod kubernetes;
mod launch;
mod node_state;
pub mod pbs;
mod programs;
pub mod slurm;
mod system;

pub use launch::{Exit, GREETING, Recipe, WORKER_COMMAND, Workers};
pub use node_state::NodeState;
pub use programs::{BatchError, FOLDER_VARIABLE, Programs};
pub use system::{Job, System};
