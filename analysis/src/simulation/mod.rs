//! A fleet that exists only as a model: a seed, faults and a trial in, and its end out.
//!
//! Healthy speeds are normal with σ = 1.5%. A trial gives the speed of the slowest part that it
//! crosses, times normal noise with σ = 2%. The nominal rates are round numbers, not any product's.

mod fault;
mod rehearsal;

use std::collections::BTreeMap;
use std::f64::consts::TAU;

use fleetramp_model::environment::{Env, GPU_COUNT, hash};
use fleetramp_model::gpu::Card;
use fleetramp_model::inventory::{Device, DeviceKind, Inventory, Port, Rail, RailKind};
use fleetramp_model::name::{BadName, NodeName};
use fleetramp_model::outcome::{self, ComputeFigures, FaultKind, RankEnd, SizePoint, TrafficFigures};
use fleetramp_model::protocol::{AttemptId, Slot};
use fleetramp_model::roster::{Cable, Leaf, Topology};
use fleetramp_model::workload::{Collective, Workload};

pub use self::fault::{BadFault, Fault};
use self::fault::{Effect, Part};
use crate::scores::fabric_share;

const PART_SIGMA: f64 = 0.015;
const TRIAL_SIGMA: f64 = 0.02;
const FLOPS: f64 = 50e12;
const RAIL_BITS_PER_S: u64 = 400_000_000_000;
const RAIL_BYTES_PER_S: f64 = 45e9;
const INSIDE_BYTES_PER_S: f64 = 400e9;

#[derive(Debug, Clone)]
pub struct Shape {
    pub prefix: String,
    pub nodes: usize,
    pub nodes_per_leaf: usize,
    pub devices: usize,
    pub rails: usize,
    /// Each rail has leaves of its own.
    pub is_rail_optimised: bool,
    /// A trial's noise is Student's t with three degrees of freedom, on the same scale.
    pub has_heavy_tails: bool,
    /// Each slow part is so in half of the rounds.
    pub faults_come_and_go: bool,
    /// Every third node is of another model, at 60% of the speed.
    pub has_two_classes: bool,
}

impl Shape {
    pub fn standard() -> Self {
        Self {
            prefix: "sim".into(),
            nodes: 1024,
            nodes_per_leaf: 32,
            devices: 8,
            rails: 8,
            is_rail_optimised: false,
            has_heavy_tails: false,
            faults_come_and_go: false,
            has_two_classes: false,
        }
    }

    fn is_of_the_second_class(&self, node: usize) -> bool {
        self.has_two_classes && node % 3 == 2
    }

    /// How many leaves each node is on.
    fn planes(&self) -> usize {
        if self.is_rail_optimised { self.rails } else { 1 }
    }

    fn leaf(&self, node: usize, rail: usize) -> usize {
        node / self.nodes_per_leaf * self.planes() + rail % self.planes()
    }

    fn leaf_name(&self, leaf: usize) -> String {
        let rail = if self.is_rail_optimised {
            format!("-{}", rail_name(leaf % self.planes()))
        } else {
            String::new()
        };
        format!("leaf{}{rail}", leaf / self.planes() + 1)
    }

    /// Numbered from 1, and padded to one width.
    pub fn name(&self, node: usize) -> String {
        format!("{}{:02$}", self.prefix, node + 1, self.nodes.to_string().len())
    }

    pub fn leaves(&self) -> usize {
        self.nodes.div_ceil(self.nodes_per_leaf)
    }
}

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
    seed: u64,
    effects: Vec<Effect>,
    /// The share of its speed that each faulty part keeps.
    slowed: BTreeMap<Part, f64>,
}

/// A node of a trial, and where on it the ranks are.
pub type Member = (usize, Vec<Slot>);

/// How a trial ends: the same for all its ranks, but for those of a node that hangs.
#[derive(Debug, Clone, PartialEq)]
pub enum Ending {
    All(RankEnd),
    HangsOn(usize),
}

impl SimulatedFleet {
    pub fn new(shape: Shape, seed: u64, faults: &[Fault]) -> Result<Self, BadFleet> {
        let names = (0..shape.nodes).map(|node| shape.name(node).parse()).collect::<Result<_, _>>()?;
        let effects: Vec<_> = faults.iter().map(|fault| fault.effect(&shape)).collect::<Result<_, _>>()?;
        let mut rng = fastrand::Rng::with_seed(seed);
        let slowed = effects.iter().filter_map(|effect| match *effect {
            Effect::Slow(part, slowdown) => {
                Some((part, 1.0 - slowdown.unwrap_or_else(|| 0.15 + 0.35 * rng.f64())))
            }
            Effect::Wrong(_) | Effect::Hang(_) => None,
        });
        Ok(Self { slowed: slowed.collect(), shape, names, seed, effects })
    }

