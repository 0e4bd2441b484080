//! What Slurm, PBS and Kubernetes have in common.

use std::env;
use std::time::Duration;

use fleetramp_model::hostlist::HostSet;
use fleetramp_model::name::{JobId, NodeName};

use crate::kubernetes::Kubernetes;
use crate::node_state::NodeState;
use crate::pbs::{LONGEST_COMMENT, Pbs};
use crate::slurm::Slurm;
use crate::{BatchError, Programs};

#[derive(Debug, Clone)]
pub enum System {
    Slurm(Slurm),
    Pbs(Pbs),
    /// It has nodes to drain, and no jobs that hold whole nodes.
    Kubernetes(Kubernetes),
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
            System::Kubernetes(_) => Ok(None),
        }
    }
}

impl System {
    /// Chooses the system whose commands are here. Slurm comes first, since it may bring commands that imitate
    /// PBS's, and may itself run in pods.
    pub fn of_this_site(programs: &Programs) -> Self {
        let has_slurm = programs.find("sinfo").is_ok();
        if !has_slurm && programs.find("pbsnodes").is_ok() {
            Self::Pbs(Pbs(programs.clone()))
        } else if !has_slurm && let Some(kubernetes) = Kubernetes::of_this_pod() {
            Self::Kubernetes(kubernetes)
        } else {
            Self::Slurm(Slurm(programs.clone()))
        }
    }

    /// Returns as much of a reason, which is in ASCII, as the system keeps.
    pub(crate) fn as_kept<'a>(&self, reason: &'a str) -> &'a str {
        match self {
            Self::Pbs(_) => reason.get(..LONGEST_COMMENT).unwrap_or(reason).trim_end(),
            Self::Slurm(_) | Self::Kubernetes(_) => reason,
        }
    }

    /// Looks up a job, which has to be running.
    pub async fn job(self, id: JobId) -> Result<Job, BatchError> {
        let nodes = match &self {
            Self::Slurm(slurm) => slurm.nodes_of(&id).await?,
            Self::Pbs(pbs) => pbs.nodes_of(&id).await?,
            Self::Kubernetes(_) => return Err(BatchError("only Slurm and PBS have jobs with nodes".into())),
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
            Self::Kubernetes(kubernetes) => kubernetes.nodes(),
        }
    }

    pub(crate) async fn drain(&self, node: &NodeName, reason: &str) -> Result<(), BatchError> {
        match self {
            Self::Slurm(slurm) => slurm.update(node, &["state=drain", &format!("reason={reason}")]).await,
            Self::Pbs(pbs) => pbs.change(node, "-o", reason).await,
            Self::Kubernetes(kubernetes) => kubernetes.mark(node, Some(reason)),
        }
    }

    pub(crate) async fn undrain(&self, node: &NodeName) -> Result<(), BatchError> {
        match self {
            // `resume` would also lift a `down`.
            Self::Slurm(slurm) => slurm.update(node, &["state=undrain"]).await,
            Self::Pbs(pbs) => pbs.change(node, "-r", "").await,
            Self::Kubernetes(kubernetes) => kubernetes.mark(node, None),
        }
    }
}
