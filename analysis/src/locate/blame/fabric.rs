//! Findings on what lies between the nodes: switches, uplinks and paths. None of them fails a node.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Culprit, CulpritKind};

use super::summary::RetestSummary;
use crate::evidence::{Evidence, Findings};
use crate::fleet::{Fleet, LeafId};
use crate::retest::Part;

const MOST_PATHS_SPELT_OUT: usize = 3;

/// A switch, an uplink, or the uplinks of the only two leaves.
type FabricPart = (CulpritKind, Vec<LeafId>);

#[derive(Default)]
pub(super) struct FabricVerdicts {
    parts: BTreeMap<FabricPart, RetestSummary>,
    paths: Vec<([NodeName; 2], RetestSummary)>,
}

impl FabricVerdicts {
    /// Takes a part of the fabric that was not cleared. Of one that was retested on several rails, the gravest
    /// ruling is kept.
    pub(super) fn add(&mut self, part: &Part, summary: RetestSummary) {
        let part = match part {
            Part::Switch { leaf, .. } => (CulpritKind::Switch, vec![*leaf]),
            Part::Uplink { leaf, .. } => (CulpritKind::Uplink, vec![*leaf]),
            Part::BothUplinks(leaves) => (CulpritKind::Uplink, leaves.to_vec()),
            Part::Path(ends) => return self.paths.push((ends.clone(), summary)),
            Part::Node(_)
            | Part::Device(_)
            | Part::Rail(..)
            | Part::Port(..)
            | Part::GpuLink(..)
            | Part::Figure(..)
            | Part::Nvlink(_) => return,
        };
        let gravity =
            |summary: &RetestSummary| (summary.ruling.is_confirmed(), summary.status_without_blame());
        if self.parts.get(&part).is_none_or(|earlier| gravity(&summary) > gravity(earlier)) {
            self.parts.insert(part, summary);
        }
    }

    /// Writes the findings. A slow path is reported only if no switch or uplink that is a culprit explains it.
    pub(super) fn report(mut self, fleet: &Fleet, evidence: &mut Evidence) {
        for (part, summary) in &self.parts {
            // A switch that is slow at times also slows the flows across its uplink.
            let has_slow_switch = self
                .parts
                .get(&(CulpritKind::Switch, part.1.clone()))
                .is_some_and(|switch| switch.ruling.is_confirmed());
            if part.0 == CulpritKind::Uplink && has_slow_switch {
                continue;
            }
            report_part(fleet, evidence, part, summary);
        }
        self.paths.retain(|(ends, _)| !ends.iter().any(|node| evidence.fabric.is_behind_a_culprit(node)));
        self.paths.sort_by_key(|(_, summary)| std::cmp::Reverse(summary.status_without_blame()));
        report_paths(&self.paths, &mut evidence.findings);
    }
}

/// Lists a switch or an uplink as a culprit if it is confirmed, and otherwise as unresolved. Each is listed
/// once.
fn report_part(fleet: &Fleet, evidence: &mut Evidence, (kind, leaves): &FabricPart, summary: &RetestSummary) {
    let name = leaves.iter().map(|&leaf| fleet.leaf_name(leaf)).collect::<Vec<_>>().join(", ");
    let mut listed = evidence.findings.culprits().iter().chain(evidence.findings.unresolved());
    if listed.any(|known| known.kind == *kind && known.name == name) {
        return;
    }
    let nodes: Vec<_> =
        fleet.nodes().filter(|node| fleet.leaves(node).any(|leaf| leaves.contains(&leaf))).cloned().collect();
    let (is_switch, what) = (*kind == CulpritKind::Switch, &summary.what);
    let (status, message) = if leaves.len() > 1 {
        let message = format!(
            "A single flow between the leaves {name} {what}. No third leaf can tell whose uplink it is."
        );
        (summary.status_without_blame().min(Status::Warn), message)
    } else if !summary.ruling.is_confirmed() || summary.is_software_error() {
        (
            summary.status_without_blame(),
            format!("The {kind} of {name} {what}, which is not enough to blame it."),
        )
    } else if is_switch {
        (Status::Fail, format!("The switch {name} {what}. It has {}.", fold(&nodes)))
    } else {
        let missing = summary
            .share_of_peers_pct
            .map(|pct| format!(" So {:.0}% of its bandwidth is missing.", 100.0 - pct));
        (
            Status::Fail,
            format!(
                "The uplink of {name} {what}.{} It serves {}.",
                missing.unwrap_or_default(),
                fold(&nodes)
            ),
        )
    };

    evidence.fabric.doubt(leaves.iter().copied());
    if status == Status::Fail {
        evidence.fabric.mark_behind_a_culprit(&nodes);
    }
    let code = summary.code(if is_switch { Code::SlowSwitch } else { Code::SlowUplink });
    let culprit = Culprit {
        in_traffic: true,
        share_of_peers_pct: summary.share_of_peers_pct,
        ..Culprit::new(*kind, name, nodes, code, &message)
    };
    evidence.findings.blame_fabric(status, culprit);
}

/// Warns of each pair that is slow although neither of its ends is. Many such pairs get one warning between
/// them.
fn report_paths(paths: &[([NodeName; 2], RetestSummary)], findings: &mut Findings) {
    let paths_per_finding = if paths.len() > MOST_PATHS_SPELT_OUT { paths.len() } else { 1 };
    for paths in paths.chunks(paths_per_finding) {
        let (ends, summary) = &paths[0];
        let nodes: BTreeSet<_> = paths.iter().flat_map(|(ends, _)| ends).cloned().collect();
        let mut message = format!(
            "The pair {} {}. Neither is slow beside other partners, so look at the fabric between them.",
            fold(ends),
            summary.what
        );
        if paths.len() > 1 {
            message += &format!(
                " There are {} such pairs, on {}; --topology may name the part.",
                paths.len(),
                fold(&nodes)
            );
        }
        let status = summary.status_without_blame().min(Status::Warn);
        findings.note_unresolved(status, Code::SlowPath, &message, &Vec::from_iter(nodes));
    }
}