    pub fn topology(&self) -> Topology {
        let shape = &self.shape;
        let mut leaves: Vec<_> = (0..shape.leaves() * shape.planes())
            .map(|leaf| Leaf { name: shape.leaf_name(leaf), ..Leaf::default() })
            .collect();
        for (node, rail) in
            (0..shape.nodes).flat_map(|node| (0..shape.planes()).map(move |rail| (node, rail)))
        {
            let (leaf, name) = (&mut leaves[shape.leaf(node, rail)], &self.names[node]);
            leaf.nodes.push(name.clone());
            let guid = format!("{:#018x}", (node + 1) << 8 | rail);
            leaf.cables.extend(shape.is_rail_optimised.then(|| Cable {
                switch_port: leaf.nodes.len() as u32,
                guid,
                host: Some(name.clone()),
                rail: Some(rail_name(rail)),
            }));
        }
        Topology { leaves, file: None }
    }

    pub fn inventory(&self, node: usize) -> Inventory {
        let model =
            if self.shape.is_of_the_second_class(node) { "older simulated GPU" } else { "simulated GPU" };
        let device = Device { kind: DeviceKind::Gpu, model: model.into(), cores: Vec::new(), gpu: None };
        let rail = |index| Rail {
            port: Port { guid: Some(format!("{:#018x}", (node + 1) << 8 | index)), ..Port::default() },
            name: rail_name(index),
            kind: RailKind::Rdma,
            address: None,
            rate_bits_per_s: Some(RAIL_BITS_PER_S),
        };
        let Shape { devices, rails, .. } = self.shape;
        let env: Env = [
            ("gpu.model", model.into()),
            (GPU_COUNT, devices.to_string()),
            ("rails", format!("{rails} × 400 Gbit/s")),
        ]
        .map(|(key, value)| (key.into(), value))
        .into();
        Inventory {
            gpus: vec![Card { model: Some(model.into()), ..Card::default() }; devices],
            boot_id: format!("simulated {}", self.names[node]),

            memory_bytes: 2 << 40,
            devices: vec![device; devices],
            rails: (0..rails).map(rail).collect(),

            mpi: Some("simulated".into()),

            env_hash: hash(&env),
            env,
            simulated: true,
            ..Inventory::bare(self.names[node].clone())
        }
    }

    /// The noise depends on the attempt's place in its run and not on the run's id, so a seed
    /// gives the same ramp every time.
    pub fn run(&self, attempt: &AttemptId, workload: &Workload, members: &[Member]) -> Ending {
        if matches!(workload, Workload::Script(_)) {
            return Ending::All(RankEnd::Failed(outcome::Fault::new(
                FaultKind::Error,
                "a simulated node runs no script",
            )));
        }
        let has = |node: &usize| members.len() > 1 && members.iter().any(|(member, _)| member == node);
        for effect in &self.effects {
            match effect {
                Effect::Hang(node) if has(node) => return Ending::HangsOn(*node),
                Effect::Wrong(node) if has(node) => {
                    return Ending::All(RankEnd::Failed(outcome::Fault::new(
                        FaultKind::Wrong,
                        "a simulated word was wrong",
                    )));
                }
                _ => {}
            }
        }
        if matches!(workload, Workload::Watch(_)) {
            return Ending::All(RankEnd::Watched(Default::default()));
        }
        let round = attempt.round.index as usize;
        let draw = |turn: usize, sigma| {
            self.normal([turn << 8, round, attempt.trial as usize, attempt.number as usize], sigma) - 1.0
        };
        let chi = || ((1..=3).map(|turn| draw(turn, 1.0).powi(2)).sum::<f64>() / 3.0).sqrt();
        let noise =
            (1.0 + draw(0, TRIAL_SIGMA) / if self.shape.has_heavy_tails { chi() } else { 1.0 }).max(0.01);
        let class =
            if members.iter().any(|(node, _)| self.shape.is_of_the_second_class(*node)) { 0.6 } else { 1.0 };
        let speed = noise
            * class
            * self.parts(members).into_iter().map(|part| self.speed(part, round)).fold(f64::MAX, f64::min);
        let Workload::Traffic(traffic) = workload else {
            let flops_per_s = FLOPS * speed;
            let figures =
                ComputeFigures { flops_per_s, fastest_flops_per_s: flops_per_s, ..ComputeFigures::default() };
            return Ending::All(RankEnd::Computed(figures));
        };
        let ranks: usize = members.iter().map(|(_, slots)| slots.len()).sum();
        let per_node = ranks / members.len().max(1);
        let senders = if traffic.collective == Collective::Alltoall { per_node } else { 1 };
        let busbw = match members.len() {
            0 | 1 => INSIDE_BYTES_PER_S,
            _ => RAIL_BYTES_PER_S / senders as f64 / fabric_share(traffic.collective, ranks, per_node),
        };
        let point = |&size_bytes: &u64| {
            let time = size_bytes as f64 * traffic.collective.bus_factor(ranks) / (busbw * speed);
            SizePoint {
                size_bytes,
                iterations: 1,
                median_s: time,
                mean_s: time,
                p99_s: time,
                fastest_s: time,
            }
        };
        let points: Vec<_> = traffic.sizes_bytes.iter().map(point).collect();
        let goodput_bytes_per_s = points.last().map(|point| point.size_bytes as f64 / point.median_s);
        Ending::All(RankEnd::Exchanged(TrafficFigures {
            points,
            goodput_bytes_per_s,
            ..TrafficFigures::default()
        }))
    }

