//! The driver's functions, and what their statuses say of the hardware.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr::null;

use cudarc::driver::sys::{
    CUcontext, CUdevice, CUdevice_attribute as Attribute, CUdeviceptr, CUevent, CUfunction,
    CUmemRangeHandleType, CUmodule, CUresult, CUstream, CUuuid,
};
use fleetramp_model::outcome::FaultKind;

use crate::error::{Error, Result};
use crate::ffi::{function_table, text};

function_table! {
    Api {
        cuInit(c_uint) -> c_int;
        cuDriverGetVersion(*mut c_int) -> c_int;
        cuGetErrorName(c_int, *mut *const c_char) -> c_int;
        cuDeviceGetCount(*mut c_int) -> c_int;
        cuDeviceGet(*mut CUdevice, c_int) -> c_int;
        cuDeviceGetUuid_v2(*mut CUuuid, CUdevice) -> c_int;
        cuDeviceGetAttribute(*mut c_int, Attribute, CUdevice) -> c_int;
        cuDevicePrimaryCtxRetain(*mut CUcontext, CUdevice) -> c_int;
        cuCtxSetCurrent(CUcontext) -> c_int;
        cuDeviceCanAccessPeer(*mut c_int, CUdevice, CUdevice) -> c_int;
        cuCtxEnablePeerAccess(CUcontext, c_uint) -> c_int;
        cuMemcpyPeerAsync(CUdeviceptr, CUcontext, CUdeviceptr, CUcontext, usize, CUstream) -> c_int;
        cuMemGetInfo_v2(*mut usize, *mut usize) -> c_int;
        cuMemAlloc_v2(*mut CUdeviceptr, usize) -> c_int;
        cuMemGetHandleForAddressRange(*mut c_void, CUdeviceptr, usize, CUmemRangeHandleType, u64) -> c_int;
        cuMemFree_v2(CUdeviceptr) -> c_int;
        cuMemAllocHost_v2(*mut *mut c_void, usize) -> c_int;
        cuMemsetD8Async(CUdeviceptr, u8, usize, CUstream) -> c_int;
        cuMemcpyDtoDAsync_v2(CUdeviceptr, CUdeviceptr, usize, CUstream) -> c_int;
        cuMemcpyHtoDAsync_v2(CUdeviceptr, *const c_void, usize, CUstream) -> c_int;
        cuMemcpyDtoHAsync_v2(*mut c_void, CUdeviceptr, usize, CUstream) -> c_int;
        cuStreamCreate(*mut CUstream, c_uint) -> c_int;
        cuStreamQuery(CUstream) -> c_int;
        cuStreamSynchronize(CUstream) -> c_int;
        cuEventCreate(*mut CUevent, c_uint) -> c_int;
        cuEventRecord(CUevent, CUstream) -> c_int;
        cuEventSynchronize(CUevent) -> c_int;
        cuEventElapsedTime(*mut f32, CUevent, CUevent) -> c_int;
        cuModuleLoadData(*mut CUmodule, *const c_void) -> c_int;
        cuModuleGetFunction(*mut CUfunction, CUmodule, *const c_char) -> c_int;
        cuLaunchKernel(
            CUfunction, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, CUstream, *mut *mut c_void,
            *mut *mut c_void
        ) -> c_int;
    }
}

/// A faulty GPU causes these errors. So could a bug in a kernel, which a retest on a healthy GPU rules out.
const FAULTS: [CUresult; 11] = [
    CUresult::CUDA_ERROR_ECC_UNCORRECTABLE,
    CUresult::CUDA_ERROR_NVLINK_UNCORRECTABLE,
    CUresult::CUDA_ERROR_ILLEGAL_ADDRESS,
    CUresult::CUDA_ERROR_LAUNCH_TIMEOUT,
    CUresult::CUDA_ERROR_HARDWARE_STACK_ERROR,
    CUresult::CUDA_ERROR_ILLEGAL_INSTRUCTION,
    CUresult::CUDA_ERROR_MISALIGNED_ADDRESS,
    CUresult::CUDA_ERROR_INVALID_ADDRESS_SPACE,
    CUresult::CUDA_ERROR_INVALID_PC,
    CUresult::CUDA_ERROR_LAUNCH_FAILED,
    CUresult::CUDA_ERROR_UNKNOWN,
];
/// This is CUDA_ERROR_CONTAINED, which is newer than the bindings.
const CONTAINED: c_int = 226;

impl Api {
    pub(super) fn check(&self, function: &str, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let mut name = null();
        // SAFETY: the driver takes any status, and points `name` at a static string or at null.
        let name = unsafe {
            (self.cuGetErrorName)(status, &mut name);
            text(name)
        };
        let is_fault = status == CONTAINED || FAULTS.iter().any(|&fault| fault as c_int == status);
        Err(Error {
            kind: if is_fault { FaultKind::Crashed } else { FaultKind::Error },
            message: format!("{function} gave {name} ({status})"),
        })
    }
}
