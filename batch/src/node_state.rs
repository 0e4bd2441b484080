//! Each batch system says whether a node is in service, and why not.

use fleetramp_model::name::NodeName;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NodeState {
    pub name: NodeName,
    /// The node takes no new job until somebody says so.
    pub is_drained: bool,
    /// The node is down or failing, or is about to reboot.
    pub is_otherwise_out: bool,
    pub reason: String,
}
