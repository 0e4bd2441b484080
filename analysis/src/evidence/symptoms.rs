//! What a GPU's own sensors and counters say against it, in the telemetry of one trial.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::gpu::Gpu;
use fleetramp_model::telemetry::{Counter, Telemetry, Throttle};
use fleetramp_model::text::count;

const HARDWARE_XIDS: [u32; 8] = [48, 64, 74, 79, 95, 119, 120, 140];
/// These are usually a program's doing, such as that of a rank that we stopped.
const APPLICATION_XIDS: [u32; 6] = [13, 31, 32, 43, 45, 69];
/// A healthy card touches its thermal limit for a moment now and then.
const LEAST_THERMAL_PCT: f64 = 1.0;
/// A healthy link replays a packet now and then. These two counts are for one trial.
const MANY_PCIE_REPLAYS: u64 = 80;
const MANY_NVLINK_ERRORS: u64 = 100;
const LOW_POWER_LIMIT_SHARE: f64 = 0.95;
/// Above this utilisation a GPU is under load, even if the load is not ours.
const IN_USE_FROM_PCT: f64 = 50.0;

#[derive(Debug)]
pub(crate) struct Symptom {
    pub status: Status,
    pub code: Code,
    /// This completes a sentence that starts with the GPU's name.
    pub what: String,
}

/// One GPU's telemetry from one trial, and the circumstances that it was taken in.
pub(super) struct Examination<'a> {
    pub gpu: &'a Gpu,
    pub telemetry: &'a Telemetry,
    /// This is the label of the round.
    pub during: &'a str,
    pub is_under_our_load: bool,
    /// A job is waiting to start on the node.
    pub gates_a_job: bool,
}

