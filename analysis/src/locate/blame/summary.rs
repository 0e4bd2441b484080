//! What a suspect's bad retests showed, in words.

use fleetramp_model::finding::Code;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Culprit, CulpritKind};

use crate::retest::{BadRetest, Part, RetestRecord};
use crate::trial_result::FailureKind;

/// Ports behind one slow switch fall short by the same share, to within this many percentage points.
const ALIKE_WITHIN_PCT: f64 = 12.0;

#[derive(Debug, Clone)]
pub(super) struct RetestSummary {
    /// This is `None` if the part was only slow.
    pub failure: Option<FailureKind>,
    /// This completes a sentence that starts with the part's name.
    pub what: String,
    /// A device that was slow by the suspect's metric gets a finding with this code.
    pub slow_device_code: Code,
    in_traffic: bool,
    pub share_of_peers_pct: Option<f64>,
}

impl RetestSummary {
    /// Describes the gravest failure among the retests, or else the last slow one. It returns `None` if no
    /// retest was bad.
    pub(super) fn of(record: &RetestRecord) -> Option<Self> {
        let (suspect, trial) = (&record.suspect, record.suspect.trial());
        let beside = match suspect.part {
            Part::Rail(..) => " beside healthy partners",
            Part::Device(_) if trial.ranks.len() > 1 => " beside healthy GPUs",
            Part::Switch { .. } => " between its own ports",
            Part::Uplink { .. } => " against healthy leaves",
            Part::Device(_) | Part::Node(_) | Part::Path(_) | Part::BothUplinks(_) => "",
        };
        let retests = format!("{} of {} retests{beside}", record.bad().len(), record.conclusive_count());
        let (metric, in_traffic) = (suspect.metric, trial.workload.is_collective());
        let summary = |failure, what, share_of_peers_pct| Self {
            failure,
            what,
            slow_device_code: metric.slow_device_code,
            in_traffic,
            share_of_peers_pct,
        };

        if let Some(failure) =
            record.bad().iter().filter_map(BadRetest::failure).min_by_key(|failure| failure.kind)
        {
            let what = format!("{} in {retests}: {}", what_it_did(failure.kind), failure.detail);
            return Some(summary(Some(failure.kind), what, None));
        }
        let BadRetest::Slow { speed, reference, .. } = *record.bad().last()? else { return None };
        let label = if in_traffic {
            format!("{} {}", trial.workload.label(), metric.label)
        } else {
            metric.label.into()
        };
        let (own, peers, share_pct) =
            (metric.show_speed(speed), metric.show_speed(reference), 100.0 * speed / reference);
        let what =
            format!("was slow in {retests}: {label} of {own} against its peers' {peers} ({share_pct:.0}%)");
        Some(summary(None, what, Some(share_pct)))
    }

    /// Returns the code of the failure, or `slow_code` if the part was only slow.
    pub(super) fn code(&self, slow_code: Code) -> Code {
        self.failure.map_or(slow_code, FailureKind::code)
    }

    /// Says whether the trials could not be run at all. The cause is then software, which is no evidence
    /// against the hardware.
    pub(super) fn is_software_error(&self) -> bool {
        self.failure == Some(FailureKind::Error)
    }

    /// Says whether two parts were bad in the same way, and by about as much, as they are when they share a
    /// cause.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let shares = self.share_of_peers_pct.zip(other.share_of_peers_pct);
        self.failure == other.failure
            && shares.is_none_or(|(own, other)| (own - other).abs() <= ALIKE_WITHIN_PCT)
    }

    /// Builds the entry of a culprit inside this node, with these retests as its evidence.
    pub(super) fn culprit(
        &self,
        kind: CulpritKind,
        name: String,
        node: &NodeName,
        slow_code: Code,
        message: &str,
    ) -> Culprit {
        Culprit {
            in_traffic: self.in_traffic,
            share_of_peers_pct: self.share_of_peers_pct,
            ..Culprit::new(kind, name, vec![node.clone()], self.code(slow_code), message)
        }
    }
}

fn what_it_did(failure: FailureKind) -> &'static str {
    match failure {
        FailureKind::Wrong => "gave wrong data",
        FailureKind::Crashed => "had a rank crash",
        FailureKind::Hung | FailureKind::Unkillable => "had a rank hang",
        FailureKind::Stalled => "could not exchange data",
        FailureKind::Error => "could not run the trial",
    }
}

/// Returns the summary's words, or words for a suspect none of whose retests was bad.
pub(super) fn what_retests_showed(summary: Option<&RetestSummary>) -> &str {
    summary.map_or("is suspect, and its retests gave no answer", |summary| &summary.what)
}
