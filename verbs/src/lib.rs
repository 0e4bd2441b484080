//! Our own RDMA traffic, on reliable connections. libibverbs is loaded at run time.
//!
//! All data moves by RDMA writes, straight from the sender's buffer to its place in the receiver's. A write
//! that the receiver has to know of carries the number of writes so far as its immediate value.
//!
//! A port writes into a rank's memory without the compiler's knowledge. That is sound only while the ranks keep
//! to the protocol, which has a barrier between any use of a buffer by the host and the next collective.
#![allow(unsafe_code)]

mod abi;
mod address;
mod causes;
mod channel;
mod lane;
mod library;
mod loopback;
pub mod memlock;
mod memory;
mod mesh;
mod offer;
pub mod pauses;
mod port;
mod queues;
mod tuning;

use fleetramp_model::outcome::{Fault, FaultKind};

pub use self::library::Library;
pub use self::loopback::Loopback;
pub use self::memory::{Buffers, GpuMemory, Region};
pub use self::mesh::{Mesh, Place, Transfer, Unconnected};
pub use self::port::Port;

pub type Result<T> = std::result::Result<T, Fault>;

/// Makes a fault that says nothing of the hardware.
fn software_error(detail: impl Into<String>) -> Fault {
    Fault::new(FaultKind::Error, detail)
}
