//! The scheduler, driven as a coordinator drives it, with a store that outlasts it.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use fleetramp_engine::scheduler::{Action, Scheduler};
use fleetramp_model::name::{NodeName, RunId};
use fleetramp_model::outcome::RoundOutcome;
use fleetramp_model::protocol::{RoundId, ToCoordinator, ToWorker};
use fleetramp_model::round::{KnobSetting, Rank, Role, Round, Timing, Trial};
use fleetramp_model::time::Moment;
use fleetramp_model::workload::{Compute, Precision, Workload};

use super::node::Node;
use super::{World, promises};

pub(super) struct Run {
    pub id: RunId,
    pub nodes: Vec<NodeName>,
    pub rounds: Vec<Round>,
    pub epoch: u32,
    pub committed: Vec<(RoundId, RoundOutcome)>,
    is_cancelled: bool,
    pub is_over: bool,
    /// These two are lost with the coordinator.
    pub holds_its_nodes: bool,
    committing: Option<(Moment, RoundId, RoundOutcome)>,
}

pub(super) struct Head {
    scheduler: Option<Scheduler>,
    pub paused_until: Moment,
    runs: Vec<Run>,
    /// The workers whose greeting it has read, and whose connections it takes to be open.
    greeted: BTreeSet<NodeName>,
}

fn round(nodes: &[NodeName], rng: &mut Rng) -> Round {
    let seconds = Duration::from_secs;
    let trial = |(place, nodes): (usize, &[NodeName])| Trial {
        workload: Workload::Compute(Compute::new(Precision::Fp32)),
        role: if place == 2 { Role::Background } else { Role::Measured },
        ranks: nodes
            .iter()
            .map(|node| Rank { node: node.clone(), device: Some(place as u32), rail: None })
            .collect(),
    };
    let groups = nodes.chunks(rng.usize(1..=nodes.len())).chain(rng.bool().then_some(nodes));
    let (trials, has_knobs) = (groups.enumerate().map(trial).collect(), rng.bool());
    let knob = |node: &NodeName| KnobSetting {
        node: node.clone(),
        knob: "env:K".parse().unwrap(),
        value: "v".into(),
        read_back: true,
    };
    Round {
        label: String::new(),
        knobs: nodes.iter().filter(|_| has_knobs).map(knob).collect(),
        settle: seconds(rng.u64(..3)),
        stagger: Duration::ZERO,
        timing: Timing {
            warm_up: Duration::ZERO,
            window: seconds([1, 3, 45][rng.usize(..3)]),
            setup_timeout: seconds(20),
            progress_timeout: seconds(10),
        },
        oversight: Default::default(),
        seed: 0,
        trials,
    }
}

impl Head {
    pub(super) fn new(names: &[NodeName], rng: &mut Rng) -> Self {
        let run = |number| {
            let count = rng.usize(1..=names.len());
            let nodes = rng.choose_multiple(names.iter().cloned(), count);
            Run {
                id: format!("run{number}").parse().unwrap(),
                rounds: (0..rng.usize(1..4)).map(|_| round(&nodes, rng)).collect(),
                nodes,
                epoch: 0,
                committed: Vec::new(),
                is_cancelled: false,
                is_over: false,
                holds_its_nodes: false,
                committing: None,
            }
        };
        Self {
            scheduler: None,
            paused_until: Moment(0),
            runs: (0..4).map(run).collect(),
            greeted: BTreeSet::new(),
        }
    }

    pub(super) fn is_up(&self) -> bool {
        self.scheduler.is_some()
    }

    pub(super) fn is_done(&self) -> bool {
        self.runs.iter().all(|run| run.is_over)
    }

    pub(super) fn kill(&mut self, world: &mut World, until: Moment) {
        world.tally.restarts += 1;
        (self.scheduler, self.paused_until) = (None, until);
        self.greeted.clear();
        for run in &mut self.runs {
            (run.holds_its_nodes, run.committing) = (false, None);
        }
    }

    pub(super) fn cancel_one(&mut self, world: &mut World) {
        let place = world.rng.usize(..self.runs.len());
        self.runs[place].is_cancelled = true;
    }

