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
use fleetramp_model::round::{Round, Timing, Trial};

use super::fleet::{Ending, Member, RoundSettings, SimulatedFleet, SimulatedTrial};
use crate::strategy::{self, RunInfo};

/// This has each node's number in the fleet.
type Numbers<'a> = HashMap<&'a NodeName, usize>;

impl SimulatedFleet {
    /// Runs the plan's real strategy from its first round to its result, with this fleet in place of the
    /// workers. The plan's seed and the run's id decide the noise.
    pub fn simulate(&self, plan: Plan, topology: Topology, run: &RunInfo) -> RunResult {
        self.simulate_rounds(plan, topology, run, u32::MAX)
    }

    /// Does the same, but stops the run after this many rounds.
    pub fn simulate_rounds(
        &self,
        plan: Plan,
        topology: Topology,
        run: &RunInfo,
        most_rounds: u32,
    ) -> RunResult {
        let nodes = (0..self.names.len()).map(|node| self.inventory(node)).collect();
        let numbers: Numbers = self.names.iter().zip(0..).collect();
        let id_seed =
            run.id.as_str().bytes().fold(0, |seed: u64, byte| seed.wrapping_mul(257) ^ u64::from(byte));
        let mut strategy = strategy::of(plan, Roster { nodes, topology, ..Roster::default() });
        while let Some(round) = strategy.next().filter(|_| strategy.rounds() < most_rounds) {
            let id = RoundId { run: run.id.clone(), epoch: 1, index: strategy.rounds() };
            let outcome = self.run_round(&numbers, &id, round, round.seed ^ id_seed);
            strategy.observe(&outcome);
        }
        strategy.conclude(run, "it had had its rounds")
    }

    fn run_round(&self, numbers: &Numbers, id: &RoundId, round: &Round, run_seed: u64) -> RoundOutcome {
        let mut attempts = Vec::new();
        for (position, trial) in (0..).zip(&round.trials) {
            let attempt = AttemptId { round: id.clone(), trial: position, number: 1 };
            attempts.push((attempt, &trial.workload, members_of(numbers, trial)));
        }
        let trials: Vec<_> = attempts
            .iter()
            .map(|(attempt, workload, members)| SimulatedTrial { attempt, workload, members })
            .collect();
        let Timing { warm_up, window, .. } = round.timing;
        let settings =
            RoundSettings { run_seed, warm_up, window, series_slices: round.oversight.series_slices };
        let knobs = round.knobs.iter().map(|setting| (setting.knob.clone(), setting.value.clone())).collect();
        let endings = self.run_under(&knobs, &trials, settings);
        let mut outcome = RoundOutcome::default();
        for (trial, ending) in round.trials.iter().zip(&endings) {
            outcome.trials.push(TrialOutcome { attempts: vec![reports(numbers, trial, ending)] });
        }
        outcome
    }
}

fn members_of(numbers: &Numbers, trial: &Trial) -> Vec<Member> {
    let mut members = Vec::new();
    for ranks in trial.ranks_by_node() {
        let slots = ranks.iter().map(|rank| Slot { device: rank.device, rail: rank.rail.clone() }).collect();
        members.push((numbers[&ranks[0].node], slots));
    }
    members
}

/// Gives each of the trial's ranks the report that a worker would send.
fn reports(numbers: &Numbers, trial: &Trial, ending: &Ending) -> AttemptOutcome {
    let mut outcome = AttemptOutcome::default();
    for (number, (position, rank)) in
        (0..).zip(trial.ranks_by_node().flat_map(|ranks| ranks.iter().enumerate()))
    {
        let node = numbers[&rank.node];
        let end = match ending.report(node, position) {
            Some(end) => end.clone(),
            None if *ending == Ending::HangsOn(node) => {
                RankEnd::Failed(Fault::new(FaultKind::Hung, "it is simulated to hang"))
            }
            None => RankEnd::Failed(Fault::new(FaultKind::Waited, "it waited for its peers")),
        };
        outcome.ranks.push(RankReport { rank: number, end, late_s: None });
    }
    outcome
}
