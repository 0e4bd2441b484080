//! Who takes part in a run, frozen when it starts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::inventory::Inventory;
use crate::name::NodeName;
pub use crate::topology::{Cable, Leaf, Topology};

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
