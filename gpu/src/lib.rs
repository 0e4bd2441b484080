//! NVIDIA's libraries, found and loaded at run time, behind safe functions.
//!
//! A driver call can hang or take its process down, so a worker uses this crate only through child
//! processes.

pub mod blas;
mod compat;
pub mod cuda;
mod error;
mod ffi;
pub mod kernels;
pub mod library_path;
pub mod nccl;
pub mod nvml;
pub mod nvml_probe;
pub mod probe;

#[allow(deprecated)]
pub use self::compat::{glance, search};
pub use self::error::{Error, Result};
