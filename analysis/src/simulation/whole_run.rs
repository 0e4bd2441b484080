//! A whole run against a simulated fleet, with no processes and no network.

use std::collections::HashMap;

use fleetramp_model::name::NodeName;
use fleetramp_model::outcome::{
    AttemptOutcome, Fault, FaultKind, RankEnd, RankReport, RoundOutcome, TrialOutcome,
};
use fleetramp_model::plan::Plan;
use fleetramp_model::protocol::{AttemptId, RoundId, Slot};
use fleetramp_model::result::RunResult;
use fleetramp_model::roster::{Roster, Topology};
use fleetramp_model::round::Trial;

use super::fleet::{Ending, SimulatedFleet};
use crate::strategy::{self, RunInfo};

impl SimulatedFleet {
    /// Runs the plan's real strategy from its first round to its result, with this fleet in place of the
    /// workers.
    pub fn simulate(&self, plan: Plan, topology: Topology, run: &RunInfo) -> RunResult {
        let nodes = (0..self.names.len()).map(|node| self.inventory(node)).collect();
        let numbers: HashMap<_, _> = self.names.iter().zip(0..).collect();
        let mut strategy = strategy::of(plan, Roster { nodes, topology, ..Roster::default() });
        while let Some(round) = strategy.next() {
            let round_id = RoundId { run: run.id.clone(), epoch: 1, index: strategy.rounds() };
            let mut outcome = RoundOutcome::default();
            for (position, trial) in (0..).zip(&round.trials) {
                let attempt = AttemptId { round: round_id.clone(), trial: position, number: 1 };
                outcome
                    .trials
                    .push(TrialOutcome { attempts: vec![run_attempt(self, &numbers, &attempt, trial)] });
            }
            strategy.observe(&outcome);
        }
        strategy.conclude(run, "")
    }
}

/// Simulates one attempt, and gives each of its ranks the report that a worker would send.
fn run_attempt(
    fleet: &SimulatedFleet,
    numbers: &HashMap<&NodeName, usize>,
    attempt: &AttemptId,
    trial: &Trial,
) -> AttemptOutcome {
    let mut members = Vec::new();
    for ranks in trial.ranks_by_node() {
        let slots = ranks.iter().map(|rank| Slot { device: rank.device, rail: rank.rail.clone() }).collect();
        members.push((numbers[&ranks[0].node], slots));
    }
    let ending = fleet.run(attempt, &trial.workload, &members);
    let mut outcome = AttemptOutcome::default();
    for (number, rank) in (0..).zip(&trial.ranks) {
        let end = match &ending {
            Ending::All(end) => end.clone(),
            Ending::HangsOn(node) if *node == numbers[&rank.node] => {
                RankEnd::Failed(Fault::new(FaultKind::Hung, "it is simulated to hang"))
            }
            Ending::HangsOn(_) => RankEnd::Failed(Fault::new(FaultKind::Waited, "it waited for its peers")),
        };
        outcome.ranks.push(RankReport { rank: number, end, late_s: None });
    }
    outcome
}
