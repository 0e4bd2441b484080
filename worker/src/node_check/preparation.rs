//! From the whole node to the devices that a check may load now.

use std::path::{Path, PathBuf};
use std::time::Duration;

use fleetramp_gpu::library_path::LibraryPath;
use fleetramp_gpu::nvml_probe::NvmlProbe;
use fleetramp_model::environment::UNKNOWN;
use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::gpu::{Gpu, GpuLibraries, Unused, UnusedGpu};
use fleetramp_model::inventory::Inventory;
use fleetramp_model::name::NodeName;
use fleetramp_model::plan::Level;
use fleetramp_model::units::show_duration;
use serde::{Deserialize, Serialize};

use super::device_lock::DeviceLock;
use super::driver::{self, Unanswered};
use super::share::{Share, Visible};
use super::{cores, ports};
use crate::inventory::tree::Tree;
use crate::inventory::{assemble, gpus};
use crate::mpi::{self, Installation};

/// NVML lists a process for a moment after its end.
const LINGERS: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Request {
    pub name: NodeName,
    pub level: Level,
    pub share: Share,
    /// The job has not begun or is over, so nothing should be running on its GPUs.
    pub is_between_jobs: bool,
    pub allow_busy: bool,
    pub library_path: Vec<PathBuf>,
    /// A call to the driver may take this long.
    pub patience: Duration,
    /// The budget leaves room for the loopback, or the user has asked for that by name.
    pub has_time_for_ports: bool,
}

pub struct Prepared {
    /// The inventory lists only the devices to load or to read.
    pub inventory: Inventory,
    /// The level is also passive when there is nothing that may be loaded.
    pub level: Level,
    pub seen: Vec<Finding>,
    _lock: DeviceLock,
}

/// Gets the node ready for a check, and tells `on_stage` what it is about to wait for. The error says why
/// there is no inventory.
pub async fn prepare(
    request: &Request,
    program: &Path,
    on_stage: impl Fn(&str),
) -> Result<Prepared, Finding> {
    let tree = Tree::at("/");
    let look = async || {
        on_stage(if driver::has_sleeping_gpus(&tree) {
            "the driver to start the GPUs, which persistence mode would save"
        } else {
            "the GPUs' driver"
        });
        request.glance(&tree).await
    };
    let mut glance = look().await?;
    let (request, doubt) = &request.with_share_settled(&tree, &glance);
    let mut lock = DeviceLock::default();
    let has_gpus = !glance.as_ref().is_ok_and(|glance| glance.probe.cards.is_empty());
    if request.level == Level::Active {
        let devices = if has_gpus {
            request.own(&glance).map(|gpu| gpu.uuid.clone()).collect()
        } else {
            vec!["cpu".into()]
        };
        let taken = DeviceLock::take(devices, || on_stage("another check of the same devices")).await;
        lock = taken.map_err(|error| {
            request.finding(
                Status::Inconclusive,
                Code::TrialError,
                &format!("it cannot take its turn: {error}"),
            )
        })?;
    }
    if (lock.has_waited || request.is_between_jobs) && !request.in_use(&glance).is_empty() {
        glance = look().await?;
        if !request.in_use(&glance).is_empty() {
            tokio::time::sleep(LINGERS).await;
            glance = look().await?;
        }
    }

    let mut seen = request.others_on_the_gpus(&glance);
    seen.extend(doubt.clone());
    seen.extend(ports::symptoms(&tree).iter().map(|(code, what)| request.finding(Status::Warn, *code, what)));
    let in_use = request.in_use(&glance);
    let is_free = |gpu: &&Gpu| request.allow_busy || in_use.iter().all(|(busy, _)| busy.uuid != gpu.uuid);
    let free: Vec<_> = request.own(&glance).filter(is_free).map(|gpu| gpu.uuid.clone()).collect();
    let wants_gpus = request.level == Level::Active && !free.is_empty();
    // As with NVML, jobs may find it by a variable that a hook lacks.
    let no_cuda = wants_gpus
        .then(|| LibraryPath::for_driver(&request.library_path).find(&["libcuda.so.1"], |_| Ok(())).err())
        .flatten();
    seen.extend(no_cuda.iter().map(|missing| {
        request.finding(Status::Inconclusive, Code::GpusUntested, missing.to_string().trim_end_matches('.'))
    }));
    let loads_gpus = wants_gpus && no_cuda.is_none();
    let mut is_all_busy = free.is_empty() && !in_use.is_empty();
    let probe = if loads_gpus {
        on_stage("CUDA's libraries");
        gpus::probe(&request.library_path, Some(&free)).await
    } else {
        glance.map(|NvmlProbe { mut probe, nvml, .. }| {
            let others = probe.gpus.extract_if(.., |(_, gpu)| !request.share.has(gpu));
            let hidden = |(_, gpu): (_, Gpu)| UnusedGpu {
                bus_id: Some(gpu.bus_id),
                kind: Unused::Hidden,
                reason: String::new(),
            };
            probe.unused.extend(others.map(hidden));
            if !probe.gpus.is_empty() {
                probe.libraries = nvml.map(GpuLibraries::with_only_nvml);
            }
            probe
        })
    };
    let mpi = if Installation::may_exist(program) { Ok(UNKNOWN.into()) } else { Err(String::new()) };
    let mut inventory = assemble(request.name.clone(), mpi, mpi::is_only_the_systems(program, &[]), probe);
    (inventory.mpi, inventory.mpi_problem) = (None, Some("a check runs no MPI".into()));
    for gpu in inventory.unused_gpus.iter_mut().filter(|gpu| gpu.kind == Unused::Hidden) {
        gpu.reason = "it is not this check's to load".into();
    }

    let loads_cores = request.level == Level::Active && !has_gpus && inventory.unused_gpus.is_empty();
    if loads_cores && !request.allow_busy {
        let busy = cores::in_use(&tree, &inventory.devices).await;
        is_all_busy = busy.len() == inventory.devices.len();
        if !is_all_busy && !busy.is_empty() {
            let what = format!(
                "{} of its {} groups of cores are in use, and were not loaded",
                busy.len(),
                inventory.devices.len()
            );
            seen.push(request.finding(Status::Pass, Code::NodeBusy, &what));
            for place in busy.into_iter().rev() {
                inventory.devices.remove(place);
            }
        }
    }
    if is_all_busy && request.level == Level::Active {
        let what = "nothing was loaded, since all of the devices are in use; --allow-busy loads them anyway";
        seen.push(request.finding(Status::Inconclusive, Code::NodeBusy, what));
    }
    if let Some(why) = request.why_not_load_ports(&inventory, &seen).filter(|_| inventory.has_verbs()) {
        for rail in &mut inventory.rails {
            rail.port.has_verbs = false;
        }
        inventory.verbs_problem = Some(why.into());
    }
    let loads = (loads_gpus && inventory.loads_gpus()) || (loads_cores && !is_all_busy);
    Ok(Prepared { inventory, level: if loads { Level::Active } else { Level::Passive }, seen, _lock: lock })
}

