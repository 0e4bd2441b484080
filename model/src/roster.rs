//! Who takes part in a run, frozen when it starts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::inventory::Inventory;
use crate::name::NodeName;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    /// In the order that the user listed them.
    pub nodes: Vec<Inventory>,
    /// Requested nodes that could not take part.
    pub skipped: Vec<Skipped>,
    pub topology: Topology,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    pub name: NodeName,
    pub reason: String,
}

/// How the nodes are cabled. Empty when it is not known.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topology {
    pub leaves: Vec<Leaf>,
    /// Where the user keeps it, for the commands that a report suggests.
    pub file: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leaf {
    pub name: String,
    pub nodes: Vec<NodeName>,
    /// Empty where only the nodes are known.
    pub cables: Vec<Cable>,
}

/// From a switch's port to an adapter's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cable {
    pub switch_port: u32,
    /// The adapter port's, as `0x` and 16 digits.
    pub guid: String,
    /// Both are known only where the host has described its adapter.
    pub host: Option<NodeName>,
    pub rail: Option<String>,
}
