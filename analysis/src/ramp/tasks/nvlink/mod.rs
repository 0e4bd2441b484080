//! The tasks that test NVLink between nodes: a screen of pairs inside each domain, and a check of whole domains.

mod domains;
mod screen;

use fleetramp_model::name::NodeName;
use fleetramp_model::round::{Rank, Role, Trial};
use fleetramp_model::workload::{Traffic, Workload};

pub(crate) use self::domains::DomainCheck;
pub(crate) use self::screen::NvlinkScreen;
use crate::fleet::Fleet;

/// Builds a collective over all GPUs of these nodes of one domain.
pub(super) fn trial(fleet: &Fleet, traffic: &Traffic, nodes: &[NodeName]) -> Trial {
    let ranks_of = |node: &NodeName| {
        let devices = 0..fleet.inventory(node).devices.len() as u32;
        devices
            .map(|device| Rank { node: node.clone(), device: Some(device), rail: None })
            .collect::<Vec<_>>()
    };
    Trial {
        workload: Workload::Traffic(traffic.clone()),
        role: Role::Measured,
        ranks: nodes.iter().flat_map(ranks_of).collect(),
    }
}
