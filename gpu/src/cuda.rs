//! The CUDA driver.
//!
//! Nothing is freed on drop. Freeing waits for the GPU, and a rank whose GPU hangs still has to
//! report; the end of its process frees everything.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::time::Duration;

pub use cudarc::driver::sys::CUdevice_attribute as Attribute;
use cudarc::driver::sys::{
    CUcontext, CUdevice, CUdeviceptr, CUevent, CUevent_flags, CUfunction, CUmodule, CUresult, CUstream,
    CUstream_flags, CUuuid,
};
use fleetramp_model::outcome::FaultKind;

use crate::error::{Error, Result};
use crate::ffi::{call, raw, table, text};

table! {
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
        cuMemGetInfo_v2(*mut usize, *mut usize) -> c_int;
        cuMemAlloc_v2(*mut CUdeviceptr, usize) -> c_int;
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

/// What a faulty GPU causes. So could a bug in a kernel, which retests beside a healthy GPU rule out.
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
/// CUDA_ERROR_CONTAINED, which is newer than the bindings.
const CONTAINED: c_int = 226;

impl Api {
    fn check(&self, function: &str, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let mut name = null();
        raw!(self, cuGetErrorName(status, &mut name));
        let is_fault = status == CONTAINED || FAULTS.iter().any(|&fault| fault as c_int == status);
        Err(Error {
            kind: if is_fault { FaultKind::Crashed } else { FaultKind::Error },
            message: format!("{function} gave {} ({status})", text(name)),
        })
    }
}

#[derive(Clone, Copy)]
pub struct Driver(&'static Api);

#[derive(Clone, Copy)]
pub struct Device {
    api: &'static Api,
    handle: CUdevice,
}

/// A device whose context is current on this thread.
#[derive(Clone, Copy)]
pub struct Context {
    pub device: Device,
    _on_this_thread: CUcontext,
}

/// A stretch of a GPU's memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    address: CUdeviceptr,
    bytes: usize,
}

/// Page-locked words on the host, which the GPU reads and writes by itself.
pub struct Pinned {
    start: *mut u64,
    words: usize,
}

#[derive(Clone, Copy)]
pub struct Stream {
    api: &'static Api,
    pub(crate) handle: CUstream,
}

#[derive(Clone, Copy)]
pub struct Event {
    api: &'static Api,
    handle: CUevent,
}

impl Driver {
    pub fn load(path: &Path) -> Result<Self> {
        Api::load(path).map(Self)
    }

    /// The newest CUDA that it runs, as major and minor.
    pub fn version(self) -> Result<(u32, u32)> {
        let mut version = 0;
        call!(self.0, cuDriverGetVersion(&mut version))?;
        Ok((version as u32 / 1000, version as u32 % 1000 / 10))
    }

    /// Those that `CUDA_VISIBLE_DEVICES` leaves, with their UUIDs. It makes no context.
    pub fn devices(self) -> Result<Vec<(String, Device)>> {
        let (api, mut count) = (self.0, 0);
        match raw!(api, cuInit(0)) {
            status if status == CUresult::CUDA_ERROR_NO_DEVICE as c_int => return Ok(Vec::new()),
            status => api.check("cuInit", status)?,
        }
        call!(api, cuDeviceGetCount(&mut count))?;
        let device = |ordinal| {
            let (mut handle, mut uuid) = (0, CUuuid { bytes: [0; 16] });
            call!(api, cuDeviceGet(&mut handle, ordinal))?;
            call!(api, cuDeviceGetUuid_v2(&mut uuid, handle))?;
            let hex: String = uuid.bytes.iter().map(|byte| format!("{byte:02x}")).collect();
            let groups = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]];
            Ok((format!("GPU-{}", groups.join("-")), Device { api, handle }))
        };
        (0..count).map(device).collect()
    }

    /// The primary context, which cuBLASLt and NCCL share through the runtime API.
    pub fn enter(self, uuid: &str) -> Result<Context> {
        let found = self.devices()?.into_iter().find(|(own, _)| own == uuid);
        let (_, device) = found.ok_or_else(|| Error::of_software(format!("CUDA does not show {uuid}")))?;
        let mut context = null_mut();
        call!(self.0, cuDevicePrimaryCtxRetain(&mut context, device.handle))?;
        call!(self.0, cuCtxSetCurrent(context))?;
        Ok(Context { device, _on_this_thread: context })
    }
}

impl Device {
    pub fn attribute(self, attribute: Attribute) -> Result<u32> {
        let mut value = 0;
        call!(self.api, cuDeviceGetAttribute(&mut value, attribute, self.handle))?;
        Ok(value as u32)
    }

    pub fn sm_count(self) -> Result<u32> {
        self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
    }
}

impl Context {
    /// The free and the total bytes.
    pub fn memory(self) -> Result<(usize, usize)> {
        let (mut free, mut total) = (0, 0);
        call!(self.device.api, cuMemGetInfo_v2(&mut free, &mut total))?;
        Ok((free, total))
    }

    /// Aligned to 256 bytes.
    pub fn allocate(self, bytes: usize) -> Result<Span> {
        let mut address = 0;
        call!(self.device.api, cuMemAlloc_v2(&mut address, bytes.max(1)))?;
        Ok(Span { address, bytes })
    }

    pub fn free(self, span: Span) -> Result<()> {
        call!(self.device.api, cuMemFree_v2(span.address))
    }

