//! This module looks for a program in a list of folders.

use std::env;
use std::path::{Path, PathBuf};

/// Returns the absolute folders of the PATH. A relative one would let the working folder choose what root runs.
pub fn path_folders() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).filter(|folder| folder.is_absolute()).collect()
}

/// Returns the first file of this name that we may execute.
pub fn find_program(name: &str, folders: impl IntoIterator<Item = impl AsRef<Path>>) -> Option<PathBuf> {
    // Each folder is asked on its own, since one with a colon in its name cannot be part of a PATH.
    folders.into_iter().find_map(|folder| which::which(folder.as_ref().join(name)).ok())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_file_that_cannot_be_executed_does_not_hide_the_program() {
        let root = tempfile::tempdir().unwrap();
        let folders = ["plain", "folder", "a:b"].map(|name| root.path().join(name));
        fs::create_dir_all(folders[1].join("sinfo")).unwrap();
        for (folder, mode) in [(&folders[0], 0o644), (&folders[2], 0o755)] {
            fs::create_dir(folder).unwrap();
            fs::write(folder.join("sinfo"), "").unwrap();
            fs::set_permissions(folder.join("sinfo"), fs::Permissions::from_mode(mode)).unwrap();
        }
        assert_eq!(find_program("sinfo", &folders), Some(folders[2].join("sinfo")));
        assert_eq!(find_program("sinfo", &folders[..2]), None);
    }
}
