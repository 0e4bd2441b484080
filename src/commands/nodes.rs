use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use fleetramp_formats::inventories;
use fleetramp_model::environment::hash;
use fleetramp_model::finding::Status;
use fleetramp_model::fleet_status::NodeRecord;
use fleetramp_model::fleet_status::NodeSummary;
use fleetramp_model::history::NodeHistory;
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::requirement::{Hardware, Spec};
use fleetramp_report::history;
use fleetramp_report::listings;
use serde_json::json;

use crate::exit::Ended;
use crate::exit::Failure::WrongInput;
use crate::remote::Remote;
use crate::values::{self, Hosts, Requirement};
use crate::{input, output, process};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetramp nodes --require 'model=H100,count>=8,driver>=550'
  fleetramp nodes --from fleet.json
  fleetramp nodes --history gpu17
  fleetramp nodes --forget-failures 'gpu[01-64]'")]
pub(crate) struct Arguments {
    /// Say which nodes qualify, and why the others do not
    #[arg(long, value_name = "SPEC|@FILE", value_parser = values::requirement)]
    require: Option<Requirement>,
    /// Read a JSON array of inventories, and ask no coordinator
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Show these nodes' results in the coordinator's runs, the newest first
    #[arg(long, value_name = "HOSTLIST|@FILE", value_parser = values::hosts, conflicts_with_all = ["require", "from"])]
    history: Option<Hosts>,
    /// How many runs of the history, or 0 for all
    #[arg(long, value_name = "N", default_value_t = 20, requires = "history")]
    limit: u32,
    /// Drop these nodes' standing failures, where no run can clear them. For admins
    #[arg(long, value_name = "HOSTLIST|@FILE", value_parser = values::hosts, conflicts_with_all = ["require", "from", "history"])]
    forget_failures: Option<Hosts>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

pub(crate) fn run(
    Arguments { require, from, history, limit, forget_failures, json, remote }: Arguments,
) -> Ended {
    let to_forget = forget_failures
        .map(|hosts| hosts.load())
        .transpose()
        .context("--forget-failures")
        .map_err(WrongInput)?;
    let history = history.map(|hosts| hosts.load()).transpose().context("--history").map_err(WrongInput)?;
    let spec = require.map(|given| given.load()).transpose().context("--require").map_err(WrongInput)?;
    for slip in spec.iter().flat_map(Spec::likely_slips) {
        output::note(&format!("warning: --require {slip}"));
    }
    if let Some(path) = from {
        let nodes = input::read_list(&path, inventories::read).map_err(WrongInput)?;
        let verdicts: Vec<_> =
            nodes.iter().map(|node| (&node.name, reasons(&spec, node.hardware()))).collect();
        let rows = nodes.iter().zip(&verdicts).map(|(node, (name, reasons))| {
            json!({"name": name, "eligible": reasons.is_empty(), "reasons": reasons, "env_hash": node.env.as_ref().map(hash)})
        });
        let envs: Vec<_> = nodes.iter().filter_map(|node| Some((&node.name, node.env.as_ref()?))).collect();
        output::text(&if json {
            output::pretty(&rows.collect::<Vec<_>>())?
        } else {
            listings::environments(&envs) + &listings::eligibility(&verdicts)
        })?;
        return Ok(Status::Pass);
    }
    if remote.coordinator.is_none() {
        return Err(WrongInput(anyhow!(
            "give --coordinator HOST:PORT (or FLEETRAMP_COORDINATOR), or a file of inventories with --from"
        )));
    }
    process::on_threads(async {
        let client = remote.client()?;
        output::text(&match (history, to_forget) {
            (Some(nodes), _) => {
                let mut records = Vec::new();
                for node in nodes.names() {
                    records.push((node, client.history(node, limit).await?));
                }
                of_records(&records, json)?
            }
            (_, Some(nodes)) => match client.forget_failures(nodes.names().to_vec()).await? {
                nodes if json => output::pretty(&json!({"forgotten": nodes}))?,
                nodes if nodes.is_empty() => "None of them has a failure.\n".into(),
                nodes => format!("Forgot the failures of {}.\n", fold(&nodes)),
            },
            (None, None) => {
                // A coordinator of an earlier release has no history to ask for.
                let histories = client.node_histories(Vec::new()).await.unwrap_or_default();
                of_coordinator(&client.nodes().await?, &histories, &spec, json)?
            }
        })?;
        Ok(Status::Pass)
    })
}

fn reasons(spec: &Option<Spec>, node: Hardware) -> Vec<String> {
    spec.iter().filter_map(|spec| spec.check(node).err()).flat_map(|mismatch| mismatch.reasons).collect()
}

/// One node's JSON is its records, and that of several is an object with each one's.
fn of_records(records: &[(&NodeName, Vec<NodeRecord>)], json: bool) -> anyhow::Result<String> {
    match records {
        [(_, own)] if json => output::pretty(own),
        all if json => output::pretty(&all.iter().map(|(node, own)| (node, own)).collect::<BTreeMap<_, _>>()),
        [(node, own)] => Ok(listings::history(node, own)),
        all => Ok(all
            .iter()
            .map(|(node, own)| format!("{node}\n{}", listings::history(node, own)))
            .collect::<Vec<_>>()
            .join("\n")),
    }
}

fn of_coordinator(
    nodes: &[NodeSummary],
    histories: &[NodeHistory],
    spec: &Option<Spec>,
    json: bool,
) -> anyhow::Result<String> {
    let verdict = |node: &NodeSummary| {
        let away = (!node.connected).then(|| "its worker is not connected".to_owned());
        away.into_iter().chain(reasons(spec, node.inventory.hardware())).collect::<Vec<_>>()
    };
    let verdicts: Vec<_> = nodes.iter().map(|node| (&node.inventory.name, verdict(node))).collect();
    if !json {
        let envs: Vec<_> = nodes.iter().map(|node| (&node.inventory.name, &node.inventory.env)).collect();
        let eligibility = if spec.is_some() { listings::eligibility(&verdicts) } else { String::new() };
        return Ok(format!(
            "{}\n{}{}{eligibility}",
            listings::nodes(nodes),
            listings::environments(&envs),
            history::flagged(histories)
        )
        .trim_end()
        .to_owned()
            + "\n");
    }
    let flags: BTreeMap<_, _> =
        histories.iter().map(|own| ((&own.name, own.simulated), &own.flags[..])).collect();
    let rows = nodes.iter().zip(&verdicts).map(|(node, (name, reasons))| {
        json!({
            "name": name,
            "eligible": reasons.is_empty(),
            "reasons": reasons,
            "ramp_run_id": node.run,
            "device_count": node.inventory.devices.len(),
            "env_hash": node.inventory.env_hash,
            "env": node.inventory.env,
            "simulated": node.inventory.simulated,
            "warning": node.warning,
            "flags": flags.get(&(*name, node.inventory.simulated)).copied().unwrap_or_default(),
        })
    });
    output::pretty(&rows.collect::<Vec<_>>())
}
