//! The journal is on the node and outlasts a reboot, and every process of its user finds it unasked.

use std::path::PathBuf;

pub(super) const FOLDER_VARIABLE: &str = "FLEETRAMP_JOURNAL";

pub(crate) fn usual_folder() -> PathBuf {
    let user = rustix::process::geteuid();
    match std::env::var_os(FOLDER_VARIABLE).filter(|folder| !folder.is_empty()) {
        Some(folder) => folder.into(),
        None if user.is_root() => "/var/lib/fleetramp-journal".into(),
        None => format!("/var/tmp/fleetramp-journal-{}", user.as_raw()).into(),
    }
}
