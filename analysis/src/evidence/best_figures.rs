//! Each device's best figure of the run, for every metric other than compute.
//!
//! Compute is scored by precision and by step, so the ramp's steps keep its figures.

use std::collections::BTreeMap;

use fleetramp_model::measurement::{FLOPS, Metric};
use fleetramp_model::outcome::RankEnd;
use fleetramp_model::workload::Workload;

use crate::fleet::DeviceId;

#[derive(Debug, Clone, Default)]
pub(crate) struct BestFigures {
    by_device: BTreeMap<DeviceId, Vec<(&'static Metric, f64)>>,
}

impl BestFigures {
    pub(crate) fn record(&mut self, device: &DeviceId, workload: &Workload, end: &RankEnd) {
        for metric in workload.properties().metrics.iter().filter(|metric| **metric != FLOPS) {
            let Some(value) = end.value(metric) else { continue };
            let figures = self.by_device.entry(device.clone()).or_default();
            match figures.iter_mut().find(|(known, _)| *known == metric) {
                Some((_, best)) if metric.speed(value) > metric.speed(*best) => *best = value,
                Some(_) => {}
                None => figures.push((metric, value)),
            }
        }
    }

    /// Returns the device's best values, each in its metric's own unit.
    pub(crate) fn of(&self, device: &DeviceId) -> &[(&'static Metric, f64)] {
        self.by_device.get(device).map_or(&[], Vec::as_slice)
    }
}
