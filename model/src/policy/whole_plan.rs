//! Checking a whole plan against a worker's policy, so that the coordinator can refuse it before it queues.

use std::time::Duration;

use super::{Policy, Refusal};
use crate::name::NodeName;
use crate::plan::Plan;

impl Policy {
    /// Checks the knobs that the plan would set on this node, its script if the node would run it, and its
    /// longest trial.
    pub fn check_plan(&self, plan: &Plan, node: &NodeName) -> Result<(), Refusal> {
        let is_sm_host = plan.sweep.as_ref().is_some_and(|sweep| sweep.sm_host.as_ref() == Some(node));
        let runs_ranks = plan.idle_node() != Some(node);
        let mut own = plan.knobs().filter(|knob| if knob.is_of_opensm() { is_sm_host } else { runs_ranks });
        own.try_for_each(|knob| self.check_knob(knob))?;
        if let Some((sweep, script)) =
            plan.sweep.iter().find_map(|sweep| Some((sweep, sweep.script.as_ref()?)))
            && plan.nodes.first() == Some(node)
        {
            self.scripts.contains(&script.name).then_some(()).ok_or(Refusal::Script(script.name.clone()))?;
            self.check_length(sweep.script_timeout)?;
        }
        if let Some(own) = &plan.script {
            self.scripts
                .contains(&own.script.name)
                .then_some(())
                .ok_or(Refusal::Script(own.script.name.clone()))?;
            self.check_length(own.timeout)?;
        }
        let phases = &plan.phases;
        let stagger = Duration::try_from_secs_f64(phases.stagger_s.unwrap_or(0.0)).unwrap_or_default();
        self.check_length(stagger + phases.warm_up + phases.steady.max(phases.solo).max(phases.soak))
    }
}
