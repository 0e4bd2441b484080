//! Holding logs of single nodes against the published figures of their GPUs.
//!
//! Nothing can be retested, so a node goes by its best run. A log does not say what network it ran on, so there
//! is no such reference between nodes.

use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::measurement::{BUSBW, Bottleneck};
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Culprit, RunResult};
use fleetramp_model::units::show_bandwidth;

use super::log_series::{Series, SeriesKey};
use crate::evidence::{node_culprit, unresolved_set};
use crate::judge::published::status;
use crate::judge::sharing::is_shared;
use crate::published::{NoReference, Subject, Table, describe_gaps};

/// A node whose best run was short.
struct Short<'a> {
    node: &'a NodeName,
    status: Status,
    share_pct: f64,
    message: String,
}

/// Adds the findings and the culprits of the series' single nodes to the result.
pub(super) fn judge_single_nodes(result: &mut RunResult, key: &SeriesKey, series: &Series) {
    let table = Table::of(&result.plan, key.model.as_deref().unwrap_or_default());
    let collective = key.collective.as_ref().and_then(|name| name.parse().ok());
    let (mut judged, mut short, mut gap) = (0, Vec::new(), None);
    for (set, repeats) in series.iter().filter(|(set, _)| set.node_count == 1 && set.ranks > 1) {
        let Some((size_bytes, busbw)) = repeats.best_at_largest_size().filter(|_| !repeats.has_collapsed)
        else {
            continue;
        };
        let subject = Subject {
            metric: &BUSBW,
            precision: None,
            collective: collective.zip(Some(size_bytes)),
            gpus: set.ranks,
        };
        let node = set.nodes.first().ok_or(NoReference::NotInTable);
        let (expected, node) = match table.expect(&subject, &[]).and_then(|expected| Ok((expected, node?))) {
            Ok(found) => found,
            Err(why) => {
                gap = Some((why, subject.label()));
                continue;
            }
        };
        judged += 1;
        let share_pct = 100.0 * busbw / expected.speed;
        let status = status(share_pct, Bottleneck::Dedicated);
        if status > Status::Pass {
            let (what, own, healthy) = (subject.label(), show_bandwidth(busbw), expected.describe());
            let message = format!(
                "{node} gave {what} of {own} at best, {share_pct:.0}% of a healthy node's {healthy}."
            );
            short.push(Short { node, status, share_pct, message });
        }
    }
    if let Some(gap) = gap {
        let message = format!("{}: {}", key.class, describe_gaps([&gap]));
        result.findings.push(Finding::new(Status::Pass, Code::NoReference, &message, Vec::new()));
    }

    short.sort_by(|a, b| a.share_pct.total_cmp(&b.share_pct));
    let (failed, warned): (Vec<_>, Vec<_>) = short.iter().partition(|own| own.status == Status::Fail);
    if is_shared(failed.len(), judged) {
        report_shared_failure(result, &failed);
    } else {
        for own in failed {
            blame(result, own);
        }
    }
    if !warned.is_empty() {
        let (nodes, message) = sum_up(&warned);
        result.findings.push(Finding::new(Status::Warn, Code::BelowPublished, &message, nodes));
    }
}

fn blame(result: &mut RunResult, Short { node, share_pct, message, .. }: &Short) {
    result.findings.push(Finding::new(Status::Fail, Code::BelowPublished, message, vec![(*node).clone()]));
    if !result.culprits.iter().any(|known| known.code == Code::BelowPublished && known.nodes.contains(node)) {
        result.culprits.push(Culprit {
            in_traffic: true,
            share_of_peers_pct: Some(*share_pct),
            reproduce: Some(format!("fleetramp ramp --only collective --nodes {node}")),
            ..node_culprit(node, Code::BelowPublished, message)
        });
    }
}

/// What many nodes share may be the way that the benchmark was run. So the run fails, and the nodes are only
/// unresolved.
fn report_shared_failure(result: &mut RunResult, failed: &[&Short]) {
    let (nodes, message) = sum_up(failed);
    let message = format!("{message} No one node is to blame, so look at what they share.");
    result.unresolved.push(unresolved_set(&nodes, Code::BelowPublished, &message));
    result.findings.push(Finding::new(Status::Fail, Code::BelowPublished, &message, Vec::new()));
}

/// Returns the nodes, and a message that spells the first one out.
fn sum_up(short: &[&Short]) -> (Vec<NodeName>, String) {
    let mut nodes: Vec<_> = short.iter().map(|own| own.node.clone()).collect();
    nodes.sort();
    let others = if nodes.len() > 1 { format!(" That holds on {}.", fold(&nodes)) } else { String::new() };
    (nodes, format!("{}{others}", short[0].message))
}
