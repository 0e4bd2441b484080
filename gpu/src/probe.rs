//! Which GPUs this process can load, and with which libraries. It makes no context, so it disturbs
//! nobody's job.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use fleetramp_model::gpu::{Card, Gpu, GpuLibraries, Library, Unused, UnusedGpu};
use fleetramp_model::workload::Precision;
use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;
use serde::{Deserialize, Serialize};

use crate::blas::Blas;
use crate::cuda::{Device, Driver};
use crate::library_path::LibraryPath;
use crate::nccl::Nccl;
use crate::nvml::{self, device};

const LEAST_CUDA: u32 = 12;
const NEWEST_CUDA: u32 = 13;
/// Non-blocking communicators came with 2.14, and the present form of their settings with 2.17.
const LEAST_NCCL: [usize; 3] = [2, 17, 0];

/// The first cuBLASLt and NCCL that have kernels for Blackwell, which is compute capability 10.
const FOR_BLACKWELL: [[usize; 3]; 2] = [[12, 8, 0], [2, 25, 0]];
/// An NCCL that was built for an older CUDA has none, whatever its own version. The driver would then compile
/// its kernels in every rank, which takes about a minute.
const CUDA_FOR_BLACKWELL: (u32, u32) = (12, 8);
pub const SPLIT: &str = "it is split by MIG, and only whole GPUs are loaded";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    /// The GPUs that can be loaded, each with its model. They are in NVML's order, which is that of the bus.
    pub gpus: Vec<(String, Gpu)>,
    /// The GPUs that the driver lists, and that cannot be loaded.
    pub unused: Vec<UnusedGpu>,
    /// Every GPU that NVML could describe, whether or not it can be loaded.
    pub cards: Vec<Card>,
    /// The files that ranks load. A full probe finds them whenever there are `gpus`.
    pub libraries: Option<GpuLibraries>,
    /// Why the driver could not be asked.
    pub no_driver: Option<String>,
    /// No file of NVML was found. This is false when a file was found and does not work.
    #[serde(default)]
    pub lacks_library: bool,
}

/// What keeps all the GPUs from being loaded.
type Obstacle = (Unused, String);
/// CUDA's devices, each with its UUID.
type Devices = Vec<(String, Device)>;

/// `first` are folders to search before the usual ones.
pub fn run(first: &[PathBuf]) -> Probe {
    let open = |path: &Path| nvml::open(path).map_err(|error| error.to_string());
    let (path, nvml) = match LibraryPath::for_driver(first).find(&["libnvidia-ml.so.1"], open) {
        Ok(found) => found,
        Err(missing) => {
            return Probe {
                no_driver: Some(missing.to_string()),
                lacks_library: missing.is_absent(),
                ..Probe::default()
            };
        }
    };
    let mut probe = list(&nvml);
    if !probe.gpus.is_empty() {
        let own = Library { path, version: nvml.sys_driver_version().unwrap_or_default() };
        if let Err((kind, reason)) = probe.join_with_cuda(first, own) {
            let all = probe.gpus.drain(..).map(|(_, gpu)| unused(gpu.bus_id, kind, &reason));
            probe.unused.extend(all);
        }
    }
    probe.drop_broken_cards();
    // With forward compatibility, the library that ranks load is newer than the one that NVML knows.
    if let Some(libraries) = &probe.libraries {
        for card in &mut probe.cards {
            card.framework_version = Some(libraries.cuda.version.clone());
        }
    }
    probe
}

fn unused(bus_id: String, kind: Unused, reason: &str) -> UnusedGpu {
    UnusedGpu { bus_id: Some(bus_id), kind, reason: reason.into() }
}

fn card(nvml: &Nvml, model: &str, gpu: &Gpu, nvlink_clique: Option<String>, nvlinks: Option<u32>) -> Card {
    Card {
        vendor: Some("NVIDIA".into()),
        model: Some(model.into()),
        vram: Some(gpu.memory_bytes >> 20).filter(|&mib| mib > 0),
        architecture: gpu.architecture().map(String::from),
        framework_version: nvml
            .sys_cuda_driver_version()
            .ok()
            .map(|version| format!("{}.{}", version / 1000, version % 1000 / 10)),
        driver_version: nvml.sys_driver_version().ok(),
        bus_id: Some(gpu.bus_id.clone()),
        nvlink_clique,
        vbios: gpu.vbios.clone(),
        nvlinks,
    }
}

