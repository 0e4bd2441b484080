//! A job has one component, unless it is heterogeneous.

use std::env;

use fleetramp_model::hostlist::HostSet;

use super::hosts;
use crate::BatchError;

pub(crate) struct Component {
    /// This is its number for `srun --het-group`, in a heterogeneous job.
    pub group: Option<usize>,
    pub nodes: HostSet,
}

impl Component {
    /// Returns `None` outside a job.
    pub(crate) fn all_of_this_job() -> Option<Result<Vec<Self>, BatchError>> {
        let list = |name: &str| env::var(name).ok().filter(|list| !list.is_empty());
        let of_groups = (0..)
            .map_while(|group| Some((Some(group), list(&format!("SLURM_JOB_NODELIST_HET_GROUP_{group}"))?)));
        let mut lists: Vec<_> = of_groups.collect();
        if lists.is_empty() {
            lists.push((None, list("SLURM_JOB_NODELIST").or_else(|| list("SLURM_NODELIST"))?));
        }
        Some(lists.into_iter().map(|(group, list)| Ok(Self { group, nodes: hosts(&list)? })).collect())
    }
}
