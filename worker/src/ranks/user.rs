//! The unprivileged user that a worker running as root gives its ranks to.

use std::io;
use std::path::Path;

use nix::unistd::User;

#[derive(Debug, Clone, Copy)]
pub struct RankUser {
    pub(crate) uid: u32,
    pub(crate) gid: u32,
}

impl RankUser {
    pub fn find(name: &str) -> io::Result<Self> {
        match User::from_name(name)? {
            Some(user) if user.uid.is_root() => {
                Err(io::Error::other(format!("{name} is root; name an unprivileged user")))
            }
            Some(user) => Ok(Self { uid: user.uid.as_raw(), gid: user.gid.as_raw() }),
            None => {
                Err(io::Error::other(format!("this node has no user {name}; create one, or name another")))
            }
        }
    }

    pub(crate) fn take_over(self, path: &Path) -> io::Result<()> {
        std::os::unix::fs::lchown(path, Some(self.uid), Some(self.gid))
    }
}
