//! Streams, which run queued work in order, and events, which time it.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr::{from_ref, null_mut};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use cudarc::driver::sys::{CUevent, CUevent_flags, CUfunction, CUresult, CUstream, CUstream_flags};

use super::api::Api;
use super::context::Context;
use super::memory::{Pinned, Span};
use crate::error::Result;
use crate::ffi::call;

/// Every method but `wait` and `is_done` only queues its work.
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

/// Every stream that this process has made. The handles are kept as numbers, since a pointer is not `Send`.
static ALL_STREAMS: Mutex<Vec<(&'static Api, usize)>> = Mutex::new(Vec::new());

/// Waits for all the work that has been queued through this crate, on any thread.
pub(super) fn wait_for_all() -> Result<()> {
    let streams = ALL_STREAMS.lock().unwrap_or_else(PoisonError::into_inner).clone();
    for (api, handle) in streams {
        Stream { api, handle: handle as CUstream }.wait()?;
    }
    Ok(())
}

impl Stream {
    pub(super) fn new(api: &'static Api) -> Result<Self> {
        let (mut handle, flags) = (null_mut(), CUstream_flags::CU_STREAM_NON_BLOCKING as c_uint);
        // SAFETY: the driver writes one handle to a local.
        unsafe { call!(api, cuStreamCreate(&mut handle, flags)) }?;
        ALL_STREAMS.lock().unwrap_or_else(PoisonError::into_inner).push((api, handle as usize));
        Ok(Self { api, handle })
    }

    pub fn set(self, span: Span, byte: u8) -> Result<()> {
        let span = span.hold()?;
        // SAFETY: the span is held, and the count is its length.
        unsafe { call!(self.api, cuMemsetD8Async(span.address(), byte, span.bytes(), self.handle)) }
    }

    pub fn copy(self, from: Span, to: Span) -> Result<()> {
        let bytes = from.bytes();
        let (from, to) = (from.hold()?, to.hold_first(bytes)?);
        // SAFETY: both spans are held, and both have this many bytes.
        unsafe { call!(self.api, cuMemcpyDtoDAsync_v2(to.address(), from.address(), bytes, self.handle)) }
    }

    /// Copies from one GPU to another. Each span comes with the context that allocated it.
    pub fn copy_between(
        self,
        (sender, from): (Context, Span),
        (receiver, to): (Context, Span),
    ) -> Result<()> {
        let bytes = from.bytes();
        let (from, to) = (from.hold()?, to.hold_first(bytes)?);
        let (from, to) = (from.address(), to.address());
        // SAFETY: both spans are held until this returns, and both have this many bytes. No context is ever
        // released.
        unsafe {
            call!(self.api, cuMemcpyPeerAsync(to, receiver.handle, from, sender.handle, bytes, self.handle))
        }
    }

    pub fn upload(self, from: &Pinned, to: Span) -> Result<()> {
        let (from, to) = (from.pointer_to(to.bytes()), to.hold()?);
        // SAFETY: the span is held. The pinned memory is at least as long, and is never freed.
        unsafe { call!(self.api, cuMemcpyHtoDAsync_v2(to.address(), from, to.bytes(), self.handle)) }
    }

    pub fn download(self, from: Span, to: &Pinned) -> Result<()> {
        let (to, from) = (to.pointer_to(from.bytes()), from.hold()?);
        // SAFETY: the span is held. The pinned memory is at least as long, is never freed, and has no
        // reference to it that the copy could change.
        unsafe { call!(self.api, cuMemcpyDtoHAsync_v2(to, from.address(), from.bytes(), self.handle)) }
    }

    pub fn record(self, event: Event) -> Result<()> {
        // SAFETY: neither an event nor a stream is ever destroyed.
        unsafe { call!(self.api, cuEventRecord(event.handle, self.handle)) }
    }

    pub fn is_done(self) -> Result<bool> {
        // SAFETY: a stream is never destroyed.
        let status = unsafe { (self.api.cuStreamQuery)(self.handle) };
        if status == CUresult::CUDA_ERROR_NOT_READY as c_int {
            return Ok(false);
        }
        self.api.check("cuStreamQuery", status)?;
        Ok(true)
    }

    pub fn wait(self) -> Result<()> {
        // SAFETY: a stream is never destroyed.
        unsafe { call!(self.api, cuStreamSynchronize(self.handle)) }
    }

    /// # Safety
    ///
    /// `kernel` must be a loaded kernel that takes exactly these parameters, each 64 bits wide. All the
    /// memory that it touches with them must lie in spans that the caller holds.
    pub(crate) unsafe fn launch(
        self,
        kernel: CUfunction,
        blocks: u32,
        threads: u32,
        parameters: &[u64],
    ) -> Result<()> {
        let mut pointers: Vec<*mut c_void> =
            parameters.iter().map(|parameter| from_ref(parameter).cast_mut().cast()).collect();
        let pointers = pointers.as_mut_ptr();
        // SAFETY: the driver only reads the parameters, and copies them before it returns. The caller
        // vouches for what the kernel does.
        unsafe {
            call!(
                self.api,
                cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, self.handle, pointers, null_mut())
            )
        }
    }
}

impl Event {
    pub(super) fn new(api: &'static Api) -> Result<Self> {
        let (mut handle, flags) = (null_mut(), CUevent_flags::CU_EVENT_BLOCKING_SYNC as c_uint);
        // SAFETY: the driver writes one handle to a local.
        unsafe { call!(api, cuEventCreate(&mut handle, flags)) }?;
        Ok(Self { api, handle })
    }

    pub fn wait(self) -> Result<()> {
        // SAFETY: an event is never destroyed.
        unsafe { call!(self.api, cuEventSynchronize(self.handle)) }
    }

    /// Returns the time between two events by the GPU's own clock, and never zero. Both must have happened.
    pub fn since(self, earlier: Self) -> Result<Duration> {
        let mut milliseconds = 0.0;
        // SAFETY: an event is never destroyed, and the driver writes one float to a local.
        unsafe { call!(self.api, cuEventElapsedTime(&mut milliseconds, earlier.handle, self.handle)) }?;
        let elapsed = Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default();
        Ok(elapsed.max(Duration::from_nanos(1)))
    }
}
