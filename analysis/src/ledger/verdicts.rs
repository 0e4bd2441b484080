//! A search's verdicts on nodes and their parts, as culprits and findings.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::metric::BUSBW;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::CulpritKind;
use fleetramp_model::timeline::Suspect;

use super::Ledger;
use super::evidence::Evidence;
use super::fabric::FabricVerdicts;
use crate::fleet::{ALL_RAILS, Fleet};
use crate::reading::TroubleKind;
use crate::search::{Hearing, Part, Verdict};

/// Noise does not strike this many of a node's parts at once.
const MANY_PARTS: usize = 3;

const MOST_CLEARED_LISTED: usize = 200;

pub(super) type BadRails = BTreeMap<NodeName, Vec<(usize, Evidence)>>;

impl Ledger {
    pub fn enter_verdicts(&mut self, fleet: &Fleet, verdicts: &[(Hearing, Verdict)]) {
        let (mut bad_rails, mut fabric) = (BadRails::new(), FabricVerdicts::new(fleet, verdicts));
        let mut slow_devices: BTreeMap<&NodeName, Vec<(u32, Evidence)>> = BTreeMap::new();
        for (hearing, verdict) in verdicts.iter().filter(|(_, verdict)| *verdict != Verdict::Cleared) {
            let (part, evidence) = (&hearing.case.part, Evidence::of(hearing));
            let is_news = self.judged.insert(part.clone());
            if fabric.is_its_affair(fleet, hearing, *verdict) {
                fabric.take(fleet, hearing, *verdict, evidence, is_news);
                continue;
            }
            match (verdict, evidence, part) {
                (Verdict::Confirmed, Some(evidence), Part::Rail(node, rail))
                    if evidence.trouble != Some(TroubleKind::Error) =>
                {
                    bad_rails.entry(node.clone()).or_default().push((*rail, evidence));
                }
                (Verdict::Confirmed, Some(evidence), Part::Device(node, device))
                    if evidence.trouble.is_none() =>
                {
                    slow_devices.entry(node).or_default().push((*device, evidence));
                }
                (Verdict::Confirmed, Some(evidence), _) => self.confirm(fleet, part, &evidence),
                _ if !is_news => {}
                (Verdict::MerelySlow, Some(evidence), _) => self.warn_of(fleet, part, &evidence),
                (_, evidence, _) => {
                    let why = evidence.map_or("its retests gave no answer".into(), |evidence| {
                        format!("{}, which is not enough", evidence.account)
                    });
                    let message = format!("{} is suspect, and {why}.", name(fleet, part));
                    self.note_unresolved(
                        Status::Inconclusive,
                        Code::SuspectUnresolved,
                        &message,
                        part.nodes(),
                    );
                }
            }
        }
        self.enter_fabric(fleet, fabric, &mut bad_rails);
        slow_devices.into_iter().for_each(|(node, devices)| self.convict_devices(fleet, node, &devices));
        bad_rails.into_iter().for_each(|(node, rails)| self.convict_rails(fleet, &node, rails));
        self.note_the_cleared(verdicts);
        self.list_suspects(fleet, verdicts);
    }

    pub fn list_suspects(&mut self, fleet: &Fleet, verdicts: &[(Hearing, Verdict)]) {
        let mut cleared = self.suspects.iter().filter(|known| known.verdict == Verdict::Cleared).count();
        for (Hearing { case, retests, .. }, verdict) in verdicts {
            cleared += usize::from(*verdict == Verdict::Cleared);
            let in_traffic =
                case.tests.iter().any(|test| test.job[test.judged[0]].workload.traffic().is_some());
            // A leaf is tried on each of its rails.
            let first = case.tests.first().map(|test| &test.job[test.judged[0]].ranks[0]);
            let rail = first
                .filter(|rank| case.part.nodes().is_empty() && fleet.rail_count(&rank.node) > 1)
                .and_then(|rank| rank.rail.as_ref());
            self.suspects.extend((*verdict != Verdict::Cleared || cleared <= MOST_CLEARED_LISTED).then(
                || Suspect {
                    name: name(fleet, &case.part)
                        + &rail.map(|rail| format!(" on {rail}")).unwrap_or_default(),
                    nodes: case.part.nodes().to_vec(),
                    verdict: *verdict,
                    metric: if in_traffic { BUSBW } else { "flops_per_s" }.into(),
                    retests: retests.clone(),
                },
            ));
        }
    }

    fn note_the_cleared(&mut self, verdicts: &[(Hearing, Verdict)]) {
        let mut struck_once: BTreeMap<&NodeName, usize> = BTreeMap::new();
        for (hearing, _) in verdicts.iter().filter(|(hearing, verdict)| {
            *verdict == Verdict::Cleared && !hearing.strikes.is_empty() && !hearing.case.is_slight
        }) {
            hearing.case.part.nodes().iter().for_each(|node| *struck_once.entry(node).or_default() += 1);
        }
        let fitful: Vec<_> = struck_once
            .into_iter()
            .filter(|(node, parts)| *parts >= MANY_PARTS && !self.has_failed(node))
            .map(|(node, _)| node.clone())
            .collect();
        if !fitful.is_empty() {
            let message = format!(
                "{}: slow on several parts at first and again in one retest, and well in the others. The fault may come and go.",
                fold(&fitful)
            );
            fitful.iter().for_each(|node| {
                self.leave_unresolved(std::slice::from_ref(node), Code::SuspectUnresolved, &message)
            });
            self.note(Status::Warn, Code::SuspectUnresolved, &message, fitful);
        // The partner of a culprit is cleared as a matter of course, and is not worth a line.
        } else if verdicts.iter().all(|(_, verdict)| *verdict == Verdict::Cleared) {
            let cleared: BTreeSet<_> =
                verdicts.iter().flat_map(|(hearing, _)| hearing.case.part.nodes()).cloned().collect();
            if !cleared.is_empty() {
                let message = format!("{} fell under suspicion and passed the retests.", fold(&cleared));
                self.note(Status::Pass, Code::SuspectCleared, &message, cleared.into_iter().collect());
            }
        }
    }

