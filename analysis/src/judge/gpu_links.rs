//! What a copy between two GPUs of a node is held against.
//!
//! Pairs differ by design: a bridge joins only some cards, and the rest talk over PCIe. So a pair is always
//! held against the same two GPUs of like nodes, and against its own node's pairs only where those must be alike.

use std::collections::BTreeMap;

use fleetramp_model::measurement::{Bottleneck, Metric};
use fleetramp_model::name::NodeName;

use super::{Judge, Reference, Threshold};

/// One pair's figure of one metric.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PairFigure<'a> {
    pub node: &'a NodeName,
    pub model: &'a str,
    pub gpus: [u32; 2],
    pub speed: f64,
}

impl Judge {
    /// Returns a threshold for each of the figures, in order. A pair that nothing is like has none.
    pub(crate) fn against_like_pairs(
        self,
        metric: &Metric,
        figures: &[PairFigure],
    ) -> Vec<Option<Threshold>> {
        let is_nvlink = |speed| Bottleneck::between_gpus(metric, speed) == Bottleneck::Dedicated;
        let mut by_gpus: BTreeMap<[u32; 2], Vec<f64>> = BTreeMap::new();
        let mut by_node: BTreeMap<&NodeName, Vec<PairFigure>> = BTreeMap::new();
        for &figure in figures {
            by_gpus.entry(figure.gpus).or_default().push(figure.speed);
            if is_nvlink(figure.speed) {
                by_node.entry(figure.node).or_default().push(figure);
            }
        }
        let among = |speeds: &[f64]| Reference::of(speeds).filter(|_| speeds.len() > 1);
        let elsewhere: BTreeMap<_, _> = by_gpus.iter().map(|(gpus, speeds)| (gpus, among(speeds))).collect();
        let at_home: BTreeMap<_, _> = by_node
            .iter()
            .map(|(&node, on_nvlink)| {
                let speeds: Vec<_> = on_nvlink.iter().map(|figure| figure.speed).collect();
                (node, (among(&speeds), joins_every_pair(on_nvlink)))
            })
            .collect();

        let threshold = |figure: &PairFigure| {
            let (own_node, is_mesh) = at_home.get(figure.node).copied().unwrap_or((None, false));
            let own_node = own_node.filter(|_| is_mesh || is_nvlink(figure.speed));
            let references = own_node.into_iter().chain(elsewhere[&figure.gpus]);
            let reference = references.max_by(|a, b| a.value.total_cmp(&b.value))?;
            Some(self.against(reference, Bottleneck::between_gpus(metric, reference.value)))
        };
        figures.iter().map(threshold).collect()
    }
}

/// Says whether a node with these pairs on NVLink is built to have all of them there. A bridge gives a card one
/// partner, apart from those of the NVL cards, which join up to four.
fn joins_every_pair(on_nvlink: &[PairFigure]) -> bool {
    let partners = |gpu: &u32| on_nvlink.iter().filter(|figure| figure.gpus.contains(gpu)).count();
    on_nvlink
        .iter()
        .any(|figure| !figure.model.contains("NVL") && figure.gpus.iter().any(|gpu| partners(gpu) > 1))
}
