//! The settings of a worker that was lost are put back by a fresh process on its node.

use std::collections::BTreeSet;
use std::time::Duration;

use fleetramp_batch::{Exit, Recipe, Workers};
use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::RunResult;
use tokio::time::{Instant, timeout_at};

use super::worker::{ALL_IS_RESTORED, ORDER_TO_RESTORE};
use crate::folder::Folder;
use crate::output;

/// A node that cannot be reached holds the report up no longer than this.
const PATIENCE: Duration = Duration::from_secs(20);

/// A worker that tried and failed has said so, and only a lost one leaves a doubt.
fn is_a_doubt(finding: &Finding) -> bool {
    finding.code == Code::KnobNotRestored && finding.own_status() != Status::Fail
}

/// Restores on each node that may still have a setting changed, and withdraws the doubt where that works.
pub(super) async fn settle_doubts(recipe: Recipe, folder: &Folder, result: &mut RunResult) {
    let doubted: BTreeSet<_> = result
        .findings
        .iter()
        .filter(|finding| is_a_doubt(finding))
        .flat_map(|finding| finding.nodes.clone())
        .collect();
    if doubted.is_empty() {
        return;
    }
    // The job may be killed meanwhile, and the doubt must not be lost with it.
    let _ = folder.write_result(result);
    output::note(&format!("Putting back the settings of {}", fold(&doubted)));
    let restored = restore(recipe, &Vec::from_iter(doubted)).await;
    result
        .findings
        .retain(|finding| !is_a_doubt(finding) || finding.nodes.iter().any(|node| !restored.contains(node)));
    if let Some(sweep) = &mut result.sweep {
        sweep.restored = result.findings.iter().all(|finding| finding.code != Code::KnobNotRestored);
    }
    result.settle_status();
}

/// Returns the nodes whose journals are clear afterwards.
async fn restore(recipe: Recipe, nodes: &[NodeName]) -> BTreeSet<NodeName> {
    let (workers, mut exits) = Workers::launch(recipe, nodes, ORDER_TO_RESTORE);
    let (give_up, mut restored) = (Instant::now() + PATIENCE, BTreeSet::new());
    for _ in nodes {
        let Ok(Some(Exit { node, reason })) = timeout_at(give_up, exits.recv()).await else { break };
        if reason.contains(ALL_IS_RESTORED) {
            restored.insert(node);
        }
    }
    workers.stop().await;
    restored
}
