//! The trials of one group that have been below the baseline every time so far.

use std::collections::BTreeMap;

use fleetramp_model::hostlist::fold;
use fleetramp_model::measurement::{FLOPS, Metric};
use fleetramp_model::name::NodeName;
use fleetramp_model::workload::Workload;

use crate::fleet::{DeviceId, Fleet};
use crate::judge::Threshold;
use crate::ramp::tasks::slow_devices::name_others;
use crate::trial_result::TrialResult;
use crate::trials::{TrialGroup, first_device};

#[derive(Debug, Clone)]
pub(super) struct BelowBaseline {
    /// This is one collective, or one workload on every device of a node.
    pub group: TrialGroup,
    pub metric: &'static Metric,
    pub threshold: Threshold,
    /// Its peers are short of the baseline too, and it is not slow beside them.
    pub is_like_its_peers: bool,
    /// For each trial that is still slow, by its position in the group, this has its best speed so far.
    best_speeds: BTreeMap<usize, f64>,
}

impl BelowBaseline {
    /// Keeps those of the speeds that are below the threshold. Each comes with its trial's position in the
    /// group.
    pub(super) fn new(
        group: TrialGroup,
        metric: &'static Metric,
        threshold: Threshold,
        speeds: Vec<(usize, f64)>,
    ) -> Self {
        let best_speeds = speeds.into_iter().filter(|&(_, speed)| threshold.is_slow(speed)).collect();
        Self { group, metric, threshold, is_like_its_peers: false, best_speeds }
    }

    pub(super) fn is_slow(&self) -> bool {
        !self.best_speeds.is_empty()
    }

    /// Returns what is still slow after the group has run again. A trial that was fast enough even once is
    /// dropped. It returns `None` if a slow trial gave no figure this time.
    pub(super) fn after_retest(&self, results: &[TrialResult]) -> Option<Self> {
        let mut speeds = Vec::new();
        for (&position, &best) in &self.best_speeds {
            speeds.push((
                position,
                best.max(results[position].speed_of_a_step(self.metric, self.threshold.bottleneck())?),
            ));
        }
        let still_slow = Self::new(self.group.clone(), self.metric, self.threshold, speeds);
        Some(Self { is_like_its_peers: self.is_like_its_peers, ..still_slow })
    }

    pub(super) fn workload(&self) -> &Workload {
        &self.group[0].workload
    }

    pub(super) fn nodes(&self) -> Vec<NodeName> {
        self.group[0].nodes().cloned().collect()
    }

    /// Returns the devices that are slow. A collective's figure is that of no one device, so it has none.
    pub(super) fn slow_devices(&self) -> Vec<DeviceId> {
        if self.workload().is_collective() {
            return Vec::new();
        }
        self.best_speeds.keys().map(|&position| first_device(&self.group[position])).collect()
    }

    /// Returns the best speed of the slowest trial.
    pub(super) fn lowest_speed(&self) -> f64 {
        self.best_speeds.values().copied().fold(f64::MAX, f64::min)
    }

    /// Returns that speed as a share of the baseline's.
    pub(super) fn share_pct(&self) -> f64 {
        100.0 * (self.lowest_speed() / self.threshold.reference())
    }

    /// Describes the slowest trial, as in "n3/gpu1 gave bf16 of 400 TFLOP/s against the baseline's 700
    /// TFLOP/s (57%)", and names the other devices that are slow.
    pub(super) fn describe(&self, fleet: &Fleet) -> String {
        let label = self.workload().label();
        let mut others = Vec::new();
        let (who, what) = if self.workload().is_collective() {
            (fold(&self.nodes()), format!("{label} {}", self.metric.label))
        } else {
            let slowest = self
                .best_speeds
                .iter()
                .min_by(|a, b| a.1.total_cmp(b.1))
                .map_or(0, |(&position, _)| position);
            for (&position, speed) in self.best_speeds.iter().filter(|(position, _)| **position != slowest) {
                others
                    .push((first_device(&self.group[position]), 100.0 * speed / self.threshold.reference()));
            }
            let what = if *self.metric == FLOPS { label } else { self.metric.label };
            (fleet.device_name(&first_device(&self.group[slowest])), what.to_owned())
        };
        let (own, expected) =
            (self.metric.show_speed(self.lowest_speed()), self.metric.show_speed(self.threshold.reference()));
        let others = name_others(fleet, others.into_iter());
        format!(
            "{who} gave {what} of {own} against the baseline's {expected} ({:.0}%){others}",
            self.share_pct()
        )
    }
}
