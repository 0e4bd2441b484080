//! Nodes on which NCCL went through the host's memory although they have a faster way. It does so silently.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::name::NodeName;
use fleetramp_model::outcome::TrafficFigures;
use fleetramp_model::round::Rank;

use super::findings::Findings;
use crate::fleet::Fleet;
use crate::published::Table;

#[derive(Debug, Clone, Default)]
pub(super) struct SlowTransports {
    on_shared_memory: BTreeSet<NodeName>,
    /// For each node and each RDMA rail that it used, this says whether any connection had GPUDirect. A GPU far
    /// from the port goes without by design, so one connection is enough.
    has_gpudirect: BTreeMap<NodeName, BTreeMap<String, bool>>,
}

impl SlowTransports {
    pub(super) fn record(&mut self, rank: &Rank, figures: &TrafficFigures) {
        for transport in &figures.transports {
            if transport == "SHM" {
                self.on_shared_memory.insert(rank.node.clone());
            } else if transport.starts_with("NET/")
                && !transport.starts_with("NET/Socket")
                && let Some(rail) = &rank.rail
            {
                let rails = self.has_gpudirect.entry(rank.node.clone()).or_default();
                *rails.entry(rail.clone()).or_default() |= transport.ends_with("/GDRDMA");
            }
        }
    }

    /// A run that sets one of NCCL's variables for these ways has chosen them, and gets no finding.
    pub(super) fn report(&self, fleet: &Fleet, findings: &mut Findings) {
        let sets = |prefix: &str| fleet.plan.knobs().any(|knob| knob.to_string().starts_with(prefix));
        if !sets("env:NCCL_P2P_") {
            let nodes =
                self.on_shared_memory.iter().filter(|node| has_nvlink(fleet, node)).cloned().collect();
            let what = "NCCL went through the host's shared memory, although these GPUs have NVLink. Check the \
                        NVLinks, nvidia-fabricmanager, NCCL_P2P_DISABLE and NCCL_P2P_LEVEL.";
            findings.note_about(nodes, Status::Warn, Code::NcclSharedMemory, what);
        }
        if !sets("env:NCCL_NET_GDR_") {
            for (rails, nodes) in self.without_gpudirect(fleet) {
                let what = format!(
                    "NCCL used RDMA without GPUDirect on {rails}, so the traffic went through the host's memory. \
                     Check nvidia-peermem or DMA-BUF, and NCCL_NET_GDR_LEVEL."
                );
                findings.note_about(nodes, Status::Warn, Code::NcclNoGpudirect, &what);
            }
        }
    }

    /// Returns the nodes that should have had GPUDirect, by the words for their rails. A rail should have it if
    /// a like node has it there. A board with NVLink is built for it, so it should have it on some rail.
    fn without_gpudirect(&self, fleet: &Fleet) -> BTreeMap<String, Vec<NodeName>> {
        let kind = |node: &NodeName| {
            let node = fleet.inventory(node);
            (node.server_model.as_deref(), node.devices.len(), node.devices.first().map(|first| &first.model))
        };
        let mut seen_with_it = BTreeSet::new();
        for (node, rails) in &self.has_gpudirect {
            seen_with_it
                .extend(rails.iter().filter(|(_, has_it)| **has_it).map(|(rail, _)| (kind(node), rail)));
        }
        let mut by_rails: BTreeMap<String, Vec<NodeName>> = BTreeMap::new();
        for (node, rails) in &self.has_gpudirect {
            let lacking =
                rails.iter().filter(|(rail, has_it)| !**has_it && seen_with_it.contains(&(kind(node), rail)));
            let lacking: Vec<_> = lacking.map(|(rail, _)| rail.as_str()).collect();
            if rails.values().all(|has_it| !has_it) && (!lacking.is_empty() || has_nvlink(fleet, node)) {
                by_rails.entry("every rail".into()).or_default().push(node.clone());
            } else if !lacking.is_empty() {
                by_rails.entry(lacking.join(" and ")).or_default().push(node.clone());
            }
        }
        by_rails
    }
}

/// It goes by the model, since bridged PCIe cards have NVLink only in pairs, and use shared memory between those.
fn has_nvlink(fleet: &Fleet, node: &NodeName) -> bool {
    fleet.inventory(node).devices.iter().all(|device| Table::of(&fleet.plan, &device.model).has_nvlink())
}
