//! A GPU's memory, and the host's memory that a GPU can reach.
//!
//! A [`Span`] is `Copy`, so it can outlive its memory. It therefore gives no address by itself: a call
//! first holds it, which fails once the memory is freed, and keeps the memory from being freed meanwhile.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cudarc::driver::sys::CUdeviceptr;

use crate::error::{Error, Result};

/// The driver reuses addresses, but an id is never used twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct AllocationId(u64);

/// The start address of each allocation that has not been freed. Each [`HeldSpan`] has a clone of the `Arc`.
type LiveAllocations = BTreeMap<AllocationId, Arc<CUdeviceptr>>;

fn live_allocations() -> MutexGuard<'static, LiveAllocations> {
    static LIVE: Mutex<LiveAllocations> = Mutex::new(BTreeMap::new());
    LIVE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A range of a GPU's memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    allocation: AllocationId,
    offset: usize,
    bytes: usize,
}

/// A span whose memory stays allocated while this value exists.
pub(crate) struct HeldSpan {
    start: Arc<CUdeviceptr>,
    span: Span,
}

/// Page-locked words on the host, which the GPU reads and writes by itself.
pub struct Pinned {
    start: *mut u64,
    words: usize,
}

impl Span {
    /// # Safety
    ///
    /// The bytes at `address` must be one allocation of a GPU's memory, and stay so until `unregister`.
    pub(super) unsafe fn register(address: CUdeviceptr, bytes: usize) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let allocation = AllocationId(NEXT_ID.fetch_add(1, Relaxed));
        live_allocations().insert(allocation, Arc::new(address));
        Self { allocation, offset: 0, bytes }
    }

    /// Makes every span of this allocation unusable, and returns the address to free.
    pub(super) fn unregister(self) -> Result<CUdeviceptr> {
        let mut live = live_allocations();
        let start = live.get(&self.allocation).ok_or_else(already_freed)?;
        if self.offset > 0 {
            return Err(Error::of_software("a part of an allocation of GPU memory cannot be freed"));
        }
        if Arc::strong_count(start) > 1 {
            return Err(Error::of_software("GPU memory cannot be freed while a call is about to use it"));
        }
        let address = **start;
        live.remove(&self.allocation);
        Ok(address)
    }

    /// Keep the result until the work that uses the span is on a stream. From then on, freeing waits for it.
    pub(crate) fn hold(self) -> Result<HeldSpan> {
        let start = live_allocations().get(&self.allocation).cloned().ok_or_else(already_freed)?;
        Ok(HeldSpan { start, span: self })
    }

    /// Holds the first `bytes`, for a call that will use that many. A shorter span is an error.
    pub(crate) fn hold_first(self, bytes: usize) -> Result<HeldSpan> {
        if bytes > self.bytes {
            let has = self.bytes;
            return Err(Error::of_software(format!(
                "a buffer on the GPU has {has} bytes, and needs {bytes}"
            )));
        }
        self.part(0, bytes).hold()
    }

    pub fn bytes(self) -> usize {
        self.bytes
    }

    /// Panics unless the part lies inside the span.
    pub fn part(self, offset: usize, bytes: usize) -> Self {
        assert!(offset <= self.bytes && bytes <= self.bytes - offset, "a part lies inside its span");
        Self { offset: self.offset + offset, bytes, ..self }
    }

    /// Returns the `index`th of `parts` equal parts.
    pub fn share(self, index: usize, parts: usize) -> Self {
        self.part(self.bytes / parts * index, self.bytes / parts)
    }
}

fn already_freed() -> Error {
    Error::of_software("this GPU memory has been freed")
}

impl HeldSpan {
    pub(crate) fn address(&self) -> CUdeviceptr {
        *self.start + self.span.offset as u64
    }

    pub(crate) fn pointer(&self) -> *mut c_void {
        self.address() as *mut c_void
    }

    pub(crate) fn bytes(&self) -> usize {
        self.span.bytes
    }
}

impl Pinned {
    /// # Safety
    ///
    /// `start` must point to `words` aligned words that nothing else refers to, and that are never freed.
    pub(super) unsafe fn zeroed(start: *mut u64, words: usize) -> Self {
        // SAFETY: the caller gives these words away.
        unsafe { start.write_bytes(0, words) };
        Self { start, words }
    }

    /// Reads what the last finished copy left.
    pub fn words(&self) -> impl Iterator<Item = u64> {
        // SAFETY: the word is initialised and inside an allocation that is never freed. The read is
        // volatile, and no reference exists, because the GPU may write the word at any time.
        (0..self.words).map(|index| unsafe { self.start.add(index).read_volatile() })
    }

    pub fn set(&mut self, index: usize, word: u64) {
        assert!(index < self.words);
        // SAFETY: the word is inside an allocation that is never freed, and no reference to it exists.
        unsafe { self.start.add(index).write_volatile(word) }
    }

    /// Returns the pointer for a copy of this many bytes. It panics unless they fit.
    pub(super) fn pointer_to(&self, bytes: usize) -> *mut c_void {
        assert!(bytes <= self.words * size_of::<u64>(), "a copy fits its host buffer");
        self.start.cast()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allocation() -> Span {
        // SAFETY: no test here gives the address to a driver, or reads from it.
        unsafe { Span::register(0x1000, 64) }
    }

    #[test]
    fn no_copy_or_part_of_a_freed_span_has_an_address_even_when_the_driver_reuses_it() {
        let span = allocation();
        let part = span.share(1, 4);
        assert_eq!(part.hold().unwrap().address(), 0x1010);
        assert_eq!(span.unregister(), Ok(0x1000));
        let reused = allocation();
        assert!(span.hold().is_err() && part.hold().is_err() && span.unregister().is_err());
        assert!(reused.hold().is_ok());
    }

    #[test]
    fn memory_is_not_freed_while_a_part_is_held_nor_from_its_middle() {
        let span = allocation();
        let held = span.part(8, 8).hold().unwrap();
        assert!(span.unregister().is_err());
        drop(held);
        assert!(span.part(8, 8).unregister().is_err());
        assert!(span.unregister().is_ok());
    }

    #[test]
    fn a_call_cannot_hold_more_than_the_span_has() {
        let span = allocation();
        assert!(span.hold_first(64).is_ok() && span.hold_first(65).is_err());
    }

    #[test]
    #[should_panic(expected = "a part lies inside its span")]
    fn a_part_whose_end_overflows_is_refused() {
        allocation().part(usize::MAX, 2);
    }
}
