//! Giving freed memory back to the system.
//!
//! A large round and a large result each need much memory for a moment. glibc keeps the many small blocks that a round
//! has freed, and maps a result's few large ones on top of them, so a coordinator's peak would be the sum of the two.
#![allow(unsafe_code)]

pub(crate) fn give_back_what_is_free() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes an integer, and may be called from any thread.
    unsafe {
        libc::malloc_trim(0);
    }
}
