//! Starting MPI ranks with no ssh between the nodes. The library decides among three ways:
//!
//! - The worker starts the ranks of MPICH's family like any others, and they find each other by themselves.
//! - For Open MPI, a trial's first node runs `mpirun` with us as its launch agent. The agent hands its words to
//!   the worker, which sends them through the coordinator to the node they are for, whose worker starts its own
//!   daemon with them.
//! - Inside a Slurm job, the first node can run `srun`, which is the only way for Cray's MPI.
//!
//! A rank that a launcher has started reports to the worker on its own node.

mod agent;
mod installation;
mod job;
mod mpirun;
mod srun;
mod words;

pub use self::agent::call_worker;
pub(crate) use self::agent::hear_agent;
pub use self::installation::Installation;
pub(crate) use self::installation::is_only_the_systems;
pub(crate) use self::job::{Caller, Job};
