//! A check's parent sends its child one order, and the child answers with results.

use std::time::Duration;

use fleetramp_analysis::check::result_without_inventory;
use fleetramp_analysis::strategy::RunInfo;
use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::name::RunId;
use fleetramp_model::plan::Plan;
use fleetramp_model::result::RunResult;
use fleetramp_worker::node_check::Request;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    pub id: RunId,
    pub run_at_utc: String,
    pub plan: Plan,
    pub request: Request,
    /// The load may run for this long.
    pub time: Duration,
}

#[derive(Serialize, Deserialize)]
pub(super) enum ChildMessage {
    /// This is the result if no other message follows.
    SoFar(Box<RunResult>),
    Done(Box<RunResult>),
}

impl Order {
    pub(super) fn info(&self) -> RunInfo {
        RunInfo::new(self.id.clone(), self.run_at_utc.clone())
    }

    pub(super) fn out_of_time(&self, waiting_for: &str) -> RunResult {
        let (name, plan) = (&self.request.name, self.plan.clone());
        let message = format!("{name}: the check's budget ran out while it waited for {waiting_for}.");
        result_without_inventory(
            &self.info(),
            plan,
            Finding::new(Status::Inconclusive, Code::Interrupted, &message, vec![name.clone()]),
        )
    }
}
