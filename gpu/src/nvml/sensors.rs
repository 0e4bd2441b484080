//! Reading one GPU, again and again.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use fleetramp_model::condition::Condition;
use fleetramp_model::telemetry::{Counter, Sample, Throttle};
use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor, TemperatureThreshold};
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};
use nvml_wrapper_sys::bindings::field_id::*;
use serde::{Deserialize, Serialize};

use super::device::{find, is_lost, threshold_c};
use super::{condition, fields};

/// Each cause's counter of nanoseconds, and its bit among the present reasons.
const THROTTLES: [(Throttle, u32, ThrottleReasons); 5] = [
    (Throttle::SwPower, NVML_FI_DEV_PERF_POLICY_POWER, ThrottleReasons::SW_POWER_CAP),
    (Throttle::SyncBoost, NVML_FI_DEV_PERF_POLICY_SYNC_BOOST, ThrottleReasons::SYNC_BOOST),
    (
        Throttle::SwThermal,
        NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN,
        ThrottleReasons::SW_THERMAL_SLOWDOWN,
    ),
    (
        Throttle::HwThermal,
        NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN,
        ThrottleReasons::HW_THERMAL_SLOWDOWN,
    ),
    (
        Throttle::HwPowerBrake,
        NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN,
        ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN,
    ),
];
/// Before this driver, the numbers of the last three counters meant other things.
const ALL_COUNTERS_FROM_DRIVER: u32 = 575;

const COUNTERS: [(Counter, u32); 7] = [
    (Counter::EccCorrected, NVML_FI_DEV_ECC_SBE_VOL_TOTAL),
    (Counter::EccUncorrected, NVML_FI_DEV_ECC_DBE_VOL_TOTAL),
    (Counter::RowsRemappedCorrected, NVML_FI_DEV_REMAPPED_COR),
    (Counter::RowsRemappedUncorrected, NVML_FI_DEV_REMAPPED_UNC),
    (Counter::RowRemapPending, NVML_FI_DEV_REMAPPED_PENDING),
    (Counter::RowRemapFailed, NVML_FI_DEV_REMAPPED_FAILURE),
    (Counter::PcieReplays, NVML_FI_DEV_PCIE_REPLAY_COUNTER),
];
/// The `DL` fields exist up to NVLink 4, and the `COUNT` fields from NVLink 5. A card has one kind.
const NVLINK_COUNTERS: [(Counter, &[u32]); 2] = [
    (
        Counter::NvlinkErrors,
        &[
            NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY,
            NVML_FI_DEV_NVLINK_ERROR_DL_CRC,
            NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS,
            NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS,
            NVML_FI_DEV_NVLINK_COUNT_EFFECTIVE_ERRORS,
            NVML_FI_DEV_NVLINK_COUNT_LOCAL_LINK_INTEGRITY_ERRORS,
        ],
    ),
    (
        Counter::NvlinkRecoveries,
        &[NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY, NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS],
    ),
];
const MOST_LINKS: u64 = 64;
/// No card slows down under this temperature, so its margin is neither read nor believed there.
const MARGIN_FROM_C: u32 = 70;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub sample: Sample,
    /// The time since the previous reading. The throttle times cover the same interval.
    pub interval_s: f64,
    pub throttle_s: BTreeMap<Throttle, f64>,
    pub pcie_width: Option<u32>,
    pub pcie_generation: Option<u32>,
    /// This is how far a warm GPU is under its slowdown, where the card gives no temperature for that.
    pub thermal_margin_c: Option<u32>,
    pub lost: bool,
    pub state: Option<State>,
}

/// What is slow to read, and so is read less often.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub totals: BTreeMap<Counter, u64>,
    pub power_limit_w: Option<u32>,
    /// The processes that have a compute context, by their ids on the host.
    pub processes: Vec<u32>,
    pub condition: Condition,
}

pub struct Sensors<'a> {
    device: Device<'a>,
    has_all_counters: bool,
    has_slowdown_temperature: bool,
    is_inforom_corrupt: bool,
    was_slowed_by_hardware: bool,
    last: Option<(Instant, [Option<u64>; 5])>,
}

impl<'a> Sensors<'a> {
    /// Returns `None` for a GPU that has fallen off the bus.
    pub fn open(nvml: &'a Nvml, gpu: &str) -> Result<Option<Self>, NvmlError> {
        let driver = nvml.sys_driver_version()?.split('.').next().and_then(|major| major.parse().ok());
        let has_all_counters = driver.is_some_and(|major: u32| major >= ALL_COUNTERS_FROM_DRIVER);
        let device = match find(nvml, gpu) {
            Err(error) if is_lost(&error) => return Ok(None),
            found => found?,
        };
        Ok(Some(Self {
            has_all_counters,
            has_slowdown_temperature: threshold_c(&device, TemperatureThreshold::Slowdown).is_some(),
            is_inforom_corrupt: matches!(device.config_checksum(), Err(NvmlError::CorruptedInfoROM)),
            was_slowed_by_hardware: false,
            last: None,
            device,
        }))
    }

