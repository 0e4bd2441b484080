//! What a suspect's retests showed, in words.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::measurement::Resource;
use fleetramp_model::metric::show;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Culprit, CulpritKind};
use fleetramp_model::sweep::Goal;
use fleetramp_model::workload::WorkloadName;

use crate::judge::confirmation::Consequence;
use crate::retest::{Look, Part, RetestRecord, Ruling};
use crate::trial_result::{Failure, FailureKind};

#[derive(Debug, Clone)]
pub(super) struct RetestSummary {
    pub ruling: Ruling,
    /// This is `None` if the part was only slow.
    pub failure: Option<FailureKind>,
    pub is_of_imex: bool,
    /// This completes a sentence that starts with the part's name.
    pub what: String,
    /// A device that was slow by the suspect's metric gets a finding with this code.
    pub slow_device_code: Code,
    /// A part that can be this slow by design is only warned of.
    pub can_fail_for_speed: bool,
    in_traffic: bool,
    workload: Option<WorkloadName>,
    pub share_of_peers_pct: Option<f64>,
    /// Its typical retest was beyond the margin.
    is_slow: bool,
}

impl RetestSummary {
    /// Describes the gravest failure among the retests, or else the typical slow one.
    pub(super) fn of(record: &RetestRecord, ruling: Ruling) -> Self {
        let (metric, trial, scale) = (record.metric, &record.trial, record.scale);
        let beside = match record.part {
            Part::Port(..) if trial.ranks.len() == 1 => "",
            Part::Rail(..) | Part::Port(..) | Part::Nvlink(_) => " beside healthy partners",
            Part::Device(_) if trial.workload.training().is_some() => "",
            Part::Device(_) if trial.ranks.len() > 1 => " beside healthy GPUs",
            Part::Switch { .. } => " between its own ports",
            Part::Uplink { .. } => " against healthy leaves",
            Part::Device(_)
            | Part::GpuLink(..)
            | Part::Node(_)
            | Part::Path(_)
            | Part::BothUplinks(_)
            | Part::Figure(..) => "",
        };
        let shares: Vec<_> = record.all().iter().filter_map(Look::share).collect();
        let bad = shares.iter().filter(|&&share| scale.is_slow(share)).count();
        let retests = format!("{bad} of {} retests{beside}", shares.len());
        let mut summary = Self {
            ruling,
            failure: None,
            is_of_imex: record.failures().any(Failure::is_of_imex),
            what: "is suspect, and its retests gave no answer".into(),
            slow_device_code: metric.slow_device_code,
            can_fail_for_speed: Consequence::of(record.bottleneck) != Consequence::Warn,
            in_traffic: trial.workload.is_collective() && metric.resource == Resource::Interconnect,
            workload: trial.workload.kind().name_to_repeat_it_by(),
            share_of_peers_pct: None,
            is_slow: false,
        };
        if let Some(failure) = record.failures().min_by_key(|failure| failure.kind) {
            let did = if trial.workload.script().is_some() {
                "failed the script"
            } else {
                what_it_did(failure.kind)
            };
            summary.what = format!("{did} in {retests}: {}", failure.detail);
            summary.failure = Some(failure.kind);
            return summary;
        }

        let mut measured = Vec::new();
        for look in record.all() {
            if let Look::Measured { speed, reference } = *look
                && (ruling == Ruling::NearMargin || scale.is_slow(speed / reference))
            {
                measured.push((speed, reference));
            }
        }
        measured.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
        let Some(&(speed, reference)) = measured.get(measured.len() / 2) else {
            if record.lapse_count() > 1 {
                summary.what = format!("was slow {} times, and not in its retests", record.lapse_count());
            }
            return summary;
        };
        let (label, unit) = match &record.part {
            Part::Figure(_, name) => (name.clone(), name.as_str()),
            _ if summary.in_traffic && metric.goal == Goal::Max => {
                (format!("{} {}", trial.workload.label(), metric.label), metric.name)
            }
            _ => (metric.label.into(), metric.name),
        };
        let [own, peers] = [speed, reference].map(|speed| show(unit, metric.value(speed)));
        let share_pct = 100.0 * speed / reference;
        let figures = format!("{label} of {own} against its peers' {peers} ({share_pct:.0}%)");
        summary.what = match ruling {
            Ruling::NearMargin => {
                format!("stayed near the margin in {} retests{beside}: {figures}", shares.len())
            }
            Ruling::ComesAndGoes | Ruling::Lapsed => {
                format!("was slow now and then, in {retests}: {figures}")
            }
            Ruling::Lasting | Ruling::MerelySlow | Ruling::Unanswered | Ruling::Cleared => {
                format!("was slow in {retests}: {figures}")
            }
        };
        Self { share_of_peers_pct: Some(share_pct), is_slow: scale.is_slow(speed / reference), ..summary }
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

    /// Returns the status of a part that is not blamed. One that is within the margin is only listed.
    pub(super) fn status_without_blame(&self) -> Status {
        match self.ruling {
            Ruling::NearMargin if !self.is_slow && self.failure.is_none() => Status::Pass,
            Ruling::Cleared => Status::Pass,
            Ruling::NearMargin | Ruling::Lapsed | Ruling::MerelySlow => Status::Warn,
            Ruling::Lasting | Ruling::ComesAndGoes | Ruling::Unanswered => Status::Inconclusive,
        }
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
            workload: self.workload,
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
