//! The process on each node. It dials the coordinator, reports its inventory, and runs each rank
//! as a supervised child. What to do is decided by the engine's state machine; this crate does it.

mod child;
pub mod commands;
mod compat;
mod confinement;
mod connection;
pub mod inventory;
mod knobs;
pub mod mpi;
mod node;
pub mod node_check;
mod power;
mod ranks;
mod real;
mod runtime;
pub mod simulated;
mod site;
mod spool;
mod telemetry;

pub use crate::compat::modules::*;
pub use crate::confinement::Confinement;
pub use crate::connection::{Dial, Patience};
pub use crate::knobs::{Restoration, has_a_journal, restore_left_knobs, run_clock_call};
pub use crate::power::sampler::run as run_power_sampler;
pub use crate::ranks::user::RankUser;
pub use crate::real::{Config, WorkerError, run};
pub use crate::telemetry::sampler::run as run_sampler;

/// The readers of sensors stay this long after a trial, which spans the rest before the next step. Then
/// they leave, so that an idle standing worker neither keeps a GPU from being reset nor asks its BMC.
const LINGER: std::time::Duration = std::time::Duration::from_secs(30);
