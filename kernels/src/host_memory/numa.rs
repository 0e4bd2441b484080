//! The NUMA nodes that a rank's cores are on, and how large an array has to be on each to get past its caches.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::units::{parse_size, show_size};

/// STREAM's rule is that each array is at least this many times the size of the caches.
const TIMES_THE_CACHES: u64 = 4;
/// This is for a machine that does not say how large its caches are.
const LEAST_ARRAY_BYTES: u64 = 64 << 20;

#[derive(Debug, Default, PartialEq)]
pub(super) struct NumaNode {
    pub number: u32,
    pub cores: Vec<u32>,
    /// This has the size of each cache that its cores use, by its level and the list of cores that share it.
    caches_bytes: BTreeMap<(String, String), u64>,
    memory_bytes: Option<u64>,
}

/// `system` is `/sys/devices/system`. A kernel without NUMA has everything on node 0.
pub(super) fn nodes(system: &Path, cores: &[u32]) -> Vec<NumaNode> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let mut nodes: BTreeMap<u32, NumaNode> = BTreeMap::new();
    for &core in cores {
        let folder = system.join(format!("cpu/cpu{core}"));
        let number = entries(&folder)
            .find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok())
            .unwrap_or(0);
        let node = nodes.entry(number).or_insert_with(|| NumaNode {
            number,
            memory_bytes: memory_bytes(&system.join(format!("node/node{number}/meminfo"))),
            ..NumaNode::default()
        });
        node.cores.push(core);
        for cache in entries(&folder.join("cache")) {
            let read = |name| fs::read_to_string(cache.path().join(name)).unwrap_or_default();
            if let Ok(size) = parse_size(read("size").trim()) {
                node.caches_bytes.insert((read("level"), read("shared_cpu_list")), size);
            }
        }
    }
    nodes.into_values().collect()
}

/// Reads a line such as `Node 0 MemTotal: 131072 kB`.
fn memory_bytes(meminfo: &Path) -> Option<u64> {
    let text = fs::read_to_string(meminfo).ok()?;
    Some(text.split_once("MemTotal:")?.1.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

impl NumaNode {
    /// Returns the length of each of a core's three arrays. They may take half of the NUMA node's memory. One that
    /// has none at all, as when its DIMMs are missing, gets its arrays from another and shows as slow.
    pub(super) fn words_per_core(&self) -> Result<usize, Fault> {
        let array_bytes = (TIMES_THE_CACHES * self.caches_bytes.values().sum::<u64>()).max(LEAST_ARRAY_BYTES);
        if self.memory_bytes.is_some_and(|bytes| bytes > 0 && 3 * array_bytes > bytes / 2) {
            let (number, needed) = (self.number, show_size(3 * array_bytes));
            let why =
                format!("NUMA node {number} has too little memory for the {needed} that get past its caches");
            return Err(Fault::new(FaultKind::Error, why));
        }
        Ok(array_bytes as usize / size_of::<u64>() / self.cores.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cores_go_by_their_numa_node_and_a_shared_cache_counts_once() {
        let system = tempfile::tempdir().unwrap();
        let write = |path: String, text: &str| {
            let path = system.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        for (core, node, sharing) in [(0, 0, "0-1\n"), (1, 0, "0-1\n"), (2, 3, "2\n")] {
            write(format!("cpu/cpu{core}/node{node}/cpulist"), "");
            for (name, text) in [("size", "32768K\n"), ("level", "3\n"), ("shared_cpu_list", sharing)] {
                write(format!("cpu/cpu{core}/cache/index3/{name}"), text);
            }
        }
        write("node/node3/meminfo".into(), "Node 3 MemTotal:       524288 kB\n");
        let found = nodes(system.path(), &[0, 1, 2]);
        assert_eq!(
            found.iter().map(|node| (node.number, node.cores.len())).collect::<Vec<_>>(),
            [(0, 2), (3, 1)]
        );
        assert_eq!(found[0].words_per_core(), Ok((128 << 20) / 8 / 2));
        assert!(found[1].words_per_core().unwrap_err().detail.contains("NUMA node 3 has too little memory"));
    }
}
