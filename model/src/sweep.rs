//! What a sweep varies, what it runs, and what it looks for.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::knob::Knob;
use crate::name::NodeName;
use crate::time::seconds;
use crate::units::MAX_DURATION;
use crate::word::word_enum;
use crate::workload::Script;

pub const MOST_ARMS: usize = 100_000;
pub const REPEATS: std::ops::RangeInclusive<u32> = 2..=1000;

word_enum! {
    Pattern {
        /// Many nodes send to one.
        Incast = "incast",
        Alltoall = "alltoall",
        /// An incast in the background, while a pair measures its latency and bandwidth.
        Victim = "victim",
        /// The plan's collective over all the nodes.
        Collective = "collective",
        /// The training step over all the nodes.
        Training = "training",
    }
}

word_enum! {
    Goal {
        Max = "max",
        Min = "min",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SweepPlan {
    /// The first is the outermost loop of the grid.
    pub axes: Vec<Axis>,
    pub pattern: Pattern,
    /// Runs in place of the pattern.
    pub script: Option<Script>,
    #[serde(rename = "script_timeout_s", with = "seconds")]
    #[schemars(with = "f64")]
    pub script_timeout: Duration,
    /// `None` for the workload's usual one.
    pub objective: Option<String>,
    /// `None` goes by the metric's name.
    pub goal: Option<Goal>,
    pub constraints: Vec<Constraint>,
    pub repeats: u32,
    #[serde(rename = "settle_s", with = "seconds")]
    #[schemars(with = "f64")]
    pub settle: Duration,
    /// False when the user has waived it.
    pub read_back: bool,
    /// Where OpenSM runs, if its options are swept. It is among the plan's nodes.
    pub sm_host: Option<NodeName>,
    /// It is there for OpenSM alone, and runs no traffic.
    pub sm_host_is_idle: bool,
    /// A policy file for NVIDIA's OpenSM, with `{{NAME}}` for each `template:NAME`.
    pub policy_template: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Axis {
    pub knob: Knob,
    pub values: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Constraint {
    pub metric: String,
    /// `Min` keeps the metric at or under the limit.
    pub goal: Goal,
    pub limit: f64,
}

impl Goal {
    /// What a figure is multiplied by, so that more is better.
    pub fn sign(self) -> f64 {
        if self == Self::Max { 1.0 } else { -1.0 }
    }
}

impl SweepPlan {
    /// The control aside. It saturates.
    pub fn arm_count(&self) -> usize {
        self.axes.iter().fold(1, |arms, axis| arms.saturating_mul(axis.values.len()))
    }

    /// Each axis's knob and its value in the arm, in the axes' order.
    pub fn arm(&self, arm: usize) -> Vec<(&Knob, &str)> {
        let mut stride = self.arm_count();
        let values = self.axes.iter().map(|axis| {
            stride /= axis.values.len();
            (&axis.knob, axis.values[arm / stride % axis.values.len()].as_str())
        });
        values.collect()
    }

    /// The arm as workers get it, with the template filled in.
    pub fn settings(&self, arm: usize) -> BTreeMap<Knob, String> {
        let (mut policy, mut settings) = (self.policy_template.clone(), BTreeMap::new());
        for (knob, value) in self.arm(arm) {
            match knob {
                Knob::Template(name) => {
                    policy = policy.map(|text| text.replace(&format!("{{{{{name}}}}}"), value))
                }
                _ => _ = settings.insert(knob.clone(), value.to_owned()),
            }
        }
        settings.extend(policy.map(|text| (Knob::opensm(Knob::OPENSM_POLICY), text)));
        settings
    }

    pub(crate) fn is_in_range(&self, nodes: &[NodeName]) -> bool {
        let needs_sm = self.axes.iter().any(|axis| axis.knob.is_of_opensm());
        !self.axes.is_empty()
            && (1..=MOST_ARMS).contains(&self.arm_count())
            && self.axes.iter().flat_map(|axis| &axis.values).all(|value| !value.contains('\0'))
            && REPEATS.contains(&self.repeats)
            && self.settle.max(self.script_timeout) <= MAX_DURATION
            && self.sm_host.as_ref().map_or(!needs_sm, |host| nodes.contains(host))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_axis_is_the_outer_loop_and_templates_are_filled_in() {
        let axis = |knob: &str, values: &[&str]| Axis {
            knob: knob.parse().unwrap(),
            values: values.iter().map(ToString::to_string).collect(),
        };
        let plan = SweepPlan {
            axes: vec![axis("env:A", &["1", "2"]), axis("template:rate", &["x", "y", "z"])],
            pattern: Pattern::Incast,
            script: None,
            script_timeout: Duration::ZERO,
            objective: None,
            goal: None,
            constraints: Vec::new(),
            repeats: 5,
            settle: Duration::ZERO,
            read_back: true,
            sm_host: None,
            sm_host_is_idle: false,
            policy_template: Some("rate: {{rate}}".into()),
        };
        let arms: Vec<String> =
            (0..6).map(|arm| plan.arm(arm).into_iter().map(|(_, value)| value).collect()).collect();
        assert_eq!(arms, ["1x", "1y", "1z", "2x", "2y", "2z"]);
        assert_eq!(plan.settings(4).into_values().collect::<Vec<_>>(), ["2", "rate: y"]);
    }
}
