//! NVML: which GPU this is, what its sensors show, and the lock on its clock.

pub mod clock;
pub(crate) mod condition;
pub(crate) mod device;
mod fields;
pub mod kernel_log;
pub mod sensors;
pub mod xids;

use std::path::Path;

pub use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

pub fn open(path: &Path) -> Result<Nvml, NvmlError> {
    Nvml::builder().lib_path(path.as_os_str()).init()
}
