use fleetramp_model::finding::Status;
use fleetramp_model::standing::NodeSummary;
use fleetramp_report::listings;
use serde_json::{Value, json};

use crate::exit::Ended;
use crate::remote::Remote;
use crate::{output, process};

#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

pub fn run(Arguments { json, remote }: Arguments) -> Ended {
    process::on_threads(async {
        let nodes = remote.client()?.nodes().await?;
        output::text(&if json {
            output::pretty(&nodes.iter().map(as_json).collect::<Vec<_>>())?
        } else {
            listings::nodes(&nodes)
        })?;
        Ok(Status::Pass)
    })
}

fn as_json(node: &NodeSummary) -> Value {
    json!({
        "name": node.inventory.name,
        "eligible": node.connected,
        "reasons": Vec::from_iter((!node.connected).then_some("its worker is not connected")),
        "ramp_run_id": node.run,
        "device_count": node.inventory.devices.len(),
        "env_hash": node.inventory.env_hash,
        "simulated": node.inventory.simulated,
        "warning": node.warning,
    })
}
