//! Slurm, through `sinfo`, `squeue` and `scontrol`.

use std::collections::{HashMap, HashSet};
use std::env;
use std::path::Path;
use std::time::Duration;

use fleetramp_model::hostlist::{HostSet, expand};
use fleetramp_model::name::{JobId, NodeName};

use crate::clock_time::clock_time;
use crate::{BatchError, NodeState, Programs};

const CONFIGURATIONS: [&str; 3] =
    ["/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf"];
/// The state of a node that has a job on it starts with one of these.
const IN_USE: [&str; 5] = ["alloc", "mix", "comp", "draining", "failing"];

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

    pub(crate) fn nodes_of_this_job() -> Option<Result<HostSet, BatchError>> {
        ["SLURM_JOB_NODELIST", "SLURM_NODELIST"]
            .iter()
            .find_map(|name| env::var(name).ok().filter(|list| !list.is_empty()))
            .map(|list| hosts(&list))
    }

    async fn of_job(&self, id: &JobId, format: &str) -> Result<String, BatchError> {
        self.0
            .call(
                "squeue",
                &["--all", "--noheader", "--states=R,CF", "--jobs", id.as_str(), "--format", format],
            )
            .await
    }

    pub(crate) async fn nodes_of(&self, id: &JobId) -> Result<HostSet, BatchError> {
        hosts(&self.of_job(id, "%N").await?)
    }

    pub(crate) async fn time_left(&self, id: &JobId) -> Result<Option<Duration>, BatchError> {
        Ok(self.of_job(id, "%L").await?.lines().filter_map(clock_time).min())
    }

    /// Lists each node's name, state and reason. A node comes once for each of its partitions.
    async fn listing(&self) -> Result<String, BatchError> {
        self.0.call("sinfo", &["--all", "--noheader", "--Node", "--format", "%N|%T|%E"]).await
    }

    pub(crate) async fn nodes(&self) -> Result<Vec<NodeState>, BatchError> {
        Ok(states(&self.listing().await?))
    }

    /// Returns how many GPUs the job has on each of its nodes.
    pub(crate) async fn gpus_of(&self, id: &JobId) -> Result<HashMap<NodeName, usize>, BatchError> {
        gpu_counts(&self.0.call("scontrol", &["--details", "show", "job", id.as_str()]).await?)
    }

    /// Says whether Slurm hands out the GPUs of these nodes, so that a job with none has to leave them alone.
    pub async fn allots_gpus(&self, nodes: &str) -> Result<bool, BatchError> {
        Ok(self
            .0
            .call("sinfo", &["--all", "--noheader", "--nodes", nodes, "--format", "%G"])
            .await?
            .contains("gpu"))
    }

    /// Returns the nodes that other jobs use, including any that they share with the job `own`. It goes by
    /// the nodes' states, since a site may keep other people's jobs private.
    pub async fn nodes_of_jobs_but(&self, own: Option<&JobId>) -> Result<HostSet, BatchError> {
        let listing = self.listing().await?;
        let mut taken: Vec<_> = rows(&listing)
            .filter(|(_, state, _)| IN_USE.iter().any(|start| state.starts_with(start)))
            .map(|row| row.0)
            .collect();
        if let Some(id) = own
            && !taken.is_empty()
        {
            let jobs = self
                .0
                .call("squeue", &["--all", "--noheader", "--states=R,CF,S", "--format", "%A|%N"])
                .await?;
            let of_jobs = |are_own: bool| {
                let rows = jobs
                    .lines()
                    .filter_map(|line| line.split_once('|'))
                    .filter(|(job, _)| (job.trim() == id.as_str()) == are_own);
                rows.map(|(_, nodes)| hosts(nodes))
                    .collect::<Result<Vec<_>, _>>()
                    .map(|sets| sets.iter().flat_map(HostSet::names).cloned().collect::<HostSet>())
            };
            let (own, others) = (of_jobs(true)?, of_jobs(false)?);
            taken.retain(|node| !own.contains(node) || others.contains(node));
        }
        Ok(taken.into_iter().collect())
    }

    pub(crate) async fn update(&self, node: &NodeName, changes: &[&str]) -> Result<(), BatchError> {
        self.0.call("scontrol", &[&["update", &format!("nodename={node}")], changes].concat()).await.map(drop)
    }
}

