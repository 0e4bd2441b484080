//! Memory that a port may read and write. It is registered once, before any traffic.

use std::alloc::{Layout, alloc, dealloc};
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::Arc;

use fleetramp_model::units::show_size;
use fleetramp_model::workload::schedule::Target;
use serde::{Deserialize, Serialize};

use crate::abi::{
    IBV_ACCESS_LOCAL_WRITE, IBV_ACCESS_RELAXED_ORDERING, IBV_ACCESS_REMOTE_WRITE, MemoryRegion,
};
use crate::library::created;
use crate::port::Port;
use crate::{Result, memlock, software_error};

pub(crate) const WORD: usize = size_of::<u32>();
const PAGE: usize = 4 << 10;
/// A port translates addresses faster in huge pages.
const HUGE_PAGE: usize = 2 << 20;
const ACCESS: u32 = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

/// Where registered memory is, and the key that lets a port use it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct AddressAndKey {
    pub address: u64,
    pub key: u32,
}

impl AddressAndKey {
    pub(crate) fn at_word(self, word: usize) -> Self {
        Self { address: self.address + (word * WORD) as u64, ..self }
    }
}

/// A range of a GPU's memory, which must stay allocated for as long as it is registered.
pub struct GpuMemory {
    pub address: u64,
    pub bytes: usize,
    /// This is the same range as a dma-buf, if the GPU's driver can export one.
    pub dma_buf: Option<OwnedFd>,
}

pub struct Region {
    port: Arc<Port>,
    registration: NonNull<MemoryRegion>,
    address: u64,
    words: usize,
    /// The memory of a GPU has none. It is freed after the registration.
    host: Option<HostMemory>,
}

struct HostMemory {
    start: NonNull<u32>,
    layout: Layout,
}

// SAFETY: the memory is owned, and a shared reference changes it only in `add`, whose caller rules out races.
unsafe impl Send for Region {}
// SAFETY: as for `Send`.
unsafe impl Sync for Region {}

impl Region {
    /// The words start as zeros. They lie on the NUMA node that the calling thread runs on.
    pub fn on_host(port: &Arc<Port>, words: usize) -> Result<Self> {
        let host = HostMemory::zeroed(words)?;
        let (address, bytes) = (host.start.as_ptr() as u64, host.layout.size());
        let registration = register(port, address, bytes).map_err(|cause| {
            memlock::explain(
                &format!("register {} with {}", show_size(bytes as u64), port.address.name),
                &cause,
            )
        })?;
        Ok(Self { port: port.clone(), registration, address, words, host: Some(host) })
    }

    /// Registers a GPU's memory by dma-buf or, where the port's driver cannot, through nvidia-peermem.
    pub fn on_gpu(port: &Arc<Port>, memory: GpuMemory) -> Result<Self> {
        let GpuMemory { address, bytes, dma_buf } = memory;
        let (device, access) = (&port.device, (ACCESS | IBV_ACCESS_RELAXED_ORDERING) as c_int);
        let by_dma_buf = device.library.ibv_reg_dmabuf_mr.zip(dma_buf).and_then(|(register, file)| {
            // SAFETY: the domain and the file are open, and the kernel checks the range against the file.
            NonNull::new(unsafe {
                register(device.domain.as_ptr(), 0, bytes, address, file.as_raw_fd(), access)
            })
        });
        let registration = by_dma_buf.map_or_else(|| register(port, address, bytes), Ok).map_err(|cause| {
            software_error(format!(
                "{} cannot reach a GPU's memory ({cause}); GPUDirect needs NVIDIA's open kernel modules for \
                 dma-buf, or the module nvidia-peermem",
                port.address.name
            ))
        })?;
        Ok(Self { port: port.clone(), registration, address, words: bytes / WORD, host: None })
    }

    pub(crate) fn word_count(&self) -> usize {
        self.words
    }

    /// Returns the words, or none if they are on a GPU.
    pub fn words(&mut self) -> &mut [u32] {
        let Some(host) = &self.host else { return &mut [] };
        // SAFETY: the words are initialised and owned, and no peer writes to them between collectives.
        unsafe { std::slice::from_raw_parts_mut(host.start.as_ptr(), self.words) }
    }

