//! Wrong words in the memory of one GPU, or in its copies to and from its host.
//!
//! One is enough to fail the GPU, with no retest. But our own kernel checks those words, and an error in it or in
//! the driver would fail a whole fleet at once. So the blame waits until a like GPU has got the same work right.

use std::collections::BTreeMap;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::round::Trial;
use fleetramp_model::workload::Extent;

use super::findings::Findings;
use crate::fleet::{DeviceId, Fleet};
use crate::judge::confirmation::is_shared_by_most;
use crate::trials::first_device;

#[derive(Debug, Clone, Default)]
struct Tally {
    has_been_right: bool,
    /// These GPUs have been wrong and are not blamed yet. Each text completes a sentence that starts with its name.
    waiting: BTreeMap<DeviceId, String>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct WrongWords {
    /// The key is the model and the workload's label.
    by_work: BTreeMap<(String, &'static str), Tally>,
}

impl WrongWords {
    /// Says whether the trial has our own kernel check the data of one GPU.
    pub(super) fn checks(fleet: &Fleet, trial: &Trial) -> bool {
        trial.workload.properties().extent == Extent::Device
            && trial.workload.product_precision().is_none()
            && fleet.device(&first_device(trial)).gpu.is_some()
    }

    fn tally(&mut self, fleet: &Fleet, trial: &Trial) -> &mut Tally {
        let model = fleet.device(&first_device(trial)).model.clone();
        self.by_work.entry((model, trial.workload.label())).or_default()
    }

    pub(super) fn add_right(&mut self, fleet: &Fleet, trial: &Trial) {
        self.tally(fleet, trial).has_been_right = true;
    }

    pub(super) fn add_wrong(&mut self, fleet: &Fleet, trial: &Trial, what: String) {
        self.tally(fleet, trial).waiting.entry(first_device(trial)).or_insert(what);
    }

    /// Blames the GPUs whose work a like GPU has got right.
    pub(super) fn blame_where_others_are_right(&mut self, fleet: &Fleet, findings: &mut Findings) {
        for tally in self.by_work.values_mut().filter(|tally| tally.has_been_right) {
            for (device, what) in std::mem::take(&mut tally.waiting) {
                findings.blame_device(fleet, &device, Code::WrongResult, &what);
            }
        }
    }

    /// Accounts for work that no GPU got right. A GPU that has no like one is blamed.
    pub(crate) fn report(&self, fleet: &Fleet, findings: &mut Findings) {
        for ((model, workload), Tally { waiting, .. }) in &self.by_work {
            let Some((first, what)) = waiting.first_key_value() else { continue };
            if !is_shared_by_most(waiting.len(), waiting.len()) {
                findings.blame_device(fleet, first, Code::WrongResult, what);
                continue;
            }
            let mut nodes: Vec<_> = waiting.keys().map(|device| device.node.clone()).collect();
            nodes.dedup();
            let message = format!(
                "All {} GPUs ({model}) that ran the {workload} workload on {} had wrong data, so the cause may be \
                 the driver, the host's memory or fleetramp itself, and no GPU is blamed. {} {what}.",
                waiting.len(),
                fold(&nodes),
                fleet.device_name(first)
            );
            for device in waiting.keys() {
                findings.mark_device(device, Status::Inconclusive, Code::WrongResult);
            }
            findings.note(Status::Inconclusive, Code::WrongResult, &message, nodes);
        }
    }
}
