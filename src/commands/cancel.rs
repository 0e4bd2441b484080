use fleetramp_model::finding::Status;
use fleetramp_model::fleet_status::RunState;

use crate::exit::Ended;
use crate::remote::Remote;
use crate::{output, process};

#[derive(clap::Args)]
#[command(after_help = "Example:
  fleetramp cancel 0193f2 --coordinator head:7420 --tls certs/ops")]
pub(crate) struct Arguments {
    /// The run's id, or the start of it
    run: String,
    /// Print the run's summary as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

/// Returns once the load has stopped.
pub(crate) fn run(Arguments { run, json, remote }: Arguments) -> Ended {
    process::on_threads(async {
        let client = remote.client()?;
        let id = client.cancel(&run).await?.ramp_run_id;
        let summary = client.watch(id.as_str(), |summary| summary.state == RunState::Finished).await?;
        output::text(&match &summary.cancelled_by {
            _ if json => output::pretty(&summary)?,
            Some(who) => format!("{id} was cancelled by {who}.\n"),
            None => format!("{id} had already finished.\n"),
        })?;
        Ok(Status::Pass)
    })
}
