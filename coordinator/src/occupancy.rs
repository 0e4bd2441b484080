//! Keeping a run's load off the nodes that Slurm has given to someone.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use fleetramp_batch::Programs;
use fleetramp_batch::slurm::Slurm;
use fleetramp_model::name::{JobId, NodeName};
use fleetramp_model::plan::{Launcher, Plan};
use fleetramp_model::roster::Roster;
use fleetramp_model::round::{Round, Trial};

/// A controller that does not answer would otherwise cost each round its time-out.
const REST_AFTER_A_FAILURE: Duration = Duration::from_secs(60);

pub(crate) struct Occupancy {
    /// This is `None` where there is no Slurm to ask.
    slurm: Option<Slurm>,
    job: Option<JobId>,
    reported: BTreeSet<NodeName>,
    failed_at: Option<Instant>,
}

impl Occupancy {
    pub(crate) fn new(plan: &Plan, roster: &Roster) -> Self {
        let launcher = plan.launch.as_ref().map(|launch| launch.launcher);
        let is_exempt = plan.allow_busy
            || plan.is_passive()
            || matches!(launcher, Some(Launcher::Slurm | Launcher::Pbs))
            || roster.nodes.iter().any(|node| node.simulated);
        let slurm = (!is_exempt).then(|| Slurm(Programs::usual())).filter(Slurm::is_set_up);
        Self { slurm, job: plan.job.clone(), reported: BTreeSet::new(), failed_at: None }
    }

    /// Returns the nodes that the round would load and another job has taken. Each is reported only once.
    pub(crate) async fn newly_taken(&mut self, round: &Round) -> Vec<NodeName> {
        let is_resting = self.failed_at.is_some_and(|at| at.elapsed() < REST_AFTER_A_FAILURE);
        if is_resting {
            return Vec::new();
        }
        let Some(slurm) = &self.slurm else { return Vec::new() };
        match slurm.nodes_of_jobs_but(self.job.as_ref()).await {
            Ok(taken) => {
                let loaded = round.trials.iter().flat_map(Trial::nodes);
                loaded
                    .filter(|node| taken.contains(node) && self.reported.insert((*node).clone()))
                    .cloned()
                    .collect()
            }
            Err(error) => {
                if self.failed_at.replace(Instant::now()).is_none() {
                    tracing::warn!("cannot tell which nodes Slurm has given to jobs: {error}");
                }
                Vec::new()
            }
        }
    }
}
