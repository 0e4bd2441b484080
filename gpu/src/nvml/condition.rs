//! Asking a GPU for its state: its links, its fabric, its memory's wear and what the driver wants done.
#![allow(unsafe_code)]

use fleetramp_model::condition::{Condition, FabricFault, Nvlinks, RecoveryAction};
use libloading::os::unix::{Library, RTLD_LAZY};
use nvml_wrapper::Device;
use nvml_wrapper_sys::bindings::field_id::*;
use nvml_wrapper_sys::bindings::*;

use super::fields;

/// The values of NVML's `nvmlDeviceGpuRecoveryAction_t`, in order from zero.
const RECOVERY_ACTIONS: [RecoveryAction; 5] = [
    RecoveryAction::None,
    RecoveryAction::Reset,
    RecoveryAction::Reboot,
    RecoveryAction::DrainPeerTraffic,
    RecoveryAction::DrainAndReset,
];
/// Each of these has two bits of the fabric's health mask, at this shift. They hold 1 for yes and 2 for no.
const FABRIC_FLAGS: [(u32, FabricFault); 4] = [
    (NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_DEGRADED_BW, FabricFault::DegradedBandwidth),
    (NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY, FabricFault::UnhealthyRoute),
    (NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_RECOVERY, FabricFault::Recovering),
    (NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ACCESS_TIMEOUT_RECOVERY, FabricFault::Recovering),
];

/// Reads all that can change from one second to the next. `links` is the GPU's number of NVLinks.
pub(super) fn read(device: &Device, links: u32) -> Condition {
    let [action, retired_corrected, retired_uncorrected, is_pending] = fields::read(
        device,
        [
            NVML_FI_DEV_GET_GPU_RECOVERY_ACTION,
            NVML_FI_DEV_RETIRED_SBE,
            NVML_FI_DEV_RETIRED_DBE,
            NVML_FI_DEV_RETIRED_PENDING,
        ],
    );
    let sram = sram_status(device);
    Condition {
        recovery_action: action
            .map(|action| RECOVERY_ACTIONS.get(action as usize).copied().unwrap_or(RecoveryAction::Other)),
        nvlinks: nvlinks(device, links),
        fabric_faults: fabric_faults(device).unwrap_or_default(),
        sram_errors: sram.map(|sram| sram.aggregateUncParity.saturating_add(sram.aggregateUncSecDed)),
        is_over_sram_threshold: sram.is_some_and(|sram| sram.bThresholdExceeded != 0),
        retired_pages: retired_corrected.into_iter().chain(retired_uncorrected).reduce(u64::saturating_add),
        is_retirement_pending: is_pending.is_some_and(|flag| flag > 0),
        has_unrepairable_memory: has_unrepairable_memory(device).unwrap_or(false),
        ..Condition::default()
    }
}

/// Returns how many degrees the GPU is under its hardware slowdown. From Ada on, the card gives its margin to
/// its greatest operating temperature, and the slowdown as a value of that margin, such as -2.
pub(super) fn thermal_margin_c(device: &Device) -> Option<u32> {
    let function = device.nvml().lib().nvmlDeviceGetMarginTemperature.as_ref().ok()?;
    let mut margin = nvmlMarginTemperature_v1_t {
        version: version::<nvmlMarginTemperature_v1_t>(1),
        marginTemperature: 0,
    };
    // SAFETY: the handle is a live device's, and the struct is of the version that it states.
    let status = unsafe { function(device.handle(), &mut margin) };
    let slowdown =
        fields::read_signed(device, NVML_FI_DEV_TEMPERATURE_SLOWDOWN_TLIMIT).filter(|_| status == 0)?;
    (i64::from(margin.marginTemperature) - slowdown).max(0).try_into().ok()
}

/// This is the header's `NVML_STRUCT_VERSION`.
fn version<T>(number: u32) -> u32 {
    size_of::<T>() as u32 | number << 24
}

pub(crate) fn nvlinks_up(device: &Device) -> u32 {
    nvlinks(device, super::sensors::link_count(device)).map_or(0, |links| links.up)
}

/// The field tells a link that sleeps from one that is down. Older drivers lack it, and their links never sleep.
fn nvlinks(device: &Device, links: u32) -> Option<Nvlinks> {
    let mut found = Nvlinks::default();
    for (link, state) in (0..).zip(fields::of_each_link(device, links, &[NVML_FI_DEV_NVLINK_GET_STATE])) {
        let is_up = state.map(|state| state != i64::from(NVML_NVLINK_STATE_INACTIVE));
        match is_up.or_else(|| device.link_wrapper_for(link).is_active().ok()) {
            Some(true) => found.up += 1,
            Some(false) => found.inactive.push(link),
            None => {}
        }
    }
    found.reach_a_switch =
        fields::read(device, [NVML_FI_DEV_NVSWITCH_CONNECTED_LINK_COUNT])[0].is_some_and(|links| links > 0);
    (found.up > 0 || !found.inactive.is_empty()).then_some(found)
}

