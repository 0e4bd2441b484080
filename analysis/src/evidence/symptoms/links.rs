//! The errors of a GPU's PCIe link and NVLinks, and its place in the fabric of NVSwitches.

use fleetramp_model::condition::FabricFault;
use fleetramp_model::finding::{Code, Status};
use fleetramp_model::telemetry::{Counter, PhaseTelemetry};

use super::{Examination, Symptom, described};

/// A healthy link replays a packet now and then. These two counts are for one trial.
const MANY_PCIE_REPLAYS: u64 = 80;
const MANY_NVLINK_ERRORS: u64 = 100;
/// This is DCGM's `DCGM_LIMIT_MAX_NVLINK_CRC_ERROR`.
const FAILING_NVLINK_ERRORS_PER_S: f64 = 100.0;
/// The counters are read this often, so a window's errors may be from this long before it.
const COUNTER_PERIOD_S: f64 = 1.0;

impl Examination<'_> {
    pub(super) fn of_links(&self) -> Vec<Symptom> {
        let has_a_flood = self.telemetry.window().is_some_and(|window| {
            let errors = window.errors.get(&Counter::NvlinkErrors).copied().unwrap_or(0);
            errors as f64 >= FAILING_NVLINK_ERRORS_PER_S * (window.duration_s + COUNTER_PERIOD_S)
        });
        let mut symptoms = described([
            (
                Status::Fail,
                Code::NvlinkErrors,
                self.errors(Counter::NvlinkRecoveries, 1, "NVLink recovery event"),
            ),
            (
                if has_a_flood { Status::Fail } else { Status::Warn },
                Code::NvlinkErrors,
                self.errors(Counter::NvlinkErrors, MANY_NVLINK_ERRORS, "NVLink error"),
            ),
            (
                Status::Warn,
                Code::PcieReplays,
                self.errors(Counter::PcieReplays, MANY_PCIE_REPLAYS, "PCIe replay"),
            ),
        ]);
        symptoms.extend(self.reduced_pcie_link());
        // A virtual machine with one GPU of a board has no use for the fabric, and often no access to it.
        if !self.is_the_only_gpu {
            symptoms.extend(self.condition.fabric_faults.iter().copied().map(of_fabric));
        }
        symptoms
    }

    /// Describes a PCIe link that never reached its full width or its generation. An idle link saves power in
    /// both ways, so then a narrow one is only information, and only a check gives it.
    fn reduced_pcie_link(&self) -> Option<Symptom> {
        self.telemetry.window()?;
        let short_of = |seen: fn(&PhaseTelemetry) -> Option<u32>, possible: Option<u32>| {
            let best = self.telemetry.phases.iter().filter_map(seen).max()?;
            possible.filter(|&possible| best < possible).map(|possible| (best, possible))
        };
        let width = short_of(|phase| phase.pcie_width, self.gpu.max_pcie_width)
            .map(|(best, possible)| (format!("x{best}"), format!("x{possible}")));
        let generation = short_of(|phase| phase.pcie_generation, self.gpu.max_pcie_generation)
            .map(|(best, possible)| (format!("generation {best}"), format!("generation {possible}")));
        let (status, when, shortfalls) = if self.is_under_our_load || self.is_busy() {
            (Status::Warn, "under load", [generation, width])
        } else if self.gates_a_job {
            (Status::Pass, "at rest", [None, width])
        } else {
            return None;
        };
        let (has, possible): (Vec<_>, Vec<_>) = shortfalls.into_iter().flatten().unzip();
        let what =
            format!("has a PCIe link of {} {when}, where {} is possible", has.join(" "), possible.join(" "));
        (!has.is_empty()).then(|| Symptom::new(status, Code::PcieNarrowed, what))
    }
}

fn of_fabric(fault: FabricFault) -> Symptom {
    let (status, what) = match fault {
        FabricFault::NotRegistered => {
            (Status::Fail, "is not registered with its NVSwitches; see that nvidia-fabricmanager is running")
        }
        FabricFault::Registering => (
            Status::Warn,
            "is still registering with its NVSwitches; if that lasts, see that nvidia-fabricmanager is running",
        ),
        FabricFault::RegistrationFailed => {
            (Status::Fail, "failed to register with its NVSwitches; read the Fabric Manager's log")
        }
        FabricFault::DegradedBandwidth => (Status::Fail, "reports that its NVLink fabric has lost bandwidth"),
        FabricFault::UnhealthyRoute => (Status::Fail, "reports an unhealthy route in its NVLink fabric"),
        FabricFault::Misconfigured => (Status::Fail, "reports that its NVLink fabric is wrongly configured"),
        FabricFault::Recovering => {
            (Status::Warn, "reports that its NVLink fabric is recovering from a fault")
        }
    };
    Symptom::new(status, Code::NvlinkFabric, what)
}
