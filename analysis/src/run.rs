//! What the coordinator needs of any kind of run.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetramp_model::environment::Env;
use fleetramp_model::inventory::Inventory;
use fleetramp_model::name::{NodeName, RunId};
use fleetramp_model::outcome::RoundOutcome;
use fleetramp_model::result::RunResult;
use fleetramp_model::round::Round;

/// What the result says of the run itself.
#[derive(Debug, Clone)]
pub struct RunInfo {
    pub id: RunId,
    pub run_at_utc: String,
    pub started_by: Option<String>,
    /// This has the environment of each node that could be asked at the end of the run.
    pub env_after: BTreeMap<NodeName, Env>,
}

impl RunInfo {
    pub fn new(id: RunId, run_at_utc: String) -> Self {
        Self { id, run_at_utc, started_by: None, env_after: BTreeMap::new() }
    }
}

pub trait Strategy: Send + Sync {
    /// Returns the round to run now, or `None` when the run is over.
    fn next(&self) -> Option<&Round>;

    /// Takes the outcome of the round that [`Self::next`] gave. After a round that was cancelled, the
    /// same one is next again, less the nodes that are out.
    fn observe(&mut self, outcome: &RoundOutcome);

    /// Returns the number of rounds observed so far, which is also the index of the next.
    fn rounds(&self) -> u32;

    /// Returns a count that grows whenever the result is worth writing again: with each step of a ramp, and
    /// with each block of a sweep.
    fn milestones(&self) -> usize;

    /// Returns the nodes that may still be needed.
    fn nodes_still_in(&self) -> Vec<&Inventory>;

    /// Estimates how long the rest of the run will take.
    fn time_left(&self) -> Duration;

    /// Returns the result so far. `why_stopped` is used if the run is not over, and completes "The run
    /// stopped early: …".
    fn conclude(&self, run: &RunInfo, why_stopped: &str) -> RunResult;
}
