//! What NVML alone knows of the GPUs. This probe loads nothing of CUDA, so it is quick and touches no GPU.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use fleetramp_model::gpu::Library;
use serde::{Deserialize, Serialize};

use crate::library_path::LibraryPath;
use crate::probe::{self, Probe};
use crate::{ffi, nvml};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NvmlProbe {
    /// The GPUs that NVML lists. `libraries` is absent, since only NVML was looked for.
    pub probe: Probe,
    /// The file that answered, with the driver's version.
    pub nvml: Option<Library>,
    /// The ids of the processes that have a compute context, by their GPU's UUID.
    pub processes: BTreeMap<String, Vec<u32>>,
    /// This has the minor number of each GPU's file in /dev, by its UUID.
    #[serde(default)]
    pub minors: BTreeMap<String, u32>,
    /// No file of NVML was found. This is false when a file was found and does not work.
    pub lacks_library: bool,
}

/// `first` are folders to search before the usual ones. `before_the_driver` is called once the library
/// is in memory, so that the caller can tell a slow file system from a driver that hangs.
pub fn run(first: &[PathBuf], before_the_driver: impl Fn()) -> NvmlProbe {
    let open = |path: &Path| {
        let _loaded = ffi::open(path).map_err(|error| error.message)?;
        before_the_driver();
        nvml::open(path).map_err(|error| error.to_string())
    };
    let (path, nvml) = match LibraryPath::for_driver(first).find(&["libnvidia-ml.so.1"], open) {
        Ok(found) => found,
        Err(missing) => {
            let probe = Probe { no_driver: Some(missing.to_string()), ..Probe::default() };
            return NvmlProbe { probe, lacks_library: missing.is_absent(), ..NvmlProbe::default() };
        }
    };
    let probe = probe::list(&nvml);
    let (mut processes, mut minors) = (BTreeMap::new(), BTreeMap::new());
    for (_, gpu) in &probe.gpus {
        let Ok(device) = nvml.device_by_pci_bus_id(gpu.bus_id.as_str()) else { continue };
        if let Ok(running) = device.running_compute_processes() {
            processes.insert(gpu.uuid.clone(), running.iter().map(|process| process.pid).collect());
        }
        minors.extend(device.minor_number().ok().map(|minor| (gpu.uuid.clone(), minor)));
    }
    let library = Library { path, version: nvml.sys_driver_version().unwrap_or_default() };
    NvmlProbe { probe, nvml: Some(library), processes, minors, lacks_library: false }
}
