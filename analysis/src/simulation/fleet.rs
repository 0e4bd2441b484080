//! A simulated fleet, and how a trial on it ends.

use fleetramp_model::inventory::Inventory;
use fleetramp_model::name::{BadName, NodeName};
use fleetramp_model::outcome::{self, FaultKind, RankEnd};
use fleetramp_model::protocol::{AttemptId, Slot};
use fleetramp_model::roster::Topology;
use fleetramp_model::workload::{Extent, Workload};

use super::fault::{BadFault, Effect, Fault, Part};
use super::shape::{Shape, rail_index};
use super::speeds::Speeds;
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
        Ok(Self { speeds: Speeds::new(seed, &effects), shape, names, effects })
    }

    pub fn topology(&self) -> Topology {
        hardware::topology(&self.shape, &self.names)
    }

    pub fn inventory(&self, node: usize) -> Inventory {
        hardware::inventory(&self.shape, node, &self.names[node])
    }

    /// Returns how one attempt of a trial ends. The same arguments always give the same ending.
    pub fn run(&self, attempt: &AttemptId, workload: &Workload, members: &[Member]) -> Ending {
        let extent = workload.properties().extent;
        if extent == Extent::External {
            return failure(FaultKind::Error, "a simulated node runs no script");
        }
        if let Some(ending) = self.failure_between_nodes(members) {
            return ending;
        }
        if extent == Extent::Passive {
            return Ending::All(RankEnd::Watched(Default::default()));
        }
        let speed = self.speed(attempt, members);
        let ranks = members.iter().map(|(_, slots)| slots.len()).sum();
        Ending::All(match workload.traffic() {
            Some(traffic) => figures::of_collective(traffic, members.len(), ranks, speed),
            None => figures::of_device(workload, speed),
        })
    }

    /// Returns the ending of a trial between nodes if one of them is made to hang or to give wrong data.
    fn failure_between_nodes(&self, members: &[Member]) -> Option<Ending> {
        let takes_part = |node: usize| members.len() > 1 && members.iter().any(|(member, _)| *member == node);
        self.effects.iter().find_map(|effect| match *effect {
            Effect::Hang(node) if takes_part(node) => Some(Ending::HangsOn(node)),
            Effect::Wrong(node) if takes_part(node) => {
                Some(failure(FaultKind::Wrong, "a simulated word was wrong"))
            }
            Effect::Hang(_) | Effect::Wrong(_) | Effect::Slow(..) => None,
        })
    }

    /// Returns the attempt's speed as a share of the nominal one. It is that of its slowest part, with noise.
    fn speed(&self, attempt: &AttemptId, members: &[Member]) -> f64 {
        let has_older_node = members.iter().any(|(node, _)| self.shape.is_of_the_second_class(*node));
        let of_class = if has_older_node { SPEED_OF_THE_SECOND_CLASS } else { 1.0 };
        self.speeds.noise(&self.shape, attempt)
            * of_class
            * self.slowest_part(members, attempt.round.index as usize)
    }

    fn slowest_part(&self, members: &[Member], round: usize) -> f64 {
        self.parts_crossed(members)
            .into_iter()
            .map(|part| self.speeds.of_part(&self.shape, part, round))
            .fold(f64::MAX, f64::min)
    }

    /// Returns the parts that can slow a trial. Inside a node those are its devices. Between nodes they are
    /// the rails and their switches, and the uplinks too if the nodes are on different leaves.
    fn parts_crossed(&self, members: &[Member]) -> Vec<Part> {
        let leaf_group = |node: usize| node / self.shape.nodes_per_leaf;
        let spans_leaves = members.iter().any(|(node, _)| leaf_group(*node) != leaf_group(members[0].0));
        let mut parts = Vec::new();
        for &(node, ref slots) in members {
            parts.push(Part::Node(node));
            if members.len() == 1 {
                parts.extend(slots.iter().filter_map(|slot| Some(Part::Device(node, slot.device? as usize))));
                continue;
            }
            let rail = slots.first().and_then(|slot| rail_index(slot.rail.as_ref()?)).unwrap_or(0);
            let leaf = self.shape.leaf(node, rail);
            parts.extend([Part::Rail(node, rail), Part::Switch(leaf)]);
            if spans_leaves {
                parts.push(Part::Uplink(leaf));
            }
        }
        parts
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
            fleet.slowest_part(
                &[a, b].map(|node| (node, vec![Slot { device: None, rail: Some(rail_name(0)) }])),
                0,
            )
        };
        assert!(slowest(31, 32) < 0.55 && slowest(32, 33) > 0.9 && slowest(0, 64) > 0.9);
    }

    #[test]
    fn a_fault_must_name_a_part_of_the_fleet() {
        for text in ["node:sim1025", "node:gpu1", "device:sim0001/8", "rail:sim0001", "switch:leaf33"] {
            assert!(fleet(&[text]).unwrap_err().to_string().contains("its first node is sim0001"), "{text}");
        }
        assert_eq!("hang:sim1:30%".parse::<Fault>(), Err(BadFault::Form));
    }
}
