use std::path::PathBuf;

use anyhow::Context;
use fleetramp_coordinator::run::Run;
use fleetramp_coordinator::store::StoredRun;
use fleetramp_formats::topology;
use fleetramp_model::hostlist::fold;
use fleetramp_model::roster::{Roster, Skipped};
use fleetramp_model::text::shortened;

use super::dry_run;
use crate::embedded::stop::Stop;
use crate::embedded::{self, Listening, Session};
use crate::exit::Ended;
use crate::exit::Failure::WrongInput;
use crate::folder::Folder;
use crate::plan::{self, Flags};
use crate::{input, output};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetramp ramp
  fleetramp ramp --nodes 'gpu[01-16]' --profile standard --min-score 90
  fleetramp ramp weekly.toml --nodes @hosts --dry-run")]
pub struct Arguments {
    /// A file of these flags as TOML keys. A flag overrides it
    #[arg(value_name = "PLAN.toml")]
    plan: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(Arguments { flags, .. }: Arguments) -> Ended {
    let plan = plan::resolve(&flags).map_err(WrongInput)?;
    let recipe = embedded::recipe(&plan.launch).map_err(WrongInput)?;
    let topology = flags.topology.as_ref().map(|path| input::read_list(path, topology::read)).transpose();
    let mut roster = Roster {
        topology: topology.context("--topology").map_err(WrongInput)?.unwrap_or_default(),
        ..Roster::default()
    };
    let id = flags
        .ramp_run_id
        .map_or_else(|| uuid::Uuid::now_v7().to_string().parse(), Ok)
        .context("the run's id")?;

    embedded::runtime()?.block_on(async {
        if flags.dry_run {
            return dry_run::show(plan, roster, flags.json).await;
        }
        let mut stop = Stop::listen(flags.deadline)?;
        let run_at_utc = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let listening = Listening::start(recipe, plan.nodes.clone()).map_err(WrongInput)?;
        let folder = Folder::create(flags.out.as_deref(), &id).map_err(WrongInput)?;
        let store = embedded::open_store(&folder.0).map_err(WrongInput)?;

        output::note(&format!("Starting {id} on {}", shortened(&fold(&plan.nodes), 200)));
        let (cluster, arrivals) = listening.launch(&mut stop).await?;
        for (name, arrival) in arrivals {
            match arrival {
                Ok(inventory) => roster.nodes.push(inventory),
                Err(reason) => roster.skipped.push(Skipped { name, reason }),
            }
        }
        if !roster.skipped.is_empty() && !roster.nodes.is_empty() {
            let (missing, first) =
                (fold(roster.skipped.iter().map(|skipped| &skipped.name)), &roster.skipped[0]);
            output::note(&format!("warning: going on without {missing} ({}: {})", first.name, first.reason));
        }
        let stored = StoredRun { id, run_at_utc, plan, roster };
        store.add_run(&stored).context("cannot store the run")?;
        let run = Run::replay(&store, stored).context("cannot read the run back")?;
        Session { run, store, folder, cluster }.finish(&mut stop, flags.json).await
    })
}
