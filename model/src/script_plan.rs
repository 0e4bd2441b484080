//! The site's own test, as a workload of a ramp or a search.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::measurement::{HOST_MEMORY, Metric, SCRIPT_COST, SCRIPT_RATE};
use crate::metric::usual_goal;
use crate::plan::Plan;
use crate::sweep::Goal;
use crate::time::seconds;
use crate::workload::Script;

/// A node's figures of the script have their names after this prefix.
pub const SCRIPT_PREFIX: &str = "script/";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScriptPlan {
    pub script: Script,
    #[serde(rename = "timeout_s", with = "seconds")]
    #[schemars(with = "f64")]
    pub timeout: Duration,
    /// This holds for the figures of the user's own patterns. `None` goes by each one's name.
    pub goal: Option<Goal>,
}

impl ScriptPlan {
    /// Says whether more or less of one of the script's figures is better. The name has no prefix.
    pub fn goal_of(&self, metric: &str) -> Goal {
        self.goal.filter(|_| self.script.patterns.contains_key(metric)).unwrap_or_else(|| usual_goal(metric))
    }
}

impl Plan {
    /// Returns the metric that one of a [node's own figures](crate::scorecard::NodeResult::figures) is judged as.
    pub fn metric_of_node_figure(&self, name: &str) -> &'static Metric {
        let Some(name) = name.strip_prefix(SCRIPT_PREFIX) else { return &HOST_MEMORY };
        match self.script.as_ref().map_or_else(|| usual_goal(name), |script| script.goal_of(name)) {
            Goal::Max => &SCRIPT_RATE,
            Goal::Min => &SCRIPT_COST,
        }
    }
}
