//! Xid errors, from NVML's events. The worst of them, 79, 119 and 120, may reach only the kernel's log,
//! since the GPU that would raise the event is gone.

use std::time::Duration;

use nvml_wrapper::bitmasks::event::EventTypes;
use nvml_wrapper::enums::event::XidError;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{EventSet, Nvml};

use super::device::find;
pub use super::kernel_log::KernelLog;

/// NVML's number for an Xid that it has none for.
const UNKNOWN: u32 = 999;
const WAIT_MS: u32 = 60_000;
const AFTER_AN_ERROR: Duration = Duration::from_millis(100);

/// One GPU's events. A set of several would be lost whole when one of them refused.
pub struct Events<'a>(EventSet<'a>);

impl<'a> Events<'a> {
    pub fn register(nvml: &'a Nvml, gpu: &str) -> Result<Self, NvmlError> {
        let registered =
            find(nvml, gpu)?.register_events(EventTypes::CRITICAL_XID_ERROR, nvml.create_event_set()?);
        registered.map(Self).map_err(|failure| failure.error)
    }

    pub fn wait(&self) -> u32 {
        loop {
            match self.0.wait(WAIT_MS).map(|event| event.event_data) {
                Ok(Some(XidError::Value(xid))) => return xid.try_into().unwrap_or(UNKNOWN),
                Ok(Some(XidError::Unknown)) => return UNKNOWN,
                Ok(None) | Err(NvmlError::Timeout) => {}
                Err(_) => std::thread::sleep(AFTER_AN_ERROR),
            }
        }
    }
}
