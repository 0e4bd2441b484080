//! A node's GPUs: those that a probe can load, held against those on the PCI bus, so that a GPU node
//! never passes on the strength of its CPUs.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use fleetramp_gpu::probe::Probe;
use fleetramp_model::gpu::{Card, GpuLibraries, Unused, UnusedGpu};
use fleetramp_model::inventory::{Device, DeviceKind};
use fleetramp_process::{JsonLines, own_program};

use super::cpu::cpu_list;
use super::tree::Tree;
use crate::{child, commands};

const NVIDIA: &str = "0x10de";
const AMD: &str = "0x1002";
/// This stays under the time that a launcher gives a worker.
const PROBE_WITHIN: Duration = Duration::from_secs(45);
/// With fewer cores near a GPU, as in a small allocation, its ranks are better off anywhere.
const LEAST_NEAR_CORES: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct Gpus {
    pub devices: Vec<Device>,
    pub cards: Vec<Card>,
    pub unused: Vec<UnusedGpu>,
    pub libraries: Option<GpuLibraries>,
}

/// Probes the GPUs in a child process, since a driver call can hang, and the worker is to hold nothing of a
/// GPU. The UUIDs in `only` take the place of `CUDA_VISIBLE_DEVICES`.
pub(crate) async fn probe(library_path: &[PathBuf], only: Option<&[String]>) -> Result<Probe, String> {
    let mut command = own_program(commands::GPU_PROBE);
    command.args(library_path);
    if let Some(uuids) = only {
        command.env("CUDA_VISIBLE_DEVICES", uuids.join(","));
    }
    let printed = child::output(command, PROBE_WITHIN).await.map_err(|error| error.to_string())?;
    let probe = JsonLines::new(printed.as_bytes()).next_message().await.map_err(|error| error.to_string())?;
    probe.ok_or_else(|| "it printed no result".into())
}

pub(crate) fn reconcile(tree: &Tree, allowed_cores: &[u32], probe: Result<Probe, String>) -> Gpus {
    // A container that was given the devices and not the driver's libraries says nothing of the GPUs.
    let probe = match probe {
        Ok(Probe { lacks_library: true, no_driver: Some(why), .. }) if tree.exists("sys/module/nvidia") => {
            Err(why)
        }
        probe => probe,
    };
    let failure = probe.as_ref().err().map(|why| format!("the probe of the GPUs failed: {why}"));
    let Probe { gpus, mut cards, mut unused, libraries, no_driver, .. } = probe.unwrap_or_default();
    let is_known = |id: &String| {
        gpus.iter().any(|(_, gpu)| gpu.bus_id == *id)
            || unused.iter().any(|gpu| gpu.bus_id.as_ref() == Some(id))
    };
    let unlisted: Vec<_> = tree.list("sys/bus/pci/devices").into_iter().filter(|id| !is_known(id)).collect();
    let unlisted = unlisted.into_iter().filter_map(|id| {
        let (kind, reason) = match (why_unlisted(tree, &id, no_driver.as_deref())?, &failure) {
            (_, Some(failure)) => (Unused::Unsupported, failure.clone()),
            (why, None) => why,
        };
        Some(UnusedGpu { bus_id: Some(id), kind, reason })
    });
    let unlisted: Vec<_> = unlisted.collect();
    // The bus has a name for each that the driver could not name.
    let named = unlisted.iter().filter(|gpu| gpu.kind == Unused::Broken).count();
    if named >= unused.iter().filter(|gpu| gpu.bus_id.is_none()).count() {
        unused.retain(|gpu| gpu.bus_id.is_some());
    }
    cards.extend(unlisted.iter().filter_map(|gpu| card_of_amd(tree, gpu.bus_id.as_ref()?)));
    unused.extend(unlisted);
    // Some sandboxes show no bus at all.
    if let Some(reason) = failure
        && unused.is_empty()
        && tree.exists("dev/nvidiactl")
    {
        unused.push(UnusedGpu { bus_id: None, kind: Unused::Unsupported, reason });
    }

    let devices = gpus.into_iter().map(|(model, gpu)| {
        let near = cpu_list(
            &tree.read(&format!("sys/bus/pci/devices/{}/local_cpulist", gpu.bus_id)).unwrap_or_default(),
        );
        let cores: Vec<_> = allowed_cores.iter().copied().filter(|core| near.contains(core)).collect();
        let cores = if cores.len() >= LEAST_NEAR_CORES { cores } else { Vec::new() };
        Device { kind: DeviceKind::Gpu, model, cores, gpu: Some(gpu) }
    });
    Gpus { devices: devices.collect(), cards, unused, libraries }
}

/// Says whether a cgroup keeps this process from any of the driver's GPUs.
pub(crate) fn is_any_denied(tree: &Tree) -> bool {
    tree.list("proc/driver/nvidia/gpus")
        .iter()
        .any(|id| access_to(tree, id) == Err(ErrorKind::PermissionDenied))
}

/// Tests whether the device file of the GPU with this bus id could be opened.
fn access_to(tree: &Tree, id: &str) -> Result<(), ErrorKind> {
    let minor = tree.field(&format!("proc/driver/nvidia/gpus/{id}/information"), "Device Minor");
    tree.access(&format!("dev/nvidia{}", minor.ok_or(ErrorKind::NotFound)?))
}

