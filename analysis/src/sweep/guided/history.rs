//! The arms that a guided sweep has proposed, and what became of them.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::metric::Metrics;

use super::observations::Series;
use super::space::Point;
use crate::sweep::arm::Arm;
use crate::sweep::schedule::Block;

#[derive(Debug, Clone, Default)]
pub(super) struct History {
    /// An arm's number is its position here.
    pub points: Vec<Point>,
    /// Each sample comes with the number of its block.
    samples: BTreeMap<Arm, Vec<(usize, Metrics)>>,
    failed: BTreeSet<Arm>,
    pub blocks: usize,
}

impl History {
    /// Returns the arm of this point, which gets the next number if it is new.
    pub(super) fn arm_at(&mut self, point: &Point) -> Arm {
        Arm::Numbered(self.points.iter().position(|known| known == point).unwrap_or_else(|| {
            self.points.push(point.clone());
            self.points.len() - 1
        }))
    }

    pub(super) fn point(&self, arm: Arm) -> Option<&Point> {
        match arm {
            Arm::Numbered(number) => self.points.get(number),
            Arm::Control => None,
        }
    }

    pub(super) fn add_block(&mut self, block: &Block) {
        for (&arm, sample) in block {
            self.samples.entry(arm).or_default().push((self.blocks, sample.clone()));
        }
        self.blocks += 1;
    }

    pub(super) fn add_failure(&mut self, arm: Arm) {
        self.failed.insert(arm);
    }

    pub(super) fn failed_points(&self) -> BTreeSet<&Point> {
        self.failed.iter().filter_map(|&arm| self.point(arm)).collect()
    }

    /// Lists the arms that have a sample and have never failed.
    pub(super) fn sound_arms(&self) -> impl Iterator<Item = (Arm, &Point)> {
        let arms = self.samples.keys().filter(|arm| !self.failed.contains(arm));
        arms.filter_map(|&arm| Some((arm, self.point(arm)?)))
    }

    pub(super) fn has_metric(&self, metric: &str) -> bool {
        self.samples.values().flatten().any(|(_, sample)| sample.contains_key(metric))
    }

    /// Returns each arm's figures of the metric, and the control's.
    pub(super) fn series_of(&self, metric: &str) -> Vec<Series> {
        let timed = |(block, sample): &(usize, Metrics)| {
            Some(((*block as f64 + 0.5) / self.blocks as f64, *sample.get(metric)?))
        };
        let series = self.samples.iter().map(|(&arm, samples)| Series {
            point: self.point(arm).cloned(),
            samples: samples.iter().filter_map(timed).collect(),
        });
        series.collect()
    }

    /// Returns one figure for each arm, which says whether it has run or failed. There are none until one has failed.
    pub(super) fn series_of_outcomes(&self, [if_run, if_failed]: [f64; 2]) -> Vec<Series> {
        if self.failed.is_empty() {
            return Vec::new();
        }
        let failed = self.failed_points().into_iter().map(|point| (point, if_failed));
        let all = failed.chain(self.sound_arms().map(|(_, point)| (point, if_run)));
        all.map(|(point, figure)| Series { point: Some(point.clone()), samples: vec![(0.5, figure)] })
            .collect()
    }
}