pub(crate) fn list(nvml: &Nvml) -> Probe {
    let count = nvml.device_count();
    let mut probe =
        Probe { no_driver: count.as_ref().err().map(|error| format!("NVML: {error}")), ..Probe::default() };
    for index in 0..count.unwrap_or(0) {
        let found = nvml.device_by_index(index);
        let bus_id = found.as_ref().ok().and_then(|found| device::bus_id(found).ok());
        let is_split =
            found.as_ref().is_ok_and(|device| device.mig_mode().is_ok_and(|mode| mode.current == 1));
        let clique = found.as_ref().ok().and_then(nvml::condition::nvlink_clique);
        let links = found.as_ref().ok().map(nvml::condition::nvlinks_up);
        let identity = found.and_then(|found| device::identify(&found));
        probe.cards.extend(identity.iter().map(|(model, gpu)| card(nvml, model, gpu, clique.clone(), links)));
        let (kind, reason) = match identity {
            // A cgroup hides this GPU. The worker finds it on the PCI bus instead.
            Err(NvmlError::NoPermission) => continue,
            Err(error) => (Unused::Broken, format!("NVML: {error}")),
            Ok(_) if is_split => (Unused::Unsupported, SPLIT.into()),
            Ok((model, gpu)) if !gpu.supports(Precision::Fp32) => {
                (Unused::Unsupported, format!("a {model} is older than compute capability 6.0"))
            }
            Ok((model, gpu)) => {
                probe.gpus.push((model, Gpu { index: Some(index), ..gpu }));
                continue;
            }
        };
        probe.unused.push(UnusedGpu { bus_id, kind, reason });
    }
    probe.drop_broken_cards();
    probe
}

impl Probe {
    fn drop_broken_cards(&mut self) {
        self.cards.retain(|card| {
            !self.unused.iter().any(|gpu| gpu.kind == Unused::Broken && gpu.bus_id == card.bus_id)
        });
    }

    /// CUDA and NVML number devices differently, so they are matched by UUID.
    fn join_with_cuda(&mut self, first: &[PathBuf], nvml: Library) -> Result<(), Obstacle> {
        let (cuda, major, devices) = find_driver(first, &nvml.version)?;
        let all = self.gpus.len() + self.unused.len();
        let absence = match std::env::var("CUDA_VISIBLE_DEVICES").ok().map(|list| chosen_count(&list, all)) {
            _ if self.unused.iter().any(|gpu| gpu.reason == SPLIT) => {
                (Unused::Unsupported, "CUDA hides whole GPUs while another is split by MIG".into())
            }
            Some(chosen) if chosen < all && chosen <= devices.len() => {
                (Unused::Hidden, "CUDA_VISIBLE_DEVICES leaves it out".into())
            }
            Some(chosen) if chosen < all => (
                Unused::Unsupported,
                format!("CUDA_VISIBLE_DEVICES names {chosen}, and CUDA has only {}", devices.len()),
            ),
            _ => (Unused::Broken, "NVML lists it, and CUDA does not".to_owned()),
        };
        for (model, mut gpu) in std::mem::take(&mut self.gpus) {
            let found = devices.iter().find(|(uuid, _)| *uuid == gpu.uuid);
            let (kind, reason) = match found.map(|(_, device)| device.sm_count()) {
                Some(Ok(sm_count)) => {
                    gpu.sm_count = sm_count;
                    self.gpus.push((model, gpu));
                    continue;
                }
                Some(Err(error)) => (Unused::Broken, error.message),
                None => absence.clone(),
            };
            self.unused.push(unused(gpu.bus_id, kind, &reason));
        }
        if !self.gpus.is_empty() {
            let search = LibraryPath::for_toolkit(first);
            let capabilities = || {
                self.gpus.iter().map(|(_, gpu)| (gpu.compute_capability_major, gpu.compute_capability_minor))
            };
            // CUDA 13 has dropped what is older than Turing.
            let major = if capabilities().any(|capability| capability < (7, 5)) { LEAST_CUDA } else { major };
            let has_blackwell = capabilities().any(|(major, _)| major >= 10);
            let [least_blas, least_nccl] =
                if has_blackwell { FOR_BLACKWELL } else { [[LEAST_CUDA as usize, 0, 0], LEAST_NCCL] };
            let (cublas_lt, nccl) = (
                find_blas(&search, major, least_blas)?,
                find_nccl(&search, major, least_nccl, has_blackwell),
            );
            let (nccl_problem, nccl) = (nccl.as_ref().err().cloned(), nccl.ok());
            self.libraries = Some(GpuLibraries { cuda, nvml, cublas_lt, nccl, nccl_problem });
        }
        Ok(())
    }
}

/// How many of the GPUs the list names. CUDA stops at the first entry that names none.
fn chosen_count(list: &str, all: usize) -> usize {
    let names_one =
        |entry: &&str| entry.starts_with("GPU-") || entry.parse().is_ok_and(|index: usize| index < all);
    list.split(',').map(str::trim).take_while(names_one).collect::<BTreeSet<_>>().len()
}

