//! Verdicts on what lies between the nodes: switches, uplinks and paths. None of them fails a node.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Culprit, CulpritKind};
use fleetramp_model::text::count;
use fleetramp_model::timeline::Verdict;

use super::nodes::LEAST_PORTS_OF_A_SWITCH;
use super::summary::{RetestSummary, what_retests_showed};
use crate::evidence::{Evidence, Findings};
use crate::fleet::{Fleet, LeafId, RailId};
use crate::retest::{Decided, Part};

const MOST_PATHS_SPELT_OUT: usize = 3;

/// One rail of one leaf. The leaf is `None` where the topology does not have it.
type LeafRail = (Option<LeafId>, RailId);

/// A switch, an uplink, or the uplinks of the only two leaves.
type FabricPart = (CulpritKind, Vec<LeafId>);

#[derive(Default)]
pub(super) struct FabricVerdicts {
    /// A port of each of these was cleared in retests across its uplink, which clears the switch and the
    /// uplink too.
    cleared_leaves: BTreeSet<LeafRail>,
    /// These ports were bad across their uplink, and their leaf has no healthy port to show that it is not
    /// the cause.
    ports_of_doubtful_leaves: BTreeMap<LeafRail, Vec<(NodeName, Option<RetestSummary>)>>,
    parts: BTreeMap<FabricPart, (Verdict, Option<RetestSummary>)>,
    paths: Vec<([NodeName; 2], Option<RetestSummary>)>,
}

impl FabricVerdicts {
    pub(super) fn new(fleet: &Fleet, decided: &[Decided]) -> Self {
        let mut verdicts = Self::default();
        for decided in
            decided.iter().filter(|decided| decided.is_cleared() && decided.record.suspect.crosses_uplink)
        {
            if let Part::Rail(node, rail) = decided.part() {
                verdicts.cleared_leaves.insert((fleet.leaf(node, *rail), *rail));
            }
        }
        verdicts
    }

    /// Says whether the verdict is about the fabric. That of a node's rail is, if a fault of its leaf would
    /// have given the same retests and nothing has cleared that leaf.
    pub(super) fn is_about_the_fabric(&self, fleet: &Fleet, decided: &Decided) -> bool {
        match decided.part() {
            Part::Node(_) | Part::Device(_) => false,
            Part::Rail(node, rail) => {
                decided.verdict != Verdict::Unresolved
                    && decided.record.could_be_its_leaf()
                    && !self.cleared_leaves.contains(&(fleet.leaf(node, *rail), *rail))
            }
            Part::Path(_) | Part::Switch { .. } | Part::Uplink { .. } | Part::BothUplinks(_) => true,
        }
    }

    /// Takes a verdict that is about the fabric.
    pub(super) fn add(&mut self, fleet: &Fleet, decided: &Decided) {
        let summary = RetestSummary::of(&decided.record);
        match decided.part() {
            Part::Switch { leaf, .. } => {
                self.add_part((CulpritKind::Switch, vec![*leaf]), decided.verdict, summary)
            }
            Part::Uplink { leaf, .. } => {
                self.add_part((CulpritKind::Uplink, vec![*leaf]), decided.verdict, summary)
            }
            Part::BothUplinks(leaves) => {
                self.add_part((CulpritKind::Uplink, leaves.to_vec()), decided.verdict, summary)
            }
            Part::Path(ends) => self.paths.push((ends.clone(), summary)),
            Part::Rail(node, rail) => {
                self.ports_of_doubtful_leaves
                    .entry((fleet.leaf(node, *rail), *rail))
                    .or_default()
                    .push((node.clone(), summary));
            }
            Part::Node(_) | Part::Device(_) => {}
        }
    }

    /// Keeps one verdict for a part that was retested on several rails. Once it is confirmed, it stays so.
    fn add_part(&mut self, part: FabricPart, verdict: Verdict, summary: Option<RetestSummary>) {
        if self.parts.get(&part).is_none_or(|(earlier, _)| *earlier != Verdict::Confirmed) {
            self.parts.insert(part, (verdict, summary));
        }
    }

    /// Writes the findings. A slow path is reported only if no switch or uplink that is a culprit explains
    /// it.
    pub(super) fn report(mut self, fleet: &Fleet, evidence: &mut Evidence) {
        self.settle_doubtful_leaves(evidence);
        for (part, (verdict, summary)) in &self.parts {
            report_part(fleet, evidence, part, *verdict, summary.as_ref());
        }
        self.paths.retain(|(ends, _)| !ends.iter().any(|node| evidence.fabric.is_behind_a_culprit(node)));
        report_paths(&self.paths, &mut evidence.findings);
    }

