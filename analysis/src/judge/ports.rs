//! What the loopback of an RDMA port is held against.
//!
//! A node's slots may differ by design, so the best reference is the same port of like nodes. A lone node has
//! only its own ports of the same kind.

use std::collections::BTreeMap;

use fleetramp_model::measurement::Bottleneck;
use fleetramp_model::name::NodeName;

use super::{Judge, Threshold};

/// One port's figure of one metric.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PortFigure<'a> {
    pub node: &'a NodeName,
    pub port: &'a str,
    /// The node's ports with the same link layer and rate have the same kind. One that is like no other has none.
    pub kind: Option<(bool, Option<u64>)>,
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
        let elsewhere: BTreeMap<_, _> =
            by_name.iter().map(|(port, speeds)| (port, against(speeds))).collect();
        let at_home =
            |figure: &PortFigure| figure.kind.and_then(|_| against(&by_kind[&(figure.node, figure.kind)]));
        figures.iter().map(|figure| elsewhere[&figure.port].or_else(|| at_home(figure))).collect()
    }
}
