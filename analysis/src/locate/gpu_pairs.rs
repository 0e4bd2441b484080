//! From a node whose own collective fails to the GPU that is the cause.
//!
//! Every rank of a hung or wrong collective sees the same thing. So each GPU is paired with both of its
//! neighbours, and a GPU that has no good pair is retested beside GPUs that have one.

use std::collections::BTreeSet;

use fleetramp_model::measurement::BUSBW;
use fleetramp_model::name::NodeName;
use fleetramp_model::round::Trial;
use fleetramp_model::workload::Traffic;

use crate::fleet::DeviceId;
use crate::retest::{Part, Suspect, Test};
use crate::trial_result::TrialResult;
use crate::trials::{self, TrialGroup, first_node};

/// On a node with fewer GPUs, one bad GPU leaves no good pair.
pub(crate) const LEAST_GPUS: usize = 3;

/// Pairs each of the node's GPUs with the next, in a ring. The pairs of one group share no GPU, so that they
/// can run at once. That takes two groups, and a third for the last pair of an odd ring.
pub(crate) fn ring_of_pairs(traffic: &Traffic, node: &NodeName, gpu_count: u32) -> Vec<TrialGroup> {
    let mut groups = vec![TrialGroup::new(); 3];
    for first in 0..gpu_count {
        let closes_odd_ring = first + 1 == gpu_count && gpu_count % 2 == 1;
        let turn = if closes_odd_ring { 2 } else { first as usize % 2 };
        groups[turn].push(pair(traffic, node, [first, (first + 1) % gpu_count]));
    }
    groups.retain(|group| !group.is_empty());
    groups
}

/// Suspects each GPU of one node that was in a failed pair and in no good one. It is retested beside each GPU
/// that had a good pair, and can be blamed only for failing again.
pub(crate) fn suspects(traffic: &Traffic, pairs: &[&TrialResult]) -> Vec<Suspect> {
    let Some(control) = pairs.iter().find(|pair| pair.is_measured()) else { return Vec::new() };
    let node = first_node(&control.trial);
    let gpus_of = |is_wanted: fn(&TrialResult) -> bool| -> BTreeSet<u32> {
        pairs
            .iter()
            .filter(|pair| is_wanted(pair))
            .flat_map(|pair| &pair.trial.ranks)
            .filter_map(|rank| rank.device)
            .collect()
    };
    let healthy = gpus_of(TrialResult::is_measured);
    let mut suspects = Vec::new();
    for &gpu in gpus_of(TrialResult::may_have_failed_in_hardware).difference(&healthy) {
        let tests =
            healthy.iter().map(|&partner| Test::of_trial(pair(traffic, node, [gpu, partner]))).collect();
        suspects.push(Suspect {
            part: Part::Device(DeviceId::new(node, gpu)),
            metric: &BUSBW,
            tests,
            control: Test::of_trial(control.trial.clone()),
            threshold: None,
            first_share: 0.0,
            figures_screened: pairs.len(),
        });
    }
    suspects
}

fn pair(traffic: &Traffic, node: &NodeName, gpus: [u32; 2]) -> Trial {
    trials::inside_node(traffic, node, BTreeSet::from(gpus).into_iter())
}
