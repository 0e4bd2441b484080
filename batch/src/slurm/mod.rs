//! Slurm, through `sinfo`, `squeue` and `scontrol`.

mod components;
mod gpus;
mod states;

use std::collections::HashMap;
use std::env;
use std::path::Path;
use std::time::Duration;

use fleetramp_model::hostlist::{HostSet, expand};
use fleetramp_model::name::{JobId, NodeName};

pub(crate) use self::components::Component;
use crate::clock_time::clock_time;
use crate::{BatchError, NodeState, Programs};

const CONFIGURATIONS: [&str; 3] =
    ["/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf"];

#[derive(Debug, Clone)]
pub struct Slurm(pub Programs);

fn hosts(text: &str) -> Result<HostSet, BatchError> {
    let names = expand(&text.replace('\n', ","))
        .map_err(|error| BatchError(format!("Slurm's list of nodes: {error}")))?;
    Ok(names.into_iter().collect())
}

impl Slurm {
    /// Slurm's commands are often installed where there is no cluster, and then go searching for one.
    pub fn is_set_up(&self) -> bool {
        self.0.find("sinfo").is_ok_and(|sinfo| {
            ["SLURM_CONF", "SLURM_CONF_SERVER"].iter().any(|name| env::var_os(name).is_some())
                || CONFIGURATIONS.iter().any(|path| Path::new(path).exists())
                || sinfo.with_file_name("../etc/slurm.conf").exists()
        })
    }

    /// Returns the nodes of all of the job's components.
    pub(crate) fn nodes_of_this_job() -> Option<Result<HostSet, BatchError>> {
        let all = |components: Vec<Component>| {
            components.iter().flat_map(|component| component.nodes.names()).cloned().collect()
        };
        Component::all_of_this_job().map(|components| components.map(all))
    }

    /// Returns this field of the running job, with a line for each of its components.
    async fn of_job(&self, id: &JobId, field: &str) -> Result<String, BatchError> {
        let format = format!("%A|%K|{field}");
        let listing = self
            .0
            .call(
                "squeue",
                &["--all", "--noheader", "--states=R,CF", "--jobs", id.as_str(), "--format", &format],
            )
            .await?;
        Ok(without_siblings(&listing, id.as_str()).join("\n"))
    }

    pub(crate) async fn nodes_of(&self, id: &JobId) -> Result<HostSet, BatchError> {
        hosts(&self.of_job(id, "%N").await?)
    }

    pub(crate) async fn time_left(&self, id: &JobId) -> Result<Option<Duration>, BatchError> {
        Ok(self.of_job(id, "%L").await?.lines().filter_map(clock_time).min())
    }

    /// Lists each node's name, state and reason. A node comes once for each of its partitions.
    async fn listing(&self) -> Result<String, BatchError> {
        self.0.call("sinfo", &["--all", "--noheader", "--Node", "--Format", states::FORMAT]).await
    }

    pub(crate) async fn nodes(&self) -> Result<Vec<NodeState>, BatchError> {
        Ok(states::of_each_node(&self.listing().await?))
    }

    /// Returns how many GPUs the job has on each of its nodes. It fails where the nodes are private.
    pub(crate) async fn gpus_of(&self, id: &JobId) -> Result<HashMap<NodeName, usize>, BatchError> {
        gpus::counts(&self.0.call("scontrol", &["--details", "show", "job", id.as_str()]).await?, id.as_str())
    }

    /// Says whether Slurm hands out the GPUs of these nodes, so that a job with none has to leave them alone.
    /// Where the nodes are private, it says whether Slurm hands out any.
    pub async fn allots_gpus(&self, nodes: &str) -> Result<bool, BatchError> {
        match self.0.call("sinfo", &["--all", "--noheader", "--nodes", nodes, "--format", "%G"]).await {
            Ok(resources) => Ok(resources.contains("gpu")),
            Err(_) => self.setting_has("GresTypes", "gpu").await,
        }
    }

    /// Says whether the site keeps its nodes from ordinary users. It says no if it cannot tell.
    pub(crate) async fn are_nodes_private(&self) -> bool {
        self.setting_has("PrivateData", "nodes").await.unwrap_or(false)
    }

    async fn setting_has(&self, name: &str, word: &str) -> Result<bool, BatchError> {
        let settings = self.0.call("scontrol", &["show", "config"]).await?;
        Ok(settings.lines().any(|line| line.starts_with(name) && line.contains(word)))
    }

    /// Returns the nodes that other jobs use, including any that they share with the job `own`. It goes by
    /// the nodes' states, since a site may keep other people's jobs private.
    pub async fn nodes_of_jobs_but(&self, own: Option<&JobId>) -> Result<HostSet, BatchError> {
        let mut taken = states::in_use(&self.listing().await?);
        if let Some(id) = own
            && !taken.is_empty()
        {
            let format = "JobID:|,HetJobID:|,NodeList:";
            let jobs = self
                .0
                .call("squeue", &["--all", "--noheader", "--states=R,CF,S", "--Format", format])
                .await?;
            let (mut own, mut others) = (Vec::new(), Vec::new());
            for (ids, nodes) in jobs.lines().filter_map(|line| line.rsplit_once('|')) {
                let is_own = ids.split('|').any(|job| job.trim() == id.as_str());
                (if is_own { &mut own } else { &mut others }).push(nodes.trim());
            }
            let (own, others) = (hosts(&own.join(","))?, hosts(&others.join(","))?);
            taken.retain(|node| !own.contains(node) || others.contains(node));
        }
        Ok(taken.into_iter().collect())
    }

    pub(crate) async fn update(&self, node: &NodeName, changes: &[&str]) -> Result<(), BatchError> {
        self.0.call("scontrol", &[&["update", &format!("nodename={node}")], changes].concat()).await.map(drop)
    }
}

/// Takes the last cell of rows of `%A|%K|…`. An array's last task has the array's own id, so a question about it
/// lists its siblings too. An id such as `7_3` lists only that task.
fn without_siblings<'a>(listing: &'a str, id: &str) -> Vec<&'a str> {
    let mut cells = Vec::new();
    for line in listing.lines() {
        if let [job, task, cell] = line.trim().splitn(3, '|').collect::<Vec<_>>()[..]
            && (job == id || task == "N/A" || id.contains('_'))
        {
            cells.push(cell);
        }
    }
    cells
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_arrays_last_task_is_told_from_its_siblings_and_a_jobs_components_stay_together() {
        assert_eq!(without_siblings("8|0|n1\n9|1|n2\n7|2|n3\n", "7"), ["n3"]);
        assert_eq!(without_siblings("9|1|n2\n", "7_1"), ["n2"]);
        assert_eq!(without_siblings("7|N/A|n1\n8|N/A|n[2-3]\n", "7"), ["n1", "n[2-3]"]);
    }

    #[test]
    fn no_damage_makes_it_panic() {
        fleetramp_mangle::each(
            &[
                "gpu[01-04],b",
                "JobId=7 ArrayJobId=7\n   Nodes=n[1-2] CPU_IDs=0-3 Mem=0 GRES=gpu:h100:2(IDX:0-1)",
                "n1|idle+drain|fleetramp: slow\nn2|idle|none",
            ],
            2000,
            |text| {
                drop((
                    hosts(text),
                    gpus::counts(text, "7"),
                    states::of_each_node(text),
                    without_siblings(text, "7"),
                ))
            },
        );
    }
}
