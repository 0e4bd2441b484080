//! What every kind of run's result has from its ledger.

use fleetramp_model::environment::hash;

use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Coverage, RunResult};
use fleetramp_model::scorecard::{NodeResult, Normalization};

use super::Ledger;
use crate::fleet::{Class, Fleet};
use crate::strategy::RunInfo;

impl Ledger {
    /// With no figures.
    pub fn node_result(&self, fleet: &Fleet, run: &RunInfo, name: &NodeName) -> NodeResult {
        let inventory = fleet.find(name);
        NodeResult {
            env_hash: inventory.map(|node| hash(&fleet.under_the_plan(node, &node.env))),
            env_hash_after: inventory
                .zip(run.env_after.get(name))
                .map(|(node, after)| hash(&fleet.under_the_plan(node, after))),

            leaf: fleet.home_leaf(name).map(String::from),
            server_model: inventory.and_then(|node| node.server_model.clone()),
            gpu_libraries: inventory.and_then(|node| node.gpu_libraries.clone()),
            normalization_status: self.normalization(fleet, name),
            ..NodeResult::new(name.clone(), self.node_status(name))
        }
    }

    /// The strategy fills in its own figures, and the nodes.
    pub fn into_result(
        self,
        fleet: &Fleet,
        run: &RunInfo,
        coverage: Coverage,
        complete: bool,
        rounds: u32,
    ) -> RunResult {
        let plan = &fleet.plan;
        let normalization_status =
            match fleet.inventories().map(|node| self.normalization(fleet, &node.name)).max() {
                Some(worst) if worst != Normalization::NotRequested => worst,
                _ if plan.locked_clock_mhz().is_some() => Normalization::Failed,
                _ => Normalization::NotRequested,
            };
        let mut culprits = self.culprits.clone();
        culprits.iter_mut().for_each(|culprit| self.complete(fleet, culprit));
        let healthy_nodes = fold(fleet.nodes().filter(|node| complete && self.is_healthy(node)));
        let exclude_nodes = fold(
            culprits.iter().flat_map(|culprit| &culprit.nodes).collect::<std::collections::BTreeSet<_>>(),
        );
        let mut suspects = self.suspects;
        suspects.sort_by_key(|suspect| suspect.verdict);
        let mut result = RunResult {
            simulated: fleet.is_simulated,
            power: plan.check.is_none().then(|| self.power.result(fleet.is_simulated)),
            complete,
            started_by: run.started_by.clone(),
            environments: super::environments::groups(fleet),
            findings: self.findings,
            culprits,
            healthy_nodes,
            exclude_nodes,
            unresolved: self.unresolved,
            coverage,
            suspects,
            rounds,
            timeline: self.timeline,
            backend: fleet.classes.iter().find_map(Class::traffic).map(|traffic| traffic.backend),
            normalization_status,
            lost_attempts: self.lost_attempts,
            ..RunResult::new(plan.kind(), run.id.clone(), run.run_at_utc.clone(), plan.clone())
        };
        result.settle_status();
        result
    }

    fn normalization(&self, fleet: &Fleet, node: &NodeName) -> Normalization {
        let Some(inventory) = fleet.find(node).filter(|node| node.loads_gpus()) else {
            return Normalization::NotRequested;
        };
        let has_held = |device: usize| {
            self.health
                .get(&(node.clone(), device as u32))
                .is_some_and(|health| health.held_clock == Some(true))
        };
        match fleet.plan.locked_clock_mhz() {
            None => Normalization::NotRequested,
            Some(_) if self.without_knobs.contains_key(node) => Normalization::Failed,
            Some(_) if (0..inventory.devices.len()).all(has_held) => Normalization::Locked,
            Some(_) => Normalization::NotHeld,
        }
    }
}
