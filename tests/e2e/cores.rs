//! The pair of cores that a test loads. A node's devices are its cores, so every test sees exactly two.

use std::fs::File;
use std::path::Path;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// Lists the cores that the calling thread may use.
pub(crate) fn allowed() -> Vec<u32> {
    let allowed = sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).map(|cpu| cpu as u32).collect()
}

/// A lock on a pair of cores. Tests share it, except that one in a module named `quiet` holds it alone.
pub(crate) struct Reservation {
    _lock: File,
}

impl Reservation {
    /// Pins the calling thread, and so all that it starts, to a pair that is free if there is one.
    pub(crate) fn take() -> Self {
        let allowed = allowed();
        let mut pairs: Vec<_> = allowed.chunks_exact(allowed.len().min(2)).collect();
        let first = fastrand::usize(..pairs.len());
        pairs.rotate_left(first);

        // The test harness names each thread after its test.
        let is_quiet = std::thread::current().name().is_some_and(|test| test.contains("::quiet::"));
        let is_free = |lock: &File| if is_quiet { lock.try_lock() } else { lock.try_lock_shared() }.is_ok();
        let free = pairs.iter().map(|&pair| (pair, lock_file(pair))).find(|(_, lock)| is_free(lock));
        let (pair, lock) = free.unwrap_or_else(|| {
            let lock = lock_file(pairs[0]);
            if is_quiet { lock.lock() } else { lock.lock_shared() }.unwrap();
            (pairs[0], lock)
        });

        let mut cores = CpuSet::new();
        for &core in pair {
            cores.set(core as usize);
        }
        sched_setaffinity(None, &cores).unwrap();
        Self { _lock: lock }
    }
}

fn lock_file(pair: &[u32]) -> File {
    File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("core-{}.lock", pair[0]))).unwrap()
}