    pub fn pin(self, words: usize) -> Result<Pinned> {
        let mut start = null_mut();
        call!(self.device.api, cuMemAllocHost_v2(&mut start, words * size_of::<u64>()))?;
        Ok(Pinned { start: start.cast(), words })
    }

    pub fn stream(self) -> Result<Stream> {
        let (api, mut handle) = (self.device.api, null_mut());
        call!(api, cuStreamCreate(&mut handle, CUstream_flags::CU_STREAM_NON_BLOCKING as c_uint))?;
        Ok(Stream { api, handle })
    }

    /// Waiting for it sleeps rather than spins.
    pub fn event(self) -> Result<Event> {
        let (api, mut handle) = (self.device.api, null_mut());
        call!(api, cuEventCreate(&mut handle, CUevent_flags::CU_EVENT_BLOCKING_SYNC as c_uint))?;
        Ok(Event { api, handle })
    }

    pub(crate) fn load_module(self, ptx: &CStr) -> Result<CUmodule> {
        let mut module = null_mut();
        call!(self.device.api, cuModuleLoadData(&mut module, ptx.as_ptr().cast()))?;
        Ok(module)
    }

    pub(crate) fn function(self, module: CUmodule, name: &CStr) -> Result<CUfunction> {
        let mut function = null_mut();
        call!(self.device.api, cuModuleGetFunction(&mut function, module, name.as_ptr()))?;
        Ok(function)
    }
}

impl Span {
    pub fn bytes(self) -> usize {
        self.bytes
    }

    pub fn part(self, offset: usize, bytes: usize) -> Self {
        assert!(offset + bytes <= self.bytes, "a part lies inside its span");
        Self { address: self.address + offset as u64, bytes }
    }

    /// The `index`th of `parts` equal ones.
    pub fn share(self, index: usize, parts: usize) -> Self {
        self.part(self.bytes / parts * index, self.bytes / parts)
    }

    pub(crate) fn address(self) -> u64 {
        self.address
    }

    pub(crate) fn pointer(self) -> *mut c_void {
        self.address as *mut c_void
    }
}

impl Pinned {
    /// What the last finished copy left.
    pub fn words(&self) -> impl Iterator<Item = u64> {
        // SAFETY: the index is inside an allocation that is never freed, and no reference to it exists.
        (0..self.words).map(|index| unsafe { self.start.add(index).read_volatile() })
    }

    pub fn set(&mut self, index: usize, word: u64) {
        assert!(index < self.words);
        // SAFETY: as for reading.
        unsafe { self.start.add(index).write_volatile(word) }
    }

    fn holding(&self, span: Span) -> *mut c_void {
        assert!(span.bytes <= self.words * size_of::<u64>(), "a copy fits its host buffer");
        self.start.cast()
    }
}

/// All but `wait` and `is_done` only queue their work.
impl Stream {
    pub fn set(self, span: Span, byte: u8) -> Result<()> {
        call!(self.api, cuMemsetD8Async(span.address, byte, span.bytes, self.handle))
    }

    pub fn copy(self, from: Span, to: Span) -> Result<()> {
        let to = to.part(0, from.bytes);
        call!(self.api, cuMemcpyDtoDAsync_v2(to.address, from.address, from.bytes, self.handle))
    }

    pub fn upload(self, from: &Pinned, to: Span) -> Result<()> {
        call!(self.api, cuMemcpyHtoDAsync_v2(to.address, from.holding(to), to.bytes, self.handle))
    }

    pub fn download(self, from: Span, to: &Pinned) -> Result<()> {
        call!(self.api, cuMemcpyDtoHAsync_v2(to.holding(from), from.address, from.bytes, self.handle))
    }

    pub fn record(self, event: Event) -> Result<()> {
        call!(self.api, cuEventRecord(event.handle, self.handle))
    }

    pub fn is_done(self) -> Result<bool> {
        match raw!(self.api, cuStreamQuery(self.handle)) {
            status if status == CUresult::CUDA_ERROR_NOT_READY as c_int => Ok(false),
            status => self.api.check("cuStreamQuery", status).map(|()| true),
        }
    }

    pub fn wait(self) -> Result<()> {
        call!(self.api, cuStreamSynchronize(self.handle))
    }

    /// Every parameter of our kernels is 64 bits wide.
    pub(crate) fn launch(
        self,
        kernel: CUfunction,
        blocks: u32,
        threads: u32,
        parameters: &[u64],
    ) -> Result<()> {
        let mut pointers: Vec<*mut c_void> =
            parameters.iter().map(|parameter| std::ptr::from_ref(parameter).cast_mut().cast()).collect();
        let pointers = pointers.as_mut_ptr();
        call!(
            self.api,
            cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, self.handle, pointers, null_mut())
        )
    }
}

impl Event {
    pub fn wait(self) -> Result<()> {
        call!(self.api, cuEventSynchronize(self.handle))
    }

    /// By the GPU's own clock, and never zero. Both must have happened.
    pub fn since(self, earlier: Self) -> Result<Duration> {
        let mut milliseconds = 0.0;
        call!(self.api, cuEventElapsedTime(&mut milliseconds, earlier.handle, self.handle))?;
        let elapsed = Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default();
        Ok(elapsed.max(Duration::from_nanos(1)))
    }
}
