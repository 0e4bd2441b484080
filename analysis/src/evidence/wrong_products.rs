//! Matrix products that a GPU got wrong. NVIDIA's library computes them, so it may be the cause as well.
//!
//! The other GPUs of the same model and library are the control. Retests convict a GPU that is wrong every
//! time. This module keeps them from convicting a majority, and accounts for every wrong product that they leave.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::round::Trial;
use fleetramp_model::text::count;
use fleetramp_model::workload::Precision;

use super::findings::Findings;
use crate::fleet::{DeviceId, Fleet};
use crate::judge::confirmation::{WRONG_TRIALS_TO_CONFIRM, is_shared_by_most};
use crate::trial_result::Failure;
use crate::trials::first_device;

/// GPUs run the same kernel on the same numbers if this is equal.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Work {
    model: String,
    library_version: String,
    worker_version: String,
    precision: Precision,
}

impl Work {
    /// Returns the trial's work, if it has a GPU multiply through the library.
    pub(super) fn of(fleet: &Fleet, trial: &Trial) -> Option<Self> {
        let (precision, device) = (trial.workload.product_precision()?, first_device(trial));
        let node = fleet.inventory(&device.node);
        let library_version = node.gpu_libraries.as_ref()?.cublas_lt.version.clone();
        let (model, worker_version) = (fleet.device(&device).model.clone(), node.fleetramp_version.clone());
        Some(Self { model, library_version, worker_version, precision })
    }
}

#[derive(Debug, Clone)]
struct WrongTrial {
    /// This is the label of the round.
    during: String,
    failure: Failure,
}

#[derive(Debug, Clone, Default)]
struct Tally {
    /// Each of these GPUs has finished a trial of the work, rightly or wrongly.
    tried: BTreeSet<DeviceId>,
    wrong: BTreeMap<DeviceId, Vec<WrongTrial>>,
}

impl Tally {
    fn points_to_the_library(&self) -> bool {
        // A GPU that agrees with itself and not with the host has no origin, and only a peer could tell more.
        let only_differs_from_host =
            self.wrong.values().flatten().all(|trial| trial.failure.origin.is_none());
        is_shared_by_most(self.wrong.len(), self.tried.len())
            || (self.wrong.len() == self.tried.len() && only_differs_from_host)
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct WrongProducts {
    by_work: BTreeMap<Work, Tally>,
}

impl WrongProducts {
    pub(super) fn add_right(&mut self, work: Work, trial: &Trial) {
        self.by_work.entry(work).or_default().tried.insert(first_device(trial));
    }

    pub(super) fn add_wrong(&mut self, work: Work, trial: &Trial, during: &str, failure: Failure) {
        let (tally, device) = (self.by_work.entry(work).or_default(), first_device(trial));
        tally.tried.insert(device.clone());
        tally.wrong.entry(device).or_default().push(WrongTrial { during: during.to_owned(), failure });
    }

    /// Says whether the GPU has been wrong, and only in work that most of its peers got wrong too.
    pub(crate) fn is_wrong_like_most(&self, device: &DeviceId) -> bool {
        let mut tallies = self.by_work.values().filter(|tally| tally.wrong.contains_key(device)).peekable();
        tallies.peek().is_some() && tallies.all(Tally::points_to_the_library)
    }

    /// Makes a finding of every wrong product whose GPU has not been blamed for one already.
    pub(crate) fn report(&self, fleet: &Fleet, findings: &mut Findings) {
        let mut by_device: BTreeMap<&DeviceId, Vec<&WrongTrial>> = BTreeMap::new();
        for (work, tally) in &self.by_work {
            if tally.points_to_the_library() {
                report_library(fleet, work, tally, findings);
            } else {
                for (device, trials) in &tally.wrong {
                    by_device.entry(device).or_default().extend(trials);
                }
            }
        }
        for (device, trials) in by_device {
            let marks = findings.device_marks(device);
            if !marks.is_some_and(|marks| marks.reasons.contains(&(Status::Fail, Code::WrongResult))) {
                report_device(fleet, device, &trials, findings);
            }
        }
    }
}

fn report_library(fleet: &Fleet, work: &Work, tally: &Tally, findings: &mut Findings) {
    let Some((first, trials)) = tally.wrong.first_key_value() else { return };
    let Work { model, library_version, precision, .. } = work;
    let nodes: BTreeSet<_> = tally.wrong.keys().map(|device| device.node.clone()).collect();
    let message = format!(
        "{} of {} ({model}) on {} gave wrong {precision} products, so the cause may be cuBLASLt \
         {library_version} or the driver, and no GPU is blamed. Run again with another cuBLASLt in \
         --library-path. The first is {}, during {}: {}.",
        tally.wrong.len(),
        count(tally.tried.len(), "GPU"),
        fold(&nodes),
        fleet.device_name(first),
        trials[0].during,
        trials[0].failure.detail
    );
    for device in tally.wrong.keys() {
        findings.mark_device(device, Status::Inconclusive, Code::WrongResult);
    }
    findings.note(Status::Inconclusive, Code::WrongResult, &message, nodes.into_iter().collect());
}

fn report_device(fleet: &Fleet, device: &DeviceId, trials: &[&WrongTrial], findings: &mut Findings) {
    let WrongTrial { during, failure: Failure { detail, .. } } = trials[0];
    if trials.len() >= WRONG_TRIALS_TO_CONFIRM || fleet.plan.fail_on.contains(&Code::WrongResult) {
        let what = format!(
            "computed a wrong result in {}, first during {during}: {detail}",
            count(trials.len(), "trial")
        );
        findings.blame_device(fleet, device, Code::WrongResult, &what);
        return;
    }
    let message = format!(
        "{} computed a wrong result during {during}: {detail}. It has not been seen again, so the GPU is not \
         blamed. Give it a long run before it is trusted, or blame it with --fail-on wrong_result.",
        fleet.device_name(device)
    );
    let nodes = vec![device.node.clone()];
    findings.mark_device(device, Status::Inconclusive, Code::WrongResult);
    findings.leave_unresolved(&nodes, Code::WrongResult, &message);
    findings.note_shared(Status::Fail, Status::Inconclusive, Code::WrongResult, &message, nodes);
}
