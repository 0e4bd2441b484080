//! What the switches answer about the ports of a cable that has been named.

use fleetramp_analysis::simulation::{Ending, RoundSettings, Shape, SimulatedFleet, SimulatedTrial};
use fleetramp_analysis::strategy::{self, RunInfo};
use fleetramp_model::inventory::Inventory;
use fleetramp_model::outcome::{AttemptOutcome, RankEnd, RankReport, RoundOutcome, TrialOutcome, Watched};
use fleetramp_model::plan::{Locate, Only, Plan, Profile};
use fleetramp_model::protocol::{AttemptId, RoundId, Slot};
use fleetramp_model::result::RunResult;
use fleetramp_model::roster::Roster;
use fleetramp_model::round::{Rank, Trial};
use fleetramp_model::workload::{PortAddress, Workload};

/// Each port answers with a count that is made of its switch's LID and its own number.
fn end_of(fleet: &SimulatedFleet, attempt: &AttemptId, trial: &Trial) -> RankEnd {
    if let Workload::PortQuery(query) = &trial.workload {
        let reading =
            |at: &PortAddress| (at.prefix() + "SymbolErrorCounter", u64::from(100 * at.lid + at.port));
        return RankEnd::Watched(Watched {
            counters: query.ports.iter().map(reading).collect(),
            ..Watched::default()
        });
    }
    let member = |rank: &Rank| {
        let node = fleet.names.iter().position(|name| *name == rank.node).unwrap();
        (node, vec![Slot { device: rank.device, rail: rank.rail.clone() }])
    };
    let members: Vec<_> = trial.ranks.iter().map(member).collect();
    let trial = SimulatedTrial { attempt, workload: &trial.workload, members: &members };
    match fleet.run_together(&[trial], RoundSettings::default()).remove(0) {
        Ending::All(end) => end,
        Ending::Each(_) => panic!("only a script ends rank by rank"),
        Ending::HangsOn(node) => panic!("node {node} hangs"),
    }
}

fn locate(fault: &str) -> RunResult {
    let shape = Shape { nodes: 16, nodes_per_leaf: 4, devices: 1, rails: 1, spines: 4, ..Shape::standard() };
    let fleet = SimulatedFleet::new(shape, 1, &[fault.parse().unwrap()]).unwrap();
    let mut topology = fleet.topology_with_routes(0.0);
    for (switch, lid) in topology.switches.iter_mut().zip(21..) {
        switch.lid = Some(lid);
    }
    let node = |node| Inventory { workloads: vec!["collective".into()], ..fleet.inventory(node) };
    let plan = Plan {
        locate: Some(Locate::Active),
        only: Some(Only::Collective),
        ..Plan::new(Profile::Quick, fleet.names.clone(), 1)
    };
    let mut search =
        strategy::of(plan, Roster { nodes: (0..16).map(node).collect(), topology, ..Roster::default() });
    let run = RunInfo::new("run".parse().unwrap(), String::new());
    while let Some(trials) = search.next().map(|round| round.trials.clone()) {
        let round = RoundId { run: run.id.clone(), epoch: 1, index: search.rounds() };
        let mut outcome = RoundOutcome::default();
        for (position, trial) in (0..).zip(&trials) {
            let end = end_of(&fleet, &AttemptId { round: round.clone(), trial: position, number: 1 }, trial);
            let ranks =
                (0..).zip(&trial.ranks).map(|(rank, _)| RankReport { rank, end: end.clone(), late_s: None });
            let attempt = AttemptOutcome { ranks: ranks.collect(), ..AttemptOutcome::default() };
            outcome.trials.push(TrialOutcome { attempts: vec![attempt] });
        }
        search.observe(&outcome);
    }
    search.conclude(&run, "")
}

#[test]
fn each_end_of_a_slow_cable_gets_its_own_ports_readings() {
    let result = locate("cable:leaf3/spine2:50%");
    let ports = result.culprits[0].components.iter();
    let read: Vec<_> =
        ports.map(|port| (port.name.as_str(), port.readings["SymbolErrorCounter"].as_str())).collect();
    assert_eq!(read, [("leaf3 port 6", "2306"), ("spine2 port 3", "2603")]);
}
