//! One job step for all like nodes. A step for each would load the controller, and count against the job's
//! limit on steps. `srun` passes its standard input on to every task.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::env;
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
use crate::slurm::{Component, Slurm};
use crate::{BatchError, Job, Programs};

/// The script may hold a secret of the set-up file's, so it is not among the arguments.
const SCRIPT_VARIABLE: &str = "FLEETRAMP_TASK";
/// Each task prints one line: its node, and its worker's last words. It outlasts SIGTERM, since Slurm kills what is
/// left of a step when its task ends, and the worker may be putting settings back.
const TASK: &str = r#"trap '' TERM; script=$FLEETRAMP_TASK; unset FLEETRAMP_TASK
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

/// This says what a step's workers may do with their nodes' GPUs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gpus {
    /// Slurm does not hand them out, so they are all the job's.
    NotAllotted,
    OnEachNode(usize),
    /// The site keeps the job's share private, so the step gets what Slurm gives it unasked.
    AsGiven,
}

/// The nodes of one step are in one component of the job, and have the same number of its GPUs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Step {
    group: Option<usize>,
    gpus: Gpus,
}

pub(super) async fn run(launch: Launch, nodes: Vec<NodeName>) {
    match divide(&nodes).await {
        Ok(steps) => {
            let running = steps.into_iter().map(|(step, nodes)| run_step(launch.clone(), nodes, step));
            running.collect::<JoinSet<()>>().join_all().await;
        }
        Err(error) => launch.report_all(nodes, "the job's GPUs are not known", &error.0),
    }
}

/// A step would get only as many GPUs as one of the job's own tasks, so it has to ask for all.
async fn divide(nodes: &[NodeName]) -> Result<BTreeMap<Step, Vec<NodeName>>, BatchError> {
    let slurm = Slurm(Programs::usual());
    let job = Job::of_this_process(&slurm.0)?.ok_or(BatchError("this is not a job".into()))?;
    let components = Component::all_of_this_job().transpose()?.unwrap_or_default();
    let counts = match slurm.gpus_of(&job.id).await {
        Err(error) if slurm.are_nodes_private().await => counts_from_variables(nodes, error)?,
        counts => Some(counts?),
    };
    let count_on = |node: &NodeName| Some(counts.as_ref()?.get(node).copied().unwrap_or(0));
    let without: Vec<_> = nodes.iter().filter(|node| count_on(node).unwrap_or(0) == 0).collect();
    let are_allotted = without.is_empty() || slurm.allots_gpus(&fold(without)).await?;

    let mut steps: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for node in nodes {
        let gpus = match count_on(node) {
            None | Some(0) if !are_allotted => Gpus::NotAllotted,
            Some(count) => Gpus::OnEachNode(count),
            None => Gpus::AsGiven,
        };
        let group =
            components.iter().find(|component| component.nodes.contains(node)).and_then(|own| own.group);
        steps.entry(Step { group, gpus }).or_default().push(node.clone());
    }
    Ok(steps)
}

/// Where the site keeps its nodes private, a step gets all of the job's GPUs unasked, unless the job counts them
/// by its tasks. Only a batch job's own variable then says how many a node has.
fn counts_from_variables(
    nodes: &[NodeName],
    refusal: BatchError,
) -> Result<Option<HashMap<NodeName, usize>>, BatchError> {
    let is_by_task = env::var_os("SLURM_GPUS_PER_TASK").is_some()
        || env::var("SLURM_TRES_PER_TASK").is_ok_and(|resources| resources.contains("gpu"));
    if !is_by_task {
        return Ok(None);
    }
    let count = env::var("SLURM_GPUS_ON_NODE").ok().and_then(|count| count.parse().ok()).ok_or(refusal)?;
    Ok(Some(nodes.iter().map(|node| (node.clone(), count)).collect()))
}

async fn run_step(launch: Launch, nodes: Vec<NodeName>, step: Step) {
    let (mut left, printed) = (nodes.into_iter().collect(), watch::Sender::new(Tail::default()));
    let ending = follow(&launch, &mut left, step, &printed).await.unwrap_or_else(|why| why);
    launch.report_all(left, &ending, &printed.borrow().text());
}

/// Returns why the workers that are `left` are gone.
async fn follow(
    launch: &Launch,
    left: &mut BTreeSet<NodeName>,
    Step { group, gpus }: Step,
    printed: &watch::Sender<Tail>,
) -> Result<String, String> {
    let mut command = launch.command(Programs::usual().find("srun").map_err(|error| error.to_string())?);
    remove_variables(&mut command, &OF_THE_JOBS_TASKS);
    command.args(OPTIONS).args([format!("--nodes={}", left.len()), format!("--ntasks={}", left.len())]);
    command.args(group.map(|group| format!("--het-group={group}")));
    // Slurm sets no variable for a step without GPUs, which would then see other jobs'.
    let hiding = match gpus {
        Gpus::NotAllotted => "",
        Gpus::OnEachNode(0) => "export CUDA_VISIBLE_DEVICES=\n",
        Gpus::OnEachNode(count) => {
            command.arg(format!("--gpus-per-node={count}"));
            ""
        }
        Gpus::AsGiven => "export CUDA_VISIBLE_DEVICES=\"${CUDA_VISIBLE_DEVICES-}\"\n",
    };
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
