//! Which of a node's GPUs a check may touch.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::gpu::Gpu;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Share {
    /// The share is every GPU that the process can open.
    All,
    /// The share is a job's GPUs, in a list like that of `CUDA_VISIBLE_DEVICES`. Numbers are NVML's.
    Listed(String),
    /// Slurm gave its hook this list, whose numbers count over the whole node. They are NVML's where Slurm has
    /// asked NVML for the GPUs, and otherwise those of the device files.
    OfSlurm { list: String, numbers: Option<GpuNumbers> },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum GpuNumbers {
    Nvml,
    /// GPU N is `/dev/nvidiaN`.
    Minor,
}

/// These are the GPUs that NVML lists for this process.
pub(super) struct Visible<'a> {
    pub gpus: Vec<&'a Gpu>,
    /// This has the minor number of each GPU's device file, by its UUID.
    pub minors: &'a BTreeMap<String, u32>,
    /// A cgroup keeps some of the node's GPUs from this process, and NVML then counts from 0 among the rest.
    pub is_confined: bool,
}

fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|entry| !entry.is_empty() && *entry != "NoDevFiles")
}

fn is_listed(list: &str, gpu: &Gpu, number: Option<u32>) -> bool {
    entries(list).any(|entry| {
        (entry.len() > 4 && gpu.uuid.starts_with(entry)) || number.is_some_and(|own| entry.parse() == Ok(own))
    })
}

impl Share {
    pub fn has(&self, gpu: &Gpu) -> bool {
        match self {
            Self::All => true,
            Self::Listed(list) | Self::OfSlurm { list, .. } => is_listed(list, gpu, gpu.index),
        }
    }

    /// Turns Slurm's numbers into the GPUs that are sure to be the job's. If that is not all of the job's, it also
    /// returns why.
    pub(super) fn settle(&self, visible: &Visible) -> (Self, Option<String>) {
        let Self::OfSlurm { list, numbers } = self else { return (self.clone(), None) };
        let uuids_by = |number: &dyn Fn(&Gpu) -> Option<u32>| -> BTreeSet<&str> {
            visible
                .gpus
                .iter()
                .filter(|gpu| is_listed(list, gpu, number(gpu)))
                .map(|gpu| gpu.uuid.as_str())
                .collect()
        };
        let by_nvml = uuids_by(&|gpu| gpu.index);
        let by_minor = uuids_by(&|gpu| visible.minors.get(&gpu.uuid).copied().or(gpu.index));
        let listed = entries(list).count();
        let mut doubt = None;
        let own = match numbers {
            _ if visible.is_confined && visible.gpus.len() <= listed => {
                visible.gpus.iter().map(|gpu| gpu.uuid.as_str()).collect()
            }
            Some(GpuNumbers::Nvml) => by_nvml,
            Some(GpuNumbers::Minor) => by_minor,
            None => {
                doubt = (by_nvml != by_minor).then(|| {
                    format!(
                        "NVML and the device files number the GPUs differently, so the job's GPUs {list} were not all \
                         tested; set gpu_numbers to nvml if gres.conf has AutoDetect=nvml, and otherwise to minor"
                    )
                });
                &by_nvml & &by_minor
            }
        };
        if own.is_empty() && listed > 0 {
            doubt.get_or_insert_with(|| {
                format!("none of the job's GPUs {list} is among those that NVML lists")
            });
        }
        (Self::Listed(Vec::from_iter(own).join(",")), doubt)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_names_gpus_by_number_or_by_the_start_of_a_uuid() {
        let gpu = Gpu { index: Some(1), uuid: "GPU-12ab-34".into(), ..Gpu::default() };
        let lists = ["0, 1", "GPU-12a", "", "10,11", "GPU-", "NoDevFiles", "MIG-12ab"];
        assert_eq!(
            lists.map(|list| Share::Listed(list.into()).has(&gpu)),
            [true, true, false, false, false, false, false]
        );
    }

    /// The GPUs have these minor numbers, in NVML's order, and are named by them.
    fn settled(list: &str, numbers: Option<GpuNumbers>, minors: &[u32], is_confined: bool) -> (String, bool) {
        let gpu = |(index, minor)| Gpu { index: Some(index), uuid: format!("GPU-{minor}"), ..Gpu::default() };
        let gpus: Vec<_> = (0..).zip(minors).map(gpu).collect();
        let minors = &minors.iter().map(|&minor| (format!("GPU-{minor}"), minor)).collect();
        let visible = Visible { gpus: gpus.iter().collect(), minors, is_confined };
        let (Share::Listed(own), doubt) = Share::OfSlurm { list: list.into(), numbers }.settle(&visible)
        else {
            panic!()
        };
        (own, doubt.is_some())
    }

    #[test]
    fn where_the_two_orders_differ_only_a_setting_or_the_whole_node_settles_it() {
        let minors = [2, 3, 0, 1];
        assert_eq!(settled("0", None, &minors, false), (String::new(), true));
        assert_eq!(settled("0,1,2", None, &minors, false), ("GPU-0,GPU-2".into(), true));
        assert_eq!(settled("0,1,2,3", None, &minors, false), ("GPU-0,GPU-1,GPU-2,GPU-3".into(), false));
        assert_eq!(settled("0", Some(GpuNumbers::Minor), &minors, false), ("GPU-0".into(), false));
        assert_eq!(settled("0", Some(GpuNumbers::Nvml), &minors, false), ("GPU-2".into(), false));
    }

    #[test]
    fn inside_the_jobs_cgroup_every_visible_gpu_is_the_jobs_and_a_list_that_matches_none_is_a_doubt() {
        assert_eq!(settled("4,5", None, &[4, 5], true), ("GPU-4,GPU-5".into(), false));
        assert_eq!(settled("4,5", None, &[0, 1], false), (String::new(), true));
        assert_eq!(settled("", None, &[0, 1], true), (String::new(), false));
    }
}
