//! Reading one GPU, again and again.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use fleetramp_model::telemetry::{Counter, Sample, Throttle};
use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};
use nvml_wrapper_sys::bindings::field_id::*;
use serde::{Deserialize, Serialize};

use super::device::{find, is_lost};
use super::fields;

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
        ],
    ),
    (
        Counter::NvlinkRecoveries,
        &[NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY, NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS],
    ),
];
const MOST_LINKS: u64 = 64;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub sample: Sample,
    /// The time since the previous reading. The throttle times cover the same interval.
    pub interval_s: f64,
    pub throttle_s: BTreeMap<Throttle, f64>,
    pub pcie_width: Option<u32>,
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
}

pub struct Sensors<'a> {
    device: Device<'a>,
    has_all_counters: bool,
    last: Option<(Instant, [Option<u64>; 5])>,
}

impl<'a> Sensors<'a> {
    /// Returns `None` for a GPU that has fallen off the bus.
    pub fn open(nvml: &'a Nvml, gpu: &str) -> Result<Option<Self>, NvmlError> {
        let driver = nvml.sys_driver_version()?.split('.').next().and_then(|major| major.parse().ok());
        let has_all_counters = driver.is_some_and(|major: u32| major >= ALL_COUNTERS_FROM_DRIVER);
        match find(nvml, gpu) {
            Err(error) if is_lost(&error) => Ok(None),
            found => Ok(Some(Self { device: found?, has_all_counters, last: None })),
        }
    }

    pub fn read(&mut self, with_state: bool) -> Reading {
        let (interval, throttle_s) = self.throttling();
        let device = &self.device;
        let temperature = device.temperature(TemperatureSensor::Gpu);
        let [power, memory_temperature] =
            fields::read(device, [NVML_FI_DEV_POWER_INSTANT, NVML_FI_DEV_MEMORY_TEMP])
                .map(|value| u32::try_from(value?).ok().filter(|&value| value > 0));
        let unix = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Reading {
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
        (interval, times.collect())
    }

    fn state(&self) -> State {
        let device = &self.device;
        let own = COUNTERS.iter().zip(fields::read(device, COUNTERS.map(|(_, field)| field)));
        let links =
            fields::read(device, [NVML_FI_DEV_NVLINK_LINK_COUNT])[0].unwrap_or(0).min(MOST_LINKS) as u32;
        let of_links =
            NVLINK_COUNTERS.map(|(counter, ids)| (counter, fields::sum_over_links(device, links, ids)));
        let totals = own.map(|(&(counter, _), total)| (counter, total)).chain(of_links);
        State {
            totals: totals.filter_map(|(counter, total)| Some((counter, total?))).collect(),
            power_limit_w: device.power_management_limit().ok().map(|milliwatts| milliwatts / 1000),
            processes: device
                .running_compute_processes()
                .iter()
                .flatten()
                .map(|process| process.pid)
                .collect(),
        }
    }
}