    pub(super) fn note_unresolved(&mut self, status: Status, code: Code, message: &str, nodes: &[NodeName]) {
        self.leave_unresolved(nodes, code, message);
        self.note(status, code, message, nodes.to_vec());
    }

    /// Convicts on a search's evidence, which then goes into the culprit's entry.
    fn convict_on(
        &mut self,
        (kind, name): (CulpritKind, String),
        node: &NodeName,
        slow: Code,
        evidence: &Evidence,
        message: &str,
    ) {
        if let Some(culprit) = self.convict(kind, name, node, evidence.code(slow), message) {
            (culprit.in_traffic, culprit.share_of_peers_pct) =
                (evidence.in_traffic, evidence.share_of_peers_pct);
        }
    }

    fn confirm(&mut self, fleet: &Fleet, part: &Part, evidence: &Evidence) {
        let (name, Some(node)) = (name(fleet, part), part.nodes().first()) else { return };
        let message = format!("{name} {}.", evidence.account);
        match part {
            // It may be the node's software. The others are measured without it, and it is not blamed.
            _ if evidence.trouble == Some(TroubleKind::Error) => {
                self.faulty.insert(node.clone());
                if self.unusable.insert(node.clone()) {
                    self.note(Status::Inconclusive, Code::TrialError, &message, vec![node.clone()]);
                }
            }
            Part::Device(_, device) => {
                self.mark_device(node, *device, Status::Fail, evidence.code(Code::SlowDevice));
                self.convict_on((CulpritKind::Device, name), node, Code::SlowDevice, evidence, &message);
            }
            _ => self.convict_on((CulpritKind::Node, name), node, Code::SlowNode, evidence, &message),
        }
    }

    fn warn_of(&mut self, fleet: &Fleet, part: &Part, Evidence { account, .. }: &Evidence) {
        let code = if let Part::Device(node, device) = part {
            self.mark_device(node, *device, Status::Warn, Code::SlowDevice);
            Code::SlowDevice
        } else {
            Code::SlowNode
        };
        let message = format!("{} {account}. Something else may be using its cores.", name(fleet, part));
        self.note(Status::Warn, code, &message, part.nodes().to_vec());
    }

    /// Most of a node's devices mean the node.
    fn convict_devices(&mut self, fleet: &Fleet, node: &NodeName, slow: &[(u32, Evidence)]) {
        let devices = fleet.inventory(node).devices.len();
        if slow.len() < 2 || 2 * slow.len() <= devices {
            return slow.iter().for_each(|(device, evidence)| {
                self.confirm(fleet, &Part::Device(node.clone(), *device), evidence)
            });
        }
        slow.iter().for_each(|(device, _)| self.mark_device(node, *device, Status::Fail, Code::SlowDevice));
        let (first, evidence) = (fleet.device_name(node, slow[0].0), &slow[0].1);
        let message = format!(
            "{node} is slow on {} of its {devices} devices. {first} {}.",
            slow.len(),
            evidence.account
        );
        self.convict_on((CulpritKind::Node, node.to_string()), node, Code::SlowNode, evidence, &message);
    }

    /// Most of a node's rails mean the node, and so does a rank that itself hung or crashed.
    fn convict_rails(&mut self, fleet: &Fleet, node: &NodeName, mut bad: Vec<(usize, Evidence)>) {
        // A bad rail explains why all of them together are bad.
        if bad.len() > 1 {
            bad.retain(|(rail, _)| *rail != ALL_RAILS);
        }
        let (count, rails) = (bad.len(), fleet.rail_count(node));
        for (rail, evidence) in bad {
            let (port, account) = (fleet.rail(node, rail).map_or("", |rail| &rail.name), &evidence.account);
            if 2 * count > rails
                || rail == ALL_RAILS
                || matches!(evidence.trouble, Some(TroubleKind::Hung | TroubleKind::Crashed))
            {
                let others = if count > 1 {
                    format!(" That holds for {count} of its {rails} rails.")
                } else {
                    String::new()
                };
                self.convict_on(
                    (CulpritKind::Node, node.to_string()),
                    node,
                    Code::SlowNode,
                    &evidence,
                    &format!("{node}, on {port}, {account}.{others}"),
                );
            } else {
                let name = format!("{node}/{port}");
                self.convict_on(
                    (CulpritKind::Rail, name.clone()),
                    node,
                    Code::SlowRail,
                    &evidence,
                    &format!("{name} {account}."),
                );
            }
        }
    }
}

fn name(fleet: &Fleet, part: &Part) -> String {
    match part {
        Part::Device(node, device) => fleet.device_name(node, *device),
        Part::Rail(node, rail) if fleet.rail_count(node) > 1 => {
            format!("{node}/{}", fleet.rail(node, *rail).map_or("", |rail| &rail.name))
        }
        Part::Switch { leaf, .. } => fleet.leaf_name(*leaf).into(),
        Part::Uplink { leaf, .. } => format!("{}/uplink", fleet.leaf_name(*leaf)),
        Part::Uplinks(leaves) => leaves.map(|leaf| format!("{}/uplink", fleet.leaf_name(leaf))).join(", "),
        _ => fold(part.nodes()),
    }
}
