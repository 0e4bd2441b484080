use std::path::PathBuf;

use anyhow::Context;
use fleetramp_model::environment::Hashes;
use fleetramp_model::finding::Status;
use fleetramp_report::listings;

use crate::exit::Ended;
use crate::{output, plan, process, values};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetramp inventory
  clush -N -w 'gpu[01-64]' 'fleetramp inventory --json | jq -c .' > fleet.json; fleetramp nodes --from fleet.json")]
pub(crate) struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Folders to search first for CUDA, cuBLASLt, NCCL and NVML
    #[arg(long, value_name = "DIRS", value_delimiter = ':', value_parser = values::remote_folder)]
    library_path: Vec<PathBuf>,
}

pub(crate) fn run(Arguments { json, library_path }: Arguments) -> Ended {
    process::on_this_thread(async {
        let program = std::env::current_exe().context("cannot find our own program")?;
        let (node, _) = fleetramp_worker::inventory::take(plan::this_host()?, &program, &library_path).await;
        let (mut value, hashes) = (serde_json::json!(node), Hashes::of(&node.env));
        for (key, hash) in [
            ("hardware_hash", hashes.hardware_hash),
            ("software_hash", hashes.software_hash),
            ("tuning_hash", hashes.tuning_hash),
        ] {
            value[key] = hash.into();
        }
        output::text(&if json { output::pretty(&value)? } else { listings::inventory(&node) })?;
        Ok(Status::Pass)
    })
}
