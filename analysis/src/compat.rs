//! The names that release 0.1.0 had for items that have been renamed since.

use fleetramp_model::finding::Finding;
use fleetramp_model::plan::Plan;
use fleetramp_model::result::RunResult;
use fleetramp_model::roster::Topology;

use crate::run::RunInfo;
use crate::simulation::SimulatedFleet;

#[deprecated(note = "use `NodeHealth`")]
pub type Standing = crate::verdict::NodeHealth;

#[deprecated(note = "use `result_without_inventory`")]
pub fn without_a_look(run: &RunInfo, plan: Plan, why: Finding) -> RunResult {
    crate::check::result_without_inventory(run, plan, why)
}

impl SimulatedFleet {
    #[deprecated(note = "use `simulate`")]
    pub fn rehearse(&self, plan: Plan, topology: Topology, run: &RunInfo) -> RunResult {
        self.simulate(plan, topology, run)
    }
}
