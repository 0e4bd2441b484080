//! The parts that a search can blame.

use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;

use crate::fleet::{DeviceId, Fleet, LeafId, RailId};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Part {
    Node(NodeName),
    Device(DeviceId),
    Rail(NodeName, RailId),
    /// This is an RDMA port by its name, as its loopback or its latency shows it. It need not be a rail.
    Port(NodeName, String),
    /// This is whatever joins two GPUs of a node, which are given by their indices.
    GpuLink(NodeName, [u32; 2]),
    /// This is a node's NVLink to the other nodes of its domain.
    Nvlink(NodeName),
    /// This is whatever lies between two nodes.
    Path([NodeName; 2]),
    Switch {
        leaf: LeafId,
        rail: RailId,
    },
    Uplink {
        leaf: LeafId,
        rail: RailId,
    },
    /// These are the uplinks of the only two leaves, which no trial can tell apart.
    BothUplinks([LeafId; 2]),
    /// This is a node as one of its own figures shows it, which is given by its name.
    Figure(NodeName, String),
}

impl Part {
    /// Returns the nodes that the part is in, or between. A switch or an uplink has none.
    pub(crate) fn nodes(&self) -> &[NodeName] {
        match self {
            Self::Node(node)
            | Self::Nvlink(node)
            | Self::Device(DeviceId { node, .. })
            | Self::Rail(node, _)
            | Self::Port(node, _)
            | Self::Figure(node, _)
            | Self::GpuLink(node, _) => std::slice::from_ref(node),
            Self::Path(nodes) => nodes,
            Self::Switch { .. } | Self::Uplink { .. } | Self::BothUplinks(_) => &[],
        }
    }

    /// Returns the name that findings call it by.
    pub(crate) fn name(&self, fleet: &Fleet) -> String {
        let uplink = |leaf: LeafId| format!("{}/uplink", fleet.leaf_name(leaf));
        match self {
            Self::Device(device) => fleet.device_name(device),
            Self::Port(node, port) => format!("{node}/{port}"),
            Self::GpuLink(node, gpus) => {
                format!("{node}/{}", gpus.map(|gpu| fleet.inventory(node).device_label(gpu)).join("-"))
            }
            Self::Rail(node, rail) if fleet.rail_count(node) > 1 => {
                format!("{node}/{}", fleet.rail(node, *rail).map_or("", |rail| &rail.name))
            }
            Self::Nvlink(node) => format!("{node}/nvlink"),
            Self::Node(_) | Self::Rail(..) | Self::Path(_) | Self::Figure(..) => fold(self.nodes()),
            Self::Switch { leaf, .. } => fleet.leaf_name(*leaf).into(),
            Self::Uplink { leaf, .. } => uplink(*leaf),
            Self::BothUplinks(leaves) => leaves.map(uplink).join(", "),
        }
    }
}
