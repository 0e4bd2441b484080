//! A node's allowed cores as devices: at most eight equal groups that respect NUMA nodes.

use std::collections::BTreeSet;

use fleetramp_model::inventory::{Device, DeviceKind};
use rustix::thread::{CpuSet, sched_getaffinity};

use super::tree::Tree;

const MOST_DEVICES: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Core {
    numa_node: usize,
    /// This is an efficiency core of a hybrid CPU, which is slow by design.
    is_small: bool,
    cpu: u32,
}

pub(crate) fn allowed() -> Vec<u32> {
    let Ok(set) = sched_getaffinity(None) else { return Vec::new() };
    (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).map(|cpu| cpu as u32).collect()
}

pub(crate) fn model(tree: &Tree) -> String {
    let field = |key| tree.field("proc/cpuinfo", key);
    let arm = || Some(format!("Arm {}:{}", field("CPU implementer")?, field("CPU part")?));
    let model = field("model name")
        .or_else(arm)
        .or_else(|| field("cpu"))
        .unwrap_or_else(|| std::env::consts::ARCH.into());
    fleetramp_model::text::one_line(&model)
}

/// `quota` is the number of CPUs that the process's cgroup can keep busy.
pub(crate) fn devices(tree: &Tree, allowed: &[u32], quota: usize) -> Vec<Device> {
    let mut cores = cores(tree, allowed);
    cores.truncate(quota);
    let sizes = (1..=MOST_DEVICES)
        .rev()
        .filter(|&groups| cores.len().is_multiple_of(groups))
        .map(|groups| cores.len() / groups);
    let is_uniform = |group: &[Core]| {
        group.iter().all(|core| (core.numa_node, core.is_small) == (group[0].numa_node, group[0].is_small))
    };
    let mut sizes = sizes.filter(|&size| size > 0).peekable();
    let Some(&smallest) = sizes.peek() else { return Vec::new() };
    let size = sizes.find(|&size| cores.chunks(size).all(is_uniform)).unwrap_or(smallest);

    let model = model(tree);
    let device = |group: &[Core]| Device {
        kind: DeviceKind::Cpu,
        model: match group.iter().filter(|core| core.is_small).count() {
            0 => model.clone(),
            small => format!("{model} ({small} of {size} are efficiency cores)"),
        },
        cores: group.iter().map(|core| core.cpu).collect(),
        gpu: None,
    };
    cores.chunks(size).map(device).collect()
}

/// Returns one logical CPU of each physical core. Two threads of a core share its vector units, and would
/// read as a failure to scale.
fn cores(tree: &Tree, allowed: &[u32]) -> Vec<Core> {
    let list = |path: &str| cpu_list(&tree.read(path).unwrap_or_default());
    let of_cpu = |cpu: u32, file: &str| tree.read(&format!("sys/devices/system/cpu/cpu{cpu}/{file}"));
    let numa_nodes: Vec<_> = tree
        .list("sys/devices/system/node")
        .iter()
        .map(|node| list(&format!("sys/devices/system/node/{node}/cpulist")))
        .collect();
    let atoms = list("sys/devices/cpu_atom/cpus");
    // Arm gives its biggest cores 1024, and its small ones half of that or less.
    let has_little_capacity = |cpu| {
        of_cpu(cpu, "cpu_capacity")
            .and_then(|text| text.parse().ok())
            .is_some_and(|capacity: u32| capacity < 800)
    };

    let mut seen = BTreeSet::new();
    let first_of_its_core = |&&cpu: &&u32| {
        seen.insert(of_cpu(cpu, "topology/thread_siblings_list").unwrap_or_else(|| cpu.to_string()))
    };
    let cores = allowed.iter().filter(first_of_its_core).map(|&cpu| Core {
        numa_node: numa_nodes
            .iter()
            .find(|cpus| cpus.contains(&cpu))
            .and_then(BTreeSet::first)
            .map_or(0, |&first| first as usize),
        is_small: atoms.contains(&cpu) || has_little_capacity(cpu),
        cpu,
    });
    let mut cores: Vec<_> = cores.collect();
    cores.sort();
    cores
}

/// Parses the kernel's form, such as `0-3,8`. Linux has at most 8,192 CPUs, and a range past 65,535 is
/// skipped.
pub(crate) fn cpu_list(text: &str) -> BTreeSet<u32> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(u32::from(first.parse::<u16>().ok()?)..=last.parse::<u16>().ok()?.into())
    };
    text.split(',').filter_map(range).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn groups(tree: &Tree, cpus: u32, quota: usize) -> Vec<Vec<u32>> {
        devices(tree, &(0..cpus).collect::<Vec<_>>(), quota).into_iter().map(|device| device.cores).collect()
    }

    #[test]
    fn groups_are_equal_and_stay_inside_numa_nodes() {
        // Seven groups of two would put cores 6 and 7 together.
        let (_root, tree) = Tree::of(&[
            ("sys/devices/system/node/node0/cpulist", "0-6"),
            ("sys/devices/system/node/node1/cpulist", "7-13"),
        ]);
        assert_eq!(groups(&tree, 14, usize::MAX), [(0..7).collect::<Vec<_>>(), (7..14).collect()]);
    }

    #[test]
    fn interleaved_numbering_and_second_threads_are_seen_through() {
        let mut files = vec![("sys/devices/system/node/node0/cpulist".to_owned(), "0,2,4,6".to_owned())];
        files.push(("sys/devices/system/node/node1/cpulist".into(), "1,3,5,7".into()));
        for cpu in 0..8 {
            let siblings = format!("{},{}", cpu % 4, cpu % 4 + 4);
            files.push((format!("sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"), siblings));
        }
        let (_root, tree) = Tree::of(&files);
        assert_eq!(groups(&tree, 8, usize::MAX), [[0], [2], [1], [3]]);
    }

    #[test]
    fn there_are_at_most_eight_devices_within_the_quota() {
        let (_root, tree) = Tree::of(&[("proc/cpuinfo", "")]);
        assert_eq!(groups(&tree, 96, usize::MAX).iter().map(Vec::len).collect::<Vec<_>>(), [12; 8]);
        assert_eq!(groups(&tree, 96, 2), [[0], [1]]);
        assert!(groups(&tree, 0, 2).is_empty());
    }

    #[test]
    fn efficiency_cores_are_a_model_of_their_own() {
        let (_root, tree) =
            Tree::of(&[("proc/cpuinfo", "model name\t: Hybrid"), ("sys/devices/cpu_atom/cpus", "1")]);
        let models: Vec<_> = devices(&tree, &[0, 1], 2).into_iter().map(|device| device.model).collect();
        assert_eq!(models, ["Hybrid", "Hybrid (1 of 1 are efficiency cores)"]);
    }

    #[test]
    fn no_damage_makes_it_panic() {
        fleetramp_mangle::each(&["0-3,8,10-11\n"], 500, |text| drop(cpu_list(text)));
    }
}
