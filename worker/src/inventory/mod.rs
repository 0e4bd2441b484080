//! What this node has, read from /proc and /sys. It needs no privileges.

mod cpu;
pub(crate) mod environment;
mod gpus;
mod rails;
mod tree;

use std::path::Path;

use fleetramp_model::inventory::Inventory;
use fleetramp_model::name::NodeName;

use self::tree::Tree;
use crate::mpi::Installation;

/// `program` is `fleetramp` itself, beside which `fleetramp-mpi` is looked for.
pub async fn take(name: NodeName, program: &Path) -> (Inventory, Option<Installation>) {
    let tree = Tree::at("/");
    let mpi = Installation::find(program).await;
    let memory_kib = tree
        .field("proc/meminfo", "MemTotal")
        .and_then(|text| text.trim_end_matches(" kB").parse::<u64>().ok());
    let mut inventory = Inventory {
        // Without one, the safe guess is that the worker has its machine to itself.
        boot_id: tree.read("proc/sys/kernel/random/boot_id").unwrap_or_else(|| name.to_string()),
        name,
        fleetramp_version: env!("CARGO_PKG_VERSION").into(),
        memory_bytes: memory_kib.unwrap_or(0) << 10,
        devices: cpu::devices(
            &tree,
            &cpu::allowed(),
            std::thread::available_parallelism().map_or(usize::MAX, usize::from),
        ),
        rails: rails::find(&tree, &rails::addresses()),
        untested_gpus: gpus::on_the_bus(&tree),
        mpi: mpi.as_ref().ok().map(|mpi| mpi.library.clone()),
        mpi_problem: mpi.as_ref().err().cloned(),
        env: Default::default(),
        env_hash: String::new(),
        policy: None,
        simulated: false,
    };
    inventory.env = environment::fields(&tree, &inventory);
    inventory.env_hash = environment::hash(&inventory.env);
    (inventory, mpi.ok())
}
