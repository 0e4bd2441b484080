//! A setting that is a file: a sysctl, or an attribute in sysfs or debugfs.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use fleetramp_model::knob::Dcqcn;
use serde::{Deserialize, Serialize};

use crate::inventory::boot_id;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct SettingFile {
    pub path: PathBuf,
    /// This is set only for a file of the kernel's, whose value a reboot resets.
    boot_id: Option<String>,
    /// This is set only for a file that each network namespace has its own copy of.
    namespace: Option<PathBuf>,
}

fn own_namespace() -> Option<PathBuf> {
    fs::read_link("/proc/self/ns/net").ok()
}

impl SettingFile {
    pub(super) fn new(path: PathBuf) -> Self {
        let real = path.canonicalize().unwrap_or_else(|_| path.clone());
        let is_under = |folders: &[&str]| folders.iter().any(|folder| real.starts_with(folder));
        Self {
            boot_id: if is_under(&["/proc", "/sys"]) { boot_id() } else { None },
            namespace: if is_under(&["/proc/sys/net", "/sys/devices/virtual/net"]) {
                own_namespace()
            } else {
                None
            },
            path,
        }
    }

    /// Returns the parameter's file for each NIC, under whichever of the two drivers is there.
    pub(super) fn of_dcqcn(parameter: Dcqcn) -> Result<Vec<Self>, String> {
        let patterns = parameter.patterns();
        let found = patterns.iter().map(|pattern| {
            glob::glob(pattern).into_iter().flatten().flatten().map(Self::new).collect::<Vec<_>>()
        });
        found
            .into_iter()
            .find(|files| !files.is_empty())
            .ok_or_else(|| format!("there is no {}", patterns.join(" and no ")))
    }

    pub(super) fn identity(&self) -> String {
        let namespace = self.namespace.as_deref().unwrap_or(Path::new("")).display();
        format!("{}{namespace}", self.path.canonicalize().as_ref().unwrap_or(&self.path).display())
    }

    pub(super) fn was_reset_by_a_reboot(&self) -> bool {
        self.boot_id.as_ref().zip(boot_id()).is_some_and(|(then, now)| *then != now)
    }

    /// Says whether the path leads to the same setting from this process.
    pub(super) fn is_in_reach(&self) -> bool {
        self.namespace.is_none() || self.namespace == own_namespace() || self.was_reset_by_a_reboot()
    }

    /// Returns the file's value. If the kernel shows a choice, such as `always [madvise] never`, that is the
    /// one in force.
    pub(super) fn read(&self) -> io::Result<String> {
        let text = fs::read_to_string(&self.path)?;
        let chosen = text.split_whitespace().find_map(|word| word.strip_prefix('[')?.strip_suffix(']'));
        let is_the_kernels = self.boot_id.is_some();
        Ok(match chosen {
            Some(chosen) if is_the_kernels => chosen.to_owned(),
            _ => text,
        })
    }

    pub(super) fn write(&self, value: &str) -> io::Result<()> {
        File::options().write(true).truncate(true).open(&self.path)?.write_all(value.as_bytes())
    }
}
