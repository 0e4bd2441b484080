//! Which of a node's GPUs a check may touch.

use fleetramp_model::gpu::Gpu;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Share {
    /// The share is every GPU that the process can open.
    All,
    /// The share is a job's GPUs, in a list like that of `CUDA_VISIBLE_DEVICES`. Numbers are NVML's, as
    /// Slurm's are.
    Listed(String),
}

impl Share {
    pub fn has(&self, gpu: &Gpu) -> bool {
        let Self::Listed(list) = self else { return true };
        list.split(',').map(str::trim).any(|entry| {
            (entry.len() > 4 && gpu.uuid.starts_with(entry))
                || gpu.index.is_some_and(|own| entry.parse() == Ok(own))
        })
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
}
