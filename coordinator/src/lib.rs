//! The coordinator: the store, the gRPC services, the dashboard, and the loop that drives a run.

pub mod access;
mod compat;
pub mod dashboard;
mod grpc;
mod heap;
pub mod hub;
pub mod in_process;
mod occupancy;
mod power;
pub mod run;
pub mod saving;
pub mod server;
pub mod service;
pub mod store;

pub use crate::compat::modules::*;