    /// Decides on each leaf that has no healthy port. If enough of its ports are bad alike, the switch is
    /// confirmed. Otherwise its nodes are left unresolved, since they, the switch or the uplink may be the
    /// cause.
    fn settle_doubtful_leaves(&mut self, evidence: &mut Evidence) {
        let mut reported = BTreeSet::new();
        for ((leaf, _), ports) in std::mem::take(&mut self.ports_of_doubtful_leaves) {
            evidence.fabric.doubt(leaf);
            let nodes: Vec<_> = ports.iter().map(|(node, _)| node.clone()).collect();
            let first = ports[0].1.as_ref();
            if let (Some(leaf), Some(first)) = (leaf, first)
                && ports.len() >= LEAST_PORTS_OF_A_SWITCH
                && ports
                    .iter()
                    .all(|(_, summary)| summary.as_ref().is_some_and(|summary| summary.is_like(first)))
            {
                let mut summary = first.clone();
                summary.what =
                    format!("has {} under test, and each {}", count(ports.len(), "port"), first.what);
                self.parts.insert((CulpritKind::Switch, vec![leaf]), (Verdict::Confirmed, Some(summary)));
            } else if reported.insert(nodes.clone()) {
                let message = format!(
                    "No healthy node shares a leaf switch with {}, so the switch or its uplink may be the \
                     cause: {} {}.",
                    fold(&nodes),
                    nodes[0],
                    what_retests_showed(first)
                );
                evidence.findings.note_unresolved(
                    Status::Inconclusive,
                    Code::SuspectUnresolved,
                    &message,
                    &nodes,
                );
            }
        }
    }
}

/// Lists a switch or an uplink as a culprit if it is confirmed, and otherwise as unresolved. Each is listed
/// once.
fn report_part(
    fleet: &Fleet,
    evidence: &mut Evidence,
    (kind, leaves): &FabricPart,
    verdict: Verdict,
    summary: Option<&RetestSummary>,
) {
    let name = leaves.iter().map(|&leaf| fleet.leaf_name(leaf)).collect::<Vec<_>>().join(", ");
    let mut listed = evidence.findings.culprits().iter().chain(evidence.findings.unresolved());
    if listed.any(|known| known.kind == *kind && known.name == name) {
        return;
    }
    let nodes: Vec<_> =
        fleet.nodes().filter(|node| fleet.leaves(node).any(|leaf| leaves.contains(&leaf))).cloned().collect();
    let (is_switch, what) = (*kind == CulpritKind::Switch, what_retests_showed(summary));
    let (status, message) = if leaves.len() > 1 {
        (
            Status::Warn,
            format!(
                "A single flow between the leaves {name} {what}. No third leaf can tell whose uplink it is."
            ),
        )
    } else if verdict != Verdict::Confirmed || summary.is_some_and(RetestSummary::is_software_error) {
        (Status::Inconclusive, format!("The {kind} of {name} {what}, which is not enough to blame it."))
    } else if is_switch {
        (Status::Fail, format!("The switch {name} {what}. It has {}.", fold(&nodes)))
    } else {
        (Status::Fail, format!("The uplink of {name} {what}. It serves {}.", fold(&nodes)))
    };

    evidence.fabric.doubt(leaves.iter().copied());
    if status == Status::Fail {
        evidence.fabric.mark_behind_a_culprit(&nodes);
    }
    let slow_code = if is_switch { Code::SlowSwitch } else { Code::SlowUplink };
    let code = summary.map_or(slow_code, |summary| summary.code(slow_code));
    let culprit = Culprit {
        in_traffic: true,
        share_of_peers_pct: summary.and_then(|summary| summary.share_of_peers_pct),
        ..Culprit::new(*kind, name, nodes, code, &message)
    };
    evidence.findings.blame_fabric(status, culprit);
}

/// Warns of each pair that is slow although neither of its ends is. Many such pairs get one warning between
/// them.
fn report_paths(paths: &[([NodeName; 2], Option<RetestSummary>)], findings: &mut Findings) {
    let paths_per_finding = if paths.len() > MOST_PATHS_SPELT_OUT { paths.len() } else { 1 };
    for paths in paths.chunks(paths_per_finding) {
        let (ends, summary) = &paths[0];
        let nodes: BTreeSet<_> = paths.iter().flat_map(|(ends, _)| ends).cloned().collect();
        let mut message = format!(
            "The pair {} {}. Neither is slow beside other partners, so look at the fabric between them.",
            fold(ends),
            what_retests_showed(summary.as_ref())
        );
        if paths.len() > 1 {
            message += &format!(
                " There are {} such pairs, on {}; --topology may name the part.",
                paths.len(),
                fold(&nodes)
            );
        }
        findings.note_unresolved(Status::Warn, Code::SlowPath, &message, &Vec::from_iter(nodes));
    }
}
