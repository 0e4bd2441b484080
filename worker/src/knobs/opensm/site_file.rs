//! The site's `opensm.conf`, replaced atomically and put back as the very file that it was.
//!
//! A hard link keeps the original, with its owner, mode and label. That link is also the lock, which
//! holds between users and across a crash.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use fleetramp_formats::opensm::conf::{followed_by, with_options_of, without_ours};

pub(super) struct SiteFile<'a>(pub &'a Path);

impl SiteFile<'_> {
    fn saved(&self) -> PathBuf {
        self.0.with_added_extension("fleetramp-saved")
    }

    pub(super) fn policy(&self) -> PathBuf {
        self.0.with_added_extension("fleetramp-policy")
    }

    /// Returns the site's own bytes, with whatever an administrator has changed meanwhile.
    pub(super) fn read(&self) -> io::Result<Vec<u8>> {
        fs::read(self.0).map(|bytes| without_ours(&bytes)).map_err(|error| self.about(&error))
    }

    pub(super) fn lock(&self) -> io::Result<()> {
        fs::hard_link(self.0, self.saved()).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => io::Error::other(format!(
                "{} exists, so another sweep has OpenSM, or was killed with it; in that case run `fleetramp restore` as its user",
                self.saved().display()
            )),
            _ => self.about(&error),
        })
    }

    /// Takes our lines out of a file that an edit has robbed of the comments around them.
    pub(super) fn mend(&self) -> io::Result<()> {
        let (now, saved) = (fs::read(self.0)?, fs::read(self.saved()).ok());
        if let Some(saved) = saved
            && without_ours(&now) == now
            && let Some(mended) = with_options_of(&now, &saved)
        {
            self.replace(&mended)?;
        }
        Ok(())
    }

    pub(super) fn is_locked(&self) -> bool {
        self.saved().exists()
    }

    pub(super) fn end_with(&self, lines: &str) -> io::Result<()> {
        self.replace(&followed_by(&self.read()?, lines))
    }

    pub(super) fn put_back(&self) -> io::Result<()> {
        let site = self.read()?;
        match fs::read(self.saved()) {
            Ok(saved) if saved == site => fs::rename(self.saved(), self.0)?,
            _ if fs::read(self.0)? != site => self.replace(&site)?,
            _ => {}
        }
        // Renaming one link of a file onto another leaves both.
        for path in [self.saved(), self.policy()] {
            if path.exists() {
                fs::remove_file(path)?;
            }
        }
        File::open(self.folder())?.sync_all()
    }

    fn folder(&self) -> &Path {
        self.0.parent().unwrap_or(Path::new("/"))
    }

    fn replace(&self, bytes: &[u8]) -> io::Result<()> {
        let replace = || {
            let (old, mut new) = (
                fs::metadata(self.0)?,
                tempfile::Builder::new().prefix(".fleetramp-").tempfile_in(self.folder())?,
            );
            fchown(new.as_file(), Some(old.uid()), Some(old.gid()))?;
            new.as_file().set_permissions(old.permissions())?;
            new.write_all(bytes)?;
            new.as_file().sync_all()?;
            Ok(new.persist(self.0).map(drop)?)
        };
        replace().map_err(|error| self.about(&error))
    }

    fn about(&self, error: &io::Error) -> io::Error {
        io::Error::other(format!("{}: {error}", self.0.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_very_file_comes_back_unless_an_administrator_has_edited_it_meanwhile() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("opensm.conf");
        fs::write(&path, "qos TRUE").unwrap();
        let (file, inode) = (SiteFile(&path), fs::metadata(&path).unwrap().ino());
        let change = || file.lock().and_then(|()| file.end_with("cc_key 1\n"));

        change().unwrap();
        assert!(change().unwrap_err().to_string().contains("another sweep"));
        file.put_back().unwrap();
        assert_eq!(
            (fs::metadata(&path).unwrap().ino(), fs::read_to_string(&path).unwrap()),
            (inode, "qos TRUE".into())
        );

        change().unwrap();
        fs::write(&path, fs::read_to_string(&path).unwrap().replace("TRUE", "FALSE")).unwrap();
        file.put_back().unwrap();
        assert_eq!(
            (fs::read_to_string(&path).unwrap(), fs::read_dir(&folder).unwrap().count()),
            ("qos FALSE".into(), 1)
        );
    }
}
