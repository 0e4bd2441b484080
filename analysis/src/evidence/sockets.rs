//! Nodes on which NCCL used TCP sockets although they have RDMA ports. NCCL falls back to them silently.

use std::collections::BTreeSet;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::name::NodeName;
use fleetramp_model::outcome::TrafficFigures;
use fleetramp_model::round::Rank;

use super::findings::Findings;
use crate::fleet::Fleet;

#[derive(Debug, Clone, Default)]
pub(super) struct SocketUse {
    /// The plan chose an IP interface on these nodes.
    chosen: BTreeSet<NodeName>,
    fell_back: BTreeSet<NodeName>,
}

impl SocketUse {
    pub(super) fn record(&mut self, fleet: &Fleet, rank: &Rank, figures: &TrafficFigures) {
        if !figures.transports.iter().any(|name| name.starts_with("NET/Socket")) {
            return;
        }
        let node = fleet.inventory(&rank.node);
        let rail = rank.rail.as_deref().and_then(|name| node.rail_or_bundle(name));
        if node.has_rdma() {
            let is_ip_rail = rail.is_some_and(|rail| rail.address.is_some());
            let nodes = if is_ip_rail { &mut self.chosen } else { &mut self.fell_back };
            nodes.insert(rank.node.clone());
        }
    }

    pub(super) fn report(&self, findings: &mut Findings) {
        let fallback_advice = "So the figures are not those of RDMA. Check libibverbs, \
                               the limit on locked memory and NCCL_IB_DISABLE.";
        for (nodes, status, advice) in [
            (&self.fell_back, Status::Inconclusive, fallback_advice),
            (&self.chosen, Status::Pass, "That is the network that was chosen."),
        ] {
            let what = format!("NCCL used TCP sockets, although RDMA ports are active. {advice}");
            findings.note_about(nodes.iter().cloned().collect(), status, Code::NcclSockets, &what);
        }
    }
}
