//! The old values of the knobs that are set, on disk before any of them changes.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::target::Target;

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Entry {
    target: Target,
    old: String,
}

pub struct Journal {
    path: PathBuf,
    entries: Vec<Entry>,
}

impl Journal {
    pub fn open(state: &Path) -> io::Result<Self> {
        let path = state.join("knob-journal.json");
        let entries = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => serde_json::from_slice(&read?)
                .map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?,
        };
        Ok(Self { path, entries })
    }

    pub async fn set(&mut self, target: Target, value: &str) -> io::Result<()> {
        let old = target.read().await?;
        // Some files do not take back what they show, such as "always [madvise] never".
        let one_way =
            |error| io::Error::other(format!("its present value could not be put back afterwards: {error}"));
        self.entries.push(Entry { target: target.clone(), old: old.clone() });
        self.save()?;
        target.write(&old).await.map_err(one_way)?;
        target.write(value).await
    }

    /// Puts every old value back, the last first. The error says how to do the rest by hand.
    pub async fn restore(&mut self) -> Result<(), String> {
        if self.entries.is_empty() {
            return Ok(());
        }
        let mut failures = Vec::new();
        for entry in std::mem::take(&mut self.entries).into_iter().rev() {
            let is_back = entry.target.read().await.is_ok_and(|found| found == entry.old);
            if !is_back && let Err(error) = entry.target.write(&entry.old).await {
                failures.push(format!(
                    "a setting could not be put back ({error}); run: {}",
                    entry.target.by_hand(&entry.old)
                ));
                self.entries.insert(0, entry);
            }
        }
        if let Err(error) = self.save() {
            tracing::warn!("{}: {error}", self.path.display());
        }
        if failures.is_empty() { Ok(()) } else { Err(failures.join(". ")) }
    }

    fn save(&self) -> io::Result<()> {
        let partial = self.path.with_extension("partial");
        let mut file = File::create(&partial)?;
        file.write_all(&serde_json::to_vec(&self.entries)?)?;
        file.sync_all()?;
        fs::rename(&partial, &self.path)?;
        self.path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
    }
}
