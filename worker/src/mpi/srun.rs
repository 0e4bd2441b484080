//! `srun` makes a job step for each attempt, inside the job whose first step has the workers.
//!
//! All nodes name the attempt's folder alike, so a rank can work out where its own node's worker listens.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{env, fs, io};

use fleetramp_model::pipe::SOCKET_VARIABLE;
use fleetramp_model::protocol::Assignment;
use fleetramp_process::remove_variables;
use tokio::process::Command;

use super::job::{Job, RANK_PROGRAM, RANKS_SOCKET};
use crate::commands;

pub(super) const FOLDERS: &str = "/dev/shm";
/// These describe the workers' step, and srun would apply them to the ranks' step too.
const OF_THE_WORKERS_STEP: [&str; 4] = ["SLURM_", "SRUN_", "PMIX_", "PMI_"];
/// Of those, these say which cluster and job it is.
const KEPT: [&str; 5] =
    ["SLURM_JOB_ID", "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTER_NAME", "SLURM_NETWORK"];
/// The ranks share the workers' cores, pin themselves, and use no GPU. They are placed as the host file says.
const OPTIONS: [&str; 9] = [
    "--job-name=fleetramp-mpi",
    "--overlap",
    "--whole",
    "--overcommit",
    "--cpu-bind=none",
    "--gres=none",
    "--export=ALL",
    "--input=none",
    "--distribution=arbitrary",
];

/// Returns the start of the folder's name, which is the same on every node.
fn shared_name(assignment: &Assignment) -> String {
    let mut hasher = DefaultHasher::new();
    (&assignment.attempt, env::var_os("SLURM_JOB_ID")).hash(&mut hasher);
    format!("fleetramp-{:016x}", hasher.finish())
}

/// Several of Slurm's nodes may be on one machine, so the name ends with the node's.
pub(super) fn folder_name(assignment: &Assignment) -> String {
    format!("{}-{}", shared_name(assignment), env::var("SLURMD_NODENAME").unwrap_or_default())
}

pub(super) fn command(
    job: &Job,
    srun: &Path,
    options: &[String],
    assignment: &Assignment,
) -> io::Result<Command> {
    let nodes = assignment.node_names.iter().zip(&assignment.layout);
    let line_for_each_rank: String =
        nodes.map(|(node, &ranks)| format!("{node}\n").repeat(ranks as usize)).collect();
    let hosts = job.folder().join("hosts");
    fs::write(&hosts, line_for_each_rank)?;

    let mut command = job.command_for(srun)?;
    remove_variables(&mut command, &OF_THE_WORKERS_STEP);
    command
        .envs(KEPT.into_iter().filter_map(|name| Some((name, env::var_os(name)?))))
        .env("SLURM_HOSTFILE", hosts);
    command.args(OPTIONS).arg(format!("--ntasks={}", assignment.rank_count)).args(options);
    command.args(["/bin/sh", "-c", &task(), &format!("{FOLDERS}/{}", shared_name(assignment))]);
    Ok(command)
}

/// Returns the script of one rank. It waits up to a minute for its worker, and trusts only a folder of its own
/// user's, since others can guess the name.
fn task() -> String {
    format!(
        r#"folder=$0-$SLURMD_NODENAME tries=0
until [ ! -L "$folder" ] && [ -O "$folder" ] && [ -S "$folder/{RANKS_SOCKET}" ]; do
    [ $((tries += 1)) -le 600 ] || {{ echo "the worker on $SLURMD_NODENAME did not make $folder" >&2; exit 1; }}
    sleep 0.1
done
{SOCKET_VARIABLE}=$folder/{RANKS_SOCKET} exec "$folder/{RANK_PROGRAM}" {}"#,
        commands::MPI_RANK
    )
}
