//! The searches that follow a soak, and what is said of a fall once they are over.
//!
//! A fault that lasted to the end is looked for at once with the usual window, while the parts are still hot.
//! Only if that finds nothing, or if the fault came and went, does a search repeat the soak's conditions,
//! since each of its rounds may take an hour.

use std::collections::BTreeSet;
use std::time::Duration;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Culprit, CulpritKind};
use fleetramp_model::text::{count, one_line};

use super::compute::FallenDevice;
use super::fall::{Conditions, Fall};
use super::heated::heated;
use crate::evidence::Findings;
use crate::fleet::ClassId;
use crate::ramp::state::RampState;
use crate::ramp::task::{FollowUps, Task};
use crate::ramp::tasks::retests::follow_up;
use crate::ramp::tasks::screen::PairScreen;
use crate::schedule::{GroupResults, RoundQueue};

#[derive(Debug)]
pub(super) enum Subject {
    /// These are the devices that fell, and any trial that was slow or failed. In the results, a fallen device
    /// has the speed that it had at its worst.
    Trials {
        results: Vec<GroupResults>,
        fallen: Vec<FallenDevice>,
    },
    Traffic {
        nodes: Vec<NodeName>,
        fall: Fall,
    },
}

/// It has no rounds of its own. It starts a search, and comes back after it to see what was found.
#[derive(Debug)]
pub(super) struct Inquiry {
    class: ClassId,
    subject: Subject,
    turn: Duration,
    /// These are the conditions of the latest search.
    tried: Option<Conditions>,
    /// The run had this many culprits when the soak ended.
    earlier_culprits: usize,
}

impl Inquiry {
    /// Reports the fall at once, so that a run that stops during the searches still shows it.
    pub(super) fn open(state: &mut RampState, class: ClassId, subject: Subject, turn: Duration) -> Self {
        let findings = &mut state.evidence.findings;
        if let Some((status, message)) = subject.first_report() {
            findings.note_for_run(status, Code::SoakLoss, &message);
        }
        Self { class, subject, turn, tried: None, earlier_culprits: findings.culprits().len() }
    }

    /// Returns the conditions of the next search, if another could tell more.
    fn next_conditions(&self, state: &RampState) -> Option<Conditions> {
        let phases = &state.fleet.plan.phases;
        let open = self.open_falls(state);
        let usual = match &self.subject {
            Subject::Traffic { nodes, .. } if nodes.len() < 2 || open.is_empty() => return None,
            Subject::Traffic { .. } => phases.solo,
            Subject::Trials { .. } => phases.steady,
        };
        let searched = self.tried.is_some();
        if !searched && open.iter().all(|fall| fall.course.has_lasted) {
            return Some(Conditions::usual(usual));
        }
        let conditions = if self.has_an_open_failure(state) {
            Conditions::whole(self.turn, usual)
        } else if open.iter().any(|fall| !searched || fall.status > Status::Pass) {
            Conditions::repeating(open.into_iter(), self.turn, usual)
        } else {
            return None;
        };
        let is_new = self.tried.is_none_or(|tried| tried == Conditions::usual(usual) && tried != conditions);
        is_new.then_some(conditions)
    }

    /// Returns the falls that nothing explains yet.
    fn open_falls(&self, state: &RampState) -> Vec<&Fall> {
        let findings = &state.evidence.findings;
        match &self.subject {
            Subject::Trials { fallen, .. } => {
                let open = fallen.iter().filter(|device| !findings.is_blamed(&device.id.node));
                open.map(|device| &device.fall).collect()
            }
            Subject::Traffic { fall, .. } if self.culprits_in_traffic(findings).is_empty() => vec![fall],
            Subject::Traffic { .. } => Vec::new(),
        }
    }

    fn has_an_open_failure(&self, state: &RampState) -> bool {
        let Subject::Trials { results, .. } = &self.subject else { return false };
        let mut failed = results.iter().flatten().filter(|result| result.may_have_failed_in_hardware());
        self.culprits_in_traffic(&state.evidence.findings).is_empty()
            && failed.any(|result| !result.trial.nodes().any(|node| state.evidence.is_settled(node)))
    }