/// Returns the driver's file, its major version of CUDA, and its devices.
fn find_driver(first: &[PathBuf], version: &str) -> Result<(Library, u32, Devices), Obstacle> {
    let mut failure = None;
    let found = LibraryPath::for_driver(first).find(&["libcuda.so.1"], |path| {
        let driver = Driver::load(path).map_err(|error| error.message)?;
        let (major, minor) = driver.version().map_err(|error| error.message)?;
        if major < LEAST_CUDA {
            return Err(format!("driver {version} runs CUDA {major}.{minor}, and {LEAST_CUDA}.0 is needed"));
        }
        match driver.devices() {
            Ok(devices) => Ok((major, minor, devices)),
            Err(error) => {
                failure
                    .get_or_insert_with(|| format!("CUDA does not start with {}: {error}", path.display()));
                Err(error.message)
            }
        }
    });
    match found {
        Ok((path, (major, minor, devices))) => {
            Ok((Library { path, version: format!("{major}.{minor}") }, major, devices))
        }
        // A library that was found and does not start needs no advice on where to look for one.
        Err(missing) => Err(match failure {
            Some(failure) => (Unused::Broken, failure),
            None if missing.is_absent() => (Unused::Broken, missing.to_string()),
            None => (Unused::Unsupported, missing.to_string()),
        }),
    }
}

fn dotted([major, minor, patch]: [usize; 3]) -> String {
    format!("{major}.{minor}.{patch}")
}

fn find_blas(search: &LibraryPath, cuda_major: u32, least: [usize; 3]) -> Result<Library, Obstacle> {
    let found = search.find(&["libcublasLt.so.13", "libcublasLt.so.12"], |path| {
        // Once loaded, a library stays, so one that cannot work is told by its name.
        if path.extension().and_then(|major| major.to_str()?.parse().ok()) > Some(cuda_major) {
            return Err(format!("it is too new, since the driver or the GPUs need CUDA {cuda_major}"));
        }
        match Blas::load(path).map_err(|error| error.message)?.version() {
            old if old < least => Err(format!("it is {}, and {} is needed", dotted(old), dotted(least))),
            version => Ok(dotted(version)),
        }
    });
    found
        .map(|(path, version)| Library { path, version })
        .map_err(|missing| (Unused::Unsupported, missing.to_string()))
}

/// Returns the version of CUDA that an NCCL was built for. The file has the same name for every CUDA, but
/// holds a text such as `NCCL version 2.30.7+cuda12.9`.
fn cuda_of_nccl(mut file: impl Read) -> Option<(u32, u32)> {
    const MARK: &[u8] = b"+cuda";
    /// This is room for `12.10` and the byte that ends it.
    const VERSION_BYTES: usize = 6;
    let mut text = Vec::new();
    while file.by_ref().take(1 << 20).read_to_end(&mut text).ok()? > 0 {
        let version = |at: usize| {
            let after = text[at + MARK.len()..].get(..VERSION_BYTES)?;
            let length = after.iter().position(|byte| !byte.is_ascii_digit() && *byte != b'.')?;
            let (major, minor) = str::from_utf8(&after[..length]).ok()?.split_once('.')?;
            major.parse().ok().zip(minor.parse().ok())
        };
        if let Some(version) = memchr::memmem::find_iter(&text, MARK).find_map(version) {
            return Some(version);
        }
        text.drain(..text.len().saturating_sub(MARK.len() + VERSION_BYTES));
    }
    None
}

fn find_nccl(
    search: &LibraryPath,
    cuda_major: u32,
    least: [usize; 3],
    has_blackwell: bool,
) -> Result<Library, String> {
    let found = search.find(&["libnccl.so.2"], |path| {
        // The file is large, so it is read only if some build would not do.
        if (cuda_major < NEWEST_CUDA || has_blackwell)
            && let Some((major, minor)) = File::open(path).ok().and_then(cuda_of_nccl)
        {
            if major > cuda_major {
                return Err(format!(
                    "it is built for CUDA {major}, and the driver or the GPUs need {cuda_major}"
                ));
            }
            if has_blackwell && (major, minor) < CUDA_FOR_BLACKWELL {
                return Err(format!(
                    "it is built for CUDA {major}.{minor}, which has no kernels for Blackwell; \
                     install a build for CUDA 12.8 or later, such as nvidia-nccl-cu12 2.26.5"
                ));
            }
        }
        match Nccl::load(path).and_then(Nccl::version).map_err(|error| error.message)? {
            old if old < least => Err(format!("it is {}, and {} is needed", dotted(old), dotted(least))),
            version => Ok(dotted(version)),
        }
    });
    found.map(|(path, version)| Library { path, version }).map_err(|missing| missing.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nccls_cuda_version_is_read_whole_wherever_the_file_is_cut_into_pieces() {
        for padding in (1 << 20) - 30..1 << 20 {
            let file = [&vec![0; padding][..], b"+cuda%d.%d 2.30.7+cuda12.10\0 and more"].concat();
            assert_eq!(cuda_of_nccl(&file[..]), Some((12, 10)));
        }
    }

    #[test]
    fn no_damage_makes_it_panic() {
        fleetramp_mangle::each(&["0,2,GPU-ab,-1"], 2000, |text| _ = chosen_count(text, 8));
    }
}