/// Describes an AMD card as far as amdgpu's files tell.
fn card_of_amd(tree: &Tree, id: &str) -> Option<Card> {
    let read = |file| tree.read(&format!("sys/bus/pci/devices/{id}/{file}")).filter(|text| !text.is_empty());
    let vram = read("mem_info_vram_total")?.parse::<u64>().ok().map(|bytes| bytes >> 20);
    let card = Card {
        vendor: Some("AMD".into()),
        model: read("product_name"),
        vram,
        bus_id: Some(id.into()),
        ..Card::default()
    };
    Some(Card { driver_version: tree.read("sys/module/amdgpu/version"), ..card })
}

/// Says why the probe did not list a PCI device. It returns `None` for what is no GPU, such as an NVSwitch or
/// a BMC's display adapter.
fn why_unlisted(tree: &Tree, id: &str, no_driver: Option<&str>) -> Option<(Unused, String)> {
    let read = |file| tree.read(&format!("sys/bus/pci/devices/{id}/{file}")).unwrap_or_default();
    // PCI classes: 0300 VGA, 0302 3D, 0380 other display, 1200 processing accelerator.
    match (read("vendor").as_str(), read("class").get(..6)) {
        (NVIDIA, Some("0x0300" | "0x0302")) => {}
        (AMD, Some("0x0380" | "0x1200")) => {
            return Some((Unused::Unsupported, "only NVIDIA's GPUs are loaded".into()));
        }
        _ => return None,
    }
    let broken = |what: &str| {
        (Unused::Broken, no_driver.map_or_else(|| what.to_owned(), |why| format!("{what}, and {why}")))
    };
    let driver = tree.link_name(&format!("sys/bus/pci/devices/{id}/driver"));
    // /sys shows the whole machine, also to a job or a container that was given only a part of it.
    Some(match (driver.as_deref(), access_to(tree, id)) {
        (Some(driver), _) if driver.contains("vfio") || driver == "pci-stub" => {
            (Unused::Hidden, "it is set aside for a virtual machine".into())
        }
        (Some("nvidia"), Err(ErrorKind::NotFound | ErrorKind::PermissionDenied)) => {
            (Unused::Hidden, "this job or container has no access to it".into())
        }
        (Some("nvidia"), _) => broken("the driver does not list it"),
        _ => broken("NVIDIA's kernel module does not drive it"),
    })
}

#[cfg(test)]
mod tests {
    use fleetramp_model::gpu::Gpu;

    use super::*;

    /// Each device is a bus id, a vendor, a class and a driver. Only the first has a file in /dev.
    fn unused_on(
        devices: &[(&str, &str, &str, &str)],
        probe: Result<Probe, String>,
    ) -> Vec<(String, Unused)> {
        let mut files = vec![("dev/nvidia0".to_owned(), String::new())];
        files.push(("sys/module/nvidia/version".into(), String::new()));
        for (minor, (id, vendor, class, driver)) in devices.iter().enumerate() {
            let own = [
                ("vendor", vendor.to_string()),
                ("class", class.to_string()),
                ("driver", format!("->../{driver}")),
            ];
            files.extend(own.map(|(file, text)| (format!("sys/bus/pci/devices/{id}/{file}"), text)));
            files.push((
                format!("proc/driver/nvidia/gpus/{id}/information"),
                format!("Device Minor: \t {minor}"),
            ));
        }
        let (_root, tree) = Tree::of(&files);
        reconcile(&tree, &[], probe).unused.into_iter().map(|gpu| (gpu.bus_id.unwrap(), gpu.kind)).collect()
    }

    #[test]
    fn a_gpu_is_broken_only_if_nobody_keeps_it_from_us_on_purpose() {
        let bus = [
            ("dead", NVIDIA, "0x030200", "nvidia"),
            ("free-driver", NVIDIA, "0x030200", "nouveau"),
            ("instinct", AMD, "0x120000", "amdgpu"),
            ("other-job", NVIDIA, "0x030200", "nvidia"),
            ("passed-on", NVIDIA, "0x030200", "vfio-pci"),
            ("loaded", NVIDIA, "0x030200", "nvidia"),
            ("nvswitch", NVIDIA, "0x068000", "nvidia-nvswitch"),
            ("bmc", "0x1a03", "0x030000", "ast"),
        ];
        let probe = Probe {
            gpus: vec![(String::new(), Gpu { bus_id: "loaded".into(), ..Gpu::default() })],
            unused: vec![UnusedGpu { bus_id: None, kind: Unused::Broken, reason: String::new() }],
            ..Probe::default()
        };
        let kinds = [Unused::Broken, Unused::Broken, Unused::Unsupported, Unused::Hidden, Unused::Hidden];
        let expected: Vec<_> = bus.iter().map(|device| device.0.to_owned()).zip(kinds).collect();
        assert_eq!(unused_on(&bus, Ok(probe)), expected);
        let without_nvml =
            Probe { lacks_library: true, no_driver: Some("no NVML".into()), ..Probe::default() };
        assert_eq!(unused_on(&bus[..1], Ok(without_nvml)), [("dead".into(), Unused::Unsupported)]);
        assert_eq!(
            unused_on(&bus[..1], Err("a time-out of ours".into())),
            [("dead".into(), Unused::Unsupported)]
        );
    }
}
