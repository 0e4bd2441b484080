//! A GPU's context, which gives out memory, streams, events and kernels.

use std::ffi::CStr;
use std::ptr::null_mut;

use cudarc::driver::sys::{CUcontext, CUfunction, CUmodule};

use super::device::Device;
use super::memory::{Pinned, Span};
use super::stream::{self, Event, Stream};
use crate::error::Result;
use crate::ffi::call;

/// A device's context. It is current on this thread from when it is entered, until another is.
#[derive(Clone, Copy)]
pub struct Context {
    pub device: Device,
    /// This raw pointer keeps the value from being sent to another thread.
    pub(super) handle: CUcontext,
}

/// Kernels that the driver has loaded.
#[derive(Clone, Copy)]
pub(crate) struct Module(CUmodule);

impl Context {
    pub(crate) fn enter(device: Device) -> Result<Self> {
        let mut handle = null_mut();
        // SAFETY: the device is the driver's own, and the driver writes one handle to a local.
        unsafe { call!(device.api, cuDevicePrimaryCtxRetain(&mut handle, device.handle)) }?;
        let context = Self { device, handle };
        context.make_current()?;
        Ok(context)
    }

    /// A thread that uses two GPUs calls this before it allocates on one, or queues work there.
    pub fn make_current(self) -> Result<()> {
        // SAFETY: the context has been retained, and is never released.
        unsafe { call!(self.device.api, cuCtxSetCurrent(self.handle)) }
    }

    /// Makes this context current, and lets it reach the other's memory directly if the hardware can. Copies
    /// between GPUs that cannot go through the host's memory.
    pub fn connect_to(self, other: Self) -> Result<()> {
        self.make_current()?;
        let (api, mut is_reachable) = (self.device.api, 0);
        // SAFETY: both devices are the driver's own, and the driver writes one integer to a local.
        unsafe {
            call!(api, cuDeviceCanAccessPeer(&mut is_reachable, self.device.handle, other.device.handle))
        }?;
        if is_reachable == 0 {
            return Ok(());
        }
        // SAFETY: the other context has been retained, and is never released.
        unsafe { call!(api, cuCtxEnablePeerAccess(other.handle, 0)) }
    }

    /// Returns the free and the total bytes of the GPU's memory.
    pub fn memory(self) -> Result<(usize, usize)> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the driver writes one size to each of two locals.
        unsafe { call!(self.device.api, cuMemGetInfo_v2(&mut free, &mut total)) }?;
        Ok((free, total))
    }

    /// The span is aligned to 256 bytes.
    pub fn allocate(self, bytes: usize) -> Result<Span> {
        let mut address = 0;
        // SAFETY: the driver writes one address to a local.
        unsafe { call!(self.device.api, cuMemAlloc_v2(&mut address, bytes.max(1))) }?;
        // SAFETY: the driver has just allocated these bytes, and only `free` gives them back.
        Ok(unsafe { Span::register(address, bytes) })
    }

    /// Waits for the work of every stream, and frees an allocation. Any later use of the span, or of a
    /// copy or a part of it, is an error. So is freeing memory that a call is still about to use.
    pub fn free(self, span: Span) -> Result<()> {
        let address = span.unregister()?;
        // The driver's manual says only that cuMemFree "may" wait.
        stream::wait_for_all()?;
        // SAFETY: the address starts an allocation. No new work can name it, and the old work is done.
        unsafe { call!(self.device.api, cuMemFree_v2(address)) }
    }

    /// The words start as zeros.
    pub fn pin(self, words: usize) -> Result<Pinned> {
        let (mut start, bytes) = (null_mut(), words.saturating_mul(size_of::<u64>()));
        // SAFETY: the driver writes one pointer to a local.
        unsafe { call!(self.device.api, cuMemAllocHost_v2(&mut start, bytes)) }?;
        // SAFETY: the driver has just allocated the words, aligned for any type, and they are never freed.
        Ok(unsafe { Pinned::zeroed(start.cast(), words) })
    }

    pub fn stream(self) -> Result<Stream> {
        Stream::new(self.device.api)
    }

    /// A thread that waits for the event sleeps, and does not spin.
    pub fn event(self) -> Result<Event> {
        Event::new(self.device.api)
    }

    pub(crate) fn load_module(self, ptx: &CStr) -> Result<Module> {
        let mut module = null_mut();
        // SAFETY: the driver reads a terminated string during the call, and writes one handle to a local.
        unsafe { call!(self.device.api, cuModuleLoadData(&mut module, ptx.as_ptr().cast())) }?;
        Ok(Module(module))
    }

    pub(crate) fn function(self, module: Module, name: &CStr) -> Result<CUfunction> {
        let mut function = null_mut();
        // SAFETY: the module is never unloaded, the name is terminated, and the handle goes to a local.
        unsafe { call!(self.device.api, cuModuleGetFunction(&mut function, module.0, name.as_ptr())) }?;
        Ok(function)
    }
}