    pub(super) fn on_time(&mut self, world: &mut World, nodes: &mut [Node]) {
        if world.now < self.paused_until {
            return;
        }
        let scheduler = self.scheduler.get_or_insert_with(|| {
            let mut scheduler = Scheduler::default();
            for run in self.runs.iter_mut().filter(|run| !run.is_over) {
                run.epoch += 1;
                scheduler.reserve(run.id.clone(), run.nodes.clone());
            }
            scheduler
        });
        for node in nodes.iter().filter(|node| node.connection.is_none() && world.now >= node.cut_off_until) {
            if self.greeted.remove(&node.name) {
                scheduler.on_disconnected(world.now, &node.name);
            }
        }
        scheduler.on_time(world.now);
        for run in &mut self.runs {
            if let Some((_, id, outcome)) = run.committing.take_if(|(at, ..)| *at <= world.now) {
                promises::count(world, &id, &run.rounds[id.index as usize], &outcome);
                run.committed.push((id, outcome));
                scheduler.on_committed(&run.id);
                run.go_on(scheduler, world.now);
            } else if run.is_cancelled {
                scheduler.cancel(world.now, &run.id);
            }
        }
        self.act(world, nodes);
    }

    /// Returns whether there was a message.
    pub(super) fn receive(&mut self, world: &mut World, nodes: &mut [Node]) -> bool {
        let mut any = false;
        for place in 0..nodes.len() {
            let Node { name, connection, cut_off_until, .. } = &mut nodes[place];
            let is_listening = world.now >= self.paused_until.max(*cut_off_until);
            if let Some(scheduler) = self.scheduler.as_mut().filter(|_| is_listening)
                && let Some(message) =
                    connection.as_mut().and_then(|connection| connection.up.arrived(world.now))
            {
                self.greeted.extend(matches!(message, ToCoordinator::Hello { .. }).then(|| name.clone()));
                scheduler.on_message(world.now, name, message);
                self.act(world, nodes);
                any = true;
            }
        }
        any
    }

    fn act(&mut self, world: &mut World, nodes: &mut [Node]) {
        let scheduler = self.scheduler.as_mut().unwrap();
        while let Some(actions) = Some(scheduler.take_actions()).filter(|actions| !actions.is_empty()) {
            for action in actions {
                let place = |name: &NodeName| nodes.iter().position(|node| node.name == *name).unwrap();
                let of = |runs: &[Run], id: &RunId| runs.iter().position(|run| run.id == *id).unwrap();
                match action {
                    Action::Send { node, message } => {
                        for attempt in
                            if let ToWorker::Ack { attempts } = &message { &attempts[..] } else { &[] }
                        {
                            promises::check_acknowledgement(
                                &self.runs[of(&self.runs, &attempt.round.run)],
                                attempt,
                                &node,
                            );
                        }
                        if let Some(own) = &mut nodes[place(&node)].connection {
                            own.down.send(world, message.clone());
                        }
                    }
                    Action::Disconnect { node } => nodes[place(&node)].break_connection(world.now),
                    Action::Reserved { run } => {
                        let place = of(&self.runs, &run);
                        self.runs[place].holds_its_nodes = true;
                        self.runs[place].go_on(scheduler, world.now);
                    }
                    Action::RoundFinished { round, outcome } => {
                        let place = of(&self.runs, &round.run);
                        let earlier = self.runs[place].committing.replace((
                            world.within(Duration::from_secs(1)),
                            round,
                            outcome,
                        ));
                        assert!(earlier.is_none(), "a round finished twice");
                    }
                    Action::Surveyed { .. } => {}
                }
            }
        }
        world.tally.events += 1;
        promises::check_runs(&self.runs);
    }
}

impl Run {
    fn go_on(&mut self, scheduler: &mut Scheduler, now: Moment) {
        let index = self.committed.len();
        match self.rounds.get(index).filter(|_| !self.is_cancelled) {
            Some(round) => scheduler
                .submit(
                    now,
                    RoundId { run: self.id.clone(), epoch: self.epoch, index: index as u32 },
                    round.clone(),
                )
                .unwrap(),
            None => {
                (self.is_over, self.holds_its_nodes) = (true, false);
                scheduler.release(&self.id);
            }
        }
    }
}
