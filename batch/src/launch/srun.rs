//! One job step for all like nodes. A step for each would load the controller, and count against the job's
//! limit on steps. `srun` passes its standard input on to every task.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Stdio;

use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::text::Tail;
use fleetramp_process::remove_variables;
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::launcher::{EXIT_WAIT, LAST_OUTPUT, Launch, collect, end};
use crate::slurm::Slurm;
use crate::{BatchError, Job, Programs};

/// The script may hold a secret of the set-up file's, so it is not among the arguments.
const SCRIPT_VARIABLE: &str = "FLEETRAMP_TASK";
/// Each task prints one line: its node, and its worker's last words.
const TASK: &str = r#"script=$FLEETRAMP_TASK; unset FLEETRAMP_TASK
said=$({ (eval "$script"); echo "(exit status $?)" >&2; } 2>&1 >/dev/null | tail -c 600 | tr '\n' ' ')
printf '%s %s\n' "$SLURMD_NODENAME" "$said""#;
/// Each worker gets all of the job's cores and GPUs on its node, and outlives the others.
const OPTIONS: [&str; 11] = [
    "--job-name=fleetramp",
    "--ntasks-per-node=1",
    "--overlap",
    "--whole",
    "--cpu-bind=none",
    "--mpi=none",
    "--export=ALL",
    "--input=all",
    "--kill-on-bad-exit=0",
    "--no-kill",
    "--wait=0",
];
/// These variables say how the job's own tasks are laid out and where they print. srun would apply them to
/// ours too.
const OF_THE_JOBS_TASKS: [&str; 14] = [
    "SRUN_",
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_CPUS_PER_",
    "SLURM_TRES_",
    "SLURM_GPUS",
    "SLURM_GPU_BIND",
    "SLURM_CPU_BIND",
    "SLURM_DIST",
    "SLURM_EXACT",
    "SLURM_EXCLUSIVE",
    "SLURM_LABELIO",
    "SLURM_STD",
    "SLURM_HINT",
];

/// A step would get only as many GPUs as one of the job's own tasks, so it asks for all. Nodes on which the
/// job has different numbers get a step each.
pub(super) async fn run(launch: Launch, nodes: Vec<NodeName>) {
    let slurm = Slurm(Programs::usual());
    let asked = async {
        let job = Job::of_this_process(&slurm.0)?.ok_or(BatchError("this is not a job".into()))?;
        let counts = slurm.gpus_of(&job.id).await?;
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for node in &nodes {
            groups.entry(counts.get(node).copied().unwrap_or(0)).or_default().push(node.clone());
        }
        let are_allotted = match groups.get(&0) {
            Some(without) => slurm.allots_gpus(&fold(without)).await?,
            None => true,
        };
        Ok::<_, BatchError>((groups, are_allotted))
    };
    match asked.await {
        Ok((groups, are_allotted)) => {
            let steps = groups.into_iter().map(|(gpus, nodes)| {
                step(launch.clone(), nodes, Some(gpus).filter(|&gpus| gpus > 0 || are_allotted))
            });
            steps.collect::<JoinSet<()>>().join_all().await;
        }
        Err(error) => launch.report_all(nodes, "the job's GPUs are not known", &error.0),
    }
}

/// `gpus` is `None` where Slurm does not hand them out.
async fn step(launch: Launch, nodes: Vec<NodeName>, gpus: Option<usize>) {
    let (mut left, printed) = (nodes.into_iter().collect(), watch::Sender::new(Tail::default()));
    let ending = follow(&launch, &mut left, gpus, &printed).await.unwrap_or_else(|why| why);
    launch.report_all(left, &ending, &printed.borrow().text());
}

/// Returns why the workers that are `left` are gone.
async fn follow(
    launch: &Launch,
    left: &mut BTreeSet<NodeName>,
    gpus: Option<usize>,
    printed: &watch::Sender<Tail>,
) -> Result<String, String> {
    let mut command = launch.command(Programs::usual().find("srun").map_err(|error| error.to_string())?);
    remove_variables(&mut command, &OF_THE_JOBS_TASKS);
    command.args(OPTIONS).args([format!("--nodes={}", left.len()), format!("--ntasks={}", left.len())]);
    if let Some(gpus @ 1..) = gpus {
        command.arg(format!("--gpus-per-node={gpus}"));
    }
    let hiding = if gpus == Some(0) { "export CUDA_VISIBLE_DEVICES=\n" } else { "" };
    command.arg(format!("--nodelist={}", fold(left.iter()))).args(["/bin/sh", "-c", TASK]);
    command.env(SCRIPT_VARIABLE, hiding.to_owned() + &launch.recipe.script("\"$SLURMD_NODENAME\""));
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.map_err(|error| format!("srun could not be started: {error}"))?;
    let (Some(mut stdin), Some(stdout), Some(stderr)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err("srun has no pipes".into());
    };
    let (mut output, mut lines) = (JoinSet::new(), BufReader::new(stdout).split(b'\n'));
    output.spawn(collect(stderr, printed.clone()));
    let life = async {
        let _ = stdin.write_all(launch.credentials.as_bytes()).await;
        while let Ok(Some(line)) = lines.next_segment().await {
            let line = String::from_utf8_lossy(&line);
            let (node, words) = line.split_once(' ').unwrap_or_default();
            if let Some(node) = node.parse().ok().and_then(|node: NodeName| left.take(&node)) {
                launch.report(node, "its worker ended", words);
            }
        }
    };
    tokio::select! {
        () = life => {}
        () = launch.stopped() => {}
    }
    drop(stdin);
    output.spawn(async move { while let Ok(Some(_)) = lines.next_segment().await {} });
    // On SIGTERM it ends the step, which SIGKILL would leave running.
    end(&mut child, EXIT_WAIT, Signal::TERM).await;
    let _ = timeout(LAST_OUTPUT, output.join_all()).await;
    Ok("srun ended".into())
}
