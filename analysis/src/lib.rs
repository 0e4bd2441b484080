//! Scores, statistics and strategies. No I/O and no async.
//!
//! A strategy is a deterministic state machine: the same plan, roster and outcomes always give the
//! same rounds and the same result. That is what lets a stored run be replayed and resumed.

pub mod baseline;
mod batch;
mod cabling;
pub mod check;
pub mod compare;
mod fleet;
mod gpu_survey;
pub mod history;
mod hunt;
pub mod import;
mod ledger;
mod pairing;
mod passive;
mod peak;
mod power;
mod rails;
pub mod ramp;
mod reading;
pub mod scores;
mod search;
mod selection;
pub mod simulation;
pub mod stats;
pub mod strategy;
mod survey;
pub mod sweep;
mod traffic;
pub mod verdict;
