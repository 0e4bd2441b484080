//! One attempt's share of a launched MPI job on this node: its folder, its sockets and its commands.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, io};

use fleetramp_model::protocol::Assignment;
use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};
use tokio::process::Command;

use super::installation::{Installation, Launcher};
use super::{mpirun, srun};
use crate::commands;
use crate::node::Node;

/// Each node's folder has a link of this name to that node's own `fleetramp`.
pub(super) const RANK_PROGRAM: &str = "fleetramp-rank";
pub(super) const RANKS_SOCKET: &str = "ranks";
pub(super) const AGENTS_SOCKET: &str = "agents";

pub(crate) enum Caller {
    Rank(UnixStream),
    Agent(UnixStream),
}

pub(crate) struct Job {
    pub(super) installation: Installation,
    node: Arc<Node>,
    /// The daemons talk over this interface, where the trial has one.
    pub(super) interface: Option<String>,
    folder: TempDir,
    handed_over: AtomicBool,
    ranks: UnixListener,
    agents: UnixListener,
}

impl Job {
    pub(crate) fn new(
        installation: Installation,
        node: Arc<Node>,
        assignment: &Assignment,
        interface: Option<String>,
    ) -> io::Result<Self> {
        // Not TMPDIR: a socket's path must be short, and shared memory must not be on a disk.
        let (mut builder, known_name) = (tempfile::Builder::new(), srun::folder_name(assignment));
        builder.permissions(fs::Permissions::from_mode(0o700));
        let folder = match installation.launcher {
            Launcher::Srun { .. } => builder.prefix(&known_name).rand_bytes(0).tempdir_in(srun::FOLDERS)?,
            Launcher::Mpirun(_) | Launcher::Worker => {
                builder.prefix("fleetramp-").tempdir_in("/dev/shm").or_else(|_| builder.tempdir_in("/tmp"))?
            }
        };
        // Launchers split a command at spaces and colons, which our own path may have.
        symlink(&node.site.program, folder.path().join(RANK_PROGRAM))?;
        let ranks = UnixListener::bind(folder.path().join(RANKS_SOCKET))?;
        let agents = UnixListener::bind(folder.path().join(AGENTS_SOCKET))?;
        Ok(Self { installation, node, interface, folder, handed_over: AtomicBool::new(false), ranks, agents })
    }

    /// The worker removes this folder however the ranks end.
    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) async fn accept(&self) -> Caller {
        loop {
            let accepted = tokio::select! {
                rank = self.ranks.accept() => rank.map(|(socket, _)| Caller::Rank(socket)),
                agent = self.agents.accept() => agent.map(|(socket, _)| Caller::Agent(socket)),
            };
            match accepted {
                Ok(caller) => return caller,
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }

    /// Returns the name and the command of what starts the ranks on all nodes, if this node is to run it.
    pub(crate) fn launcher(&self, assignment: &Assignment) -> io::Result<Option<(&'static str, Command)>> {
        Ok(match &self.installation.launcher {
            _ if assignment.layout.is_empty() => None,
            Launcher::Worker => None,
            Launcher::Mpirun(program) => {
                Some(("mpirun", mpirun::command(self, program, &assignment.layout)?))
            }
            Launcher::Srun { program, options } => {
                Some(("srun", srun::command(self, program, options, assignment)?))
            }
        })
    }

    /// Returns the command of this node's daemon, out of the words that `mpirun` gave its launch agent.
    pub(crate) fn daemon(&self, words: &[String]) -> io::Result<Command> {
        match &self.installation.launcher {
            Launcher::Mpirun(program) => mpirun::daemon(self, program, words),
            Launcher::Srun { .. } | Launcher::Worker => {
                Err(io::Error::other("the trial's first node has Open MPI, and this node has another MPI"))
            }
        }
    }

    /// The folder goes to the ranks' user last, when the worker has nothing more to write in it.
    pub(super) fn command_for(&self, program: &Path) -> io::Result<Command> {
        if let Some(user) = self.node.site.rank_user()
            && !self.handed_over.swap(true, Relaxed)
        {
            for entry in fs::read_dir(self.folder.path())? {
                user.take_over(&entry?.path())?;
            }
            user.take_over(self.folder.path())?;
        }
        let mut command = self.node.own_command(commands::EXEC_CHILD);
        command.arg(program).stdin(Stdio::null());
        Ok(command)
    }
}
