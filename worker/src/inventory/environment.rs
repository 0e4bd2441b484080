//! The fields of a node's `env`.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_kernels::compute::simd_name;
use fleetramp_model::environment::{Env, GPU_COUNT, UNKNOWN};
use fleetramp_model::gpu::Gpu;
use fleetramp_model::inventory::{Inventory, RailKind};
use fleetramp_model::text::{one_line, shortened};

use super::cpu;
use super::tree::Tree;

/// Variables are listed by exact name, so that no secret can be among them.
const VARIABLES: [&str; 38] = [
    "NCCL_ALGO",
    "NCCL_PROTO",
    "NCCL_NET",
    "NCCL_NET_PLUGIN",
    "NCCL_NET_GDR_LEVEL",
    "NCCL_NET_GDR_READ",
    "NCCL_P2P_LEVEL",
    "NCCL_P2P_DISABLE",
    "NCCL_SHM_DISABLE",
    "NCCL_NVLS_ENABLE",
    "NCCL_COLLNET_ENABLE",
    "NCCL_CROSS_NIC",
    "NCCL_PXN_DISABLE",
    "NCCL_BUFFSIZE",
    "NCCL_MIN_NCHANNELS",
    "NCCL_MAX_NCHANNELS",
    "NCCL_MAX_NRINGS",
    "NCCL_MAX_CTAS",
    "NCCL_SOCKET_IFNAME",
    "NCCL_SOCKET_NTHREADS",
    "NCCL_IB_DISABLE",
    "NCCL_IB_HCA",
    "NCCL_IB_GID_INDEX",
    "NCCL_IB_SL",
    "NCCL_IB_TC",
    "NCCL_IB_TIMEOUT",
    "NCCL_IB_QPS_PER_CONNECTION",
    "NCCL_IB_SPLIT_DATA_ON_QPS",
    "NCCL_IB_ADAPTIVE_ROUTING",
    "NCCL_IB_PCI_RELAXED_ORDERING",
    "UCX_TLS",
    "UCX_NET_DEVICES",
    "UCX_IB_SL",
    "UCX_RNDV_THRESH",
    "OMPI_MCA_pml",
    "OMPI_MCA_btl",
    "FI_PROVIDER",
    "NVIDIA_TF32_OVERRIDE",
];

pub(super) fn fields(tree: &Tree, node: &Inventory, variables: &Env) -> Env {
    let governor = "sys/devices/system/cpu/cpu0/cpufreq/scaling_governor";
    let mut rates: BTreeMap<u64, usize> = BTreeMap::new();
    for rate in node.hardware().compute_rails().filter_map(|rail| rail.rate_bits_per_s) {
        *rates.entry(rate).or_default() += 1;
    }
    let rates = rates.iter().rev().map(|(&rate, count)| format!("{count} × {} Gbit/s", rate as f64 / 1e9));
    let ports = node
        .rails
        .iter()
        .filter(|rail| rail.kind == RailKind::Rdma)
        .filter_map(|rail| rail.name.split(':').next());
    let firmware: BTreeSet<_> =
        ports.filter_map(|device| tree.probe(&format!("sys/class/infiniband/{device}/fw_ver"))).collect();
    let fields = [
        ("cpu.model", Some(cpu::model(tree))),
        ("cpu.cores", (!node.loads_gpus()).then(|| node.core_count().to_string())),
        ("cpu.simd", Some(simd_name())),
        ("cpu.governor", tree.probe(governor)),
        ("memory_gib", Some(memory_gib(tree, node).to_string())),
        ("kernel", tree.probe("proc/sys/kernel/osrelease")),
        ("mpi", node.mpi.clone().filter(|_| !node.is_mpi_only_the_systems)),
        ("rails", rates.reduce(|a, b| format!("{a} and {b}"))),
        ("nic.firmware", firmware.into_iter().reduce(|a, b| format!("{a},{b}"))),
    ];
    let found =
        fields.into_iter().chain(of_gpus(node)).filter_map(|(key, value)| Some((key.to_owned(), value?)));
    found.chain(variables.iter().map(|(name, value)| (format!("env:{name}"), value.clone()))).collect()
}

/// Returns the memory that is installed. `MemTotal` leaves out the kernel's reservations, which differ
/// between identical nodes.
fn memory_gib(tree: &Tree, node: &Inventory) -> u64 {
    let block = tree
        .read("sys/devices/system/memory/block_size_bytes")
        .and_then(|hex| u64::from_str_radix(&hex, 16).ok());
    let blocks = tree
        .list("sys/devices/system/memory")
        .iter()
        .filter(|name| name.strip_prefix("memory").is_some_and(|number| number.parse::<u64>().is_ok()))
        .count();
    let bytes = match block {
        Some(block_bytes) if blocks > 0 => block_bytes * blocks as u64,
        _ => node.memory_bytes,
    };
    (bytes + (1 << 29)) >> 30
}

