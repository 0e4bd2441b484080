//! Faults as they are seen, and the findings for those that stay unexplained.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::outcome::{KnobError, KnobErrorKind, RoundOutcome};
use fleetramp_model::result::{Culprit, CulpritKind, LostAttempt};
use fleetramp_model::round::{Round, Trial};
use fleetramp_model::text::count;

use super::Ledger;
use crate::fleet::Fleet;
use crate::reading::{Trouble, TroubleKind, trouble};

/// Each loss of contact with knobs set has the round run again, until a node has had this many.
const MOST_LAPSES: usize = 3;

#[derive(Debug, Clone)]
pub struct Incident {
    during: String,
    /// The trial's nodes.
    nodes: Vec<NodeName>,
    trouble: Trouble,
}

impl Incident {
    fn candidates(&self) -> &[NodeName] {
        self.trouble.origin.as_ref().map_or(&self.nodes, |rank| std::slice::from_ref(&rank.node))
    }
}

impl TroubleKind {
    pub(super) fn code(self) -> Code {
        match self {
            Self::Unkillable => Code::RankUnkillable,
            Self::Wrong => Code::WrongResult,
            Self::Hung => Code::RankHung,
            Self::Crashed => Code::RankCrashed,
            Self::Error => Code::TrialError,
            Self::Stalled => Code::TrafficFailed,
        }
    }
}

impl Ledger {
    /// Writes down the round's faults and losses, those of attempts that were retried too.
    pub fn record(&mut self, fleet: &Fleet, index: u32, round: &Round, outcome: &RoundOutcome) {
        let gone = outcome.gone.iter().map(|gone| (gone.node.clone(), gone.reason.clone()));
        self.gone_at_the_stop.clear();
        let taken = "Slurm has given it to a job; --allow-busy loads it anyway";
        self.busy.extend(outcome.taken.iter().map(|node| (node.clone(), taken.into())));
        if outcome.cancelled { &mut self.gone_at_the_stop } else { &mut self.gone }.extend(gone);
        outcome.knob_errors.iter().for_each(|error| self.on_knob_error(round, error, outcome.cancelled));
        // A worker sets nothing until its journal is clear, and trials run only once all have set theirs.
        if outcome.trials.iter().any(|trial| !trial.attempts.is_empty()) {
            let is_mended = |node: &NodeName| {
                round.knobs.iter().any(|setting| setting.node == *node)
                    && outcome.knob_errors.iter().all(|error| error.node != *node)
            };
            self.findings.retain(|finding| {
                finding.code != Code::KnobNotRestored
                    || finding.status == Status::Fail
                    || !finding.nodes.iter().all(is_mended)
            });
        }
        self.count_port_errors(round, outcome);
        let power = (!fleet.is_simulated).then(|| fleet.power_of(round, outcome));
        power.iter().for_each(|power| self.power.add(power));
        self.add_to_timeline(index, round, outcome, power.and_then(|power| power.loaded_w()));
        let was_stopped =
            outcome.cancelled || outcome.knob_errors.iter().any(|error| error.kind == KnobErrorKind::Lapsed);
        let mut lost = BTreeSet::new();
        for (trial, outcome_of_trial) in round.trials.iter().zip(&outcome.trials) {
            for attempt in &outcome_of_trial.attempts {
                self.examine(fleet, &round.label, trial, attempt);
                lost.extend(attempt.lost.iter().filter(|_| !outcome.cancelled).cloned());
                // Stopping a trial breaks its connections and ends its launchers.
                let is_of_the_stop = |trouble: &Trouble| was_stopped && trouble.kind >= TroubleKind::Error;
                let trouble = trouble(trial, attempt).filter(|trouble| !is_of_the_stop(trouble));
                let ran = match &trouble {
                    Some(trouble) => trouble.kind != TroubleKind::Error,
                    None => !outcome.cancelled && attempt.ranks.iter().all(|rank| rank.end.fault().is_none()),
                };
                if ran && attempt.lost.is_empty() {
                    self.exercised.extend(trial.nodes().cloned());
                }
                trouble.into_iter().for_each(|trouble| self.on_trouble(fleet, &round.label, trial, trouble));
            }
        }
        if !lost.is_empty() {
            let nodes = lost.into_iter().collect();
            self.lost_attempts.push(LostAttempt { round: index, label: round.label.clone(), nodes });
        }
    }

    fn on_knob_error(
        &mut self,
        round: &Round,
        KnobError { node, message, kind }: &KnobError,
        cancelled: bool,
    ) {
        let lasting =
            round.knobs.iter().filter(|setting| setting.node == *node && setting.knob.affects_others());
        let lasting: Vec<_> = lasting.map(|setting| setting.knob.to_string()).collect();
        let mut note = |status, message: String| {
            self.findings.push(Finding::new(status, Code::KnobNotRestored, &message, vec![node.clone()]))
        };
        match kind {
            KnobErrorKind::LeftChanged => note(Status::Fail, format!("{node}: {message}")),
            KnobErrorKind::Unconfirmed if !lasting.is_empty() => note(
                Status::Inconclusive,
                format!(
                    "{node} may still have {} changed: {message}. Its worker restores when its lease ends. If it has died, run `fleetramp restore` there.",
                    lasting.join(", ")
                ),
            ),
            KnobErrorKind::Lapsed => {
                let lapses = self.knob_lapses.entry(node.clone()).or_default();
                *lapses += usize::from(!cancelled);
                if *lapses < MOST_LAPSES {
                    return;
                }
            }
            KnobErrorKind::Unconfirmed | KnobErrorKind::NotSet | KnobErrorKind::Refused => {}
        }
        if !cancelled && !self.gone.contains_key(node) {
            self.without_knobs.entry(node.clone()).or_insert_with(|| message.clone());
        }
    }

