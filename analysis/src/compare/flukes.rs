//! The figures of one run that are out of line, and that nothing else in that run bears out.
//!
//! Real noise has long tails: among thousands of trials, a few meet a hiccup. A margin wide enough for those
//! would hide every fault. But a run retests what is slow, and so has already told the two apart.

use std::collections::{HashMap, HashSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::measurement::Bottleneck;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::RunResult;
use fleetramp_model::stats::median;
use fleetramp_model::timeline::Verdict;

use super::figures::Figure;
use crate::judge::Judge;
use crate::judge::change::LEAST_PARTS;

/// Says of each figure whether it is a fluke. That is a single trial which is either slower than its peers'
/// on a node that then passed its retests, or faster than healthy parts can be. A device that is out of line
/// both alone and under load has no fluke.
pub(super) fn among(run: &RunResult, figures: &[Figure]) -> Vec<bool> {
    let mut peer_groups: HashMap<_, Vec<usize>> = HashMap::new();
    for (position, own) in figures.iter().enumerate() {
        if own.quantity.is_of_one_trial() && own.bottleneck == Bottleneck::Dedicated {
            peer_groups
                .entry((own.class, own.quantity, own.load, own.part.rail()))
                .or_default()
                .push(position);
        }
    }
    let (judge, cleared) = (Judge::of(&run.plan), cleared_nodes(run));
    let mut odd_by_part: HashMap<_, Vec<usize>> = HashMap::new();
    for peers in peer_groups.values().filter(|peers| peers.len() >= LEAST_PARTS) {
        let speeds: Vec<_> =
            peers.iter().map(|&peer| figures[peer].metric.speed(figures[peer].value)).collect();
        let Some(threshold) = judge.against_peers(&speeds, Bottleneck::Dedicated) else { continue };
        let typical = median(&speeds).unwrap_or(threshold.reference());
        for (&position, &speed) in peers.iter().zip(&speeds) {
            let own = &figures[position];
            let was_cleared = || own.part.node().is_some_and(|node| cleared.contains(node));
            let is_fast = judge.is_oddly_fast(speed, typical, Bottleneck::Dedicated);
            if is_fast || (threshold.is_slow(speed) && was_cleared()) {
                odd_by_part.entry((own.part, own.quantity, is_fast)).or_default().push(position);
            }
        }
    }
    let mut are_flukes = vec![false; figures.len()];
    for odd in odd_by_part.values() {
        if let [position] = odd[..] {
            are_flukes[position] = true;
        }
    }
    are_flukes
}

/// Returns the nodes that were retested, and that the run then held nothing against.
fn cleared_nodes(run: &RunResult) -> HashSet<&NodeName> {
    let of_findings = run.findings.iter().filter(|finding| finding.code == Code::SuspectCleared);
    let of_suspects = run.suspects.iter().filter(|suspect| suspect.verdict == Verdict::Cleared);
    let mut cleared: HashSet<_> = of_findings.flat_map(|finding| &finding.nodes).collect();
    cleared.extend(of_suspects.flat_map(|suspect| &suspect.nodes));
    let doubted = run.nodes.iter().filter(|node| node.status != Status::Pass).map(|node| &node.name);
    for node in doubted.chain(run.culprits.iter().chain(&run.unresolved).flat_map(|culprit| &culprit.nodes)) {
        cleared.remove(node);
    }
    cleared
}
