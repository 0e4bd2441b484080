//! Throughput over the measured window, from the times that products took on each stream.

use std::time::Duration;

use fleetramp_model::outcome::ComputeFigures;
use fleetramp_model::stats::cv_pct;

use super::gemm_bench::STREAMS;
use crate::compute::SLICES;

pub(crate) struct Window {
    slice_s: f64,
    /// Each stream's products, and their time.
    streams: [(u64, f64); STREAMS],
    /// A product that spans slices is shared out among them.
    products: [f64; SLICES],
}

impl Window {
    pub(crate) fn new(length: Duration) -> Self {
        Self {
            slice_s: length.as_secs_f64() / SLICES as f64,
            streams: Default::default(),
            products: [0.0; SLICES],
        }
    }

    pub(crate) fn add(&mut self, stream: usize, time: Duration) {
        let (count, elapsed) = &mut self.streams[stream];
        let (from, to) = (*elapsed, *elapsed + time.as_secs_f64());
        (*count, *elapsed) = (*count + 1, to);
        for (slice, products) in (0..).map(f64::from).zip(&mut self.products) {
            let overlap = to.min((slice + 1.0) * self.slice_s) - from.max(slice * self.slice_s);
            *products += overlap.max(0.0) / (to - from);
        }
    }

    pub(crate) fn has_every_stream(&self) -> bool {
        self.streams.iter().all(|&(count, _)| count > 0)
    }

    pub(crate) fn figures(&self, flops: f64) -> ComputeFigures {
        let flops_per_s = self.streams.iter().map(|&(count, elapsed)| count as f64 * flops / elapsed).sum();
        let covered =
            self.streams.iter().map(|&(_, elapsed)| (elapsed / self.slice_s) as usize).min().unwrap_or(0);
        let slices: Vec<_> =
            self.products.iter().take(covered).map(|products| products * flops / self.slice_s).collect();
        ComputeFigures {
            flops_per_s,
            fastest_flops_per_s: slices.iter().copied().fold(flops_per_s, f64::max),
            cv_pct: cv_pct(&slices),
            verified_products: self.streams.iter().map(|&(count, _)| count).sum(),
            slices_flops_per_s: slices,
            burn: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streams_add_up_and_a_slow_half_shows_in_the_spread() {
        let mut window = Window::new(Duration::from_secs(20));
        for stream in 0..STREAMS {
            // Products that fit no slice evenly: 2.5 s each in the first half, and 5 s in the second.
            for ms in [2500, 2500, 2500, 2500, 5000, 5000] {
                window.add(stream, Duration::from_millis(ms));
            }
        }
        let figures = window.figures(100.0);
        let found = [figures.flops_per_s, figures.fastest_flops_per_s, figures.cv_pct.unwrap()];
        assert!(found.iter().zip([60.0, 80.0, 100.0 / 3.0]).all(|(a, b)| (a - b).abs() < 1e-9), "{found:?}");
        assert_eq!((figures.verified_products, figures.slices_flops_per_s.len()), (12, SLICES));
    }
}
