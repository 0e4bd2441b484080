//! Estimating the power of all the run's machines, in a round that has run or in one that is about to.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fleetramp_model::inventory::Inventory;
use fleetramp_model::name::NodeName;
use fleetramp_model::outcome::RoundOutcome;
use fleetramp_model::round::Round;
use fleetramp_model::stats::mean;
use fleetramp_model::workload::{Extent, Precision, Workload, WorkloadKind};

use super::round::RoundPower;

struct Node {
    boot_id: String,
    device_model: String,
    device_count: usize,
}

/// Ranks that have this in common are taken to draw the same power.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LoadKind {
    device_model: String,
    workload: WorkloadKind,
    precision: Option<Precision>,
}

/// What one rank adds to its machine's power, as seen with this many ranks on the machine.
#[derive(Clone, Copy)]
struct RankPower {
    ranks: usize,
    watts: f64,
}

pub(super) struct PowerForecast {
    nodes: HashMap<NodeName, Node>,
    /// The key is the machine's boot id.
    idle_w: BTreeMap<String, f64>,
    per_rank: BTreeMap<LoadKind, RankPower>,
}

/// Says whether one rank of the workload may load all of its node's devices.
fn loads_a_whole_node(workload: WorkloadKind) -> bool {
    matches!(workload.properties().extent, Extent::External | Extent::Node)
}

impl PowerForecast {
    pub(super) fn new(roster: &[Inventory]) -> Self {
        let mut nodes = HashMap::new();
        for node in roster {
            let device_model = node.devices.first().map(|device| device.model.clone()).unwrap_or_default();
            nodes.insert(
                node.name.clone(),
                Node { boot_id: node.boot_id.clone(), device_model, device_count: node.devices.len() },
            );
        }
        Self { nodes, idle_w: BTreeMap::new(), per_rank: BTreeMap::new() }
    }

    pub(super) fn power_of(&self, round: &Round, outcome: &RoundOutcome) -> RoundPower {
        RoundPower::of(round, outcome, |node| &self.nodes[node].boot_id)
    }

    fn load_kind(&self, node: &NodeName, workload: &Workload) -> LoadKind {
        LoadKind {
            device_model: self.nodes[node].device_model.clone(),
            workload: workload.kind(),
            precision: workload.precision(),
        }
    }

    /// Learns each machine's idle power from a round, and what one rank of its workload adds. A figure from
    /// fuller machines is never replaced by one from emptier machines, since the large rounds are the ones to
    /// get right. Nothing is learnt of pulses, whose mean hides their peaks.
    pub(super) fn learn(&mut self, power: &RoundPower) {
        let mut seen: BTreeMap<LoadKind, Vec<RankPower>> = BTreeMap::new();
        for (id, machine) in &power.machines {
            let Some(idle_w) = machine.power.idle_w else { continue };
            self.idle_w.insert(id.clone(), idle_w);
            if let (Some(node), Some(loaded_w), Some(workload)) =
                (&machine.node, machine.power.loaded_w, &power.workload)
                && workload.properties().draws_steady_power
            {
                let watts = (loaded_w - idle_w).max(0.0) / machine.ranks as f64;
                seen.entry(self.load_kind(node, workload))
                    .or_default()
                    .push(RankPower { ranks: machine.ranks, watts });
            }
        }
        for (kind, machines) in seen {
            let ranks = machines.iter().map(|machine| machine.ranks).max().unwrap_or(0);
            if self.per_rank.get(&kind).is_none_or(|known| ranks >= known.ranks)
                && let Some(watts) = mean(&machines.iter().map(|machine| machine.watts).collect::<Vec<_>>())
            {
                self.per_rank.insert(kind, RankPower { ranks, watts });
            }
        }
    }

    /// Predicts the power of all machines during the round. A load that has not been seen yet is taken to be
    /// as heavy as the heaviest that has.
    pub(super) fn predict_w(&self, round: &Round) -> Option<f64> {
        let of_one_device = self.per_rank.iter().filter(|(kind, _)| !loads_a_whole_node(kind.workload));
        let heaviest_w = of_one_device.map(|(_, rank)| rank.watts).fold(0.0, f64::max);
        let mut load_w = 0.0;
        for trial in &round.trials {
            for ranks in trial.ranks_by_node() {
                let known = self.per_rank.get(&self.load_kind(&ranks[0].node, &trial.workload));
                let devices = if loads_a_whole_node(trial.workload.kind()) {
                    self.nodes[&ranks[0].node].device_count
                } else {
                    1
                };
                load_w += ranks.len() as f64 * known.map_or(devices as f64 * heaviest_w, |rank| rank.watts);
            }
        }
        Some(self.idle_total_w(|_| true)? + load_w)
    }

    /// Estimates what all machines drew during a round. A loaded machine without a sensor is taken to be like
    /// the others.
    pub(super) fn drawn_w(&self, power: &RoundPower) -> Option<f64> {
        let loaded: Vec<_> = power.machines.values().filter_map(|machine| machine.power.loaded_w).collect();
        let others_w = self.idle_total_w(|id| !power.machines.contains_key(id)).unwrap_or(0.0);
        Some(mean(&loaded)? * power.machines.len() as f64 + others_w)
    }

    /// Sums the idle power of the chosen machines. A machine without a reading is taken to be like the
    /// others.
    fn idle_total_w(&self, is_chosen: impl Fn(&str) -> bool) -> Option<f64> {
        let usual_w = mean(&self.idle_w.values().copied().collect::<Vec<_>>())?;
        let machines: BTreeSet<_> =
            self.nodes.values().map(|node| &node.boot_id).filter(|id| is_chosen(id)).collect();
        Some(machines.into_iter().map(|id| self.idle_w.get(id).copied().unwrap_or(usual_w)).sum())
    }
}