/// The error is our own trouble, and says nothing of the GPUs.
type Looked = Result<NvmlProbe, String>;

impl Request {
    fn finding(&self, status: Status, code: Code, what: &str) -> Finding {
        Finding::new(status, code, &format!("{}: {what}.", self.name), vec![self.name.clone()])
    }

    /// Finds out which GPUs Slurm's numbers mean. If some stay unknown, it also returns a finding.
    fn with_share_settled(&self, tree: &Tree, glance: &Looked) -> (Self, Option<Finding>) {
        let Ok(NvmlProbe { probe, minors, .. }) = glance else { return (self.clone(), None) };
        let gpus = probe.gpus.iter().map(|(_, gpu)| gpu).collect();
        let (share, doubt) =
            self.share.settle(&Visible { gpus, minors, is_confined: gpus::is_any_denied(tree) });
        let status = match self.level {
            Level::Active => Some(Status::Inconclusive),
            Level::Passive => (!probe.gpus.is_empty()).then_some(Status::Warn),
        };
        let finding = status.zip(doubt).map(|(status, why)| self.finding(status, Code::GpusUntested, &why));
        (Self { share, ..self.clone() }, finding)
    }

    /// Another job's traffic would make a port look slow, and ours would slow that job.
    fn why_not_load_ports(&self, node: &Inventory, seen: &[Finding]) -> Option<&'static str> {
        let is_shared = node.unused_gpus.iter().any(|gpu| gpu.kind == Unused::Hidden)
            || seen.iter().any(|finding| finding.code == Code::NodeBusy);
        if is_shared && !self.allow_busy {
            Some("other jobs may be using its ports; --allow-busy loads them anyway")
        } else {
            (!self.has_time_for_ports)
                .then_some("the budget is too short; name it in --workloads to run it anyway")
        }
    }

    async fn glance(&self, tree: &Tree) -> Result<Looked, Finding> {
        match driver::ask(tree, &self.library_path, self.patience).await {
            // A hook has none of the variables through which jobs may find the library.
            Ok(NvmlProbe { lacks_library: true, probe, .. }) if tree.exists("sys/module/nvidia") => {
                Ok(Err(probe.no_driver.unwrap_or_default()))
            }
            Ok(glance) => Ok(Ok(glance)),
            Err(Unanswered::Failed(why)) => Err(self.finding(
                Status::Inconclusive,
                Code::TrialError,
                &format!("the look at its GPUs failed: {why}"),
            )),
            Err(Unanswered::Hung) => {
                let what = format!(
                    "a call to the GPUs' driver hung, and hung again for {} in a fresh process",
                    show_duration(self.patience)
                );
                Err(self.finding(Status::Fail, Code::DriverHung, &what))
            }
        }
    }

    fn own<'a>(&self, glance: &'a Looked) -> impl Iterator<Item = &'a Gpu> {
        glance
            .iter()
            .flat_map(|glance| &glance.probe.gpus)
            .map(|(_, gpu)| gpu)
            .filter(|gpu| self.share.has(gpu))
    }

    /// Returns each GPU that is in use, with one of its processes.
    fn in_use<'a>(&self, glance: &'a Looked) -> Vec<(&'a Gpu, u32)> {
        self.own(glance)
            .filter_map(|gpu| Some((gpu, *glance.as_ref().ok()?.processes.get(&gpu.uuid)?.first()?)))
            .collect()
    }

    fn others_on_the_gpus(&self, glance: &Looked) -> Vec<Finding> {
        let each = self
            .in_use(glance)
            .into_iter()
            .map(|(gpu, process)| format!("process {process} is using gpu{}", gpu.index.unwrap_or_default()));
        let (status, code) = if self.is_between_jobs {
            (Status::Warn, Code::LeftoverProcesses)
        } else {
            (Status::Pass, Code::NodeBusy)
        };
        Vec::from_iter(each.reduce(|a, b| format!("{a}, {b}")).map(|what| self.finding(status, code, &what)))
    }
}
