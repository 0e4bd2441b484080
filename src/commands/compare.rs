use std::path::PathBuf;

use fleetramp_analysis::policy::compare;
use fleetramp_report::comparison;

use crate::exit::Ended;
use crate::exit::Failure::WrongInput;
use crate::folder::Folder;
use crate::plan::PolicyFlags;
use crate::remote::Remote;
use crate::{output, source};

#[derive(clap::Args)]
#[command(after_help = "Example:
  fleetramp compare before-upgrade after-upgrade --strict")]
pub(crate) struct Arguments {
    /// The earlier run: its folder, its result.json, or its id on a coordinator
    #[arg(value_name = "A")]
    before: PathBuf,
    /// The later run
    #[arg(value_name = "B")]
    after: PathBuf,
    /// Exit with 1 on a regression
    #[arg(long)]
    strict: bool,
    /// Also write the comparison and its reports into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    site_policy: PolicyFlags,
    #[command(flatten)]
    remote: Remote,
}

pub(crate) fn run(Arguments { before, after, strict, out, json, site_policy, remote }: Arguments) -> Ended {
    let [fail_on, ignore] = site_policy.lists().map_err(WrongInput)?;
    let runs = [source::load(&before, &remote)?, source::load(&after, &remote)?];
    let found = compare(runs, strict, &fail_on, &ignore);
    if let Some(out) = out {
        Folder::create(Some(&out), &found.after.ramp_run_id).map_err(WrongInput)?.write_comparison(&found)?;
    }
    if json {
        output::text(&output::pretty(&found)?)
    } else {
        output::verdict(&comparison::terminal(&found))
    }?;
    Ok(found.overall_status)
}