    /// Reads one word of host memory, while the port may be writing others.
    pub(crate) fn read(&self, word: usize) -> u32 {
        // SAFETY: `host_pointer` has checked the range, and no reference to the word exists.
        unsafe { self.host_pointer(&(word..word + 1)).read_volatile() }
    }

    /// Adds the other's words to these, at the same positions. Both must be host memory.
    ///
    /// # Safety
    ///
    /// No other thread may use these words meanwhile.
    pub(crate) unsafe fn add(&self, other: &Self, words: Range<usize>) {
        // SAFETY: `host_pointer` checks both ranges, the regions are distinct, and the caller has these words.
        let (sums, terms) = unsafe {
            (
                std::slice::from_raw_parts_mut(self.host_pointer(&words), words.len()),
                std::slice::from_raw_parts(other.host_pointer(&words), words.len()),
            )
        };
        pulp::Arch::new().dispatch(|| {
            for (sum, term) in sums.iter_mut().zip(terms) {
                *sum = sum.wrapping_add(*term);
            }
        });
    }

    fn host_pointer(&self, words: &Range<usize>) -> *mut u32 {
        let host = self.host.as_ref().filter(|_| words.start <= words.end && words.end <= self.words);
        host.expect("the words lie in host memory").start.as_ptr().wrapping_add(words.start)
    }

    pub(crate) fn for_own_port(&self) -> AddressAndKey {
        // SAFETY: the registration lasts as long as this value.
        AddressAndKey { address: self.address, key: unsafe { self.registration.as_ref() }.lkey }
    }

    pub(crate) fn for_peers(&self) -> AddressAndKey {
        // SAFETY: the registration lasts as long as this value.
        AddressAndKey { address: self.address, key: unsafe { self.registration.as_ref() }.rkey }
    }
}

/// Relaxed ordering is what gives a port its full rate on many hosts. The kernel ignores the flag where it is
/// not supported, and only the newer function takes it.
fn register(port: &Port, address: u64, bytes: usize) -> std::io::Result<NonNull<MemoryRegion>> {
    let (library, domain, start) = (port.device.library, port.device.domain.as_ptr(), address as *mut c_void);
    // SAFETY: the domain is open, and the kernel checks the range.
    created(unsafe {
        match library.ibv_reg_mr_iova2 {
            Some(register) => register(domain, start, bytes, address, ACCESS | IBV_ACCESS_RELAXED_ORDERING),
            None => (library.ibv_reg_mr)(domain, start, bytes, ACCESS as c_int),
        }
    })
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: the registration is ours, and the port stops using the memory before this returns.
        unsafe { (self.port.device.library.ibv_dereg_mr)(self.registration.as_ptr()) };
    }
}

impl HostMemory {
    fn zeroed(words: usize) -> Result<Self> {
        let bytes = (words * WORD).max(1);
        let too_large = || software_error(format!("no memory for {words} words; lower --size"));
        let alignment = if bytes >= HUGE_PAGE { HUGE_PAGE } else { PAGE };
        let layout = Layout::from_size_align(bytes, alignment).map_err(|_| too_large())?.pad_to_align();
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc(layout) }).ok_or_else(too_large)?;
        // SAFETY: the bytes have just been allocated. The advice changes none of them, and may be refused.
        unsafe {
            libc::madvise(start.as_ptr().cast(), layout.size(), libc::MADV_HUGEPAGE);
            start.write_bytes(0, layout.size());
        }
        Ok(Self { start: start.cast(), layout })
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        // SAFETY: the memory came from `alloc` with this layout.
        unsafe { dealloc(self.start.as_ptr().cast(), self.layout) };
    }
}

/// A rank's buffers. A collective that is smaller than they are uses the start of each.
pub struct Buffers {
    pub input: Region,
    pub output: Region,
    pub partial_sums: Region,
}

impl Buffers {
    pub fn on_host(port: &Arc<Port>, input: usize, output: usize, partial_sums: usize) -> Result<Self> {
        Ok(Self {
            input: Region::on_host(port, input)?,
            output: Region::on_host(port, output)?,
            partial_sums: Region::on_host(port, partial_sums)?,
        })
    }

    pub(crate) fn target(&self, target: Target) -> &Region {
        match target {
            Target::Output => &self.output,
            Target::PartialSums => &self.partial_sums,
        }
    }
}
