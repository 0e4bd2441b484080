//! Traffic between two nodes on several rails at once, with one trial for each rail.

use fleetramp_model::inventory::Rail;
use fleetramp_model::name::NodeName;
use fleetramp_model::round::{Rank, Role, Trial};
use fleetramp_model::workload::{Traffic, Workload};

use crate::fleet::{Class, Fleet, RailId};
use crate::trials::{self, TrialGroup};

/// Rails that a pair of nodes loads at the same time.
#[derive(Debug, Clone)]
pub(crate) struct RailGroup {
    pub rails: Vec<RailId>,
    /// The group has one rail, with a rank on every device, so its trials are like those of the fleet stage.
    pub is_like_fleet_stage: bool,
    traffic: Traffic,
}

impl RailGroup {
    /// Puts each of the class's rails into one group. Where a rank needs a GPU to itself, a group has no more
    /// rails than a node has GPUs.
    pub(crate) fn covering_all_rails(class: &Class) -> Vec<Self> {
        let Some(traffic) = class.traffic() else { return Vec::new() };
        let rails_at_once = if class.ranks_need_own_gpu() { class.device_count } else { class.rail_count };
        let rails: Vec<_> = class.rails().collect();
        let group_of = |rails: &[RailId]| Self {
            rails: rails.to_vec(),
            is_like_fleet_stage: class.rail_count == 1,
            traffic: traffic.clone(),
        };
        rails.chunks(rails_at_once.max(1)).map(group_of).collect()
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

    pub(crate) fn with_only(&self, rails: Vec<RailId>) -> Self {
        Self { rails, ..self.clone() }
    }

    pub(crate) fn is_all_rails_as_one(&self) -> bool {
        self.rails == [RailId::All]
    }

    /// Builds one trial for each of the group's rails that both nodes have.
    pub(crate) fn trials(&self, fleet: &Fleet, pair: [&NodeName; 2]) -> TrialGroup {
        if self.is_like_fleet_stage {
            if pair.iter().any(|node| fleet.rail(node, self.rails[0]).is_none()) {
                return Vec::new();
            }
            return vec![trials::between_nodes(fleet, &self.traffic, &pair.map(Clone::clone), self.rails[0])];
        }
        let [near, far] = pair.map(|node| self.ranks_by_rail(fleet, node));
        let mut group = Vec::new();
        for (near, far) in near.into_iter().zip(far) {
            if !near.is_empty() && !far.is_empty() {
                let workload = Workload::Traffic(self.traffic.clone());
                group.push(Trial { workload, role: Role::Measured, ranks: [near, far].concat() });
            }
        }
        group
    }

    /// Returns the node's ranks on each rail, and none for a rail that it lacks. A backend whose ranks need a
    /// GPU each gets one rank for each rail. Any other shares the devices out evenly among the rails.
    fn ranks_by_rail(&self, fleet: &Fleet, node: &NodeName) -> Vec<Vec<Rank>> {
        let device_count = fleet.inventory(node).devices.len() as u32;
        let devices_per_rail = device_count / self.rails.len() as u32;
        let mut free_gpus: Vec<u32> = (0..device_count).collect();
        let mut by_rail = Vec::new();
        for (position, &id) in (0..).zip(&self.rails) {
            let Some(rail) = fleet.rail(node, id) else {
                by_rail.push(Vec::new());
                continue;
            };
            let devices = if self.traffic.backend.properties().needs_own_gpu {
                vec![Some(take_nearest_gpu(rail, &mut free_gpus))]
            } else if devices_per_rail == 0 {
                vec![None]
            } else {
                (position * devices_per_rail..(position + 1) * devices_per_rail).map(Some).collect()
            };
            let rank_on = |device| Rank { node: node.clone(), device, rail: Some(rail.name.clone()) };
            by_rail.push(devices.into_iter().map(rank_on).collect());
        }
        by_rail
    }
}

/// Takes the free GPU that is nearest to the rail's port on the PCI bus, or else the first free one.
fn take_nearest_gpu(rail: &Rail, free_gpus: &mut Vec<u32>) -> u32 {
    let nearest = rail.port.nearest_gpus.iter().find_map(|gpu| free_gpus.iter().position(|free| free == gpu));
    free_gpus.remove(nearest.unwrap_or(0))
}
