//! A GPU's memory that an RDMA port can read and write.

use std::ffi::c_int;
use std::os::fd::{FromRawFd, OwnedFd};

use cudarc::driver::sys::{CUdevice_attribute as Attribute, CUmemRangeHandleType};

use super::context::Context;
use super::memory::Span;
use crate::error::Result;

/// A dma-buf starts and ends on a page of the host, and no host that has these GPUs has larger pages.
const ALIGNMENT: usize = 64 << 10;

/// The span is never freed, so its address stays valid.
pub struct SharedMemory {
    pub span: Span,
    pub address: u64,
    /// There is none unless both the driver and the GPU can export one.
    pub dma_buf: Option<OwnedFd>,
}

impl Context {
    pub fn allocate_for_a_port(self, bytes: usize) -> Result<SharedMemory> {
        let exported_bytes = bytes.next_multiple_of(ALIGNMENT);
        let whole = self.allocate(exported_bytes + ALIGNMENT)?;
        let start = whole.hold()?.address();
        let address = start.next_multiple_of(ALIGNMENT as u64);
        let can_export = self.device.attribute(Attribute::CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED) == Ok(1);
        let (mut file, kind): (c_int, _) = (-1, CUmemRangeHandleType::CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD);
        // SAFETY: the range lies in one allocation. The driver writes a new file descriptor to a local, and
        // nothing else owns that.
        let dma_buf = unsafe {
            let export = self.device.api.cuMemGetHandleForAddressRange;
            (can_export && export((&raw mut file).cast(), address, exported_bytes, kind, 0) == 0)
                .then(|| OwnedFd::from_raw_fd(file))
        };
        Ok(SharedMemory { span: whole.part((address - start) as usize, bytes), address, dma_buf })
    }
}
