//! A search's verdicts as culprits and findings.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::CulpritKind;
use fleetramp_model::units::{show_bandwidth, show_flops};

use super::{Ledger, device_name};
use crate::fleet::Fleet;
use crate::reading::TroubleKind;
use crate::search::{Hearing, Part, Strike, Verdict};

/// What the retests showed.
struct Evidence {
    /// `None` when the part was only slow.
    trouble: Option<TroubleKind>,
    /// Reads on from the part's name.
    account: String,
}

impl Ledger {
    pub fn enter_verdicts(&mut self, fleet: &Fleet, verdicts: &[(Hearing, Verdict)]) {
        let mut cleared = BTreeSet::new();
        let mut bad_rails: BTreeMap<&NodeName, Vec<(usize, Evidence)>> = BTreeMap::new();
        for (hearing, verdict) in verdicts {
            let part = &hearing.case.part;
            let nodes = part.nodes().to_vec();
            if *verdict == Verdict::Cleared {
                cleared.extend(nodes);
                continue;
            }
            self.judged.insert(part.clone());
            let name = match part {
                Part::Device(node, device) => device_name(node, *device),
                _ => fold(&nodes),
            };
            let Some(evidence) = evidence(hearing).filter(|_| *verdict != Verdict::Unresolved) else {
                let message = format!("{name} is suspect, and its retests gave no answer.");
                self.leave_unresolved(&nodes, Code::SuspectUnresolved);
                self.note(Status::Inconclusive, Code::SuspectUnresolved, &message, nodes);
                continue;
            };
            let slow = if matches!(part, Part::Device(..)) { Code::SlowDevice } else { Code::SlowNode };
            let code = evidence.trouble.map_or(slow, TroubleKind::code);
            let account = &evidence.account;
            match part {
                // Trouble on a path is already among the incidents.
                Part::Path(_) if evidence.trouble.is_some() => {}
                Part::Path(_) => {
                    let message = format!(
                        "The pair {name} {account}. Neither is slow beside other partners, so look at the fabric \
                         between them."
                    );
                    self.leave_unresolved(&nodes, Code::SlowPath);
                    self.note(Status::Warn, Code::SlowPath, &message, nodes);
                }
                _ if *verdict == Verdict::MerelySlow => {
                    if let Part::Device(node, device) = part {
                        self.mark_device(node, *device, Status::Warn);
                    }
                    let message = format!("{name} {account}. Something else may be using its cores.");
                    self.note(Status::Warn, slow, &message, nodes);
                }
                Part::Device(node, device) => {
                    self.mark_device(node, *device, Status::Fail);
                    self.convict(
                        CulpritKind::Device,
                        name.clone(),
                        node,
                        code,
                        &format!("{name} {account}."),
                    );
                }
                Part::Node(node) => {
                    self.convict(CulpritKind::Node, name.clone(), node, code, &format!("{name} {account}."))
                }
                Part::Rail(node, rail) => bad_rails.entry(node).or_default().push((*rail, evidence)),
            }
        }
        for (node, rails) in bad_rails {
            self.convict_rails(fleet, node, rails);
        }
        // The partner of a culprit is cleared as a matter of course, and is not worth a line.
        if !cleared.is_empty() && verdicts.iter().all(|(_, verdict)| *verdict == Verdict::Cleared) {
            let message = format!("{} fell under suspicion and passed the retests.", fold(&cleared));
            self.note(Status::Pass, Code::SuspectCleared, &message, cleared.into_iter().collect());
        }
    }

    /// All of a node's rails mean the node, and so does a rank that itself hung or crashed.
    fn convict_rails(&mut self, fleet: &Fleet, node: &NodeName, bad: Vec<(usize, Evidence)>) {
        let all = bad.len() == fleet.rail_count(node);
        for (rail, Evidence { trouble, account }) in bad {
            let port = fleet.rail(node, rail).map_or("", |rail| &rail.name);
            if all || matches!(trouble, Some(TroubleKind::Hung | TroubleKind::Crashed)) {
                let code = trouble.map_or(Code::SlowNode, TroubleKind::code);
                self.convict(
                    CulpritKind::Node,
                    node.to_string(),
                    node,
                    code,
                    &format!("{node}, on {port}, {account}."),
                );
            } else {
                let (name, code) =
                    (format!("{node}/{port}"), trouble.map_or(Code::SlowRail, TroubleKind::code));
                self.convict(CulpritKind::Rail, name.clone(), node, code, &format!("{name} {account}."));
            }
        }
    }
}

fn evidence(hearing: &Hearing) -> Option<Evidence> {
    let trial = hearing.case.tests.first().map(|test| &test.job[test.judged])?;
    let beside = match hearing.case.part {
        Part::Rail(..) if hearing.case.partners_are_healthy => " beside healthy partners",
        _ => "",
    };
    let retests = format!("{} of {} retests{beside}", hearing.strikes.len(), hearing.trials());
    let troubles = hearing.strikes.iter().filter_map(|strike| match strike {
        Strike::Trouble(trouble) => Some(trouble),
        Strike::Slow { .. } => None,
    });
    if let Some(trouble) = troubles.min_by_key(|trouble| trouble.kind) {
        let did = match trouble.kind {
            TroubleKind::Wrong => "gave wrong data",
            TroubleKind::Crashed => "had a rank crash",
            TroubleKind::Hung | TroubleKind::Unkillable => "had a rank hang",
            TroubleKind::Stalled | TroubleKind::Error => "could not exchange data",
        };
        return Some(Evidence {
            trouble: Some(trouble.kind),
            account: format!("{did} in {retests}: {}", trouble.detail),
        });
    }
    let Strike::Slow { figure, reference } = *hearing.strikes.last()? else { return None };
    let (what, show): (_, fn(f64) -> String) = match trial.workload.traffic() {
        Some(traffic) => (format!("{} busbw", traffic.collective), show_bandwidth),
        None => ("compute".into(), show_flops),
    };
    let account = format!(
        "was slow in {retests}: {what} of {} against its peers' {} ({:.0}%)",
        show(figure),
        show(reference),
        100.0 * figure / reference
    );
    Some(Evidence { trouble: None, account })
}