    /// Inside a node a trial crosses its devices, and between nodes their rails and switches.
    fn parts(&self, members: &[Member]) -> Vec<Part> {
        let pod = |node| node / self.shape.nodes_per_leaf;
        let spans_leaves = members.iter().any(|(node, _)| pod(node) != pod(&members[0].0));
        let mut parts = Vec::new();
        for (node, slots) in members {
            parts.push(Part::Node(*node));
            if members.len() == 1 {
                parts
                    .extend(slots.iter().filter_map(|slot| Some(Part::Device(*node, slot.device? as usize))));
            } else {
                let rail = slots
                    .first()
                    .and_then(|slot| slot.rail.as_ref()?.strip_prefix("rail")?.parse().ok())
                    .unwrap_or(0);
                let leaf = self.shape.leaf(*node, rail);
                parts.extend(
                    [Part::Rail(*node, rail), Part::Switch(leaf)]
                        .into_iter()
                        .chain(spans_leaves.then_some(Part::Uplink(leaf))),
                );
            }
        }
        parts
    }

    fn speed(&self, part: Part, round: usize) -> f64 {
        let key = match part {
            Part::Node(node) => [1, node, 0, 0],
            Part::Device(node, device) => [2, node, device, 0],
            Part::Rail(node, rail) => [3, node, rail, 0],
            Part::Switch(leaf) => [4, leaf, 0, 0],
            Part::Uplink(leaf) => [5, leaf, 0, 0],
        };
        let is_present = |_: &&f64| {
            !self.shape.faults_come_and_go || self.normal([key[0], key[1], key[2], round + 1], 1.0) < 1.0
        };
        self.normal(key, PART_SIGMA) * self.slowed.get(&part).filter(is_present).unwrap_or(&1.0)
    }

    /// Around 1, by Box and Muller's transform. The seed and the key fix it.
    fn normal(&self, key: [usize; 4], sigma: f64) -> f64 {
        let mixed =
            key.iter().fold(self.seed, |seed, &word| fastrand::Rng::with_seed(seed).u64(..) ^ word as u64);
        let mut rng = fastrand::Rng::with_seed(fastrand::Rng::with_seed(mixed).u64(..));
        1.0 + sigma * (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos()
    }
}

fn rail_name(index: usize) -> String {
    format!("rail{index}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fleet(faults: &[&str]) -> Result<SimulatedFleet, BadFleet> {
        let shape = Shape::standard();
        SimulatedFleet::new(shape, 1, &faults.iter().map(|text| text.parse().unwrap()).collect::<Vec<_>>())
    }

    #[test]
    fn healthy_speeds_have_the_stated_spread() {
        let fleet = fleet(&[]).unwrap();
        let speeds: Vec<_> = (0..8192).map(|i| fleet.speed(Part::Device(i / 8, i % 8), 0)).collect();
        let variance = speeds.iter().map(|speed| (speed - 1.0).powi(2)).sum::<f64>() / 8192.0;
        assert!(
            (crate::stats::mean(&speeds).unwrap() - 1.0).abs() < 0.001
                && (variance.sqrt() / 0.015 - 1.0).abs() < 0.05
        );
    }

    #[test]
    fn an_uplink_slows_only_what_leaves_its_leaf() {
        let fleet = fleet(&["uplink:leaf2:50%"]).unwrap();
        let slowest = |a, b| {
            let parts = fleet
                .parts(&[a, b].map(|node| (node, vec![Slot { device: None, rail: Some(rail_name(0)) }])));
            parts.into_iter().map(|part| fleet.speed(part, 0)).fold(f64::MAX, f64::min)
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
