//! Nodes on which NCCL used the Libfabric plugin, as on EFA. The plugin picks the ports near each GPU itself, so
//! a trial there may not have used the port that it was given.

use std::collections::BTreeSet;

use fleetramp_model::name::NodeName;
use fleetramp_model::outcome::TrafficFigures;

/// These are the plugin's names for itself, which depend on its version and on `NCCL_NET`.
const TRANSPORTS: [&str; 3] = ["NET/Libfabric", "NET/AWS Libfabric", "NET/OFI"];

#[derive(Debug, Clone, Default)]
pub(crate) struct NetPlugin(BTreeSet<NodeName>);

impl NetPlugin {
    pub(super) fn record(&mut self, node: &NodeName, figures: &TrafficFigures) {
        if figures.transports.iter().any(|used| TRANSPORTS.iter().any(|name| used.starts_with(name))) {
            self.0.insert(node.clone());
        }
    }

    pub(crate) fn picks_the_ports_of(&self, node: &NodeName) -> bool {
        self.0.contains(node)
    }
}
