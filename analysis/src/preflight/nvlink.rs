//! What the inventories show of NVLink between nodes: cliques that are split, and domains that will go untested.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::{HostSet, fold};
use fleetramp_model::name::NodeName;
use fleetramp_model::plan::Profile;

use crate::evidence::Findings;
use crate::fleet::{Class, Fleet, nvlink};

/// These models come in racks whose nodes are joined by NVLink.
const RACK_MODELS: [&str; 2] = ["GB200", "GB300"];

pub(super) fn inspect(fleet: &Fleet, class: &Class, findings: &mut Findings) {
    let is_mixed = |node: &&NodeName| {
        let node = fleet.inventory(node);
        nvlink::clique_of(node).is_none() && node.gpus.iter().any(|card| card.nvlink_clique.is_some())
    };
    let (mixed, whole): (Vec<_>, Vec<_>) = class.nodes.iter().partition(is_mixed);
    let what = "its GPUs are not all in one NVLink clique, so some cannot reach the others. Check the rack's partitions.";
    findings.note_about(mixed.into_iter().cloned().collect(), Status::Warn, Code::SplitClique, what);
    report_split_racks(fleet, &whole, findings);
    report_untested(fleet, class, findings);
}

/// A rack is known by its GPUs' cluster, and by Slurm's block. It may be partitioned on purpose, but not so that
/// one node is left alone, and not across a block, where Slurm would place one job.
fn report_split_racks(fleet: &Fleet, nodes: &[&NodeName], findings: &mut Findings) {
    let clique = |node: &NodeName| nvlink::clique_of(fleet.inventory(node));
    let cluster = |node: &NodeName| Some(clique(node)?.rsplit_once('.')?.0);
    let mut clusters: BTreeMap<&str, Vec<&NodeName>> = BTreeMap::new();
    for &node in nodes {
        if let Some(cluster) = cluster(node) {
            clusters.entry(cluster).or_default().push(node);
        }
    }
    let roster: HostSet = nodes.iter().map(|&node| node.clone()).collect();
    let in_block = |block: &fleetramp_model::topology::Block| {
        block.nodes.iter().filter_map(|node| Some(nodes[roster.position(node)?])).collect()
    };
    let racks = fleet
        .blocks
        .iter()
        .map(|block| (in_block(block), true))
        .chain(clusters.into_values().map(|nodes| (nodes, false)));

    let mut reported = BTreeSet::new();
    for (rack, is_a_block) in racks {
        let domains = nvlink::domains(fleet, rack.iter().copied());
        let Some(largest) = domains.iter().max_by_key(|domain| domain.len()) else { continue };
        let is_alone = |node: &NodeName| !domains.iter().any(|domain| domain.contains(node));
        let is_cut_off = |node: &NodeName| {
            let is_in_the_cluster = cluster(node).is_none_or(|own| Some(own) == cluster(&largest[0]));
            !largest.contains(node) && is_in_the_cluster && (is_a_block || is_alone(node))
        };
        let cut_off = rack.into_iter().filter(|node| is_cut_off(node) && reported.insert(*node));
        let what = format!(
            "it is not in the NVLink clique of {}, which are in its rack, so their traffic takes the network. Check the \
             rack's partitions, and the GPUs' state in `nvidia-smi -q`.",
            fold(largest)
        );
        findings.note_about(cut_off.cloned().collect(), Status::Warn, Code::SplitClique, &what);
    }
}

fn report_untested(fleet: &Fleet, class: &Class, findings: &mut Findings) {
    let has_domains = !nvlink::domains(fleet, &class.nodes).is_empty();
    let model = &fleet.inventory(&class.nodes[0]).devices[0].model;
    let why = if has_domains && (nvlink::traffic(fleet, class).is_none() || fleet.plan.sweep.is_some()) {
        "only the NCCL collectives of a ramp or a search run on it"
    } else if has_domains && fleet.plan.profile == Profile::Prolog {
        "a prolog keeps to the network"
    } else if !has_domains && class.nodes.len() > 1 && RACK_MODELS.iter().any(|name| model.contains(name)) {
        "no two of them report the same clique"
    } else {
        return;
    };
    let what = format!("any NVLink between these nodes went untested, since {why}.");
    findings.note_about(class.nodes.clone(), Status::Pass, Code::NvlinkUntested, &what);
}