impl Examination<'_> {
    /// Returns every symptom. A GPU's report of its own fault needs no retest, so those are failures at once.
    pub(super) fn symptoms(&self) -> Vec<Symptom> {
        let mut symptoms = Vec::new();
        let mut add = |status, code, what: Option<String>| {
            symptoms.extend(what.map(|what| Symptom { status, code, what }))
        };
        let lost =
            self.telemetry.lost.then(|| format!("had fallen off the bus by the end of {}", self.during));
        let remap_failed = "has a bad row of memory that it could not remap";
        let remap_pending = "needs a reset to remap a bad row of memory";
        let is_other_xid = |xid: &u32| !HARDWARE_XIDS.contains(xid) && !APPLICATION_XIDS.contains(xid);
        // No job should start on a GPU that has had an uncorrected error, however long ago.
        let old_ecc_status = if self.gates_a_job { Status::Fail } else { Status::Warn };

        add(Status::Fail, Code::DeviceLost, lost);
        add(
            Status::Fail,
            Code::EccUncorrected,
            self.errors(Counter::EccUncorrected, 1, "uncorrected ECC error"),
        );
        add(Status::Fail, Code::Xid, self.xids(|xid| HARDWARE_XIDS.contains(xid)));
        add(
            Status::Fail,
            Code::RowRemapping,
            self.is_set(Counter::RowRemapFailed).then(|| remap_failed.into()),
        );
        add(old_ecc_status, Code::EccUncorrected, self.old_uncorrected_error());

        add(Status::Warn, Code::ThermalThrottling, self.thermal_throttling());
        add(Status::Warn, Code::PowerBrake, self.power_brake());
        add(Status::Warn, Code::LowPowerLimit, self.low_power_limit());
        add(
            Status::Warn,
            Code::PcieReplays,
            self.errors(Counter::PcieReplays, MANY_PCIE_REPLAYS, "PCIe replay"),
        );
        add(
            Status::Warn,
            Code::NvlinkErrors,
            self.errors(Counter::NvlinkRecoveries, 1, "NVLink recovery event"),
        );
        add(
            Status::Warn,
            Code::NvlinkErrors,
            self.errors(Counter::NvlinkErrors, MANY_NVLINK_ERRORS, "NVLink error"),
        );
        add(Status::Warn, Code::EccCorrected, self.errors(Counter::EccCorrected, 1, "corrected ECC error"));
        add(
            Status::Warn,
            Code::RowRemapping,
            self.is_set(Counter::RowRemapPending).then(|| remap_pending.into()),
        );
        add(Status::Warn, Code::Xid, self.xids(is_other_xid));
        // An idle link may be narrow to save power, so that is only information, and only a check gives it.
        if self.is_under_load() {
            add(Status::Warn, Code::PcieNarrowed, self.narrow_link("under load"));
        } else if self.gates_a_job {
            add(Status::Pass, Code::PcieNarrowed, self.narrow_link("at rest"));
        }
        add(Status::Inconclusive, Code::TelemetryMissing, self.blind_spot());
        symptoms
    }

    fn is_under_load(&self) -> bool {
        let utilization = self.telemetry.window().and_then(|window| window.utilization_pct);
        self.is_under_our_load || utilization.is_some_and(|pct| pct.mean > IN_USE_FROM_PCT)
    }

    fn is_set(&self, counter: Counter) -> bool {
        self.telemetry.totals.get(&counter).is_some_and(|&total| total > 0)
    }

    /// Describes the counter's growth, if it grew by `least` or more.
    fn errors(&self, counter: Counter, least: u64, noun: &str) -> Option<String> {
        let grown = self.telemetry.grown(counter);
        (grown >= least).then(|| format!("had {} during {}", count(grown as usize, noun), self.during))
    }

    fn xids(&self, is_wanted: impl Fn(&u32) -> bool) -> Option<String> {
        let xids: Vec<_> =
            self.telemetry.xids.iter().filter(|xid| is_wanted(xid)).map(u32::to_string).collect();
        (!xids.is_empty()).then(|| format!("raised Xid {} during {}", xids.join(", "), self.during))
    }

    fn old_uncorrected_error(&self) -> Option<String> {
        let is_old =
            self.is_set(Counter::EccUncorrected) && self.telemetry.grown(Counter::EccUncorrected) == 0;
        is_old.then(|| "had an uncorrected ECC error before this run, and needs a reset".into())
    }

    fn thermal_throttling(&self) -> Option<String> {
        let window = self.telemetry.window()?;
        let is_throttled = |cause, least_pct| window.throttled_pct(cause).is_some_and(|pct| pct > least_pct);
        if !is_throttled(Throttle::HwThermal, 0.0) && !is_throttled(Throttle::SwThermal, LEAST_THERMAL_PCT) {
            return None;
        }
        let pct = window.thermally_throttled_pct()?.max(1.0);
        let hottest = window.temperature_c.map(|celsius| format!(", at up to {:.0} °C", celsius.max));
        Some(format!(
            "was thermally throttled for {pct:.0}% of {}{}",
            self.during,
            hottest.unwrap_or_default()
        ))
    }

    fn power_brake(&self) -> Option<String> {
        let pct =
            self.telemetry.window()?.throttled_pct(Throttle::HwPowerBrake).filter(|&pct| pct > 0.0)?.max(1.0);
        Some(format!(
            "was held by the power brake for {pct:.0}% of {}; look at the power supplies",
            self.during
        ))
    }

    fn low_power_limit(&self) -> Option<String> {
        let (limit, default) = (self.telemetry.power_limit_w?, self.gpu.default_power_limit_w?);
        let is_low = f64::from(limit) < LOW_POWER_LIMIT_SHARE * f64::from(default);
        is_low.then(|| format!("has a power limit of {limit} W, against a default of {default} W"))
    }

    /// Describes a PCIe link that never reached its full width. It needs a reading from the measured window.
    fn narrow_link(&self, when: &str) -> Option<String> {
        self.telemetry.window()?;
        let widest = self.telemetry.phases.iter().filter_map(|phase| phase.pcie_width).max()?;
        let possible = self.gpu.max_pcie_width?;
        (widest < possible)
            .then(|| format!("has a PCIe link of x{widest} {when}, where x{possible} is possible"))
    }

    /// Says why a fault could have gone unseen. A GPU that is lost has a finding of its own for that.
    fn blind_spot(&self) -> Option<String> {
        let telemetry = self.telemetry;
        if telemetry.lost {
            return None;
        }
        let lacks_ecc_counters = self.gpu.ecc == Some(true)
            && !telemetry.phases.is_empty()
            && !telemetry.totals.contains_key(&Counter::EccUncorrected);
        let why = telemetry
            .problem
            .as_deref()
            .or(lacks_ecc_counters.then_some("its ECC counters cannot be read"))?;
        Some(format!("could have had a fault unseen during {}, because {why}", self.during))
    }
}
