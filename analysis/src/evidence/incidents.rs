//! Failed trials that are not yet pinned on a part.
//!
//! Each is written down when it is seen. One that no culprit explains by the end of the run becomes a finding
//! of its own, so a failure that never came back cannot end as a pass.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::round::Trial;
use fleetramp_model::text::count;

use super::findings::Findings;
use crate::fleet::DeviceId;
use crate::trial_result::{Failure, FailureKind};

#[derive(Debug, Clone)]
struct Incident {
    /// This is the label of the round.
    during: String,
    trial_nodes: Vec<NodeName>,
    failure: Failure,
}

impl Incident {
    /// Returns the node that the failure came from or, if that is not known, all nodes of the trial.
    fn candidates(&self) -> &[NodeName] {
        self.failure.origin.as_ref().map_or(&self.trial_nodes, |rank| std::slice::from_ref(&rank.node))
    }

    /// A broken node explains an incident that it is a candidate of. A switch or an uplink explains one that
    /// crossed it and failed in the same way, unless the failure came from one rank.
    fn is_explained(&self, findings: &Findings) -> bool {
        let crossed_a_culprit = findings.culprits().iter().any(|culprit| {
            !culprit.kind.is_inside_a_node()
                && culprit.code == self.failure.kind.code()
                && self.trial_nodes.iter().any(|node| culprit.nodes.contains(node))
        });
        (crossed_a_culprit && self.failure.origin.is_none())
            || self.candidates().iter().any(|node| findings.is_broken(node))
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Incidents {
    all: Vec<Incident>,
}

impl Incidents {
    pub(crate) fn add(&mut self, during: &str, trial: &Trial, failure: Failure) {
        self.all.push(Incident {
            during: during.to_owned(),
            trial_nodes: trial.nodes().cloned().collect(),
            failure,
        });
    }

    /// Forgets the failures of this kind between two nodes, since a culprit on their way explains them.
    pub(crate) fn explain_between(&mut self, nodes: [&NodeName; 2], code: Code) {
        self.all.retain(|incident| {
            incident.failure.kind.code() != code
                || incident.failure.origin.is_some()
                || !incident.trial_nodes.iter().eq(nodes)
        });
    }

    /// Says whether the same rank has failed in the same way before.
    pub(crate) fn has_seen(&self, failure: &Failure) -> bool {
        self.all
            .iter()
            .any(|earlier| earlier.failure.kind == failure.kind && earlier.failure.origin == failure.origin)
    }

    /// Turns the incidents that no culprit explains into findings. Errors get one finding for each text, and
    /// other failures one for each kind and set of candidates.
    pub(crate) fn report_unexplained(&self, findings: &mut Findings) {
        let mut errors: BTreeMap<&str, Vec<&Incident>> = BTreeMap::new();
        let mut others: BTreeMap<(FailureKind, &[NodeName]), Vec<&Incident>> = BTreeMap::new();
        for incident in self.all.iter().filter(|incident| !incident.is_explained(findings)) {
            if incident.failure.kind == FailureKind::Error {
                errors.entry(&incident.failure.detail).or_default().push(incident);
            } else {
                others.entry((incident.failure.kind, incident.candidates())).or_default().push(incident);
            }
        }
        for (detail, incidents) in errors {
            let nodes: BTreeSet<_> =
                incidents.iter().flat_map(|incident| incident.candidates()).cloned().collect();
            let (trials, first) = (count(incidents.len(), "trial"), &incidents[0].during);
            let message =
                format!("{trials} could not run on {}, first during {first}: {detail}", fold(&nodes));
            findings.note(Status::Inconclusive, Code::TrialError, &message, nodes.into_iter().collect());
        }
        for ((kind, nodes), incidents) in others {
            report_as_unresolved(kind, nodes, &incidents, findings);
        }
    }
}

/// Writes one finding for incidents of one kind on one set of nodes, and leaves those nodes inconclusive.
fn report_as_unresolved(
    kind: FailureKind,
    nodes: &[NodeName],
    incidents: &[&Incident],
    findings: &mut Findings,
) {
    let (first, place) = (incidents[0], fold(nodes));
    let what = match kind {
        FailureKind::Wrong => format!("A trial on {place} gave wrong data"),
        FailureKind::Hung | FailureKind::Unkillable => format!("A rank on {place} hung"),
        FailureKind::Crashed => format!("A rank on {place} crashed"),
        FailureKind::Stalled | FailureKind::Error => format!("The ranks on {place} could not exchange data"),
    };
    let when = match incidents.len() {
        1 => format!("during {}", first.during),
        times => format!("{times} times, first during {}", first.during),
    };
    let message = format!("{what} {when}: {}. Retests have not pinned it on one part.", first.failure.detail);

    for rank in incidents.iter().filter_map(|incident| incident.failure.origin.as_ref()) {
        if let Some(index) = rank.device {
            findings.mark_device(&DeviceId::new(&rank.node, index), Status::Inconclusive, kind.code());
        }
    }
    // Wrong data is evidence against the cluster even when no node can be blamed for it.
    let status = if kind == FailureKind::Wrong { Status::Fail } else { Status::Inconclusive };
    findings.leave_unresolved(nodes, kind.code(), &message);
    findings.note_shared(status, Status::Inconclusive, kind.code(), &message, nodes.to_vec());
}
