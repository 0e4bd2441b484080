//! What each GPU's sensors have shown over the whole run.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::telemetry::{Counter, Phase, Telemetry};
use fleetramp_model::workload::Workload;

use super::symptoms::{Examination, Symptom};
use crate::fleet::{DeviceId, Fleet};

/// A locked clock holds if its mean is within one step of the lock, or within this share of it. A card that
/// is only just at its power limit dips a little.
const CLOCK_HOLDS_WITHIN_SHARE: f64 = 0.02;
const CLOCK_STEP_MHZ: f64 = 15.0;

#[derive(Debug, Clone, Default)]
pub(crate) struct GpuRecord {
    /// This has how much each counter has grown during the run.
    pub errors: BTreeMap<Counter, u64>,
    pub xids: BTreeSet<u32>,
    /// This is the lowest power of any of its idle phases.
    pub idle_w: Option<f64>,
    /// This says whether it ran at the plan's locked clock in every window. It is `None` until one is seen.
    pub held_clock: Option<bool>,
    latest_totals: BTreeMap<Counter, u64>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct GpuHealth {
    gpus: BTreeMap<DeviceId, GpuRecord>,
}

impl GpuHealth {
    pub(crate) fn of(&self, device: &DeviceId) -> Option<&GpuRecord> {
        self.gpus.get(device)
    }

    /// Adds one trial's telemetry to the GPU's record, and returns the symptoms that it shows.
    pub(crate) fn record(
        &mut self,
        fleet: &Fleet,
        device: &DeviceId,
        during: &str,
        workload: &Workload,
        telemetry: &Telemetry,
    ) -> Vec<Symptom> {
        let Some(gpu) = &fleet.device(device).gpu else { return Vec::new() };
        let record = self.gpus.entry(device.clone()).or_default();
        let telemetry = &with_unseen_errors(telemetry, &record.latest_totals);
        record.add(telemetry);

        let is_under_our_load = workload.loads_its_gpu();
        let gates_a_job = fleet.plan.kind().gates_a_job();
        let mut symptoms = Examination { gpu, telemetry, during, is_under_our_load, gates_a_job }.symptoms();
        if let Some(locked_mhz) = fleet.plan.locked_clock_mhz() {
            symptoms.extend(record.check_locked_clock(telemetry, locked_mhz.into(), during));
        }
        symptoms
    }
}

impl GpuRecord {
    fn add(&mut self, telemetry: &Telemetry) {
        for &counter in telemetry.totals.keys() {
            *self.errors.entry(counter).or_default() += telemetry.grown(counter);
        }
        self.latest_totals = telemetry.totals.clone();
        self.xids.extend(&telemetry.xids);
        let idle_phases = telemetry.phases.iter().filter(|phase| phase.phase == Phase::Idle);
        self.idle_w =
            idle_phases.filter_map(|phase| Some(phase.power_w?.mean)).chain(self.idle_w).reduce(f64::min);
    }

    /// Records whether the window ran at the locked clock, and returns a symptom if it did not.
    fn check_locked_clock(
        &mut self,
        telemetry: &Telemetry,
        locked_mhz: f64,
        during: &str,
    ) -> Option<Symptom> {
        let mhz = telemetry.window()?.sm_clock_mhz?.mean;
        let is_held = (mhz - locked_mhz).abs() <= CLOCK_STEP_MHZ.max(locked_mhz * CLOCK_HOLDS_WITHIN_SHARE);
        self.held_clock = Some(is_held && self.held_clock != Some(false));
        (!is_held).then(|| Symptom {
            status: Status::Warn,
            code: Code::ClockNotHeld,
            what: format!("ran at {mhz:.0} MHz during {during}, and not at the locked {locked_mhz} MHz"),
        })
    }
}

/// Adds the errors that no phase saw to the first phase. A standing worker stops reading the sensors while
/// its node waits, so what grew in that time shows only as a difference between two reports' totals.
fn with_unseen_errors(telemetry: &Telemetry, earlier_totals: &BTreeMap<Counter, u64>) -> Telemetry {
    let mut complete = telemetry.clone();
    for (&counter, &total) in &telemetry.totals {
        let Some(earlier) = earlier_totals.get(&counter) else { continue };
        let unseen = total.saturating_sub(earlier + telemetry.grown(counter));
        if unseen > 0
            && let Some(first) = complete.phases.first_mut()
        {
            *first.errors.entry(counter).or_default() += unseen;
        }
    }
    complete
}
