//! Power from made-up sensors: trees like /sys, a Redfish server on loopback, and a stand-in libhdeem.

mod runs;
mod sources;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// Does something again and again, until it is dropped.
pub(crate) struct Repeating(Arc<AtomicBool>, Option<JoinHandle<()>>);

impl Repeating {
    pub(crate) fn every(period: Duration, mut work: impl FnMut() + Send + 'static) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        work();
        let thread = thread::spawn(move || {
            while !stopped.load(Relaxed) {
                work();
                thread::sleep(period);
            }
        });
        Self(stop, Some(thread))
    }
}

impl Drop for Repeating {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
        let _ = self.1.take().map(JoinHandle::join);
    }
}

/// As the kernel shows a file: never half written.
pub(crate) fn set(path: &std::path::Path, text: impl ToString) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path.with_extension("new"), text.to_string()).unwrap();
    std::fs::rename(path.with_extension("new"), path).unwrap();
}

/// The scratch folder's `sys`, where no write waits for a disk.
fn in_memory(scratch: &crate::harness::Scratch) -> tempfile::TempDir {
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    std::os::unix::fs::symlink(folder.path(), scratch.path("sys")).unwrap();
    folder
}