/// Returns the GPUs' fields. A field has one value if the GPUs agree, and otherwise each GPU's value in
/// order.
fn of_gpus(node: &Inventory) -> Vec<(&'static str, Option<String>)> {
    let count = Some(node.hardware().gpu_count()).filter(|&count| count > 0 || !node.unused_gpus.is_empty());
    let merged = |mut values: Vec<Option<String>>| {
        if values.iter().all(|value| *value == values[0]) {
            return values.pop().flatten();
        }
        Some(values.into_iter().map(|value| value.unwrap_or("none".into())).collect::<Vec<_>>().join(","))
    };
    let each = |key: &'static str, value: fn(&Gpu) -> Option<String>| {
        let gpus = node.devices.iter().filter_map(|device| device.gpu.as_ref());
        (
            key,
            merged(
                gpus.map(|gpu| {
                    if gpu.unread.iter().any(|own| own == key) { Some(UNKNOWN.into()) } else { value(gpu) }
                })
                .collect(),
            ),
        )
    };
    let unasked = (count.is_some() && node.gpus.is_empty()).then(|| UNKNOWN.to_owned());
    let split = node.unused_gpus.iter().filter(|gpu| gpu.reason == fleetramp_gpu::probe::SPLIT).count();
    let cards = |value: fn(&fleetramp_model::gpu::Card) -> Option<String>| {
        merged(node.gpus.iter().map(value).collect())
    };
    vec![
        (GPU_COUNT, count.map(|count| count.to_string())),
        ("gpu.model", cards(|card| card.model.clone()).or(unasked)),
        ("gpu.memory_mib", cards(|card| Some(card.vram?.to_string()))),
        ("gpu.split_by_mig", (split > 0).then(|| split.to_string())),
        each("gpu.vbios", |gpu| gpu.vbios.clone()),
        each("gpu.power_limit_w", |gpu| Some(gpu.power_limit_w?.to_string())),
        each("gpu.ecc", |gpu| Some(gpu.ecc?.to_string())),
        each("gpu.persistence", |gpu| Some(gpu.persistence?.to_string())),
        each("gpu.application_clocks_mhz", |gpu| {
            Some(format!("{}/{}", gpu.application_clock_mhz?, gpu.application_memory_clock_mhz?))
        }),
        ("driver", cards(|card| card.driver_version.clone())),
        ("cuda", cards(|card| card.framework_version.clone())),
        ("cublas_lt", node.gpu_libraries.as_ref().map(|libraries| libraries.cublas_lt.version.clone())),
        ("nccl", node.nccl().map(|nccl| nccl.version.clone())),
    ]
}

/// Returns the listed variables. NCCL takes those that its environment lacks from two files, the user's
/// first.
pub(super) fn variables(tree: &Tree, of_process: impl Fn(&str) -> Option<String>) -> Env {
    let of_user = of_process("NCCL_CONF_FILE").or_else(|| Some(of_process("HOME")? + "/.nccl.conf"));
    let texts: Vec<_> =
        of_user.into_iter().chain(["etc/nccl.conf".into()]).filter_map(|path| tree.read(&path)).collect();
    let of_files = |name: &str| {
        let mut settings = texts.iter().flat_map(|text| text.lines()).filter_map(|line| line.split_once('='));
        settings.find(|(key, _)| *key == name && name.starts_with("NCCL_")).map(|(_, value)| value.to_owned())
    };
    let value = |name: &str| Some(shortened(&one_line(&of_process(name).or_else(|| of_files(name))?), 1024));
    VARIABLES
        .into_iter()
        .filter_map(|name| Some((name.to_owned(), value(name).filter(|value| !value.is_empty())?)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listed_variables_are_taken_and_the_process_comes_before_the_file() {
        let (_root, tree) =
            Tree::of(&[("etc/nccl.conf", "NCCL_ALGO=Tree\nNCCL_IB_SL=1\nNCCL_TOKEN=secret\nUCX_TLS=rc")]);
        let found =
            variables(&tree, |name| ["NCCL_ALGO", "AWS_SECRET"].contains(&name).then(|| "Ring".into()));
        assert_eq!(found, [("NCCL_ALGO".into(), "Ring".into()), ("NCCL_IB_SL".into(), "1".into())].into());
    }
}