    /// A wrong product and a process that cannot be killed need no second look: neither noise nor a
    /// partner can cause them.
    fn on_trouble(&mut self, fleet: &Fleet, during: &str, trial: &Trial, trouble: Trouble) {
        let (code, detail) = (trouble.kind.code(), &trouble.detail);
        match (trouble.kind, trouble.origin.as_ref().map(|rank| (&rank.node, rank.device))) {
            (TroubleKind::Wrong, Some((node, Some(device)))) => {
                let name = fleet.device_name(node, device);
                let message = format!("{name} computed a wrong result during {during}: {detail}.");
                self.mark_device(node, device, Status::Fail, code);
                self.convict(CulpritKind::Device, name, node, code, &message);
            }
            (TroubleKind::Unkillable, Some((node, _))) => {
                let message =
                    format!("A rank on {node} outlived SIGKILL during {during}. The node needs a reboot.");
                self.unusable.insert(node.clone());
                self.convict(CulpritKind::Node, node.to_string(), node, code, &message);
            }
            // A check may have no healthy device to retest beside, and no time to.
            (TroubleKind::Hung, Some((node, Some(device))))
                if fleet.plan.check.is_some()
                    && fleet.inventory(node).loads_gpus()
                    && self.incidents.iter().any(|earlier| {
                        earlier.trouble.kind == TroubleKind::Hung && earlier.trouble.origin == trouble.origin
                    }) =>
            {
                let name = fleet.device_name(node, device);
                let message = format!("{name} hung, and hung again in a fresh process: {detail}.");
                self.mark_device(node, device, Status::Fail, code);
                self.convict(CulpritKind::Device, name, node, code, &message);
            }
            _ => {
                let nodes = trial.nodes().cloned().collect();
                self.incidents.push(Incident { during: during.to_owned(), nodes, trouble });
            }
        }
    }

    /// Turns the incidents that no culprit explains into findings, one for each kind and place.
    pub fn close_incidents(&mut self) {
        let mut groups: BTreeMap<(TroubleKind, Vec<NodeName>), Vec<Incident>> = BTreeMap::new();
        let mut errors: BTreeMap<String, Vec<Incident>> = BTreeMap::new();
        for incident in std::mem::take(&mut self.incidents) {
            let is_of_the_fabric = |culprit: &&Culprit| {
                matches!(culprit.kind, CulpritKind::Switch | CulpritKind::Uplink)
                    && culprit.code == incident.trouble.kind.code()
            };
            let crossed_it = incident.trouble.origin.is_none()
                && self
                    .culprits
                    .iter()
                    .filter(is_of_the_fabric)
                    .any(|culprit| incident.nodes.iter().any(|node| culprit.nodes.contains(node)));
            if crossed_it || incident.candidates().iter().any(|node| self.is_faulty(node)) {
                continue;
            }
            if incident.trouble.kind == TroubleKind::Error {
                errors.entry(incident.trouble.detail.clone()).or_default().push(incident);
            } else {
                groups
                    .entry((incident.trouble.kind, incident.candidates().to_vec()))
                    .or_default()
                    .push(incident);
            }
        }
        for (detail, incidents) in errors {
            let nodes: BTreeSet<_> =
                incidents.iter().flat_map(|incident| incident.candidates()).cloned().collect();
            let message = format!(
                "{} could not run on {}, first during {}: {detail}",
                count(incidents.len(), "trial"),
                fold(&nodes),
                incidents[0].during
            );
            self.note(Status::Inconclusive, Code::TrialError, &message, nodes.into_iter().collect());
        }
        for ((kind, nodes), incidents) in groups {
            self.close_group(kind, nodes, &incidents);
        }
    }

    fn close_group(&mut self, kind: TroubleKind, nodes: Vec<NodeName>, incidents: &[Incident]) {
        let (first, place) = (&incidents[0], fold(&nodes));
        let what = match kind {
            TroubleKind::Wrong => format!("A trial on {place} gave wrong data"),
            TroubleKind::Hung => format!("A rank on {place} hung"),
            TroubleKind::Crashed => format!("A rank on {place} crashed"),
            _ => format!("The ranks on {place} could not exchange data"),
        };
        let when = match incidents.len() {
            1 => format!("during {}", first.during),
            times => format!("{times} times, first during {}", first.during),
        };
        let message =
            format!("{what} {when}: {}. Retests have not pinned it on one part.", first.trouble.detail);
        for rank in incidents.iter().filter_map(|incident| incident.trouble.origin.as_ref()) {
            rank.device
                .into_iter()
                .for_each(|device| self.mark_device(&rank.node, device, Status::Inconclusive, kind.code()));
        }
        // Wrong data is evidence against the cluster even when no node can be blamed for it.
        let status = if kind == TroubleKind::Wrong { Status::Fail } else { Status::Inconclusive };
        nodes.iter().for_each(|node| self.mark_node(node, Status::Inconclusive));
        self.leave_unresolved(&nodes, kind.code(), &message);
        self.findings.push(Finding::new(status, kind.code(), &message, nodes));
    }
}