    pub fn read(&mut self, with_state: bool) -> Reading {
        let (interval, throttle_s) = self.throttling();
        let device = &self.device;
        let temperature = device.temperature(TemperatureSensor::Gpu);
        let [power, memory_temperature] =
            fields::read(device, [NVML_FI_DEV_POWER_INSTANT, NVML_FI_DEV_MEMORY_TEMP])
                .map(|value| u32::try_from(value?).ok().filter(|&value| value > 0));
        let unix = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let needs_margin = !self.has_slowdown_temperature
            && temperature.as_ref().is_ok_and(|&celsius| celsius >= MARGIN_FROM_C);
        Reading {
            thermal_margin_c: needs_margin.then(|| condition::thermal_margin_c(device)).flatten(),
            lost: temperature.as_ref().is_err_and(is_lost),
            sample: Sample {
                unix_ms: unix.as_millis() as u64,
                // On recent cards, `power_usage` is the mean of the last second.
                power_mw: power.or_else(|| device.power_usage().ok()),
                temperature_c: temperature.ok(),
                memory_temperature_c: memory_temperature,
                sm_clock_mhz: device.clock_info(Clock::SM).ok(),
                memory_clock_mhz: device.clock_info(Clock::Memory).ok(),
                utilization_pct: device.utilization_rates().ok().map(|rates| rates.gpu),
            },
            interval_s: interval.as_secs_f64(),
            throttle_s,
            pcie_width: device.current_pcie_link_width().ok().filter(|&width| width > 0),
            pcie_generation: device.current_pcie_link_gen().ok().filter(|&generation| generation > 0),
            state: with_state.then(|| self.state()),
        }
    }

    /// Returns the time since the last call, and how much of it each cause throttled the GPU. A cause
    /// with no counter counts for the whole interval if it is active now.
    fn throttling(&mut self) -> (Duration, BTreeMap<Throttle, f64>) {
        let mut counters = fields::read(&self.device, THROTTLES.map(|(_, field, _)| field));
        if !self.has_all_counters {
            counters[2..].fill(None);
        }
        let now = Instant::now();
        let Some((then, before)) = self.last.replace((now, counters)) else { return Default::default() };
        let (interval, reasons) = (now - then, self.device.current_throttle_reasons().ok());
        let times = THROTTLES.iter().enumerate().filter_map(|(at, (cause, _, bit))| {
            let time = match counters[at].zip(before[at]) {
                Some((counter, before)) => Duration::from_nanos(counter.saturating_sub(before)),
                None => interval * u32::from(reasons.as_ref()?.bits() & bit.bits() != 0),
            };
            Some((*cause, time.as_secs_f64()))
        });
        let mut times: BTreeMap<_, _> = times.collect();
        // NVML may report this cause while the clocks change, so it counts from its second reading in a row.
        if let Some(is_slowed) = reasons.map(|reasons| reasons.contains(ThrottleReasons::HW_SLOWDOWN)) {
            let has_lasted = std::mem::replace(&mut self.was_slowed_by_hardware, is_slowed) && is_slowed;
            times.insert(Throttle::HwSlowdown, if has_lasted { interval.as_secs_f64() } else { 0.0 });
        }
        (interval, times)
    }

    fn state(&self) -> State {
        let device = &self.device;
        let own = COUNTERS.iter().zip(fields::read(device, COUNTERS.map(|(_, field)| field)));
        let links = link_count(device);
        let of_links =
            NVLINK_COUNTERS.map(|(counter, ids)| (counter, fields::sum_over_links(device, links, ids)));
        let totals = own.map(|(&(counter, _), total)| (counter, total)).chain(of_links);
        State {
            totals: totals.filter_map(|(counter, total)| Some((counter, total?))).collect(),
            // Only the enforced limit includes one that the BMC has set.
            power_limit_w: (device.enforced_power_limit().or_else(|_| device.power_management_limit()).ok())
                .map(|milliwatts| milliwatts / 1000),
            condition: Condition {
                is_inforom_corrupt: self.is_inforom_corrupt,
                ..condition::read(device, links)
            },
            processes: device
                .running_compute_processes()
                .iter()
                .flatten()
                .map(|process| process.pid)
                .collect(),
        }
    }
}

/// Returns how many NVLinks the GPU has, up or not.
pub(super) fn link_count(device: &Device) -> u32 {
    fields::read(device, [NVML_FI_DEV_NVLINK_LINK_COUNT])[0].unwrap_or(0).min(MOST_LINKS) as u32
}
