//! The CUDA driver.
//!
//! Nothing is freed on drop. Freeing waits for the GPU, and a rank whose GPU hangs still has to
//! report; the end of its process frees everything.
//!
//! So contexts, streams, events, modules and pinned memory last as long as the process, and their
//! handles are always valid. Only a GPU's memory can be freed, and each use of a [`Span`] checks that it
//! has not been.
#![allow(unsafe_code)]

mod api;
mod context;
mod device;
mod driver;
mod memory;
mod sharing;
mod stream;

pub use cudarc::driver::sys::CUdevice_attribute as Attribute;

pub use self::context::Context;
pub use self::device::Device;
pub use self::driver::Driver;
pub(crate) use self::memory::HeldSpan;
pub use self::memory::{Pinned, Span};
pub use self::sharing::SharedMemory;
pub use self::stream::{Event, Stream};
