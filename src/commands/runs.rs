use fleetramp_model::finding::Status;
use fleetramp_report::listings;

use crate::exit::Ended;
use crate::remote::Remote;
use crate::{output, process};

#[derive(clap::Args)]
#[command(after_help = "Example:
  fleetramp runs --limit 5 --coordinator head:7420 --tls certs/ops")]
pub(crate) struct Arguments {
    /// How many of the newest runs to list, or 0 for all
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

pub(crate) fn run(Arguments { limit, json, remote }: Arguments) -> Ended {
    process::on_threads(async {
        let runs = remote.client()?.runs(limit).await?;
        output::text(&if json { output::pretty(&runs)? } else { listings::runs(&runs) })?;
        Ok(Status::Pass)
    })
}