fn sram_status(device: &Device) -> Option<nvmlEccSramErrorStatus_v1_t> {
    let function = device.nvml().lib().nvmlDeviceGetSramEccErrorStatus.as_ref().ok()?;
    // SAFETY: it is a C struct of numbers, for which zeros are valid.
    let mut sram: nvmlEccSramErrorStatus_v1_t = unsafe { std::mem::zeroed() };
    sram.version = version::<nvmlEccSramErrorStatus_v1_t>(1);
    // SAFETY: the handle is a live device's, and the struct is of the version that it states.
    (unsafe { function(device.handle(), &mut sram) } == 0).then_some(sram)
}

/// The call is from CUDA 13.1, and the bindings do not have it. Its struct is one flag, with no version.
fn has_unrepairable_memory(device: &Device) -> Option<bool> {
    type Call = unsafe extern "C" fn(nvmlDevice_t, *mut u32) -> nvmlReturn_t;
    // SAFETY: with this flag nothing is loaded, and the name finds the NVML that gave the handle.
    let library = unsafe { Library::open(Some("libnvidia-ml.so.1"), RTLD_LAZY | libc::RTLD_NOLOAD) }.ok()?;
    // SAFETY: the type is the one in `nvml.h`.
    let function = unsafe { library.get::<Call>(b"nvmlDeviceGetUnrepairableMemoryFlag_v1\0") }.ok()?;
    let mut flag = 0;
    // SAFETY: the handle is a live device's, and the flag is a local.
    (unsafe { function(device.handle(), &mut flag) } == 0).then_some(flag != 0)
}

fn fabric_faults(device: &Device) -> Option<Vec<FabricFault>> {
    let Fabric { state, status, health_mask: mask, .. } = fabric(device)?;
    let mut faults = match u32::from(state) {
        NVML_GPU_FABRIC_STATE_NOT_STARTED => vec![FabricFault::NotRegistered],
        NVML_GPU_FABRIC_STATE_IN_PROGRESS => vec![FabricFault::Registering],
        NVML_GPU_FABRIC_STATE_COMPLETED if status != 0 => vec![FabricFault::RegistrationFailed],
        NVML_GPU_FABRIC_STATE_COMPLETED => Vec::new(),
        _ => return None,
    };
    faults.extend(FABRIC_FLAGS.iter().filter(|(shift, _)| mask >> shift & 3 == 1).map(|&(_, fault)| fault));
    let configuration = mask >> NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_INCORRECT_CONFIGURATION
        & NVML_GPU_FABRIC_HEALTH_MASK_WIDTH_INCORRECT_CONFIGURATION;
    if configuration > NVML_GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_NONE {
        faults.push(FabricFault::Misconfigured);
    }
    faults.dedup();
    Some(faults)
}

/// Returns the GPU's NVLink clique, by NCCL's rule: it has none until it has registered, or if its cluster's
/// UUID is zero, as it is where NVLink stays inside the node.
pub(crate) fn nvlink_clique(device: &Device) -> Option<String> {
    let Fabric { state, status, cluster_uuid, clique_id, .. } = fabric(device)?;
    let cluster = u128::from_be_bytes(cluster_uuid);
    (u32::from(state) == NVML_GPU_FABRIC_STATE_COMPLETED && status == 0 && cluster != 0)
        .then(|| format!("{cluster:032x}.{clique_id}"))
}

/// A GPU's place in a fabric of NVSwitches.
struct Fabric {
    /// This says how far its registration has got.
    state: nvmlGpuFabricState_t,
    /// The registration ended with this.
    status: nvmlReturn_t,
    health_mask: u32,
    cluster_uuid: [u8; 16],
    clique_id: u32,
}

fn fabric(device: &Device) -> Option<Fabric> {
    fabric_with_health(device).or_else(|| fabric_without_health(device))
}

/// Asks for version 2, which has all that we need and which more drivers know than version 3.
fn fabric_with_health(device: &Device) -> Option<Fabric> {
    let function = device.nvml().lib().nvmlDeviceGetGpuFabricInfoV.as_ref().ok()?;
    // SAFETY: it is a C struct of numbers, for which zeros are valid.
    let mut info: nvmlGpuFabricInfo_v3_t = unsafe { std::mem::zeroed() };
    info.version = version::<nvmlGpuFabricInfo_v2_t>(2);
    // SAFETY: the handle is a live device's, and version 3 is version 2 with one more field at its end.
    (unsafe { function(device.handle(), &mut info) } == 0).then_some(Fabric {
        state: info.state,
        status: info.status,
        health_mask: info.healthMask,
        cluster_uuid: info.clusterUuid,
        clique_id: info.cliqueId,
    })
}

fn fabric_without_health(device: &Device) -> Option<Fabric> {
    let function = device.nvml().lib().nvmlDeviceGetGpuFabricInfo.as_ref().ok()?;
    // SAFETY: it is a C struct of numbers, for which zeros are valid.
    let mut info: nvmlGpuFabricInfo_t = unsafe { std::mem::zeroed() };
    // SAFETY: the handle is a live device's, and the struct is a local.
    (unsafe { function(device.handle(), &mut info) } == 0).then_some(Fabric {
        state: info.state,
        status: info.status,
        health_mask: 0,
        cluster_uuid: info.clusterUuid,
        clique_id: info.cliqueId,
    })
}
