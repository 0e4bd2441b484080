//! The gRPC services. Each method asks the gate before it does anything else.

mod runs;
mod workers;

pub use runs::Runs;
pub use workers::Workers;
