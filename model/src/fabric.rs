//! What `result.json` says of the links between nodes, and of the switches above them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::name::NodeName;
use crate::pace::Pace;
use crate::word::word_enum;

word_enum! {
    PairStage {
        Screen = "screen",
        /// Every node paired with a distant one, all at once.
        CrossLeaf = "cross_leaf",
        /// Two nodes of one NVLink domain, over NVLink.
        Nvlink = "nvlink",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pair {
    pub stage: PairStage,
    pub nodes: Vec<NodeName>,
    pub rail: String,
    pub busbw_bytes_per_s: Option<f64>,
    pub share_of_reference_pct: Option<f64>,
    /// The pair's traffic as a share of its link's rate, where that is known.
    #[serde(default)]
    pub link_share_pct: Option<f64>,
    #[serde(default)]
    pub pace: Option<Pace>,
}

/// One rail of a leaf whose uplink the run loaded, and compared with its peers'.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Uplink {
    pub leaf: String,
    pub rail: String,
    /// This many pairs of nodes crossed the uplink at once on this rail.
    pub flows: usize,
    /// What one of those flows sustained on average, beside the other leaf that gave the most.
    pub busbw_bytes_per_s: f64,
}

/// The switches above the run's nodes, and what the run found out about each tier.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fabric {
    pub tiers: Vec<Tier>,
    /// This is empty if the topology has only leaves.
    pub switches: Vec<FabricSwitch>,
    /// Each entry has the positions in `switches` of two that are cabled together. A large fabric lists none.
    pub cables: Vec<[usize; 2]>,
    pub cable_count: usize,
    /// This many of the cables carried a flow at full speed. It is known only with `--routes`.
    pub healthy_cable_count: Option<usize>,
    /// The uplinks of these pods gave as much as their peers'.
    pub healthy_pods: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FabricSwitch {
    pub name: String,
    /// This is 0 for a leaf, 1 for a spine and 2 for a core switch.
    pub tier: u32,
    pub pod: Option<String>,
    /// By the routes, a flow at full speed went through it.
    pub carried_a_fast_flow: bool,
    /// No such flow crossed these of its cables to the tier above. They are listed only if it carried one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unproven_cables: Vec<String>,
}

word_enum! {
    /// The uplinks of these make up a tier.
    TierKind {
        Leaf = "leaf",
        Pod = "pod",
    }
}

/// What one tier carried while all nodes of a class sent across it at once.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tier {
    pub uplinks_of: TierKind,
    pub class: String,
    /// These rails were loaded together.
    pub rails: Vec<String>,
    /// A typical leaf or pod had this many of the nodes, and this many flows on all those rails.
    pub nodes_in_each: usize,
    pub flows_in_each: usize,
    /// This is the mean flow times half of the nodes' ports on those rails, in one direction.
    pub bisection_bytes_per_s: f64,
    /// A pair inside a leaf gets this many times what the mean flow got.
    pub oversubscription: f64,
}

word_enum! {
    /// Why a step's busbw is under a healthy pair's.
    LossCause {
        /// The collective has more stages, and each costs the latency that a pair showed.
        Latency = "latency",
        /// A tier that the step crosses is oversubscribed.
        Design = "design",
        /// The slowest of many healthy links sets the pace.
        Spread = "spread",
        /// The step crosses a culprit.
        Fault = "fault",
        Unexplained = "unexplained",
    }
}
