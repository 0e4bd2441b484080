use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use fleetramp_analysis::history::longest_untested;
use fleetramp_coordinator::store::Store;
use fleetramp_model::finding::Status;
use fleetramp_model::history::{MOST_NODES_IN_DETAIL, NodeHistory};
use fleetramp_model::hostlist::{HostSet, fold};
use fleetramp_model::name::NodeName;
use fleetramp_report::history;
use serde_json::json;

use crate::exit::Ended;
use crate::exit::Failure::WrongInput;
use crate::remote::Remote;
use crate::source::{self, RESULT};
use crate::values::{self, Hosts};
use crate::{output, process};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetramp history
  fleetramp history gpu17 --from fleetramp-runs
  fleetramp history @idle-hosts --longest-untested 32 --from fleetramp-runs")]
pub(crate) struct Arguments {
    /// The nodes whose figures to show [default: only what is flagged, on all nodes]
    #[arg(value_name = "HOSTLIST|@FILE", value_parser = values::hosts)]
    nodes: Option<Hosts>,
    /// Read these runs' folders, or folders of such folders, and ask no coordinator
    #[arg(long, value_name = "FOLDER", num_args = 1..)]
    from: Vec<PathBuf>,
    /// Print only a host list of this many of the nodes, those whose last run is longest ago
    #[arg(long, value_name = "N", value_parser = values::positive)]
    longest_untested: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

pub(crate) fn run(Arguments { nodes, from, longest_untested: most, json, remote }: Arguments) -> Ended {
    let asked = nodes.map(|hosts| hosts.load()).transpose().map_err(WrongInput)?;
    let source = match (from.is_empty(), &remote.coordinator) {
        (false, _) => Source::Folders(read_folders(&from).map_err(WrongInput)?),
        (true, Some(_)) => Source::Coordinator(&remote),
        (true, None) => {
            return Err(WrongInput(anyhow!(
                "give --coordinator HOST:PORT (or FLEETRAMP_COORDINATOR), or the runs' folders with --from"
            )));
        }
    };
    process::on_threads(async {
        let mut histories = source.histories(Vec::new()).await?;
        histories.retain(|node| asked.as_ref().is_none_or(|asked| asked.contains(&node.name)));
        let known: HostSet = histories.iter().map(|node| node.name.clone()).collect();
        if let Some(most) = most {
            // The history spells a node as its runs did.
            let spelt =
                |name: &NodeName| known.position(name).map_or(name, |place| &known.names()[place]).clone();
            let candidates = asked.as_ref().unwrap_or(&known).names().iter().map(spelt).collect();
            let chosen = fold(&longest_untested(candidates, &histories, most));
            output::text(&if json { output::pretty(&json!({"nodes": chosen}))? } else { chosen + "\n" })?;
            return Ok(Status::Pass);
        }
        let unknown: Vec<_> =
            asked.iter().flat_map(HostSet::names).filter(|name| !known.contains(name)).collect();
        if !unknown.is_empty() {
            output::note(&format!("warning: no run in the history has included {}", fold(unknown)));
        }
        if asked.is_some() && (1..=MOST_NODES_IN_DETAIL).contains(&known.names().len()) {
            histories = source.histories(known.names().to_vec()).await?;
        }
        output::text(&if json {
            output::pretty(&json!({"nodes": histories}))?
        } else {
            history::terminal(&histories)
        })?;
        Ok(Status::Pass)
    })
}

enum Source<'a> {
    Folders(Store),
    Coordinator(&'a Remote),
}

impl Source<'_> {
    /// Returns the whole histories of these nodes or, without any, the summaries of all.
    async fn histories(&self, nodes: Vec<NodeName>) -> Result<Vec<NodeHistory>, crate::exit::Failure> {
        match self {
            Self::Coordinator(remote) => Ok(remote.client()?.node_histories(nodes).await?),
            Self::Folders(store) => Ok(store.histories(&nodes).context("cannot work the history out")?),
        }
    }
}

fn read_folders(folders: &[PathBuf]) -> Result<Store> {
    let store = Store::temporary()?;
    for folder in folders {
        for path in results_in(folder)? {
            match source::read_result(&path) {
                Ok(result) => store.add_to_history(&result)?,
                // One damaged run among many must not stop the routine tests.
                Err(damage) if path.parent().and_then(Path::parent) == Some(folder) => {
                    output::note(&format!("warning: the history lacks a run, since {damage:#}"));
                }
                Err(damage) => return Err(damage),
            }
        }
    }
    store.summarise_histories()?;
    Ok(store)
}

/// Returns the run's own result, or else that of each folder inside. An empty folder has none, as before the first
/// routine run.
fn results_in(folder: &Path) -> Result<Vec<PathBuf>> {
    if let Some(own) = [folder.to_owned(), folder.join(RESULT)].into_iter().find(|path| path.is_file()) {
        return Ok(vec![own]);
    }
    ensure!(
        !folder.join(fleetramp_coordinator::store::FILE_NAME).exists(),
        "{} has a store and no {RESULT}; for a coordinator's history, give --coordinator",
        folder.display()
    );
    let entries = std::fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut results = Vec::new();
    for entry in entries {
        results.extend(Some(entry?.path().join(RESULT)).filter(|path| path.is_file()));
    }
    results.sort();
    Ok(results)
}
