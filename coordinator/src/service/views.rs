//! What callers are told of the runs and the fleet: the store's records, and what is going on now.

use std::collections::HashMap;

use fleetramp_model::finding::Status;
use fleetramp_model::fleet_status::{FleetState, NodeState, Presence, RunState, RunSummary};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::RunId;
use fleetramp_model::text::shortened;

use super::{Coordinator, RequestError};

impl Coordinator {
    /// Finds a run by its id, or by a prefix that no other run has.
    pub(crate) fn find(&self, run: &str) -> Result<RunSummary, RequestError> {
        if run.is_empty() {
            return Err(RequestError::NoSuchRun(String::new()));
        }
        let mut found = self.summaries(run, 2)?.into_iter();
        match (found.next(), found.next()) {
            (None, _) => Err(RequestError::NoSuchRun(shortened(run, 128))),
            (Some(first), Some(second)) if first.ramp_run_id.as_str() != run => {
                Err(RequestError::Wrong(format!(
                    "{run} could be {} or {}; give more of the id",
                    first.ramp_run_id, second.ramp_run_id
                )))
            }
            (Some(only), _) => Ok(only),
        }
    }

    pub(crate) fn summaries(&self, prefix: &str, limit: u32) -> Result<Vec<RunSummary>, RequestError> {
        Ok(self.as_they_stand(self.store.summaries(prefix, limit)?))
    }

    /// Returns the open runs in the queue's order.
    pub(crate) fn open_summaries(&self) -> Result<Vec<RunSummary>, RequestError> {
        Ok(self.as_they_stand(self.store.open_summaries()?))
    }

    /// Returns a number that changes whenever the run's stored result does, or `None` once the run is no
    /// longer open.
    pub(crate) fn rounds_saved(&self, run: &RunId) -> Option<u32> {
        self.open().get(run).map(|open| open.rounds_saved)
    }

    /// Returns the nodes, sorted by name. A node that has not come back since a restart is still known by its
    /// verdict.
    pub(crate) fn fleet(&self) -> Result<FleetState, RequestError> {
        let mut fleet = self.hub.fleet();
        let (mut verdicts, mut simulated) = (self.store.verdicts(false)?, self.store.verdicts(true)?);
        fleet.unrestored = self.store.unrestored()?;
        for node in &mut fleet.nodes {
            node.verdict = if node.simulated { &mut simulated } else { &mut verdicts }.remove(&node.name);
        }
        fleet.nodes.extend(verdicts.into_iter().map(|(name, last)| NodeState {
            name,
            presence: Presence::Away,
            run: None,
            simulated: false,
            env_hash: None,
            devices: None,
            warning: None,
            verdict: Some(last),
        }));
        fleet.nodes.sort_by_cached_key(|node| (node.name.as_str().len(), node.name.clone()));
        fleet.fabric_faults = self.store.fabric_faults()?;
        fleet.flagged = self.store.history_summaries(true)?;
        warn_of_nodes_behind_faults(&mut fleet);
        Ok(fleet)
    }

    fn as_they_stand(&self, mut summaries: Vec<RunSummary>) -> Vec<RunSummary> {
        for summary in summaries.iter_mut().filter(|summary| summary.state != RunState::Finished) {
            let blockers = self.hub.blockers(&summary.ramp_run_id);
            let waits: Vec<_> = blockers
                .iter()
                .map(|(run, nodes)| format!("the run {run} to be done with {}", fold(nodes)))
                .collect();
            match self.open().get(&summary.ramp_run_id) {
                Some(_) if !waits.is_empty() => {
                    summary.activity = Some(format!("waiting for {}", waits.join(", and ")))
                }
                Some(open) => {
                    summary.state = RunState::Running;
                    summary.progress_pct = (!open.planned.is_zero())
                        .then(|| 100.0 - 100.0 * open.time_left.div_duration_f64(open.planned));
                    (summary.activity, summary.time_left_s) =
                        (open.activity.clone(), Some(open.time_left.as_secs_f64()));
                }
                None => summary.activity = Some("waiting for the coordinator to be restarted".into()),
            }
        }
        summaries
    }
}

/// A run may pass a node without having crossed its bad uplink. The node keeps its warning while the fault
/// stands.
fn warn_of_nodes_behind_faults(fleet: &mut FleetState) {
    let mut codes: HashMap<_, Vec<_>> = HashMap::new();
    for fault in &fleet.fabric_faults {
        for node in &fault.nodes {
            codes.entry((node, fault.simulated)).or_default().push(fault.code.to_string());
        }
    }
    for node in &mut fleet.nodes {
        let Some(verdict) = &mut node.verdict else { continue };
        for code in codes.get(&(&node.name, verdict.simulated)).into_iter().flatten() {
            verdict.status = verdict.status.max(Status::Warn);
            if !verdict.codes.contains(code) {
                verdict.codes.push(code.clone());
            }
        }
    }
}
