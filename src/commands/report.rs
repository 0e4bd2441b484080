use std::path::PathBuf;

use anyhow::anyhow;

use crate::exit::Ended;
use crate::exit::Failure::WrongInput;
use crate::folder::{Folder, RESULT, read_result};
use crate::remote::{Remote, follow};
use crate::{output, process};

#[derive(clap::Args)]
pub struct Arguments {
    /// A run's folder, its result.json, or its id on a coordinator
    run: PathBuf,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// The folder for a coordinator's run [default: fleetramp-runs/<ramp_run_id>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    remote: Remote,
}

pub fn run(Arguments { run, json, out, remote }: Arguments) -> Ended {
    if remote.coordinator.is_some() && !run.exists() {
        return process::on_threads(async {
            let client = remote.client()?;
            let summary = client.summary(&run.to_string_lossy()).await?;
            let folder = Folder::of_run(out.as_deref(), &summary.ramp_run_id, &summary.run_at_utc)
                .map_err(WrongInput)?;
            follow::fetch_into(&client, &summary.ramp_run_id, &folder, json).await
        });
    }
    if !run.exists() {
        return Err(WrongInput(anyhow!("there is no {}; for a run's id, give --coordinator", run.display())));
    }
    if out.is_some() {
        return Err(WrongInput(anyhow!(
            "--out is for a coordinator's run; this one's reports go beside its {RESULT}"
        )));
    }
    let path = if run.is_dir() { run.join(RESULT) } else { run };
    let result = read_result(&path).map_err(WrongInput)?;
    // Under another name it is a copy, and the reports beside it may be another run's.
    if let Some(folder) = path.parent().filter(|_| path.ends_with(RESULT))
        && let Err(error) = Folder(folder.to_owned()).write_reports(&result)
    {
        output::note(&format!("warning: {error:#}"));
    }
    output::result(&result, json)?;
    Ok(result.overall_status)
}
