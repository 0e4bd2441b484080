//! The times of a training trial's layers, summed up in bounded memory.

use std::time::Duration;

use fleetramp_model::outcome::{ComputeFigures, TrafficFigures, TrainingFigures};
use fleetramp_model::pipe::RankSpec;
use fleetramp_model::stats::cv_pct;

use crate::slices::{self, Slices};
use crate::traffic::times::Times;

#[derive(Clone, Copy)]
pub(super) struct LayerTimes {
    pub own_compute: Duration,
    /// These two are the slowest rank's.
    pub traffic_ns: u64,
    pub whole_ns: u64,
}

pub(super) struct Tally {
    flops_per_layer: f64,
    size_bytes: u64,
    has_traffic_series: bool,
    steps: Times,
    collectives: Times,
    /// The layers of the present step have taken this long so far.
    step_ns: u64,
    compute: Duration,
    fastest_compute: Duration,
    /// The latest layer ended this long after the start.
    elapsed_s: f64,
    /// These have the layers in each slice of the window, and the time that their two parts took.
    layers: Slices,
    compute_s: Slices,
    traffic_s: Slices,
}

impl Tally {
    pub(super) fn new(spec: &RankSpec, flops_per_layer: f64, size_bytes: u64) -> Self {
        let slices = || Slices::new(spec.timing.window, slices::of_compute(spec));
        Self {
            flops_per_layer,
            size_bytes,
            has_traffic_series: spec.rank == 0 && spec.series_slices > 0,
            steps: Times::default(),
            collectives: Times::default(),
            step_ns: 0,
            compute: Duration::ZERO,
            fastest_compute: Duration::MAX,
            elapsed_s: 0.0,
            layers: slices(),
            compute_s: slices(),
            traffic_s: slices(),
        }
    }

    /// Adds a layer that ended this long after the start.
    pub(super) fn add_layer(&mut self, times: LayerTimes, ended: Duration) {
        self.step_ns += times.whole_ns;
        self.collectives.record(times.traffic_ns);
        self.compute += times.own_compute;
        self.fastest_compute = self.fastest_compute.min(times.own_compute);

        let span_s = self.elapsed_s..ended.as_secs_f64();
        self.elapsed_s = span_s.end;
        self.layers.add(span_s.clone(), 1.0);
        self.compute_s.add(span_s.clone(), times.own_compute.as_secs_f64());
        self.traffic_s.add(span_s, times.traffic_ns as f64 / 1e9);
    }

    /// Returns the number of steps so far.
    pub(super) fn end_step(&mut self) -> u64 {
        self.steps.record(std::mem::take(&mut self.step_ns));
        self.steps.count
    }

    pub(super) fn into_figures(self, compute_alone: Duration, products_per_layer: u32) -> TrainingFigures {
        let rates = |per_layer: f64, times_s: &Slices| -> Vec<f64> {
            let reached =
                self.layers.amounts.iter().zip(&times_s.amounts).take_while(|&(_, &time_s)| time_s > 0.0);
            reached.map(|(layers, time_s)| per_layer * layers / time_s).collect()
        };
        let slices_flops_per_s = rates(self.flops_per_layer, &self.compute_s);
        let slices_bytes_per_s =
            if self.has_traffic_series { rates(self.size_bytes as f64, &self.traffic_s) } else { Vec::new() };
        let layers = self.collectives.count;
        TrainingFigures {
            steps: self.steps.into_point(self.size_bytes),
            compute: ComputeFigures {
                flops_per_s: layers as f64 * self.flops_per_layer / self.compute.as_secs_f64(),
                fastest_flops_per_s: self.flops_per_layer / self.fastest_compute.as_secs_f64(),
                cv_pct: cv_pct(&slices_flops_per_s),
                verified_products: layers * u64::from(products_per_layer),
                slices_flops_per_s,
                burn: None,
            },
            traffic: TrafficFigures {
                points: vec![self.collectives.into_point(self.size_bytes)],
                slices_bytes_per_s,
                ..TrafficFigures::default()
            },
            compute_alone_s: compute_alone.as_secs_f64(),
        }
    }
}
