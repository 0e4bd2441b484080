//! The old values of the knobs that are set, on disk before any of them changes.
//!
//! Each is a file named for what it changes, and locked by the process that changed it. So two
//! workers never set one thing, and a file that can be locked was left by a process that has died.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use fleetramp_model::environment::sha256;
use serde::{Deserialize, Serialize};

use super::journal_folder::FOLDER_VARIABLE;
use super::target::Target;

#[derive(Debug, Serialize, Deserialize)]
struct Entry {
    target: Target,
    old: String,
    made: SystemTime,
}

struct Held {
    entry: Entry,
    path: PathBuf,
    _lock: File,
}

pub(super) struct Journal {
    folder: PathBuf,
    held: Vec<Held>,
}

/// A restoration reports what came of putting the old values back.
#[derive(Debug, Default, Serialize)]
pub struct Restoration {
    /// Each restored value is given as the command that would have done it.
    pub restored: Vec<String>,
    /// Each failure says how to put the value back by hand.
    pub failures: Vec<String>,
    /// This counts the settings of workers that are still running, which restore their own.
    pub in_use: usize,
    /// These commands have to be run in another network namespace, since this process cannot reach their
    /// settings.
    pub elsewhere: Vec<String>,
}

impl Journal {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, held: Vec::new() }
    }

    pub(super) async fn set(&mut self, target: Target, value: &str, read_back: bool) -> io::Result<()> {
        self.free_path(&target)?;
        let old = target.read().await?;
        self.enter(target.clone(), old.clone())?;
        // Some files do not take back what they show.
        let one_way =
            |error| io::Error::other(format!("its present value could not be put back afterwards: {error}"));
        target.write(&old, true).await.map_err(one_way)?;
        target.write(value, read_back).await
    }

    pub(super) fn enter(&mut self, target: Target, old: String) -> io::Result<()> {
        let (path, entry) = (self.free_path(&target)?, Entry { target, old, made: SystemTime::now() });
        let lock = self.publish(&entry, &path).map_err(|error| self.about(&error))?;
        self.held.push(Held { entry, path, _lock: lock });
        Ok(())
    }

    /// Drops the latest entry, whose setting turned out to be someone else's to put back.
    pub(super) fn forget_the_last(&mut self) {
        if let Some(held) = self.held.pop() {
            let _ = fs::remove_file(&held.path);
        }
    }

    fn free_path(&self, target: &Target) -> io::Result<PathBuf> {
        let path = self.folder.join(format!("{}.json", sha256(&target.identity())));
        if path.exists() {
            Err(io::Error::other("another worker of this machine has it set"))
        } else {
            Ok(path)
        }
    }

    /// Puts back our own old values and those that dead processes left, the last first.
    pub(super) async fn restore(&mut self) -> Restoration {
        let mut restoration = Restoration::default();
        if let Err(error) = self.adopt(&mut restoration) {
            restoration.failures.push(self.about(&error).to_string());
        }
        self.held.sort_by_key(|held| std::cmp::Reverse(held.entry.made));
        for held in std::mem::take(&mut self.held) {
            let Entry { target, old, .. } = &held.entry;
            let written = if target.is_surely(old).await { Ok(()) } else { target.write(old, true).await };
            // The file is let go either way, so that `fleetramp restore` can try too.
            let forget = |()| if held.path.exists() { fs::remove_file(&held.path) } else { Ok(()) };
            match written.and_then(forget) {
                Ok(()) => restoration.restored.push(target.by_hand(old)),
                Err(error) => restoration
                    .failures
                    .push(format!("a setting could not be put back ({error}); run: {}", target.by_hand(old))),
            }
        }
        if !restoration.restored.is_empty() {
            let _ = File::open(&self.folder).and_then(|folder| folder.sync_all());
        }
        restoration
    }

    /// Writes an entry so that it appears whole and locked, and only if there is none of its name.
    fn publish(&self, entry: &Entry, path: &Path) -> io::Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        self.check_owner()?;
        let mut partial = tempfile::NamedTempFile::new_in(&self.folder)?;
        partial.as_file().lock()?;
        partial.write_all(&serde_json::to_vec(entry)?)?;
        partial.as_file().sync_all()?;
        let file = partial.persist_noclobber(path)?;
        File::open(&self.folder)?.sync_all().map(|()| file)
    }

    fn adopt(&mut self, restoration: &mut Restoration) -> io::Result<()> {
        let listed = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            // Someone else has taken the name, so nothing of ours was ever written there.
            Err(error) if error.kind() == ErrorKind::PermissionDenied && self.check_owner().is_err() => {
                return Ok(());
            }
            listed => listed?,
        };
        for path in listed.flatten().map(|file| file.path()) {
            if path.extension() != Some("json".as_ref()) || self.held.iter().any(|held| held.path == path) {
                continue;
            }
            self.check_owner()?;
            let mut lock = match File::open(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                opened => opened?,
            };
            // A lock on an entry that is out of reach would keep its rightful restorer away.
            let mut bytes = Vec::new();
            lock.read_to_end(&mut bytes)?;
            let entry = serde_json::from_slice::<Entry>(&bytes);
            if let Some(entry) = entry.as_ref().ok().filter(|entry| !entry.target.is_in_reach()) {
                restoration.elsewhere.push(entry.target.by_hand(&entry.old));
                continue;
            }
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) => restoration.in_use += 1,
                // Its owner has just finished with it.
                _ if lock.metadata()?.nlink() == 0 => {}
                _ => match entry {
                    Ok(entry) => self.held.push(Held { entry, path, _lock: lock }),
                    Err(error) => restoration.failures.push(format!(
                        "{} cannot be read ({error}); put back what it names, and remove it",
                        path.display()
                    )),
                },
            }
        }
        Ok(())
    }

    /// Refuses a folder that others can write to, since whoever can write an entry can have us run a program.
    fn check_owner(&self) -> io::Result<()> {
        let folder = fs::metadata(&self.folder)?;
        let is_ours = folder.uid() == rustix::process::geteuid().as_raw() && folder.mode() & 0o022 == 0;
        if is_ours {
            Ok(())
        } else {
            Err(io::Error::other("it is another user's, or others can write to it"))
        }
    }

    fn about(&self, error: &io::Error) -> io::Error {
        io::Error::other(format!(
            "the journal in {}: {error}; choose a folder with {FOLDER_VARIABLE}",
            self.folder.display()
        ))
    }
}
