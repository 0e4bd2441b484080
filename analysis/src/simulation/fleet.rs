//! A simulated fleet, and how a trial on it ends.

use std::time::Duration;

use fleetramp_model::inventory::Inventory;
use fleetramp_model::name::{BadName, NodeName};
use fleetramp_model::outcome::{self, FaultKind, RankEnd};
use fleetramp_model::protocol::{AttemptId, Slot};
use fleetramp_model::roster::Topology;
use fleetramp_model::workload::{Extent, Workload};

use super::fault::{BadFault, Effect, Fault, Harm, Part};
use super::shape::{Shape, rail_index};
use super::sharing::{self, Flow};
use super::speeds::{Occasion, Pace, Speeds};
use super::{figures, hardware};

const SPEED_OF_THE_SECOND_CLASS: f64 = 0.6;

#[derive(Debug, thiserror::Error)]
pub enum BadFleet {
    #[error(transparent)]
    Fault(#[from] BadFault),
    #[error(transparent)]
    Name(#[from] BadName),
}

#[derive(Debug)]
pub struct SimulatedFleet {
    pub shape: Shape,
    pub names: Vec<NodeName>,
    effects: Vec<Effect>,
    speeds: Speeds,
}

/// A node of a trial by its number, and where on it the ranks are.
pub type Member = (usize, Vec<Slot>);

/// One attempt of one of a round's trials.
#[derive(Debug, Clone, Copy)]
pub struct SimulatedTrial<'a> {
    pub attempt: &'a AttemptId,
    pub workload: &'a Workload,
    pub members: &'a [Member],
}

/// What all trials of a round have in common.
#[derive(Debug, Clone, Copy, Default)]
pub struct RoundSettings {
    /// This decides the noise, so two runs of one fleet differ as they would on real hardware.
    pub run_seed: u64,
    pub warm_up: Duration,
    pub window: Duration,
    /// The trials give their speed in this many slices of the window.
    pub series_slices: u32,
}

/// How a trial ends.
#[derive(Debug, Clone, PartialEq)]
pub enum Ending {
    /// Every rank gives this report.
    All(RankEnd),
    /// The ranks of this node hang, and the others wait for them.
    HangsOn(usize),
}

impl SimulatedFleet {
    pub fn new(shape: Shape, seed: u64, faults: &[Fault]) -> Result<Self, BadFleet> {
        let names = (0..shape.nodes).map(|node| shape.name(node).parse()).collect::<Result<_, _>>()?;
        let effects: Vec<_> = faults.iter().map(|fault| fault.effect(&shape)).collect::<Result<_, _>>()?;
        Ok(Self { speeds: Speeds::new(seed, &shape, &effects), shape, names, effects })
    }

    pub fn topology(&self) -> Topology {
        hardware::topology(&self.shape, &self.names)
    }

    pub fn inventory(&self, node: usize) -> Inventory {
        hardware::inventory(&self.shape, node, &self.names[node])
    }

    /// Returns how one attempt of a short trial ends, when it runs by itself. The same arguments always give
    /// the same ending.
    pub fn run(&self, attempt: &AttemptId, workload: &Workload, members: &[Member]) -> Ending {
        self.run_together(&[SimulatedTrial { attempt, workload, members }], RoundSettings::default())
            .remove(0)
    }

    /// Returns how each of a round's trials ends. They share the links that they cross.
    pub fn run_together(&self, trials: &[SimulatedTrial], settings: RoundSettings) -> Vec<Ending> {
        let round = trials.first().map_or(0, |trial| trial.attempt.round.index);
        let occasion = Occasion { run_seed: settings.run_seed, round };
        let (paces, flows): (Vec<_>, Vec<_>) =
            trials.iter().map(|trial| self.alone(trial.members, occasion)).unzip();
        let mut endings = Vec::new();
        for ((trial, pace), rate) in trials.iter().zip(paces).zip(sharing::rates(&flows)) {
            let noise = self.speeds.noise(&self.shape, occasion, trial.attempt);
            endings.push(self.ending(trial, occasion, pace.times(noise * rate / pace.cold), settings));
        }
        endings
    }

    fn ending(
        &self,
        trial: &SimulatedTrial,
        occasion: Occasion,
        pace: Pace,
        settings: RoundSettings,
    ) -> Ending {
        let &SimulatedTrial { workload, members, .. } = trial;
        let extent = workload.properties().extent;
        if extent == Extent::External {
            return failure(FaultKind::Error, "a simulated node runs no script");
        }
        if let Some(ending) = self.failure_between_nodes(members, occasion) {
            return ending;
        }
        if extent == Extent::Passive {
            return Ending::All(RankEnd::Watched(Default::default()));
        }
        let has_older_node = members.iter().any(|(node, _)| self.shape.is_of_the_second_class(*node));
        let course = figures::Course::new(
            pace.times(if has_older_node { SPEED_OF_THE_SECOND_CLASS } else { 1.0 }),
            settings.warm_up,
            settings.window,
            settings.series_slices,
        );
        let ranks = members.iter().map(|(_, slots)| slots.len()).sum();
        Ending::All(match workload.traffic() {
            Some(traffic) => figures::of_collective(traffic, members.len(), ranks, course),
            None => figures::of_device(workload, course),
        })
    }

