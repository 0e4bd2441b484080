//! The commands with which fleetramp starts its own processes. They are not for users.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use fleetramp_model::finding::Status;
use fleetramp_model::name::NodeName;
use fleetramp_process::print_json_line;
use fleetramp_worker::commands::{
    EXEC_CHILD, GPU_CLOCK, GPU_GLANCE, GPU_PROBE, GPU_SAMPLER, MPI_AGENT, MPI_PROBE, MPI_RANK, POWER_SAMPLER,
    RANK,
};
use rustix::process::{Signal, set_parent_process_death_signal};

use crate::exit::Ended;
use crate::{check, embedded};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    #[command(hide = true, name = fleetramp_batch::WORKER_COMMAND)]
    EmbeddedWorker { name: NodeName },
    #[command(hide = true, name = check::CHILD_COMMAND)]
    CheckNode,
    #[command(hide = true, name = RANK)]
    Rank { rank: u32 },
    #[command(hide = true, name = EXEC_CHILD)]
    ExecChild {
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
    #[command(hide = true, name = MPI_RANK)]
    MpiRank,
    #[command(hide = true, name = MPI_PROBE)]
    MpiProbe { library: PathBuf },
    #[command(hide = true, name = GPU_PROBE)]
    GpuProbe { folders: Vec<PathBuf> },
    #[command(hide = true, name = GPU_GLANCE)]
    GpuGlance { folders: Vec<PathBuf> },
    #[command(hide = true, name = GPU_SAMPLER)]
    GpuSampler { nvml: PathBuf, gpus: Vec<String> },
    #[command(hide = true, name = POWER_SAMPLER)]
    PowerSampler { request: String },
    #[command(hide = true, name = GPU_CLOCK)]
    GpuClock { nvml: PathBuf, gpu: String, value: String },
}

pub(crate) fn run(command: Command) -> Ended {
    let ended = match command {
        Command::EmbeddedWorker { name } => return embedded::worker::run(name),
        Command::CheckNode => {
            die_with_the_worker().map_err(anyhow::Error::from)?;
            return check::child::run();
        }
        Command::GpuGlance { folders } => {
            die_with_the_worker().and_then(|()| fleetramp_worker::node_check::run_glance(&folders))
        }
        Command::Rank { rank } => io::stdin()
            .as_fd()
            .try_clone_to_owned()
            .and_then(|socket| fleetramp_kernels::run_rank(socket.into(), rank)),
        Command::ExecChild { program, arguments } => exec_child(&program, arguments),
        Command::MpiAgent { socket, arguments } => fleetramp_worker::mpi::call_worker(&socket, &arguments),
        Command::MpiRank => fleetramp_kernels::mpi::run_launched_rank(),
        Command::MpiProbe { library } => die_with_the_worker().and_then(|()| {
            let name = fleetramp_kernels::mpi::name_of_library(&library).map_err(io::Error::other)?;
            writeln!(io::stdout(), "{name}")
        }),
        Command::GpuProbe { folders } => {
            die_with_the_worker().and_then(|()| print_json_line(&fleetramp_gpu::probe::run(&folders)))
        }
        Command::GpuSampler { nvml, gpus } => {
            die_with_the_worker().and_then(|()| fleetramp_worker::run_sampler(&nvml, &gpus))
        }
        Command::PowerSampler { request } => {
            die_with_the_worker().and_then(|()| fleetramp_worker::run_power_sampler(&request))
        }
        Command::GpuClock { nvml, gpu, value } => {
            die_with_the_worker().and_then(|()| fleetramp_worker::run_clock_call(&nvml, &gpu, &value))
        }
    };
    Ok(ended.map(|()| Status::Pass).map_err(anyhow::Error::from)?)
}

fn die_with_the_worker() -> io::Result<()> {
    Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
}

/// Becomes `program`, which then dies with the worker.
fn exec_child(program: &Path, arguments: Vec<OsString>) -> io::Result<()> {
    // The death signal lasts across exec.
    die_with_the_worker()?;
    let error = fleetramp_process::command(program).into_std().args(arguments).exec();
    Err(io::Error::other(format!("cannot run {}: {error}", program.display())))
}
