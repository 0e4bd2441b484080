//! One attempt's MPI job on this node: its folder, its sockets and its commands.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{env, fs, io};

use fleetramp_model::pipe::SOCKET_VARIABLE;
use fleetramp_process::{path_folders, remove_variables};
use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};
use tokio::process::Command;

use super::installation::{Installation, RANK_PROGRAM, find_beside};
use super::{agent, words};
use crate::commands;
use crate::node::Node;

/// With these set, mpirun would use the batch job's nodes and launcher instead of the trial's.
const BATCH_VARIABLES: [&str; 5] = ["SLURM_", "PBS_", "LSB_", "PMIX_", "PMI_"];

pub(crate) enum Caller {
    Rank(UnixStream),
    Agent(UnixStream),
}

pub(crate) struct Job {
    installation: Installation,
    node: Arc<Node>,
    /// The daemons talk over this interface, where the trial has one.
    interface: Option<String>,
    folder: TempDir,
    handed_over: AtomicBool,
    ranks: UnixListener,
    agents: UnixListener,
}

impl Job {
    pub(crate) fn new(
        installation: Installation,
        node: Arc<Node>,
        interface: Option<String>,
    ) -> io::Result<Self> {
        // Not TMPDIR: a socket's path must be short, and shared memory must not be on a disk.
        let mut builder = tempfile::Builder::new();
        builder.prefix("fleetramp-").permissions(fs::Permissions::from_mode(0o700));
        let folder = builder.tempdir_in("/dev/shm").or_else(|_| builder.tempdir_in("/tmp"))?;
        let ranks = UnixListener::bind(folder.path().join("ranks"))?;
        let agents = UnixListener::bind(folder.path().join("agents"))?;
        Ok(Self { installation, node, interface, folder, handed_over: AtomicBool::new(false), ranks, agents })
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

    /// `layout` has the number of ranks on each node, this one first.
    pub(crate) fn mpirun(&self, layout: &[u32]) -> io::Result<Command> {
        let folder = self.folder.path();
        let hosts = layout
            .iter()
            .enumerate()
            .map(|(node, ranks)| format!("{} slots={ranks}\n", agent::host_name(node)));
        fs::write(folder.join("hosts"), hosts.collect::<String>())?;
        // mpirun splits the agent's command at spaces and colons, which our own path may have.
        symlink(&self.node.site.program, folder.join("fleetramp"))?;

        let agent = format!("{0}/fleetramp {1} {0}/agents", folder.display(), commands::MPI_AGENT);

        let mut command = self.command_for(&self.installation.mpirun)?;
        let settings: &[(&str, &str)] = if self.installation.uses_prrte() {
            &[
                ("plm", "ssh"),
                ("plm_ssh_agent", &agent),
                ("plm_ssh_no_tree_spawn", "1"),
                ("prte_do_not_resolve", "1"),
            ]
        } else {
            &[
                ("plm", "rsh"),
                ("plm_rsh_agent", &agent),
                ("plm_rsh_no_tree_spawn", "1"),
                ("if_base_do_not_resolve", "1"),
            ]
        };
        for (name, value) in settings {
            command.args([self.setting_option(), name, value]);
        }
        self.choose_interface(&mut command);
        command.args(["--allow-run-as-root", "--bind-to", "none", "--map-by", "slot", "--wdir", "/"]);
        command
            .arg("--hostfile")
            .arg(folder.join("hosts"))
            .args(["-np", &layout.iter().sum::<u32>().to_string()]);
        // Through env, each node finds its own copy on the PATH that its worker gave its daemon.
        command.args(["/usr/bin/env", RANK_PROGRAM]);
        Ok(command)
    }

    pub(crate) fn daemon(&self, words: &[String]) -> io::Result<Command> {
        let (name, arguments) = words::parse(words).map_err(io::Error::other)?;
        let daemon = find_beside(&self.installation.mpirun, name);
        let mut command =
            self.command_for(&daemon.ok_or_else(|| io::Error::other(format!("{name} is not on the PATH")))?)?;
        command.args(arguments);
        self.choose_interface(&mut command);
        Ok(command)
    }

    fn setting_option(&self) -> &'static str {
        if self.installation.uses_prrte() { "--prtemca" } else { "--mca" }
    }

    /// Left to themselves, the daemons try every address, those of container bridges too.
    fn choose_interface(&self, command: &mut Command) {
        let name = if self.installation.uses_prrte() { "prte_if_include" } else { "oob_tcp_if_include" };
        if let Some(interface) = &self.interface {
            command.args([self.setting_option(), name, interface]);
        }
    }

    /// The folder goes to the ranks' user last, when the worker has nothing more to write in it.
    fn command_for(&self, program: &Path) -> io::Result<Command> {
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
        remove_variables(&mut command, &BATCH_VARIABLES);
        let own_folder = self.installation.rank_program.parent().map(Path::to_path_buf);
        command.env(
            "PATH",
            env::join_paths(own_folder.into_iter().chain(path_folders())).map_err(io::Error::other)?,
        );
        command.env("TMPDIR", self.folder.path()).env(SOCKET_VARIABLE, self.folder.path().join("ranks"));
        Ok(command)
    }
}
