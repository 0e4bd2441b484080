//! Making glibc's allocator give memory back.
//!
//! Left alone, it raises the size that it maps directly to 32 MiB and makes an arena for each thread. A
//! coordinator's rounds and results then stay in the heap after they are freed, and it peaks a third higher.
#![allow(unsafe_code)]

/// This has to be called before there are threads.
pub(crate) fn keep_lean() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (setting, value) in [(libc::M_MMAP_THRESHOLD, 128 << 10), (libc::M_ARENA_MAX, 2)] {
        // SAFETY: it takes two integers, and no other thread is allocating yet.
        unsafe { libc::mallopt(setting, value) };
    }
}
