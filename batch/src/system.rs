//! What Slurm and PBS have in common.

use std::env;
use std::time::Duration;

use fleetramp_model::hostlist::HostSet;
use fleetramp_model::name::{JobId, NodeName};

use crate::node_state::NodeState;
use crate::pbs::Pbs;
use crate::slurm::Slurm;
use crate::{BatchError, Programs};

#[derive(Debug, Clone)]
pub enum System {
    Slurm(Slurm),
    Pbs(Pbs),
}

#[derive(Debug, Clone)]
pub struct Job {
    pub system: System,
    pub id: JobId,
    pub nodes: HostSet,
}

impl Job {
    /// Returns the job that this process runs in, or whose hook it is.
    pub fn of_this_process(programs: &Programs) -> Result<Option<Self>, BatchError> {
        let id = |name| {
            env::var(name)
                .ok()
                .filter(|id| !id.is_empty())
                .map(|id| id.parse().map_err(|error| BatchError(format!("{name}: {error}"))))
        };
        // A login that Slurm has adopted into a job has its id and no more.
        if let Some((id, nodes)) = id("SLURM_JOB_ID").zip(Slurm::nodes_of_this_job()) {
            return Ok(Some(Self { system: System::Slurm(Slurm(programs.clone())), id: id?, nodes: nodes? }));
        }
        let Some((id, nodes)) = id("PBS_JOBID").zip(Pbs::nodes_of_this_job()) else { return Ok(None) };
        Ok(Some(Self {
            system: System::Pbs(Pbs(programs.clone())),
            id: id?,
            nodes: nodes?.into_iter().collect(),
        }))
    }

    /// Returns `None` when the job has no time limit.
    pub async fn time_left(&self) -> Result<Option<Duration>, BatchError> {
        match &self.system {
            System::Slurm(slurm) => slurm.time_left(&self.id).await,
            System::Pbs(pbs) => pbs.time_left(&self.id).await,
        }
    }
}

impl System {
    /// Chooses slurm, unless only PBS is here. Slurm may bring commands that imitate PBS's.
    pub fn of_this_site(programs: &Programs) -> Self {
        if programs.find("sinfo").is_err() && programs.find("pbsnodes").is_ok() {
            Self::Pbs(Pbs(programs.clone()))
        } else {
            Self::Slurm(Slurm(programs.clone()))
        }
    }

    /// Looks up a job, which has to be running.
    pub async fn job(self, id: JobId) -> Result<Job, BatchError> {
        let nodes = match &self {
            Self::Slurm(slurm) => slurm.nodes_of(&id).await?,
            Self::Pbs(pbs) => pbs.nodes_of(&id).await?,
        };
        if nodes.names().is_empty() {
            return Err(BatchError(format!("the job {id} is not running, and so has no nodes")));
        }
        Ok(Job { system: self, id, nodes })
    }

    /// Returns each node once.
    pub async fn nodes(&self) -> Result<Vec<NodeState>, BatchError> {
        match self {
            Self::Slurm(slurm) => slurm.nodes().await,
            Self::Pbs(pbs) => pbs.nodes().await,
        }
    }

    pub(crate) async fn drain(&self, node: &NodeName, reason: &str) -> Result<(), BatchError> {
        match self {
            Self::Slurm(slurm) => slurm.update(node, &["state=drain", &format!("reason={reason}")]).await,
            Self::Pbs(pbs) => pbs.0.call("pbsnodes", &["-o", "-C", reason, node.as_str()]).await.map(drop),
        }
    }

    pub(crate) async fn undrain(&self, node: &NodeName) -> Result<(), BatchError> {
        match self {
            // `resume` would also lift a `down`.
            Self::Slurm(slurm) => slurm.update(node, &["state=undrain"]).await,
            Self::Pbs(pbs) => pbs.0.call("pbsnodes", &["-r", "-C", "", node.as_str()]).await.map(drop),
        }
    }
}
