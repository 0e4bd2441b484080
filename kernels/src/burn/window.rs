//! Throughput over the measured window, from the times that products took on each stream.

use std::time::Duration;

use fleetramp_model::outcome::ComputeFigures;
use fleetramp_model::stats::cv_pct;

use super::gemm_bench::STREAMS;
use crate::slices::Slices;

pub(crate) struct Window {
    /// Each stream's products, and their time.
    streams: [(u64, f64); STREAMS],
    /// A product that spans slices is shared out among them.
    products: Slices,
}

impl Window {
    pub(crate) fn new(length: Duration, slices: usize) -> Self {
        Self { streams: Default::default(), products: Slices::new(length, slices) }
    }

    pub(crate) fn add(&mut self, stream: usize, time: Duration) {
        let (count, elapsed) = &mut self.streams[stream];
        let (from, to) = (*elapsed, *elapsed + time.as_secs_f64());
        (*count, *elapsed) = (*count + 1, to);
        self.products.add(from..to, 1.0);
    }

    pub(crate) fn has_every_stream(&self) -> bool {
        self.streams.iter().all(|&(count, _)| count > 0)
    }

    pub(crate) fn figures(&self, flops: f64) -> ComputeFigures {
        let flops_per_s = self.streams.iter().map(|&(count, elapsed)| count as f64 * flops / elapsed).sum();
        let Slices { slice_s, amounts } = &self.products;
        let covered =
            self.streams.iter().map(|&(_, elapsed)| (elapsed / slice_s) as usize).min().unwrap_or(0);
        let slices: Vec<_> =
            amounts.iter().take(covered).map(|products| products * flops / slice_s).collect();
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
    use crate::slices::SLICES;

    #[test]
    fn streams_add_up_and_a_slow_half_shows_in_the_spread() {
        let mut window = Window::new(Duration::from_secs(20), SLICES);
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
