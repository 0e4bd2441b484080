//! Finding a GPU in NVML, and reading its identity and settings.

use fleetramp_model::gpu::Gpu;
use fleetramp_model::text::one_line;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureThreshold};
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};
use nvml_wrapper_sys::bindings::field_id::NVML_FI_DEV_C2C_LINK_COUNT;

use super::fields;

/// `gpu` is `UUID/BUS_ID`. A search by UUID fails when any GPU has fallen off the bus, and one by bus id
/// only when that one has.
pub(crate) fn find<'a>(nvml: &'a Nvml, gpu: &str) -> Result<Device<'a>, NvmlError> {
    let (uuid, bus_id) = gpu.split_once('/').ok_or(NvmlError::InvalidArg)?;
    let device = nvml.device_by_pci_bus_id(bus_id)?;
    if device.uuid()? == uuid { Ok(device) } else { Err(NvmlError::NotFound) }
}

pub(crate) fn is_lost(error: &NvmlError) -> bool {
    matches!(error, NvmlError::GpuLost)
}

pub(crate) fn bus_id(device: &Device) -> Result<String, NvmlError> {
    let pci = device.pci_info()?;
    let function = pci.bus_id.rsplit('.').next().unwrap_or("0");
    Ok(format!("{:04x}:{:02x}:{:02x}.{function}", pci.domain, pci.bus, pci.device))
}

/// A setting that the card or the driver lacks is absent. One that could not be read is absent too,
/// and its key is added to `unread`.
fn setting<T>(read: Result<T, NvmlError>, key: &str, unread: &mut Vec<String>) -> Option<T> {
    match read {
        Ok(value) => Some(value),
        Err(NvmlError::NotSupported | NvmlError::FunctionNotFound | NvmlError::FailedToLoadSymbol(_)) => None,
        Err(_) => {
            unread.push(key.to_owned());
            None
        }
    }
}

/// Some cards give a margin here, and not a temperature. That counts as no answer.
pub(super) fn threshold_c(device: &Device, kind: TemperatureThreshold) -> Option<u32> {
    device.temperature_threshold(kind).ok().filter(|celsius| (70..=120).contains(celsius))
}

/// Returns the GPU's model, and all that NVML knows of it. CUDA fills in the number of SMs later.
pub(crate) fn identify(device: &Device) -> Result<(String, Gpu), NvmlError> {
    let capability = device.cuda_compute_capability()?;
    let text = |read: Option<String>| read.map(|text| one_line(&text)).filter(|text| !text.is_empty());
    let watts = |read: Option<u32>| read.map(|milliwatts| milliwatts / 1000);
    let mut unread = Vec::new();
    let mut clock =
        |clock| setting(device.applications_clock(clock), "gpu.application_clocks_mhz", &mut unread);
    let (application_clock_mhz, application_memory_clock_mhz) =
        (clock(Clock::Graphics), clock(Clock::Memory));
    // Beside a Grace CPU, the data goes over C2C and PCIe is narrow by design.
    let uses_pcie = fields::read(device, [NVML_FI_DEV_C2C_LINK_COUNT])[0].unwrap_or(0) == 0;
    let gpu = Gpu {
        index: None,
        uuid: device.uuid()?,
        serial: text(device.serial().ok()),
        bus_id: bus_id(device)?,
        vbios: text(setting(device.vbios_version(), "gpu.vbios", &mut unread)),
        compute_capability_major: capability.major as u32,
        compute_capability_minor: capability.minor as u32,
        sm_count: 0,
        // A GPU that shares the host's memory reports none.
        memory_bytes: device.memory_info().map_or(0, |memory| memory.total),
        power_limit_w: watts(setting(device.power_management_limit(), "gpu.power_limit_w", &mut unread)),
        default_power_limit_w: watts(device.power_management_limit_default().ok()),
        max_pcie_width: device.max_pcie_link_width().ok().filter(|_| uses_pcie),
        max_pcie_generation: device.max_pcie_link_gen().ok().filter(|_| uses_pcie),
        max_sm_clock_mhz: device.max_clock_info(Clock::SM).ok(),
        max_memory_temperature_c: threshold_c(device, TemperatureThreshold::MemoryMax),
        slowdown_temperature_c: threshold_c(device, TemperatureThreshold::Slowdown),
        ecc: setting(device.is_ecc_enabled(), "gpu.ecc", &mut unread).map(|mode| mode.currently_enabled),
        persistence: setting(device.is_in_persistent_mode(), "gpu.persistence", &mut unread),
        application_clock_mhz,
        application_memory_clock_mhz,
        unread,
    };
    Ok((one_line(&device.name()?), gpu))
}
