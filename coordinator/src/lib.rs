//! The coordinator: the store, the gRPC services, the dashboard, and the loop that drives a run.

pub mod access;
pub mod alone;
pub mod dashboard;
pub mod hub;
mod occupancy;
mod power;
pub mod run;
pub mod server;
mod services;
pub mod standing;
pub mod store;
