//! What a standing worker lets a plan do. It comes from the worker's own configuration.
//!
//! The worker enforces it. The coordinator is told a copy only to refuse a plan before it queues.

mod whole_plan;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::knob::Knob;

use crate::time::seconds;
use crate::units::show_duration;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    /// Exact names: a prefix such as `NCCL_*` would let a plan load a library.
    pub knobs: Vec<Knob>,
    /// The longest that one trial may load the node, warm-up and cool-down included.
    #[serde(rename = "max_trial_s", with = "seconds")]
    pub max_trial: Duration,
    pub max_temperature_c: Option<u32>,
    pub scripts: Vec<String>,
    pub dcqcn: bool,
    pub opensm: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the variable {0} is not among the worker's `variables`")]
    Variable(String),
    #[error("the file {0} is not among the worker's `files`")]
    File(String),
    #[error("the worker has no `getter` and `setter` named {0}")]
    Program(String),
    #[error("the script {0} is not among the worker's `scripts`")]
    Script(String),
    #[error("`{0}` is not set in the worker's configuration")]
    NotSet(&'static str),
    #[error("a trial of {} is over the worker's `max_trial` of {}", show_duration(*.asked), show_duration(*.most))]
    TooLong { asked: Duration, most: Duration },
}

impl Policy {
    pub fn check_knob(&self, knob: &Knob) -> Result<(), Refusal> {
        match knob {
            _ if self.knobs.contains(knob) => Ok(()),
            Knob::Variable(name) => Err(Refusal::Variable(name.clone())),
            Knob::File(path) => Err(Refusal::File(path.clone())),
            Knob::Program(name) => Err(Refusal::Program(name.clone())),
            Knob::GpuClock => Err(Refusal::NotSet("clock_lock")),
            // These touch only the trial's own sockets and queue pairs.
            Knob::TcpAlgorithm | Knob::Verbs(_) => Ok(()),
            Knob::Dcqcn(_) => self.dcqcn.then_some(()).ok_or(Refusal::NotSet("dcqcn")),
            Knob::Opensm(_) | Knob::Template(_) => {
                self.opensm.then_some(()).ok_or(Refusal::NotSet("opensm_conf"))
            }
        }
    }

    pub fn check_length(&self, asked: Duration) -> Result<(), Refusal> {
        if asked <= self.max_trial { Ok(()) } else { Err(Refusal::TooLong { asked, most: self.max_trial }) }
    }
}