    /// Returns the ending of a trial between nodes if one of them is made to hang or to give wrong data.
    fn failure_between_nodes(&self, members: &[Member], occasion: Occasion) -> Option<Ending> {
        if members.len() < 2 {
            return None;
        }
        let strikes = |node: usize, effect: &Effect| {
            members.iter().any(|(member, _)| *member == node)
                && self.speeds.is_there(Part::Node(node), effect.when, occasion)
        };
        self.effects.iter().find_map(|effect| match effect.harm {
            Harm::Hang(node) if strikes(node, effect) => Some(Ending::HangsOn(node)),
            Harm::Wrong(node) if strikes(node, effect) => {
                Some(failure(FaultKind::Wrong, "a simulated word was wrong"))
            }
            Harm::Hang(_) | Harm::Wrong(_) | Harm::Slow(..) => None,
        })
    }

    /// Returns the pace that a trial would have by itself, which is that of its slowest part, and the links
    /// that it may have to share. Inside a node its parts are its devices. Between nodes they are the rails and
    /// their switches, and the uplinks too if the nodes are on different leaves.
    fn alone(&self, members: &[Member], occasion: Occasion) -> (Pace, Flow) {
        let pace_of = |part| self.speeds.of_part(part, occasion);
        let leaf_group = |node: usize| node / self.shape.nodes_per_leaf;
        let spans_leaves = members.iter().any(|(node, _)| leaf_group(*node) != leaf_group(members[0].0));
        let (mut pace, mut links) = (Pace::steady(f64::MAX), Vec::new());
        for &(node, ref slots) in members {
            let of_node = pace_of(Part::Node(node));
            if members.len() == 1 {
                let devices = slots.iter().filter_map(|slot| Some(Part::Device(node, slot.device? as usize)));
                pace = devices.map(pace_of).fold(of_node, Pace::min);
                continue;
            }
            let rail = slots.first().and_then(|slot| rail_index(slot.rail.as_ref()?)).unwrap_or(0);
            let leaf = self.shape.leaf(node, rail);
            let of_port = of_node.min(pace_of(Part::Rail(node, rail))).min(pace_of(Part::Switch(leaf)));
            pace = pace.min(of_port);
            links.push((Part::Rail(node, rail), of_port.cold));
            if spans_leaves
                && !links
                    .iter()
                    .rev()
                    .take(self.shape.nodes_per_leaf + 1)
                    .any(|link| link.0 == Part::Uplink(leaf))
            {
                let of_uplink = pace_of(Part::Uplink(leaf));
                pace = pace.min(of_uplink);
                links.push((Part::Uplink(leaf), of_uplink.cold * self.shape.uplink_width()));
            }
        }
        (pace, Flow { demand: pace.cold, links })
    }
}

fn failure(kind: FaultKind, detail: &str) -> Ending {
    Ending::All(RankEnd::Failed(outcome::Fault::new(kind, detail)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simulation::shape::rail_name;

    fn fleet(faults: &[&str]) -> Result<SimulatedFleet, BadFleet> {
        SimulatedFleet::new(
            Shape::standard(),
            1,
            &faults.iter().map(|text| text.parse().unwrap()).collect::<Vec<_>>(),
        )
    }

    #[test]
    fn an_uplink_slows_only_what_leaves_its_leaf() {
        let fleet = fleet(&["uplink:leaf2:50%"]).unwrap();
        let slowest = |a, b| {
            let members = [a, b].map(|node| (node, vec![Slot { device: None, rail: Some(rail_name(0)) }]));
            fleet.alone(&members, Occasion { run_seed: 0, round: 0 }).0.cold
        };
        assert!(slowest(31, 32) < 0.55 && slowest(32, 33) > 0.9 && slowest(0, 64) > 0.9);
    }

    #[test]
    fn a_fault_must_name_a_part_of_the_fleet() {
        for text in ["node:sim1025", "node:gpu1", "device:sim0001/8", "rail:sim0001", "switch:leaf33"] {
            assert!(fleet(&[text]).unwrap_err().to_string().contains("its first node is sim0001"), "{text}");
        }
        for text in ["hang:sim1:30%", "hang:sim1@heat", "node:sim1@", "node:sim1@130%", "node:sim1@cold"] {
            assert_eq!(text.parse::<Fault>(), Err(BadFault::Form), "{text}");
        }
    }
}
