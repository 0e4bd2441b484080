use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use fleetramp_model::plan::{Locate, Only, Plan, Profile};
use fleetramp_model::units::parse_duration;

use crate::exit::Ended;
use crate::hook::Policy;
use crate::plan::{Flags, SearchFlags};

const PASSIVE_WINDOW: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetramp locate --nodes 'gpu[001-256]' --topology /etc/slurm/topology.conf
  fleetramp locate --nodes @hosts --topology <(ibnetdiscover) --routes <(dump_fts)
  fleetramp locate --nodes @hosts --topology <(ibnetdiscover) --out run; sbatch --exclude \"$(cat run/exclude.txt)\" job.sh
  fleetramp locate --nodes @hosts --for 30m
  fleetramp locate --passive --job 4711")]
pub(crate) struct Arguments {
    /// A file of these flags as TOML keys. A flag overrides it
    #[arg(value_name = "PLAN.toml")]
    plan: Option<PathBuf>,
    /// Load nothing: watch the nodes of a running job for a few seconds, and rank the odd ones
    #[arg(long)]
    passive: bool,
    /// Go on looking for this long, for faults that come and go
    #[arg(long = "for", value_name = "TIME", value_parser = parse_duration, conflicts_with = "passive")]
    look_for: Option<Duration>,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    search: SearchFlags,
    #[command(flatten)]
    policy: Policy,
}

pub(crate) fn run(Arguments { passive, look_for, flags, search, policy, .. }: Arguments) -> Ended {
    policy.after(&flags, |plan| {
        let mut plan = search.resolve(plan)?;
        ensure!(
            plan.node_counts.is_empty(),
            "--node-counts is for a ramp or a sweep; locate tests all the nodes"
        );
        ensure!(plan.profile != Profile::Prolog, "the prolog profile has no search; use quick or standard");
        ensure!(
            look_for.is_none() || plan.runs_compute() || plan.runs_collectives(),
            "--for needs gemm or collective in --workloads"
        );
        ensure!(plan.only != Some(Only::Soak), "--only soak is for a ramp; to search for longer, give --for");
        ensure!(
            plan.further_collectives.is_empty(),
            "locate searches with one collective; give --collective one name"
        );
        plan.phases.soak = Duration::ZERO;
        plan.look_for_s = look_for.map(|time| time.as_secs_f64());
        if passive {
            ensure!(plan.settings.is_empty(), "--passive changes nothing; drop --set and --lock-clocks");
            ensure!(
                plan.workloads.as_ref().is_none_or(Vec::is_empty),
                "--passive loads nothing; drop --workloads"
            );
            ensure!(plan.baseline.is_none(), "--passive measures no speed; drop --baseline");
            ensure!(
                plan.limits.floors.is_empty() && plan.script.is_none(),
                "--passive measures no speed; drop --floor and --script"
            );
            plan.phases.steady = flags.duration.unwrap_or(PASSIVE_WINDOW);
        }
        Ok(Plan { locate: Some(if passive { Locate::Passive } else { Locate::Active }), ..plan })
    })
}
