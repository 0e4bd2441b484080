//! Throughput over the measured window, from the times that products took.

use std::time::Duration;

use fleetramp_model::outcome::ComputeFigures;
use fleetramp_model::stats::cv_pct;

use crate::slices::Slices;

pub(crate) struct Window {
    count: u64,
    elapsed_s: f64,
    /// A product that spans slices is shared out among them.
    products: Slices,
}

impl Window {
    pub(crate) fn new(length: Duration, slices: usize) -> Self {
        Self { count: 0, elapsed_s: 0.0, products: Slices::new(length, slices) }
    }

    pub(crate) fn add(&mut self, time: Duration) {
        let from = self.elapsed_s;
        self.count += 1;
        self.elapsed_s += time.as_secs_f64();
        self.products.add(from..self.elapsed_s, 1.0);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub(crate) fn figures(&self, flops: f64) -> ComputeFigures {
        let flops_per_s = self.count as f64 * flops / self.elapsed_s;
        let Slices { slice_s, amounts } = &self.products;
        let covered = (self.elapsed_s / slice_s) as usize;
        let slices: Vec<_> =
            amounts.iter().take(covered).map(|products| products * flops / slice_s).collect();
        ComputeFigures {
            flops_per_s,
            fastest_flops_per_s: slices.iter().copied().fold(flops_per_s, f64::max),
            cv_pct: cv_pct(&slices),
            verified_products: self.count,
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
    fn a_slow_half_shows_in_the_spread() {
        let mut window = Window::new(Duration::from_secs(20), SLICES);
        // These products fit no slice evenly: 2.5 s each in the first half, and 5 s in the second.
        for ms in [2500, 2500, 2500, 2500, 5000, 5000] {
            window.add(Duration::from_millis(ms));
        }
        let figures = window.figures(200.0);
        let found = [figures.flops_per_s, figures.fastest_flops_per_s, figures.cv_pct.unwrap()];
        assert!(found.iter().zip([60.0, 80.0, 100.0 / 3.0]).all(|(a, b)| (a - b).abs() < 1e-9), "{found:?}");
        assert_eq!((figures.verified_products, figures.slices_flops_per_s.len()), (6, SLICES));
    }
}
