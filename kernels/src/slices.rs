//! A window cut into equal slices of time, which keeps a series in bounded memory however long it lasts.

use std::ops::Range;
use std::time::Duration;

use fleetramp_model::pipe::RankSpec;

/// Compute is cut into this many slices to measure how steady it is, unless the round asks for a series.
pub(crate) const SLICES: usize = 20;
/// No round gets more than this, whatever it asks for.
pub(crate) const MOST_SLICES: usize = 120;

/// Returns the number of slices that a compute rank cuts its window into.
pub(crate) fn of_compute(spec: &RankSpec) -> usize {
    match spec.series_slices as usize {
        0 => SLICES,
        asked => asked.min(MOST_SLICES),
    }
}

pub(crate) struct Slices {
    pub slice_s: f64,
    pub amounts: Vec<f64>,
}

impl Slices {
    pub(crate) fn new(window: Duration, count: usize) -> Self {
        Self { slice_s: window.as_secs_f64() / count as f64, amounts: vec![0.0; count] }
    }

    /// Shares the amount out among the slices that the span touches. What lies past the window is dropped.
    pub(crate) fn add(&mut self, span_s: Range<f64>, amount: f64) {
        let first = (span_s.start / self.slice_s) as usize;
        for (slice, total) in self.amounts.iter_mut().enumerate().skip(first) {
            let (from, to) = (slice as f64 * self.slice_s, (slice + 1) as f64 * self.slice_s);
            if from >= span_s.end {
                break;
            }
            let overlap = span_s.end.min(to) - span_s.start.max(from);
            if overlap > 0.0 {
                *total += amount * overlap / (span_s.end - span_s.start);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_is_shared_by_overlap_and_its_part_past_the_window_is_dropped() {
        let mut slices = Slices::new(Duration::from_secs(4), 4);
        slices.add(0.5..2.5, 8.0);
        slices.add(3.0..5.0, 6.0);
        slices.add(1.5..1.5, 9.0);
        assert_eq!(slices.amounts, [2.0, 4.0, 2.0, 3.0]);
    }
}
