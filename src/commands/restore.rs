use fleetramp_model::finding::Status;
use fleetramp_model::text::{count, one_line};

use crate::exit::Ended;
use crate::{output, process};

#[derive(clap::Args)]
#[command(after_help = "Example:
  fleetramp restore

Run it on the node, as the user that the worker ran as.")]
pub(crate) struct Arguments {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(Arguments { json }: Arguments) -> Ended {
    process::on_this_thread(async {
        let restoration = fleetramp_worker::restore_left_knobs().await;
        let restored = restoration.restored.iter().map(|command| format!("Restored, as by: {command}"));
        let failures = restoration.failures.iter().map(|failure| format!("Not restored: {failure}"));
        let in_use = (restoration.in_use > 0).then(|| {
            format!(
                "A running worker holds {}, and restores when its round ends.",
                count(restoration.in_use, "setting")
            )
        });
        let elsewhere = restoration
            .elsewhere
            .iter()
            .map(|command| format!("Left for the network namespace that set it: {command}"));
        let lines: String = restored
            .chain(failures)
            .chain(elsewhere)
            .chain(in_use)
            .map(|line| one_line(&line) + "\n")
            .collect();
        output::text(&match lines {
            _ if json => output::pretty(&restoration)?,
            lines if lines.is_empty() => "Nothing to restore.\n".into(),
            lines => lines,
        })?;
        Ok(if restoration.failures.is_empty() { Status::Pass } else { Status::Fail })
    })
}
