use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use fleetramp_model::result::RunResult;

use crate::exit::Ended;
use crate::hook::{self, Policy};
use crate::plan::{Flags, RampFlags};
use crate::{start, watchdog};

const GATE_DEADLINE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetramp ramp
  fleetramp ramp --nodes 'gpu[01-16]' --profile standard --min-score 90
  fleetramp ramp weekly.toml --nodes @hosts --dry-run")]
pub(crate) struct Arguments {
    /// A file of these flags as TOML keys. A flag overrides it
    #[arg(value_name = "PLAN.toml")]
    plan: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    own: RampFlags,
    /// Gate the job that slurmctld is about to start, and speak its exit codes
    #[arg(long, help_heading = hook::HEADING, value_parser = ["slurmctld-prolog"])]
    hook: Option<String>,
    #[command(flatten)]
    pub policy: Policy,
}

pub(crate) fn run(Arguments { flags, own, policy, .. }: Arguments) -> Ended {
    policy.after(&flags, |plan| own.resolve(plan))
}

pub(crate) fn gate(Arguments { flags, own, .. }: &mut Arguments) -> anyhow::Result<RunResult> {
    ensure!(!flags.detach && !flags.dry_run, "a hook cannot use --detach or --dry-run");
    let deadline = *flags.deadline.get_or_insert(GATE_DEADLINE);
    // A coordinator that has gone would be waited for.
    watchdog::set(deadline + deadline.min(GATE_DEADLINE) / 4, 0);
    // A folder for every job would fill the controller's disk.
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let id = flags.ramp_run_id.insert(start::run_id(flags.ramp_run_id.clone())?);
    flags.out = Some(flags.out.as_deref().unwrap_or(scratch.path()).join(id.as_str()));
    start::for_result(flags, true, |plan| own.resolve(plan))
        .map_err(|failure| anyhow!("{failure}"))?
        .context("there is no result")
}
