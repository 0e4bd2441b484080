//! Which of a machine's workers reads its sensors: the one that holds a lock.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use fleetramp_model::environment::sha256;
use fleetramp_power::Request;
use rustix::fs::OFlags;

#[derive(Default)]
pub(super) struct Reader(Option<(PathBuf, File)>);

impl Reader {
    /// Returns `None` if another worker reads the same sensors. Where no lock can be had, all workers read,
    /// since the coordinator counts a machine once anyway.
    pub(super) fn elect(request: &Request) -> Option<Self> {
        let sensors = sha256(&serde_json::to_string(&request.settings).unwrap_or_default());
        let path = PathBuf::from(format!(
            "/tmp/fleetramp-power-{}-{}.lock",
            rustix::process::geteuid().as_raw(),
            &sensors[..16]
        ));
        let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32;
        let Ok(file) = File::options().append(true).create(true).mode(0o600).custom_flags(flags).open(&path)
        else {
            return Some(Self(None));
        };
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => None,
            _ => Some(Self(Some((path, file)))),
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if let Some((path, _)) = &self.0 {
            let _ = fs::remove_file(path);
        }
    }
}
