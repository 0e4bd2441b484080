use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fleetramp_model::finding::Status;
use fleetramp_model::knob::{Knob, is_plain_name};
use fleetramp_model::name::NodeName;
use fleetramp_model::policy::Policy;
use fleetramp_model::tools::Tools;
use fleetramp_worker::{Config, Confinement, Dial, RankUser};

use crate::exit::Ended;
use crate::exit::Failure::WrongInput;
use crate::remote::Remote;
use crate::stop::Stop;
use crate::{credentials, plan, process, values};

const LIMITS: &str = "What plans may do here";
const DEFAULT_RANK_USER: &str = "nobody";

#[derive(clap::Args)]
#[command(after_help = "Example:
  fleetramp worker --coordinator head:7420 --state /var/lib/fleetramp-worker --tls certs/gpu01")]
pub(crate) struct Arguments {
    /// A file of these flags as TOML keys. A flag overrides it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The node's name [default: the certificate's, else the host's]
    #[arg(long)]
    name: Option<NodeName>,
    /// A persistent folder on this node, for unacknowledged results
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Folders to search first for CUDA, cuBLASLt, NCCL and NVML
    #[arg(long, value_name = "DIRS", value_delimiter = ':', value_parser = values::remote_folder)]
    library_path: Vec<PathBuf>,
    #[command(flatten)]
    remote: Remote,

    /// The variables that a plan may set for its ranks, by exact name
    #[arg(long, help_heading = LIMITS, value_name = "NAMES", value_delimiter = ',', value_parser = variable)]
    variables: Vec<Knob>,
    /// The files that a plan may set, by absolute path
    #[arg(long, help_heading = LIMITS, value_name = "PATHS", value_delimiter = ',', value_parser = file)]
    files: Vec<Knob>,
    /// The scripts that a sweep may run by name, as the ranks' user
    #[arg(long, help_heading = LIMITS, value_name = "NAME=PATH", value_delimiter = ',', value_parser = script)]
    scripts: Vec<(String, PathBuf)>,
    /// Let a plan set the DCQCN parameters of the NICs
    #[arg(long, help_heading = LIMITS)]
    dcqcn: bool,
    /// Run MPI. The nodes of a trial can then run code on each other as the ranks' user
    #[arg(long, help_heading = LIMITS)]
    mpi_relay: bool,
    /// The longest that one trial may load the node
    #[arg(long, help_heading = LIMITS, value_name = "TIME", default_value = "2h", value_parser = values::timeout)]
    max_trial: Duration,
    /// Let a plan lock the GPUs' clocks
    #[arg(long, help_heading = LIMITS)]
    clock_lock: bool,
    /// Stop a GPU's load at this temperature [default: the card's own slowdown temperature]
    #[arg(long, help_heading = LIMITS, value_name = "CELSIUS", value_parser = values::temperature)]
    max_temperature: Option<u32>,
    /// Stop the load when this node draws more, such as 9kW
    #[arg(long, help_heading = LIMITS, value_name = "WATTS", value_parser = fleetramp_model::units::parse_watts)]
    max_power: Option<f64>,
    /// Who runs the ranks, when the worker is root [default: nobody]
    #[arg(long, help_heading = LIMITS, value_name = "USER")]
    rank_user: Option<String>,
    #[command(flatten)]
    tools: plan::ToolFlags,
}

fn variable(name: &str) -> Result<Knob> {
    ensure!(
        is_plain_name(name),
        "expected a variable's exact name; a pattern would let a plan load a library"
    );
    Ok(Knob::Variable(name.into()))
}

fn file(path: &str) -> Result<Knob> {
    ensure!(!path.contains('*'), "expected a file's exact path, not a pattern");
    format!("file:{path}").parse().ok().context("expected an absolute path")
}

fn script(text: &str) -> Result<(String, PathBuf)> {
    let parts = text.split_once('=').filter(|(name, path)| is_plain_name(name) && path.starts_with('/'));
    parts.map(|(name, path)| (name.into(), path.into())).context("expected NAME=/ABSOLUTE/PATH")
}

pub(crate) fn run(arguments: Arguments) -> Ended {
    process::on_this_thread(async {
        let config = configure(arguments).map_err(WrongInput)?;
        let mut signals = Stop::listen(None)?;
        tracing::info!("working as {}", config.name);
        // It does not wait for the coordinator, which may be down while the node boots.
        process::announce_ready();
        fleetramp_worker::run(config, async { tracing::info!("stopping: {}", signals.reason().await) })
            .await?;
        Ok(Status::Pass)
    })
}

fn configure(arguments: Arguments) -> Result<Config> {
    let Arguments {
        name,
        state,
        remote,
        variables,
        files,
        scripts,
        dcqcn,
        mpi_relay,
        max_trial,
        rank_user,
        ..
    } = arguments;
    let address = remote.address()?;
    let (security, identity) = remote.transport.security(address)?;
    let name = name.or_else(|| identity.as_ref()?.name.clone()).map_or_else(plan::this_host, Ok)?;
    credentials::remind_daily(identity);

    let is_root = rustix::process::geteuid().is_root();
    ensure!(is_root || rank_user.is_none(), "--rank-user needs a worker that runs as root; drop it");
    let rank_user = is_root
        .then(|| RankUser::find(rank_user.as_deref().unwrap_or(DEFAULT_RANK_USER)))
        .transpose()
        .context("--rank-user")?;
    let tools = Tools { scripts: scripts.into_iter().collect(), ..arguments.tools.resolve()? };
    let by_name = tools.commands.keys().cloned().map(Knob::Program);
    let knobs = variables
        .into_iter()
        .chain(files)
        .chain(by_name)
        .chain(arguments.clock_lock.then_some(Knob::GpuClock));
    let policy = Policy {
        knobs: knobs.collect(),
        max_trial,
        max_temperature_c: arguments.max_temperature,
        scripts: tools.scripts.keys().cloned().collect(),
        dcqcn,
        opensm: tools.opensm_conf.is_some(),
    };
    Ok(Config {
        name,
        dial: Dial { addresses: vec![address.into()], security, patience: None },
        state: state.context("give a folder for the worker's state with --state DIR")?,
        program: std::env::current_exe().context("cannot find our own program")?,
        library_path: arguments.library_path,
        tools,
        confinement: Some(Confinement { policy, mpi_relay, max_power_w: arguments.max_power, rank_user }),
    })
}
