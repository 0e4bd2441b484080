//! The lock on a GPU's SM clock. NVML sets and lifts it, and has no call that reads it.

use std::time::{Duration, Instant};

use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::Clock;
use nvml_wrapper::enums::device::GpuLockedClocksSetting;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};

use super::device::{find, is_lost};

/// Clocks go in steps of up to this, and the driver takes a step near to what it is asked for.
pub const STEP_MHZ: u32 = 15;
const POLL: Duration = Duration::from_millis(20);
const TAKES_EFFECT_WITHIN: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum ClockError {
    #[error("locking clocks needs root")]
    NeedsRoot,
    #[error("persistence mode is off, so a lock would not last; run `nvidia-smi -pm 1`")]
    NotPersistent,
    #[error("another process is using the GPU")]
    Busy,
    #[error("its clock seems to be locked already, and that lock could not be put back")]
    LockedAlready,
    #[error("its clock reads back as {0} MHz")]
    ReadsBack(u32),
    #[error("NVML: {0}")]
    Nvml(NvmlError),
}

impl From<NvmlError> for ClockError {
    fn from(error: NvmlError) -> Self {
        if matches!(error, NvmlError::NoPermission) { Self::NeedsRoot } else { Self::Nvml(error) }
    }
}

/// Checks that a lock can be set without harm. It changes nothing.
pub fn check(nvml: &Nvml, gpu: &str) -> Result<(), ClockError> {
    let (device, began) = (find(nvml, gpu)?, Instant::now());
    // NVML lists our own last rank for a moment after its end.
    while !device.running_compute_processes()?.is_empty() {
        if began.elapsed() > TAKES_EFFECT_WITHIN {
            return Err(ClockError::Busy);
        }
        std::thread::sleep(POLL);
    }
    if !device.is_in_persistent_mode()? {
        Err(ClockError::NotPersistent)
    } else if seems_locked(&device)? {
        Err(ClockError::LockedAlready)
    } else {
        Ok(())
    }
}

/// Whether a setting other than the application clock holds the clock down.
fn seems_locked(device: &Device) -> Result<bool, NvmlError> {
    let is_held = device.current_throttle_reasons()?.contains(ThrottleReasons::APPLICATIONS_CLOCKS_SETTING);
    Ok(is_held && device.applications_clock(Clock::Graphics).ok() != Some(device.clock_info(Clock::SM)?))
}

pub fn lock(nvml: &Nvml, gpu: &str, mhz: u32) -> Result<(), ClockError> {
    let mut device = find(nvml, gpu)?;
    device
        .set_gpu_locked_clocks(GpuLockedClocksSetting::Numeric { min_clock_mhz: mhz, max_clock_mhz: mhz })?;
    let began = Instant::now();
    loop {
        match device.clock_info(Clock::SM)? {
            found if found.abs_diff(mhz) <= STEP_MHZ => return Ok(()),
            found if began.elapsed() > TAKES_EFFECT_WITHIN => return Err(ClockError::ReadsBack(found)),
            _ => std::thread::sleep(POLL),
        }
    }
}

pub fn unlock(nvml: &Nvml, gpu: &str) -> Result<(), ClockError> {
    match find(nvml, gpu).and_then(|mut device| device.reset_gpu_locked_clocks()) {
        // Only a reset brings a lost GPU back, and that lifts the lock.
        Err(error) if is_lost(&error) => Ok(()),
        lifted => Ok(lifted?),
    }
}
