//! Choosing the nodes of a routine run: the idle ones whose last run is longest ago.

use fleetramp_analysis::history::longest_untested;
use fleetramp_batch::Programs;
use fleetramp_batch::slurm::Slurm;
use fleetramp_model::hostlist::HostSet;
use fleetramp_model::plan::Plan;
use tokio::task::block_in_place;

use super::{Coordinator, RequestError};

impl Coordinator {
    /// Cuts the plan's nodes down to as many as it asks for. A node is idle if its worker is connected, no run has or
    /// wants it, and Slurm has not given it to a job.
    pub(super) async fn keep_the_longest_untested(&self, plan: &mut Plan) -> Result<(), RequestError> {
        let Some(most) = plan.longest_untested else { return Ok(()) };
        let slurm = Slurm(Programs::usual());
        let in_jobs = match slurm.is_set_up() && !plan.allow_busy {
            true => slurm.nodes_of_jobs_but(plan.job.as_ref()).await.map_err(|error| {
                RequestError::Wrong(format!("cannot tell which nodes Slurm has given to jobs: {error}"))
            })?,
            false => HostSet::default(),
        };
        let asked: HostSet = plan.nodes.iter().cloned().collect();
        let connected =
            self.hub.nodes().into_iter().filter(|node| node.connected).map(|node| node.inventory.name);
        let is_idle = |node: &_| {
            !in_jobs.contains(node) && self.hub.first_to_want(std::slice::from_ref(node)).is_none()
        };
        let idle: Vec<_> = connected.filter(|node| asked.contains(node) && is_idle(node)).collect();
        if idle.is_empty() {
            return Err(RequestError::Wrong("none of the nodes is idle".into()));
        }
        plan.nodes = longest_untested(idle, &block_in_place(|| self.store.history_summaries(false))?, most);
        Ok(())
    }
}
