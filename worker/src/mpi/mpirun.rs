//! This module makes the commands of Open MPI's `mpirun` and of its daemons.

use std::path::Path;
use std::{env, fs, io};

use fleetramp_model::pipe::SOCKET_VARIABLE;
use fleetramp_process::{find_program, path_folders, remove_variables};
use tokio::process::Command;

use super::job::{AGENTS_SOCKET, Job, RANK_PROGRAM, RANKS_SOCKET};
use super::{agent, words};
use crate::commands;

/// With these set, mpirun would use the batch job's nodes and launcher instead of the trial's.
const BATCH_VARIABLES: [&str; 5] = ["SLURM_", "PBS_", "LSB_", "PMIX_", "PMI_"];

/// `layout` has the number of ranks on each node, this one first.
pub(super) fn command(job: &Job, mpirun: &Path, layout: &[u32]) -> io::Result<Command> {
    let folder = job.folder();
    let hosts =
        layout.iter().enumerate().map(|(node, ranks)| format!("{} slots={ranks}\n", agent::host_name(node)));
    fs::write(folder.join("hosts"), hosts.collect::<String>())?;
    let agent = format!("{0}/{RANK_PROGRAM} {1} {0}/{AGENTS_SOCKET}", folder.display(), commands::MPI_AGENT);

    let mut command = command_for(job, mpirun)?;
    let settings: &[(&str, &str)] = if job.installation.uses_prrte() {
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
        command.args([setting_option(job), name, value]);
    }
    choose_interface(job, &mut command);
    command.args(["--allow-run-as-root", "--bind-to", "none", "--map-by", "slot", "--wdir", "/"]);
    command
        .arg("--hostfile")
        .arg(folder.join("hosts"))
        .args(["-np", &layout.iter().sum::<u32>().to_string()]);
    // Through env, each node finds its own copy on the PATH that its worker gave its daemon.
    command.args(["/usr/bin/env", RANK_PROGRAM, commands::MPI_RANK]);
    Ok(command)
}

pub(super) fn daemon(job: &Job, mpirun: &Path, words: &[String]) -> io::Result<Command> {
    let (name, arguments) = words::parse(words).map_err(io::Error::other)?;
    let daemon = find_program(name, mpirun.parent().map(Path::to_path_buf).into_iter().chain(path_folders()));
    let mut command =
        command_for(job, &daemon.ok_or_else(|| io::Error::other(format!("{name} is not on the PATH")))?)?;
    command.args(arguments);
    choose_interface(job, &mut command);
    Ok(command)
}

fn setting_option(job: &Job) -> &'static str {
    if job.installation.uses_prrte() { "--prtemca" } else { "--mca" }
}

/// Left to themselves, the daemons try every address, those of container bridges too.
fn choose_interface(job: &Job, command: &mut Command) {
    let name = if job.installation.uses_prrte() { "prte_if_include" } else { "oob_tcp_if_include" };
    if let Some(interface) = &job.interface {
        command.args([setting_option(job), name, interface]);
    }
}

fn command_for(job: &Job, program: &Path) -> io::Result<Command> {
    let (mut command, folder) = (job.command_for(program)?, job.folder());
    remove_variables(&mut command, &BATCH_VARIABLES);
    let path =
        env::join_paths([folder.to_owned()].into_iter().chain(path_folders())).map_err(io::Error::other)?;
    command.env("PATH", path).env("TMPDIR", folder).env(SOCKET_VARIABLE, folder.join(RANKS_SOCKET));
    Ok(command)
}
