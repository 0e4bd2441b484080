//! The coordinator: the store, the gRPC service that workers dial, and the loop that drives a run.

pub mod hub;
pub mod run;
pub mod server;
pub mod store;
