//! The gRPC protocol (package `fleetramp.v1`), its conversions, and channel and TLS settings.

pub mod authority;
pub mod channel;
mod convert;
pub mod identity;
pub mod revision;
pub mod tls;
mod wire;

pub use wire::{Wire, WireError};

/// The .proto files as a `FileDescriptorSet`, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The generated code.
#[allow(clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("fleetramp.v1");
}
