//! Open MPI without ssh.
//!
//! A trial's first node runs `mpirun` with us as its launch agent. The agent hands its words to
//! the worker, which sends them through the coordinator to the node they are for, whose worker
//! starts its own daemon with them. Each rank then reports to the worker on its own node.

mod agent;
mod installation;
mod job;
mod words;

pub use self::agent::call_worker;
pub(crate) use self::agent::hear_agent;
pub use self::installation::Installation;
pub(crate) use self::job::{Caller, Job};
