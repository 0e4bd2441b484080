//! The gRPC services. Each method asks the gate before it does anything else.

mod framing;
mod histories;
mod runs;
mod workers;

pub(crate) use histories::Histories;
pub(crate) use runs::Runs;
pub(crate) use workers::Workers;
