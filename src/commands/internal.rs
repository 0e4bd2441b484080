//! The commands with which fleetramp starts its own processes. They are not for users.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::{io, process};

use anyhow::{Context, Result};
use fleetramp_model::finding::Status;
use fleetramp_worker::commands::{MPI_AGENT, RANK, TETHER};
use rustix::process::{Signal, set_parent_process_death_signal};

use crate::embedded;
use crate::exit::Ended;

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(hide = true, name = fleetramp_batch::WORKER_COMMAND)]
    Worker,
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
    execute(command)?;
    Ok(Status::Pass)
}

fn execute(command: Command) -> Result<()> {
    match command {
        Command::Worker => embedded::worker::run(),
        Command::Rank { rank } => {
            Ok(fleetramp_kernels::run_rank(io::stdin().as_fd().try_clone_to_owned()?.into(), rank)?)
        }
        Command::Tether { program, arguments } => {
            // It lasts across exec.
            set_parent_process_death_signal(Some(Signal::KILL))?;
            Err(process::Command::new(&program).args(arguments).exec())
                .with_context(|| format!("cannot run {}", program.display()))
        }
        Command::MpiAgent { socket, arguments } => {
            Ok(fleetramp_worker::mpi::call_worker(&socket, &arguments)?)
        }
    }
}