    /// Returns the culprits that have been found since the soak, and that slow traffic.
    fn culprits_in_traffic<'a>(&self, findings: &'a Findings) -> Vec<&'a Culprit> {
        let since = findings.culprits().iter().skip(self.earlier_culprits);
        since.filter(|culprit| culprit.in_traffic || culprit.kind != CulpritKind::Device).collect()
    }

    /// Puts what the searches found in place of the first report.
    fn close(&self, state: &mut RampState) {
        let Some((_, first)) = self.subject.first_report() else { return };
        let findings = &mut state.evidence.findings;
        findings.withdraw(|finding| finding.code == Code::SoakLoss && finding.message == one_line(&first));
        match &self.subject {
            Subject::Trials { fallen, .. } => close_devices(fallen, findings),
            Subject::Traffic { fall, nodes } => {
                let names: Vec<_> =
                    self.culprits_in_traffic(findings).iter().map(|own| own.name.as_str()).collect();
                let (status, end) = match (names.is_empty(), fall.status) {
                    (false, _) => (Status::Warn, format!("The search found {}.", names.join(", "))),
                    (true, Status::Pass) => (Status::Pass, "The soak has other ranks or fewer cores for it, and a search blamed no link.".into()),
                    (true, status) if nodes.len() < 2 => (status, "One node has no peers to search among.".into()),
                    (true, status) => (status, "No search found the cause. Look at the ports' counters, and at what else was using the fabric.".into()),
                };
                findings.note_for_run(status, Code::SoakLoss, &format!("{}. {end}", fall.what));
            }
        }
    }
}

impl Task for Inquiry {
    fn rounds(&mut self, _: &RampState) -> RoundQueue {
        RoundQueue::default()
    }

    fn finish(mut self: Box<Self>, _: RoundQueue, state: &mut RampState) -> FollowUps {
        let Some(conditions) = self.next_conditions(state) else {
            self.close(state);
            return Vec::new();
        };
        let search: FollowUps = match &self.subject {
            Subject::Trials { results, .. } => follow_up(state, self.class, results, conditions.window),
            Subject::Traffic { nodes, .. } => {
                vec![Box::new(PairScreen::diagnosis(self.class, nodes.clone(), conditions.window))]
            }
        };
        let mut tasks = heated(search, conditions.warm_up);
        self.tried = Some(conditions);
        tasks.push(self);
        tasks
    }
}

impl Subject {
    fn first_report(&self) -> Option<(Status, String)> {
        match self {
            Self::Trials { fallen, .. } => describe(&fallen.iter().collect::<Vec<_>>()),
            Self::Traffic { fall, .. } => Some((fall.status, format!("{}.", fall.what))),
        }
    }
}

/// Says which devices the retests confirmed, and leaves the nodes of the others unresolved.
fn close_devices(fallen: &[FallenDevice], findings: &mut Findings) {
    let (blamed, open): (Vec<_>, Vec<_>) =
        fallen.iter().partition(|device| findings.is_blamed(&device.id.node));
    if let Some((_, message)) = describe(&blamed) {
        findings.note_for_run(Status::Warn, Code::SoakLoss, &message);
    }
    let Some((status, message)) = describe(&open) else { return };
    let message = format!("{message} The retests did not confirm it. Look at cooling and power.");
    let nodes: BTreeSet<_> = open.iter().map(|device| device.id.node.clone()).collect();
    let nodes = Vec::from_iter(nodes);
    for device in open {
        findings.mark_device(&device.id, status, Code::SoakLoss);
    }
    if status == Status::Inconclusive {
        findings.leave_unresolved(&nodes, Code::SoakLoss, &message);
    }
    findings.note(status, Code::SoakLoss, &message, nodes);
}

/// Describes the device that fell furthest, and counts the others.
fn describe(devices: &[&FallenDevice]) -> Option<(Status, String)> {
    let worst = devices.iter().min_by(|a, b| a.kept_pct.total_cmp(&b.kept_pct))?;
    let mut message = format!("{}.", worst.fall.what);
    if devices.len() > 1 {
        let nodes: BTreeSet<_> = devices.iter().map(|device| &device.id.node).collect();
        message += &format!(" In all, {} fell, on {}.", count(devices.len(), "device"), fold(nodes));
    }
    Some((worst.fall.status, message))
}
