//! /proc and /sys, under a root that tests can replace.

use std::fs;
use std::path::PathBuf;

pub(crate) struct Tree(PathBuf);

impl Tree {
    pub(crate) fn at(root: impl Into<PathBuf>) -> Self {
        Self(root.into())
    }

    pub(crate) fn read(&self, path: &str) -> Option<String> {
        Some(fs::read_to_string(self.0.join(path)).ok()?.trim().to_owned())
    }

    /// Reads a field of `env`, where a file that cannot be read differs from a missing one.
    pub(crate) fn probe(&self, path: &str) -> Option<String> {
        self.read(path).or_else(|| self.exists(path).then(|| fleetramp_model::environment::UNKNOWN.into()))
    }

    /// Returns the value of the first `key: value` line.
    pub(crate) fn field(&self, path: &str, key: &str) -> Option<String> {
        let text = self.read(path)?;
        let mut lines = text.lines().filter_map(|line| line.split_once(':'));
        lines.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim().to_owned())
    }

    /// Tests whether the file could be opened, without opening it. Opening a GPU's file would start the GPU,
    /// and can hang.
    pub(crate) fn access(&self, path: &str) -> Result<(), std::io::ErrorKind> {
        rustix::fs::access(self.0.join(path), rustix::fs::Access::READ_OK).map_err(|error| error.kind())
    }

    pub(crate) fn exists(&self, path: &str) -> bool {
        self.0.join(path).exists()
    }

    /// Returns the last part of a link's target.
    pub(crate) fn link_name(&self, path: &str) -> Option<String> {
        Some(fs::read_link(self.0.join(path)).ok()?.file_name()?.to_str()?.to_owned())
    }

    /// Returns the path with every link followed.
    pub(crate) fn real_path(&self, path: &str) -> Option<PathBuf> {
        self.0.join(path).canonicalize().ok()
    }

    /// Returns the sorted names in a folder, or none if the folder is missing.
    pub(crate) fn list(&self, path: &str) -> Vec<String> {
        let entries = fs::read_dir(self.0.join(path)).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        names
    }

    /// Yields the device's name, the port's number and a reader of the port's files, for each RDMA port.
    pub(crate) fn rdma_ports(&self) -> impl Iterator<Item = (String, String, impl Fn(&str) -> String)> {
        self.list("sys/class/infiniband").into_iter().flat_map(move |device| {
            let ports = format!("sys/class/infiniband/{device}/ports");
            self.list(&ports).into_iter().map(move |port| {
                let folder = format!("{ports}/{port}");
                (device.clone(), port, move |file: &str| {
                    self.read(&format!("{folder}/{file}")).unwrap_or_default()
                })
            })
        })
    }

    /// Makes a tree of these files. A text that starts with `->` makes a link.
    #[cfg(test)]
    pub(crate) fn of(files: &[(impl AsRef<str>, impl AsRef<str>)]) -> (tempfile::TempDir, Self) {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path.as_ref());
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            match text.as_ref().strip_prefix("->") {
                Some(target) => std::os::unix::fs::symlink(target, path).unwrap(),
                None => fs::write(path, format!("{}\n", text.as_ref())).unwrap(),
            }
        }
        let tree = Self::at(root.path());
        (root, tree)
    }
}
