//! What the searches so far have learnt about switches and uplinks.

use std::collections::BTreeSet;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::topology::CableId;

use super::findings::Findings;
use crate::fleet::{Fleet, LeafGroupId, LeafId, RailId};

/// A part of the fabric that is known to be slow.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct SlowFabric {
    pub place: Place,
    /// A pair that crosses it gets this share of the reference. It is 0 if such pairs fail.
    pub share: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Uplink(LeafId),
    AllUplinks,
    Switch(LeafId),
    Unknown,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct FabricEvidence {
    /// The switch or the uplink of each of these leaves is a culprit, or is unresolved.
    doubted_leaves: BTreeSet<LeafId>,
    /// A slow port that is like one of these may be a healthy one behind it.
    slow_parts: Vec<(RailId, SlowFabric)>,
    behind_a_culprit: BTreeSet<NodeName>,
    /// The uplinks of these groups have been compared with their peers' under full load.
    compared_groups: BTreeSet<LeafGroupId>,
    /// The best pairing across leaves got this share of what a pair inside a leaf gets, and that was slow.
    best_share_across_pct: Option<f64>,
    /// A fast flow has crossed each of these. There are none unless a search has followed the routes.
    fast_cables: Option<BTreeSet<CableId>>,
    healthy_pods: BTreeSet<String>,
}

impl FabricEvidence {
    pub(crate) fn doubt(&mut self, leaves: impl IntoIterator<Item = LeafId>) {
        self.doubted_leaves.extend(leaves);
    }

    pub(crate) fn is_doubted(&self, leaf: LeafId) -> bool {
        self.doubted_leaves.contains(&leaf)
    }

    pub(crate) fn add_slow_parts(&mut self, rail: RailId, parts: impl Iterator<Item = SlowFabric>) {
        self.slow_parts.extend(parts.map(|part| (rail, part)));
    }

    pub(crate) fn slow_parts(&self) -> &[(RailId, SlowFabric)] {
        &self.slow_parts
    }

    pub(crate) fn mark_behind_a_culprit(&mut self, nodes: &[NodeName]) {
        self.behind_a_culprit.extend(nodes.iter().cloned());
    }

    pub(crate) fn is_behind_a_culprit(&self, node: &NodeName) -> bool {
        self.behind_a_culprit.contains(node)
    }

    pub(crate) fn record_uplink_tests(
        &mut self,
        compared: &BTreeSet<LeafGroupId>,
        best_share_across_pct: Option<f64>,
    ) {
        self.compared_groups.extend(compared);
        self.best_share_across_pct = best_share_across_pct.or(self.best_share_across_pct);
    }

    pub(crate) fn record_fast_cables(&mut self, cables: impl Iterator<Item = CableId>) {
        self.fast_cables.get_or_insert_default().extend(cables);
    }

    pub(crate) fn has_been_fast(&self, cable: CableId) -> bool {
        self.fast_cables.as_ref().is_some_and(|cables| cables.contains(&cable))
    }

    /// Says whether a search has crossed the cables by the routes, and found those to be right.
    pub(crate) fn has_followed_routes(&self) -> bool {
        self.fast_cables.is_some()
    }

    pub(crate) fn record_healthy_pods(&mut self, pods: impl Iterator<Item = String>) {
        self.healthy_pods.extend(pods);
    }

    pub(crate) fn healthy_pods(&self) -> impl Iterator<Item = &String> {
        self.healthy_pods.iter()
    }

    /// Says what the trials across leaves could not show: uplinks that had no peers to be compared with, and
    /// a loss that all uplinks share.
    pub(crate) fn report_limits(&self, fleet: &Fleet, findings: &mut Findings) {
        let leaves_of = |node: &NodeName| fleet.leaves(node).collect::<BTreeSet<_>>();
        let placed: Vec<_> = fleet.nodes().filter_map(|node| Some((node, fleet.leaf_group(node)?))).collect();
        let mut tested_leaves = self.doubted_leaves.clone();
        for (node, group) in &placed {
            if self.compared_groups.contains(group) {
                tested_leaves.extend(fleet.leaves(node));
            }
        }
        let untested: Vec<_> = placed
            .iter()
            .map(|&(node, _)| node)
            .filter(|node| !leaves_of(node).is_subset(&tested_leaves))
            .collect();
        let has_uplinks = placed.iter().any(|(node, _)| leaves_of(node) != leaves_of(placed[0].0));
        if has_uplinks && !untested.is_empty() {
            let message = format!(
                "The uplinks of {} were not held against their peers' under full load, for want of enough \
                 healthy nodes of one class.",
                fold(untested)
            );
            findings.note_for_run(Status::Pass, Code::UplinkUntested, &message);
        }

        if has_uplinks && fleet.has_routes && !self.has_followed_routes() && !findings.has(Code::StaleRoutes)
        {
            let message = "The routes were not used, since they join none of the ports under test. The cables above the \
                           leaves went untested.";
            findings.note_for_run(Status::Warn, Code::UplinkUntested, message);
        }

        if let Some(share) = self.best_share_across_pct
            && self.doubted_leaves.is_empty()
            && !findings.has(Code::SpineLoss)
        {
            let message = format!(
                "Even the best pairing across leaves gets only {share:.0}% of what neighbours get. That is \
                 as designed only if all uplinks are narrower by that much."
            );
            findings.note_for_run(Status::Pass, Code::SpineLoss, &message);
        }
    }
}
