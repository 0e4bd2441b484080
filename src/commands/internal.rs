//! The commands with which fleetramp starts its own processes. They are not for users.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::{io, process};

use fleetramp_model::finding::Status;
use fleetramp_worker::commands::{MPI_AGENT, RANK, TETHER};
use rustix::process::{Signal, set_parent_process_death_signal};

use crate::embedded;
use crate::exit::Ended;

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(hide = true, name = fleetramp_batch::WORKER_COMMAND)]
    EmbeddedWorker,
    #[command(hide = true, name = RANK)]
    Rank { rank: u32 },
    #[command(hide = true, name = TETHER)]
    Tether {
        program: PathBuf,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    #[command(hide = true, name = MPI_AGENT)]
    MpiAgent {
        socket: PathBuf,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
}

pub fn run(command: Command) -> Ended {
    let ended = match command {
        Command::EmbeddedWorker => return embedded::worker::run(),
        Command::Rank { rank } => io::stdin()
            .as_fd()
            .try_clone_to_owned()
            .and_then(|socket| fleetramp_kernels::run_rank(socket.into(), rank)),
        Command::Tether { program, arguments } => tether(&program, arguments),
        Command::MpiAgent { socket, arguments } => fleetramp_worker::mpi::call_worker(&socket, &arguments),
    };
    Ok(ended.map(|()| Status::Pass).map_err(anyhow::Error::from)?)
}

fn tether(program: &Path, arguments: Vec<OsString>) -> io::Result<()> {
    // It lasts across exec.
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let error = process::Command::new(program).args(arguments).exec();
    Err(io::Error::other(format!("cannot run {}: {error}", program.display())))
}