/// Counts each node's GPUs in lines such as `Nodes=n[1-2] CPU_IDs=0-7 Mem=0 GRES=gpu:a100:3(IDX:0-1,3)`.
fn gpu_counts(details: &str) -> Result<HashMap<NodeName, usize>, BatchError> {
    let mut counts = HashMap::new();
    for (nodes, rest) in
        details.lines().filter_map(|line| line.trim().strip_prefix("Nodes=")?.split_once(' '))
    {
        let each = rest
            .split_once("GRES")
            .into_iter()
            .flat_map(|(_, list)| list.split(')'))
            .filter_map(|entry| entry.split_once("(IDX:"));
        let of_gpus = each
            .filter(|(name, _)| name.rsplit(['=', ',']).next().is_some_and(|name| name.starts_with("gpu")));
        let count =
            of_gpus.map(|(_, indices)| expand(&format!("i[{indices}]")).map_or(0, |all| all.len())).sum();
        counts.extend(hosts(nodes)?.names().iter().map(|node| (node.clone(), count)));
    }
    Ok(counts)
}

fn rows(listing: &str) -> impl Iterator<Item = (NodeName, &str, &str)> {
    listing.lines().filter_map(|line| {
        let mut cells = line.splitn(3, '|').map(str::trim);
        Some((cells.next()?.parse().ok()?, cells.next()?, cells.next()?))
    })
}

fn states(listing: &str) -> Vec<NodeState> {
    let mut seen = HashSet::new();
    let of_row = |(name, state, reason): (NodeName, &str, &str)| {
        let (is_drained, reason) = (state.starts_with("drain"), if reason == "none" { "" } else { reason });
        // Slurm keeps a reason only while a node is out of service in some way.
        let is_out = !reason.is_empty()
            || ["down", "fail", "reboot", "inval"].iter().any(|start| state.starts_with(start));
        NodeState { name, is_drained, is_otherwise_out: is_out && !is_drained, reason: reason.into() }
    };
    rows(listing).filter(|(name, ..)| seen.insert(name.clone())).map(of_row).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jobs_gpus_are_counted_on_each_node() {
        let details = "   NumNodes=3\n     Nodes=n[1-2] CPU_IDs=0 Mem=0 GRES=nic:1(IDX:0),gpu:a100:3(IDX:0-1,3)\n     Nodes=n3 CPU_IDs=0 Mem=0 GRES=\n";
        let counts = gpu_counts(details).unwrap();
        assert_eq!(["n1", "n2", "n3"].map(|name| counts[&name.parse().unwrap()]), [3, 3, 0]);
    }

    #[test]
    fn a_node_counts_once_and_any_reason_is_somebodys() {
        let listing = "a|idle~|none\na|idle~|none\nb|draining|fan | see 12\nc|down*|Not responding\nd|mixed@|firmware\n";
        let found = states(listing);
        let found: Vec<_> =
            found.iter().map(|node| (node.is_drained, node.is_otherwise_out, node.reason.as_str())).collect();
        assert_eq!(
            found,
            [
                (false, false, ""),
                (true, false, "fan | see 12"),
                (false, true, "Not responding"),
                (false, true, "firmware")
            ]
        );
    }

    #[test]
    fn no_damage_makes_it_panic() {
        fleetramp_mangle::each(
            &[
                "gpu[01-04],b",
                "   Nodes=n[1-2] CPU_IDs=0-3 Mem=0 GRES=gpu:h100:2(IDX:0-1)",
                "n1|drained*|fleetramp: slow\nn2|idle|none",
            ],
            2000,
            |text| drop((hosts(text), gpu_counts(text), states(text))),
        );
    }
}
