//! Settings that could not be made, or could not be put back.

use std::collections::BTreeMap;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::name::NodeName;
use fleetramp_model::outcome::{KnobError, KnobErrorKind, RoundOutcome};
use fleetramp_model::round::Round;

use super::attendance::{Absence, Attendance};
use super::findings::Findings;

/// A round is run again when a worker loses contact with its knobs set. After this many times, the node is
/// out.
const MOST_LAPSES: usize = 3;

#[derive(Debug, Clone, Default)]
pub(super) struct KnobErrors {
    lapses: BTreeMap<NodeName, usize>,
}

impl KnobErrors {
    /// Reports the settings that may be left changed, and takes out the nodes that cannot hold theirs.
    pub(super) fn record(
        &mut self,
        round: &Round,
        outcome: &RoundOutcome,
        findings: &mut Findings,
        attendance: &mut Attendance,
    ) {
        for error in &outcome.knob_errors {
            report_if_left_changed(round, error, findings);
            if outcome.cancelled {
                continue;
            }
            if !self.gets_another_try(error) && !attendance.is_absent_as(&error.node, Absence::Lost) {
                attendance.mark_absent(&error.node, Absence::KnobFailed, error.message.clone());
            }
        }
        withdraw_doubts_about_restored_nodes(round, outcome, findings);
    }

    /// Counts a loss of contact, which is the only error that a node gets another try after.
    fn gets_another_try(&mut self, error: &KnobError) -> bool {
        if error.kind != KnobErrorKind::Lapsed {
            return false;
        }
        let lapses = self.lapses.entry(error.node.clone()).or_default();
        *lapses += 1;
        *lapses < MOST_LAPSES
    }
}

fn report_if_left_changed(
    round: &Round,
    KnobError { node, message, kind }: &KnobError,
    findings: &mut Findings,
) {
    let (status, message) = match kind {
        KnobErrorKind::LeftChanged => (Status::Fail, format!("{node}: {message}")),
        KnobErrorKind::Unconfirmed => {
            // A setting of the ranks alone, such as a variable, ended with them.
            let lasting =
                round.knobs.iter().filter(|setting| setting.node == *node && setting.knob.affects_others());
            let lasting: Vec<_> = lasting.map(|setting| setting.knob.to_string()).collect();
            if lasting.is_empty() {
                return;
            }
            let message = format!(
                "{node} may still have {} changed: {message}. Its worker restores when its lease ends. If it \
                 has died, run `fleetramp restore` there.",
                lasting.join(", ")
            );
            (Status::Inconclusive, message)
        }
        KnobErrorKind::Lapsed | KnobErrorKind::NotSet | KnobErrorKind::Refused => return,
    };
    findings.note_shared(status, Status::Pass, Code::KnobNotRestored, &message, vec![node.clone()]);
}

/// Withdraws the doubt that a node's settings are back, once it has set and restored them in a later round.
/// That proves it, since a worker sets nothing until its journal is clear.
fn withdraw_doubts_about_restored_nodes(round: &Round, outcome: &RoundOutcome, findings: &mut Findings) {
    // Trials begin only once every node has made its settings.
    if outcome.trials.iter().all(|trial| trial.attempts.is_empty()) {
        return;
    }
    let is_restored = |node: &NodeName| {
        round.knobs.iter().any(|setting| setting.node == *node)
            && outcome.knob_errors.iter().all(|error| error.node != *node)
    };
    findings.withdraw(|finding| {
        finding.code == Code::KnobNotRestored
            && finding.status != Status::Fail
            && finding.nodes.iter().all(is_restored)
    });
}
