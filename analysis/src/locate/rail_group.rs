//! Traffic between two nodes on several rails at once, with one trial for each rail.

use fleetramp_model::name::NodeName;
use fleetramp_model::round::{Rank, Role, Trial};
use fleetramp_model::workload::{Traffic, Workload};

use crate::fleet::{Class, Fleet, RailId, port_gpus};
use crate::trials::{TrialGroup, devices_with_a_rank};

/// Rails that a pair of nodes loads at the same time.
#[derive(Debug, Clone)]
pub(crate) struct RailGroup {
    pub rails: Vec<RailId>,
    /// The group has one rail, with a rank on every device, so its trials are like those of the fleet stage.
    pub is_like_fleet_stage: bool,
    traffic: Traffic,
}

impl RailGroup {
    /// Puts each of the class's rails into one group. Where a rank needs a GPU to itself, ports that need the
    /// same GPU go into different groups.
    pub(crate) fn covering_all_rails(fleet: &Fleet, class: &Class) -> Vec<Self> {
        let Some(traffic) = class.traffic() else { return Vec::new() };
        let rails: Vec<_> = class.rails().collect();
        let group_of = |rails: Vec<RailId>| Self {
            rails,
            is_like_fleet_stage: class.rail_count == 1,
            traffic: traffic.clone(),
        };
        if traffic.backend.properties().has_one_rank_a_node {
            return rails.into_iter().map(|rail| group_of(vec![rail])).collect();
        } else if !class.ranks_need_own_gpu() {
            return Vec::from_iter((!rails.is_empty()).then(|| group_of(rails)));
        }
        let example = class.nodes.iter().find(|node| fleet.rail_count(node) == class.rail_count);
        let ports: Vec<_> = rails.iter().map(|&rail| Some(&fleet.rail(example?, rail)?.port)).collect();
        let turns = port_gpus::turns(&ports, class.device_count as u32);
        turns.iter().map(|turn| group_of(turn.iter().map(|&position| rails[position]).collect())).collect()
    }

    /// Returns the extra group that gives the fleet stage its reference. A class with one rail needs none,
    /// since the screen of that rail is already like the fleet stage.
    pub(crate) fn for_the_fleet_stage(class: &Class) -> Option<Self> {
        let traffic = class.traffic()?.clone();
        (class.rail_count > 1).then(|| Self {
            rails: vec![class.main_rail()],
            is_like_fleet_stage: true,
            traffic,
        })
    }

    /// Returns groups in which each rail comes twice, so that one port can carry two flows at once. The first
    /// half of a group's rails is for the one flow, and the second for the other. There are none if a node's
    /// only GPU would have to carry both.
    pub(crate) fn twice_over(&self, class: &Class) -> Vec<Self> {
        let at_once = if class.ranks_need_own_gpu() { class.device_count / 2 } else { self.rails.len() };
        if at_once == 0 {
            return Vec::new();
        }
        let doubled = |rails: &[RailId]| Self {
            rails: rails.repeat(2),
            is_like_fleet_stage: false,
            traffic: self.traffic.clone(),
        };
        self.rails.chunks(at_once).map(doubled).collect()
    }

    pub(crate) fn position_of(&self, rail: RailId) -> usize {
        self.rails.iter().position(|&other| other == rail).unwrap_or_default()
    }

    pub(crate) fn is_all_rails_as_one(&self) -> bool {
        self.rails == [RailId::All]
    }

    /// Builds one trial for each of the group's rails that both nodes have.
    pub(crate) fn trials(&self, fleet: &Fleet, pair: [&NodeName; 2]) -> TrialGroup {
        (0..self.rails.len()).filter_map(|position| self.trial(fleet, pair, position)).collect()
    }

    /// Builds the trial on the rail at this position, if both nodes have it. Each rail keeps to its own devices,
    /// so a node can have another partner on each.
    pub(crate) fn trial(&self, fleet: &Fleet, pair: [&NodeName; 2], position: usize) -> Option<Trial> {
        let [near, far] = pair.map(|node| self.ranks_on(fleet, node, position));
        let mut ranks = near?;
        ranks.extend(far?);
        Some(Trial { workload: Workload::Traffic(self.traffic.clone()), role: Role::Measured, ranks })
    }

    /// Returns the node's ranks on one rail. A backend whose ranks need a GPU each gets one rank for each rail.
    /// Any other shares the devices out evenly among the rails.
    fn ranks_on(&self, fleet: &Fleet, node: &NodeName, position: usize) -> Option<Vec<Rank>> {
        let rail = fleet.rail(node, self.rails[position])?;
        let device_count = fleet.inventory(node).devices.len() as u32;
        let devices_per_rail = device_count / self.rails.len() as u32;
        let devices = if self.is_like_fleet_stage || self.traffic.backend.properties().has_one_rank_a_node {
            devices_with_a_rank(fleet, &self.traffic, node)
        } else if self.traffic.backend.properties().needs_own_gpu {
            let ports: Vec<_> = self.rails.iter().map(|&id| Some(&fleet.rail(node, id)?.port)).collect();
            vec![port_gpus::gpu_of_each(&ports, device_count)[position]]
        } else if devices_per_rail == 0 {
            vec![None]
        } else {
            (position as u32 * devices_per_rail..).take(devices_per_rail as usize).map(Some).collect()
        };
        let rank_on = |device| Rank { node: node.clone(), device, rail: Some(rail.name.clone()) };
        Some(devices.into_iter().map(rank_on).collect())
    }
}
