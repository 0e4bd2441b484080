//! What the driver can tell of a GPU without a context.

use std::ffi::c_int;

use cudarc::driver::sys::{CUdevice, CUdevice_attribute as Attribute, CUuuid};

use super::api::Api;
use crate::error::Result;
use crate::ffi::call;

#[derive(Clone, Copy)]
pub struct Device {
    pub(super) api: &'static Api,
    pub(super) handle: CUdevice,
}

impl Device {
    pub(super) fn at(api: &'static Api, ordinal: c_int) -> Result<Self> {
        let mut handle = 0;
        // SAFETY: the driver checks the ordinal, and writes one handle to a local.
        unsafe { call!(api, cuDeviceGet(&mut handle, ordinal)) }?;
        Ok(Self { api, handle })
    }

    /// Returns the UUID as NVML writes it.
    pub(super) fn uuid(self) -> Result<String> {
        let mut uuid = CUuuid { bytes: [0; 16] };
        // SAFETY: the handle is the driver's own, and the driver writes one UUID to a local.
        unsafe { call!(self.api, cuDeviceGetUuid_v2(&mut uuid, self.handle)) }?;
        let hex: String = uuid.bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        let groups = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]];
        Ok(format!("GPU-{}", groups.join("-")))
    }

    pub fn attribute(self, attribute: Attribute) -> Result<u32> {
        let mut value = 0;
        // SAFETY: the handle is the driver's own, and the driver writes one integer to a local.
        unsafe { call!(self.api, cuDeviceGetAttribute(&mut value, attribute, self.handle)) }?;
        Ok(value as u32)
    }

    pub fn sm_count(self) -> Result<u32> {
        self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
    }
}
