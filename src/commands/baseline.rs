use std::path::PathBuf;

use anyhow::Context;
use fleetramp_model::finding::Status;

use crate::exit::Ended;
use crate::exit::Failure::WrongInput;
use crate::remote::Remote;
use crate::{baseline_file, output, source};

#[derive(clap::Args)]
#[command(after_help = "Example:
  fleetramp baseline acceptance --out baseline.toml; fleetramp ramp --nodes @hosts --baseline baseline.toml")]
pub(crate) struct Arguments {
    /// The folder of a ramp or a locate, its result.json, or its id on a coordinator
    run: PathBuf,
    /// Write it to this file, which must be new or a baseline [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// As JSON, which --baseline reads too
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

pub(crate) fn run(Arguments { run, out, json, remote }: Arguments) -> Ended {
    let result = source::load(&run, &remote)?;
    let baseline = fleetramp_analysis::baseline::of(&result)
        .with_context(|| run.display().to_string())
        .map_err(WrongInput)?;
    if result.overall_status > Status::Warn {
        output::note(&format!(
            "warning: the run's status is {}; the figures are those of {}",
            result.overall_status, result.healthy_nodes
        ));
    }
    let text = if json { output::pretty(&baseline)? } else { baseline_file::text(&baseline)? };
    match out {
        Some(path) => baseline_file::write(&path, &text).map_err(WrongInput)?,
        None => output::text(&text)?,
    }
    Ok(Status::Pass)
}
