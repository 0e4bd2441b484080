//! What the loopback of an RDMA port is held against.
//!
//! A node's slots may differ by design, so the best reference is the same port of like nodes. A lone node has
//! only its own ports of the same kind.

use std::collections::BTreeMap;

use fleetramp_model::measurement::Bottleneck;
use fleetramp_model::name::NodeName;

use super::{Judge, Threshold};
use crate::fleet::rdma_ports::PortKind;

/// One port's figure of one metric.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PortFigure<'a> {
    pub node: &'a NodeName,
    pub port: &'a str,
    /// A port that is like none of its node's others has no kind.
    pub kind: Option<PortKind>,
    pub speed: f64,
}

impl Judge {
    /// Returns a threshold for each of the figures, in order. A port that nothing is like has none.
    pub(crate) fn against_like_ports(self, figures: &[PortFigure]) -> Vec<Option<Threshold>> {
        let (mut by_name, mut by_kind): (BTreeMap<_, Vec<_>>, BTreeMap<_, Vec<_>>) = Default::default();
        for figure in figures {
            by_name.entry(figure.port).or_default().push(figure.speed);
            by_kind.entry((figure.node, figure.kind)).or_default().push(figure.speed);
        }
        let against = |speeds: &[f64]| self.against_peers(speeds, Bottleneck::Port);
        let on_like_nodes: BTreeMap<_, _> =
            by_name.iter().map(|(port, speeds)| (port, against(speeds))).collect();
        let on_own_node =
            |figure: &PortFigure| figure.kind.and_then(|_| against(&by_kind[&(figure.node, figure.kind)]));
        figures.iter().map(|figure| on_like_nodes[&figure.port].or_else(|| on_own_node(figure))).collect()
    }
}
