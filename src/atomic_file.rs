//! These functions write a file under another name and rename it, so that no reader sees half of it.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

/// Writes a file with the usual permissions, makes its folder, and syncs it. An equal file is left alone.
pub(crate) fn replace(path: &Path, text: &str) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    let write = || {
        fs::create_dir_all(folder_of(path))?;
        let partial = write_beside(path, text, 0o666)?;
        partial.as_file().sync_data()?;
        io::Result::Ok(partial.persist(path)?)
    };
    write().map(drop).with_context(|| format!("cannot write {}", path.display()))
}

/// Writes a file that only its owner can read.
pub(crate) fn write_private(path: &Path, text: &str) -> Result<()> {
    let written = write_beside(path, text, 0o600).and_then(|partial| Ok(partial.persist(path)?));
    written.map(drop).with_context(|| format!("cannot write {}", path.display()))
}

/// The umask applies to `mode`. The file is removed unless it is persisted.
fn write_beside(path: &Path, text: &str, mode: u32) -> io::Result<NamedTempFile> {
    let mut partial = tempfile::Builder::new()
        .prefix(".fleetramp-")
        .suffix(".partial")
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder_of(path))?;
    partial.as_file_mut().write_all(text.as_bytes())?;
    Ok(partial)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_has_the_mode_of_any_new_file_and_a_key_is_private() {
        let folder = tempfile::tempdir().unwrap();
        let [plain, report, key] = ["plain", "report", "key"].map(|name| folder.path().join(name));
        let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        fs::write(&plain, "").unwrap();
        fs::write(&key, "old").unwrap();
        replace(&report, "new").unwrap();
        write_private(&key, "new").unwrap();
        assert_eq!((mode(&report), mode(&key)), (mode(&plain), 0o600));
        assert_eq!(fs::read_to_string(&key).unwrap(), "new");
    }

    #[test]
    fn a_failed_write_leaves_no_partial_file() {
        let folder = tempfile::tempdir().unwrap();
        let taken = folder.path().join("taken");
        fs::create_dir(&taken).unwrap();
        assert!(replace(&taken, "text").is_err() && write_private(&taken, "text").is_err());
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}
