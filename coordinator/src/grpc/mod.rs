//! The gRPC services. Each method asks the gate before it does anything else.

mod runs;
mod workers;

pub(crate) use runs::Runs;
pub(crate) use workers::Workers;
