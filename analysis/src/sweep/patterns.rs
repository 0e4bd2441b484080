//! Traffic that congests a fabric. It is made of ordinary trials, so that every backend can carry it.

use fleetramp_model::name::NodeName;
use fleetramp_model::round::{Rank, Role, Trial};
use fleetramp_model::sweep::Pattern;
use fleetramp_model::workload::{Algorithm, Collective, Traffic, Training, Workload};

use crate::fleet::{Class, Fleet, RailId};
use crate::trials;

/// At most this many flows go into one node, since each of them is a process there.
const MOST_FAN_IN: usize = 16;
const LATENCY_BYTES: u64 = 8;
/// With fewer nodes than this, one end of the victim is the congested node itself.
const LEAST_NODES_FOR_A_BYSTANDER: usize = 6;
/// The victim's small messages get as much of the window as its large ones.
const SMALLER_SIZES_PCT: u32 = 50;

pub(super) fn least_nodes(pattern: Pattern) -> usize {
    match pattern {
        Pattern::Victim => 3,
        Pattern::Incast | Pattern::Alltoall | Pattern::Collective | Pattern::Training => 2,
    }
}

/// One end of a flow. The GPU is used only by a backend whose ranks need one.
struct End<'a> {
    node: &'a NodeName,
    gpu: usize,
}

pub(super) struct PatternBuilder<'a> {
    pub fleet: &'a Fleet,
    pub class: &'a Class,
    pub traffic: &'a Traffic,
}

impl PatternBuilder<'_> {
    /// Builds the trials of one round. `is_quiet` leaves a victim without its congestion.
    pub(super) fn trials(&self, pattern: Pattern, nodes: &[NodeName], is_quiet: bool) -> Vec<Trial> {
        match pattern {
            Pattern::Incast => self.incast(nodes, Role::Measured, 0),
            Pattern::Alltoall | Pattern::Collective => vec![self.collective_over_all(nodes)],
            Pattern::Training => {
                let trial = |training: &Training| {
                    let traffic = Traffic { algorithm: Algorithm::Library, ..training.traffic.clone() };
                    trials::training(self.fleet, self.class, &Training { traffic, ..training.clone() }, nodes)
                };
                self.class.training.iter().map(trial).collect()
            }
            Pattern::Victim => self.victim_and_congestion(nodes, is_quiet),
        }
    }

    /// Builds a small all-reduce between two nodes, which comes first, and an incast among the other nodes
    /// that gets in its way. In a small fleet the victim ends on the incast's first sink, where it then takes
    /// the first GPU.
    fn victim_and_congestion(&self, nodes: &[NodeName], is_quiet: bool) -> Vec<Trial> {
        let can_share_a_node = !self.class.ranks_need_own_gpu() || self.class.device_count > 1;
        let shares_the_sink = nodes.len() < LEAST_NODES_FOR_A_BYSTANDER && can_share_a_node;
        let (near, far) = (if shares_the_sink { 0 } else { 1 }, nodes.len() - 1);
        let sizes_bytes = vec![LATENCY_BYTES, self.flow_bytes().max(2 * LATENCY_BYTES)];
        let ends = [near, far].map(|position| End { node: &nodes[position], gpu: 0 });
        let mut trials = vec![self.flow(Collective::AllReduce, sizes_bytes, Role::Measured, ends)];
        if !is_quiet {
            let congestors: Vec<_> = nodes[..1].iter().chain(&nodes[near + 1..far]).cloned().collect();
            trials.extend(self.incast(&congestors, Role::Background, usize::from(shares_the_sink)));
        }
        trials
    }

    fn scored_bytes(&self) -> u64 {
        self.traffic
            .sizes_bytes
            .last()
            .copied()
            .unwrap_or(self.traffic.backend.properties().default_sizes.flow_bytes)
    }

    /// Returns the size of one flow's messages: the user's `--size`, or else the backend's usual one.
    fn flow_bytes(&self) -> u64 {
        let usual = self.traffic.backend.properties().default_sizes.flow_bytes;
        self.fleet.plan.size_bytes.unwrap_or(usual.min(self.scored_bytes()))
    }

    /// Builds many flows into few nodes. The first nodes receive, and the others send to them in turn, so
    /// that flows cross the leaves. A sink's flows end on its GPUs from `first_gpu` on.
    fn incast(&self, nodes: &[NodeName], role: Role, first_gpu: usize) -> Vec<Trial> {
        let fan_in =
            if self.class.ranks_need_own_gpu() { self.class.device_count - first_gpu } else { MOST_FAN_IN };
        let (sinks, senders) = nodes.split_at(nodes.len().div_ceil(fan_in + 1));
        let mut flows = Vec::new();
        for (turn, sender) in senders.iter().enumerate() {
            let sink = End { node: &sinks[turn % sinks.len()], gpu: first_gpu + turn / sinks.len() };
            flows.push(self.flow(
                Collective::Broadcast,
                vec![self.flow_bytes()],
                role,
                [End { node: sender, gpu: 0 }, sink],
            ));
        }
        flows
    }

    /// Builds a trial of two ranks. Every flow uses the first rail, since flows on different rails would not
    /// meet.
    fn flow(&self, collective: Collective, sizes_bytes: Vec<u64>, role: Role, ends: [End; 2]) -> Trial {
        let rank = |End { node, gpu }| Rank {
            node: node.clone(),
            device: self.class.ranks_need_own_gpu().then_some(gpu as u32),
            rail: self.fleet.rail(node, RailId::FIRST).map(|rail| rail.name.clone()),
        };
        let traffic = Traffic {
            collective,
            algorithm: Algorithm::Library,
            sizes_bytes,
            smaller_sizes_pct: SMALLER_SIZES_PCT,
            over_nvlink: false,
            ..self.traffic.clone()
        };
        Trial { workload: Workload::Traffic(traffic), role, ranks: ends.map(rank).into() }
    }

    /// Builds the plan's collective over all the nodes, at the scored size only. A backend that needs no GPU
    /// gets one rank on each node, which is enough to fill its link.
    fn collective_over_all(&self, nodes: &[NodeName]) -> Trial {
        let traffic = Traffic {
            algorithm: Algorithm::Library,
            sizes_bytes: vec![self.scored_bytes()],
            ..self.traffic.clone()
        };
        let mut trial = trials::between_nodes(self.fleet, &traffic, nodes, self.class.main_rail());
        if !self.class.ranks_need_own_gpu() {
            for rank in &mut trial.ranks {
                rank.device = None;
            }
            trial.ranks.dedup();
        }
        trial
    }
}
