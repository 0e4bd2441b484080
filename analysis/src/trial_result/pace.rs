//! How a trial went over time, which its one figure does not show.

use std::sync::Arc;

use fleetramp_model::pace::{Pace, Waiting};

use super::{Outcome, TrialResult};
use crate::scores::percent;

const MOST_RANKS_LISTED: usize = 16;

impl TrialResult {
    /// Returns what a collective sustained, its slowest iterations and who waited. Any other trial has none.
    pub(crate) fn pace(&self) -> Option<Pace> {
        let Outcome::Traffic { figures, waited_s } = &self.outcome else { return None };
        let total_s: f64 = waited_s.iter().sum();
        let mut waiting = Vec::new();
        for ((rank, place), &own_s) in (0..).zip(&self.trial.ranks).zip(waited_s) {
            let share = percent(own_s, total_s);
            waiting.extend(share.map(|share_pct| Waiting { rank, node: place.node.clone(), share_pct }));
        }
        waiting.sort_by(|a, b| a.share_pct.total_cmp(&b.share_pct));
        waiting.truncate(MOST_RANKS_LISTED);
        Some(Pace {
            sustained_busbw_bytes_per_s: self.sustained_figure()?,
            slowest_iterations: figures.slowest.clone(),
            waiting,
        })
    }

    /// Returns a collective's sustained busbw in equal slices of its window. It is empty unless the round asked
    /// for a series, and the first rank's worker is new enough to send one.
    pub(crate) fn busbw_series(&self) -> Vec<f64> {
        let (Some(figures), Some(traffic)) = (self.traffic_figures(), self.trial.workload.traffic()) else {
            return Vec::new();
        };
        let factor = traffic.collective.bus_factor(self.trial.ranks.len());
        figures.slices_bytes_per_s.iter().map(|algbw| algbw * factor).collect()
    }

    /// Multiplies a compute trial's throughput, so that it stands for one stretch of its window.
    pub(crate) fn scale_compute(&mut self, factor: f64) {
        if let Outcome::Compute(window) = &mut self.outcome {
            let figures = &mut Arc::make_mut(window).figures;
            figures.flops_per_s *= factor;
            figures.fastest_flops_per_s *= factor;
        }
    }
}
