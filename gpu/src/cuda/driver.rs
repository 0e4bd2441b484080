//! Loading the driver, listing its GPUs and entering one.

use std::ffi::c_int;
use std::path::Path;

use cudarc::driver::sys::CUresult;

use super::api::Api;
use super::context::Context;
use super::device::Device;
use crate::error::{Error, Result};
use crate::ffi::call;

#[derive(Clone, Copy)]
pub struct Driver(&'static Api);

impl Driver {
    pub fn load(path: &Path) -> Result<Self> {
        // SAFETY: the table has the signatures of cuda.h. The tests call each function on a stand-in
        // that is compiled against that header.
        unsafe { Api::load(path) }.map(Self)
    }

    /// Returns the newest CUDA that the driver runs, as major and minor.
    pub fn version(self) -> Result<(u32, u32)> {
        let mut version = 0;
        // SAFETY: the driver writes one integer to a local.
        unsafe { call!(self.0, cuDriverGetVersion(&mut version)) }?;
        Ok((version as u32 / 1000, version as u32 % 1000 / 10))
    }

    /// Lists the GPUs that `CUDA_VISIBLE_DEVICES` leaves, with their UUIDs. It makes no context.
    pub fn devices(self) -> Result<Vec<(String, Device)>> {
        let api = self.0;
        // SAFETY: the call takes no pointer, and may be repeated.
        let status = unsafe { (api.cuInit)(0) };
        if status == CUresult::CUDA_ERROR_NO_DEVICE as c_int {
            return Ok(Vec::new());
        }
        api.check("cuInit", status).map_err(|mut error| {
            if status == CUresult::CUDA_ERROR_SYSTEM_NOT_READY as c_int {
                error.message += "; see that nvidia-fabricmanager is running, and has the driver's version";
            }
            error
        })?;

        let mut count = 0;
        // SAFETY: the driver writes one integer to a local.
        unsafe { call!(api, cuDeviceGetCount(&mut count)) }?;
        let mut devices = Vec::new();
        for ordinal in 0..count {
            let device = Device::at(api, ordinal)?;
            devices.push((device.uuid()?, device));
        }
        Ok(devices)
    }

    /// Makes the GPU's primary context current on this thread. cuBLASLt and NCCL use the same context.
    pub fn enter(self, uuid: &str) -> Result<Context> {
        let found = self.devices()?.into_iter().find(|(own, _)| own == uuid);
        let (_, device) = found.ok_or_else(|| Error::of_software(format!("CUDA does not show {uuid}")))?;
        Context::enter(device)
    }
}
