use std::path::PathBuf;

use fleetramp_analysis::policy::compare;
use fleetramp_model::finding::Status;
use fleetramp_report::comparison;
use serde_json::json;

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
    /// The later run. Several are each compared with A
    #[arg(value_name = "B", required = true)]
    after: Vec<PathBuf>,
    /// Exit with 1 on a regression
    #[arg(long)]
    strict: bool,
    /// Also write the comparison and its reports into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Also print the steps that did not change
    #[arg(long, short)]
    verbose: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    site_policy: PolicyFlags,
    #[command(flatten)]
    remote: Remote,
}

pub(crate) fn run(
    Arguments { before, after, strict, out, verbose, json, site_policy, remote }: Arguments,
) -> Ended {
    let [fail_on, ignore] = site_policy.lists().map_err(WrongInput)?;
    let earlier = source::load(&before, &remote)?;
    let mut comparisons = Vec::new();
    // The last comparison gets the result itself, and not a copy.
    for (earlier, later) in std::iter::repeat_n(earlier, after.len()).zip(&after) {
        comparisons.push(compare([earlier, source::load(later, &remote)?], strict, &fail_on, &ignore));
    }
    for (number, found) in (1..).zip(&comparisons) {
        let Some(out) = &out else { break };
        let folder = if after.len() == 1 { out.clone() } else { out.join(number.to_string()) };
        Folder::create(Some(&folder), &found.after.ramp_run_id)
            .map_err(WrongInput)?
            .write_comparison(found)?;
    }
    let status = comparisons.iter().map(|found| found.overall_status).fold(Status::Pass, Status::max);
    let as_text = if verbose { comparison::terminal_in_full } else { comparison::terminal };
    match &comparisons[..] {
        [only] if json => output::text(&output::pretty(only)?),
        all if json => output::text(&output::pretty(&json!({"overall_status": status, "comparisons": all}))?),
        all => output::verdict(&all.iter().map(as_text).collect::<Vec<_>>().join("\n")),
    }?;
    Ok(status)
}
