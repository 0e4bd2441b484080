//! What the logs of one series say against single nodes.
//!
//! Nothing can be retested. So a culprit has to be bad beside every partner, and at least two of those
//! partners have to be good beside others.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::measurement::Bottleneck;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Culprit, Pair, PairStage, RunResult};
use fleetramp_model::stats::median;
use fleetramp_model::text::count;
use fleetramp_model::units::show_bandwidth;

use crate::evidence::{node_culprit, unresolved_set};
use crate::judge::confirmation::BAD_TRIALS_TO_CONFIRM;
use crate::judge::{Judge, Reference};
use crate::scores::percent;

/// The command to reproduce a fault takes this many healthy nodes: a pair to compare with, and a spare.
const PEERS_TO_REPRODUCE: usize = 3;

/// What one set of nodes gave in one series.
pub(super) struct SetResult<'a> {
    pub nodes: &'a [NodeName],
    pub busbw: Option<f64>,
    pub failure: Option<Code>,
}

/// Compares the sets that have equally many nodes with each other, and adds the culprits and warnings to the
/// result.
pub(super) fn judge_sets(result: &mut RunResult, series: &str, sets: &[SetResult]) {
    let mut by_size: BTreeMap<usize, Vec<&SetResult>> = BTreeMap::new();
    for set in
        sets.iter().filter(|set| !set.nodes.is_empty() && (set.busbw.is_some() || set.failure.is_some()))
    {
        by_size.entry(set.nodes.len()).or_default().push(set);
    }
    for (size, peers) in by_size.into_iter().filter(|(_, peers)| peers.len() > 1) {
        let Some(reference) = Reference::of(&peers.iter().filter_map(|set| set.busbw).collect::<Vec<_>>())
        else {
            continue;
        };
        let threshold = Judge::of(&result.plan).against(reference, Bottleneck::Dedicated);
        let (bad, good) =
            peers.iter().partition(|set| set.busbw.is_none_or(|busbw| threshold.is_slow(busbw)));
        let compared = ComparedSets { series, healthy_busbw: reference.value, bad, good };
        if size == 2 {
            result.pairs.extend(peers.iter().map(|pair| compared.pair_entry(pair)));
            compared.blame_common_nodes(result);
        }
        compared.warn_of_unexplained(result, size);
    }
}

/// Sets of equally many nodes, sorted into good and bad.
struct ComparedSets<'a> {
    series: &'a str,
    healthy_busbw: f64,
    bad: Vec<&'a SetResult<'a>>,
    good: Vec<&'a SetResult<'a>>,
}

impl ComparedSets<'_> {
    /// Builds a pair's entry in the result. A log names no rail, so the series stands in for one.
    fn pair_entry(&self, pair: &SetResult) -> Pair {
        Pair {
            link_share_pct: None,
            pace: None,
            stage: PairStage::Screen,
            nodes: pair.nodes.to_vec(),
            rail: self.series.into(),
            busbw_bytes_per_s: pair.busbw,
            share_of_reference_pct: pair.busbw.and_then(|busbw| percent(busbw, self.healthy_busbw)),
        }
    }

    /// Blames each node that is in no good pair, and in enough bad pairs whose other end is in a good one.
    fn blame_common_nodes(&self, result: &mut RunResult) {
        let healthy: BTreeSet<_> = self.good.iter().flat_map(|pair| pair.nodes).collect();
        let mut bad_pairs_by_suspect: BTreeMap<&NodeName, Vec<&SetResult>> = BTreeMap::new();
        for pair in &self.bad {
            if let [suspect] =
                pair.nodes.iter().filter(|node| !healthy.contains(node)).collect::<Vec<_>>()[..]
            {
                bad_pairs_by_suspect.entry(suspect).or_default().push(pair);
            }
        }
        for (node, pairs) in bad_pairs_by_suspect {
            if pairs.len() >= BAD_TRIALS_TO_CONFIRM && !is_blamed(result, node) {
                let culprit = self.culprit(node, &pairs, &healthy);
                result.findings.push(Finding::new(
                    Status::Fail,
                    culprit.code,
                    &culprit.evidence,
                    vec![node.clone()],
                ));
                result.culprits.push(culprit);
            }
        }
    }

    /// Builds the entry of a node that is bad in these pairs. It counts as slow unless every one of them
    /// failed.
    fn culprit(&self, node: &NodeName, pairs: &[&SetResult], healthy: &BTreeSet<&NodeName>) -> Culprit {
        let busbw = median(&pairs.iter().filter_map(|pair| pair.busbw).collect::<Vec<_>>());
        let (code, what) = match (busbw, pairs[0].failure) {
            (None, Some(code)) => (code, "failed".to_owned()),
            _ => (
                Code::SlowNode,
                format!(
                    "gave {} against their {}",
                    show_bandwidth(busbw.unwrap_or_default()),
                    show_bandwidth(self.healthy_busbw)
                ),
            ),
        };
        let partners = count(pairs.len(), "partner");
        let message = format!(
            "{node} is what the bad pairs of {} share. Beside {partners} that are well with others, it \
             {what}.",
            self.series
        );
        let to_test = fold([node].into_iter().chain(healthy.iter().copied().take(PEERS_TO_REPRODUCE)));
        Culprit {
            in_traffic: true,
            share_of_peers_pct: busbw.and_then(|busbw| percent(busbw, self.healthy_busbw)),
            reproduce: Some(format!("fleetramp locate --only collective --nodes '{to_test}'")),
            ..node_culprit(node, code, &message)
        }
    }

    /// Writes one warning for the slow sets that have no culprit in them, and lists their nodes as
    /// unresolved.
    fn warn_of_unexplained(&self, result: &mut RunResult, size: usize) {
        let is_unexplained =
            |set: &&&SetResult| set.busbw.is_some() && !set.nodes.iter().any(|node| is_blamed(result, node));
        let slow: Vec<_> = self.bad.iter().filter(is_unexplained).collect();
        let Some(slowest) = slow.iter().filter_map(|set| set.busbw).reduce(f64::min) else { return };
        let nodes = Vec::from_iter(slow.iter().flat_map(|set| set.nodes).cloned().collect::<BTreeSet<_>>());
        let (code, noun) = match size {
            1 => (Code::SlowNode, "single node"),
            2 => (Code::SlowPath, "pair"),
            _ => (Code::SlowPath, "group"),
        };
        let message = format!(
            "{} is slow on {}, among {}: down to {} against their peers' {}. The logs cannot pin that on one \
             node; `fleetramp locate` can.",
            self.series,
            count(slow.len(), noun),
            fold(&nodes),
            show_bandwidth(slowest),
            show_bandwidth(self.healthy_busbw)
        );
        result.unresolved.push(unresolved_set(&nodes, code, &message));
        result.findings.push(Finding::new(Status::Warn, code, &message, nodes));
    }
}

pub(super) fn is_blamed(result: &RunResult, node: &NodeName) -> bool {
    result.culprits.iter().any(|culprit| culprit.nodes.contains(node))
}
