//! What is held against a device short of failing it. A whole fleet can share one such thing, so all devices
//! with the same code become one finding at the end of the run.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::text::count;

use super::findings::Findings;
use crate::fleet::{DeviceId, Fleet};

const MOST_SPELT_OUT: usize = 3;

#[derive(Debug, Clone, Default)]
pub(crate) struct DeviceWarnings {
    by_code: BTreeMap<(Code, Status), BTreeMap<DeviceId, String>>,
}

impl DeviceWarnings {
    /// `what` completes a sentence that starts with the device's name. A device keeps its first of each code.
    pub(crate) fn add(&mut self, device: &DeviceId, status: Status, code: Code, what: String) {
        self.by_code.entry((code, status)).or_default().entry(device.clone()).or_insert(what);
    }

    /// Writes one finding for each code. A device that has already failed with that code is left out of it.
    pub(crate) fn report(&self, fleet: &Fleet, findings: &mut Findings) {
        for (&(code, status), devices) in &self.by_code {
            let has_failed = |device: &DeviceId| {
                findings
                    .device_marks(device)
                    .is_some_and(|marks| marks.reasons.contains(&(Status::Fail, code)))
            };
            // An ignored failure must not take with it the finding that something went unmeasured.
            let outlasts_failure = status == Status::Inconclusive && findings.is_ignored(code);
            let devices: Vec<_> =
                devices.iter().filter(|(device, _)| outlasts_failure || !has_failed(device)).collect();
            if devices.is_empty() {
                continue;
            }
            let nodes: BTreeSet<_> = devices.iter().map(|(device, _)| device.node.clone()).collect();
            let mut sentences = Vec::new();
            for (device, what) in &devices {
                if sentences.len() < MOST_SPELT_OUT {
                    sentences.push(format!("{} {what}.", fleet.device_name(device)));
                }
                findings.mark_device(device, status, code);
                findings.add_device_note(device, format!("It {what}."));
            }
            if devices.len() > MOST_SPELT_OUT {
                sentences.push(format!(
                    "There are {} like these, on {}.",
                    count(devices.len(), "device"),
                    fold(&nodes)
                ));
            }
            findings.note(status, code, &sentences.join(" "), nodes.into_iter().collect());
        }
    }
}
