//! The figures of a result by which parts are set beside their peers, and beside themselves in other runs.

use std::collections::{BTreeMap, HashMap};

use crate::name::NodeName;
use crate::result::{Culprit, CulpritKind, PairStage, RunResult};

impl RunResult {
    /// By node and rail, the busbw of its best pair in the screen. A pair with a culprit counts only for the culprit.
    pub fn rail_figures(&self) -> BTreeMap<(&NodeName, &str), f64> {
        let mut blamed: HashMap<&NodeName, Vec<usize>> = HashMap::new();

        let slows_pairs = |culprit: &Culprit| culprit.in_traffic || culprit.kind.always_slows_traffic();
        for (place, culprit) in self.culprits.iter().enumerate().filter(|(_, culprit)| slows_pairs(culprit)) {
            for node in &culprit.nodes {
                blamed.entry(node).or_default().push(place);
            }
        }
        let against = |node| blamed.get(node).map_or(&[][..], Vec::as_slice);
        let mut best: BTreeMap<(&NodeName, &str), f64> = BTreeMap::new();
        for pair in self.pairs.iter().filter(|pair| pair.stage == PairStage::Screen) {
            let Some(busbw) = pair.busbw_bytes_per_s else { continue };
            for node in &pair.nodes {
                let is_on_its_rail = |place: &&usize| {
                    let Culprit { kind, name, .. } = &self.culprits[**place];
                    *kind != CulpritKind::Rail
                        || name
                            .split_once('/')
                            .is_none_or(|(_, own)| pair.rail.split(',').any(|rail| rail == own))
                };
                if pair
                    .nodes
                    .iter()
                    .flat_map(against)
                    .filter(is_on_its_rail)
                    .all(|culprit| against(node).contains(culprit))
                {
                    best.entry((node, &pair.rail))
                        .and_modify(|best| *best = busbw.max(*best))
                        .or_insert(busbw);
                }
            }
        }
        best
    }

    /// Each node's slowest rail.
    pub fn pair_figures(&self) -> BTreeMap<&NodeName, f64> {
        let mut slowest = BTreeMap::new();
        for ((node, _), busbw) in self.rail_figures() {
            slowest.entry(node).and_modify(|own: &mut f64| *own = busbw.min(*own)).or_insert(busbw);
        }
        slowest
    }
}
