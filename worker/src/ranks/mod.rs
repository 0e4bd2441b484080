//! One task for each attempt, which owns its ranks, real or simulated.

pub(crate) mod events;
pub(crate) mod pipe;
mod processes;
pub(crate) mod supervisor;
mod task;
pub(crate) mod user;
mod verbs;
