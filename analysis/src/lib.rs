//! Strategies, and the judging of what they measure. This crate does no I/O and has no async code.
//!
//! A strategy is a deterministic state machine: the same plan, roster and outcomes always give the same
//! rounds and the same result. That is what lets a stored run be replayed and resumed. `docs/architecture.md`
//! maps the modules.

pub mod baseline;
pub mod check;
pub mod compare;
mod compat;
mod conclusion;
pub mod drain;
mod evidence;
mod fleet;
pub mod history;
pub mod import;
mod judge;
mod links;
mod locate;
mod passive;
mod peak;
pub mod policy;
mod power;
mod prediction;
mod preflight;
mod published;
pub mod ramp;
mod retest;
mod run;
mod schedule;
pub mod scores;
pub mod simulation;
pub mod stats;
pub mod strategy;
pub mod sweep;
mod trial_result;
mod trials;
pub mod verdict;
