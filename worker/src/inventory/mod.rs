//! What this node has, read from /proc, /sys and the GPUs' driver. It needs no privileges.

pub(crate) mod cpu;
mod environment;
pub(crate) mod gpus;
mod rails;
pub(crate) mod tasks;
pub(crate) mod tree;
mod verbs;

use std::path::{Path, PathBuf};

use fleetramp_gpu::probe::Probe;
use fleetramp_model::gpu::Unused;
use fleetramp_model::inventory::Inventory;
use fleetramp_model::name::NodeName;
use fleetramp_model::text::one_line;
use fleetramp_model::workload::WorkloadName;

use self::tree::Tree;
use crate::mpi::{self, Installation};

pub(crate) fn boot_id() -> Option<String> {
    Tree::at("/").read("proc/sys/kernel/random/boot_id")
}

/// `program` is `fleetramp` itself. `library_path` has folders to search first for MPI and for the GPUs' libraries.
pub async fn take(
    name: NodeName,
    program: &Path,
    library_path: &[PathBuf],
) -> (Inventory, Option<Installation>) {
    let (mpi, probe) = tokio::join!(Installation::search(library_path), gpus::probe(library_path, None));
    let is_only_the_systems = mpi.is_ok() && mpi::is_only_the_systems(program, library_path);
    (assemble(name, mpi.clone().map(|mpi| mpi.library), is_only_the_systems, probe), mpi.ok())
}

/// `mpi` is the name of the MPI library, or the reason why there is none.
pub(crate) fn assemble(
    name: NodeName,
    mpi: Result<String, String>,
    is_mpi_only_the_systems: bool,
    probe: Result<Probe, String>,
) -> Inventory {
    let (tree, allowed) = (Tree::at("/"), cpu::allowed());
    let gpus = gpus::reconcile(&tree, &allowed, probe);
    let has_gpus = !gpus.devices.is_empty() || gpus.unused.iter().any(|gpu| gpu.kind == Unused::Broken);
    let quota = std::thread::available_parallelism().map_or(usize::MAX, usize::from);
    let maker_and_model =
        ["sys_vendor", "product_name"].map(|file| tree.read(&format!("sys/class/dmi/id/{file}")));
    let server_model = one_line(&maker_and_model.map(Option::unwrap_or_default).join(" "));
    let memory_kib = tree
        .field("proc/meminfo", "MemTotal")
        .and_then(|text| text.trim_end_matches(" kB").parse::<u64>().ok());
    let variables = environment::variables(&tree, |name| std::env::var(name).ok());
    let mut inventory = Inventory {
        // Without one, the safe guess is that the worker has its machine to itself.
        boot_id: boot_id().unwrap_or_else(|| name.to_string()),
        name,
        fleetramp_version: env!("CARGO_PKG_VERSION").into(),
        workloads: WorkloadName::listed(),
        serial: tree
            .read("sys/class/dmi/id/product_serial")
            .map(|serial| one_line(&serial))
            .filter(|serial| !serial.is_empty()),
        memory_bytes: memory_kib.unwrap_or(0) << 10,
        server_model: Some(server_model).filter(|model| !model.is_empty()),
        devices: if has_gpus { gpus.devices } else { cpu::devices(&tree, &allowed, quota) },
        rails: rails::find(&tree, &rails::addresses(), variables.get("NCCL_IB_HCA").map(String::as_str)),
        gpus: gpus.cards,
        unused_gpus: gpus.unused,
        gpu_libraries: gpus.libraries,
        mpi: mpi.clone().ok(),
        is_mpi_only_the_systems,
        mpi_problem: mpi.err(),
        verbs_problem: None,
        memlock_bytes: None,
        env: Default::default(),
        env_hash: String::new(),
        policy: None,
        simulated: false,
    };
    rails::place_on_the_bus(&tree, &mut inventory.rails, &inventory.devices);
    inventory.verbs_problem = verbs::mark_ports(&mut inventory.rails).err();
    inventory.memlock_bytes = inventory.has_rdma().then(verbs::raise_memlock).flatten();
    inventory.env = environment::fields(&tree, &inventory, &variables);
    inventory.env_hash = fleetramp_model::environment::hash(&inventory.env);
    inventory
}
