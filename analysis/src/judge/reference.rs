//! The figure of a healthy part, estimated from a set of like parts of which some may be slow.

use fleetramp_model::stats::{median, median_absolute_deviation, percentile};

/// Figures within this share of each other count as alike.
const ALIKE_WITHIN: f64 = 0.1;

/// What a healthy member of a set of like figures gives.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Reference {
    pub value: f64,
    /// This is the median absolute deviation of the figures that made it.
    pub noise: f64,
}

impl Reference {
    /// Takes the median of the figures that are within 10% of the 90th percentile. A plain median is itself
    /// slow when many members are, or when there are few, and would then hide them.
    pub fn of(figures: &[f64]) -> Option<Self> {
        let p90 = percentile(figures, 90)?;
        let near: Vec<_> = figures.iter().copied().filter(|&figure| is_near(figure, p90)).collect();
        Some(Self { value: median(&near)?, noise: median_absolute_deviation(&near)? })
    }

    /// Says whether the figure is below the reference by more than the noise, and by more than the margin.
    pub fn finds_slow(&self, figure: f64, least_effect_pct: f64) -> bool {
        self.value - figure > self.noise.max(self.value * least_effect_pct / 100.0)
    }

    /// Says whether the figure is good enough to stand for a healthy part, so at most 10% below the
    /// reference.
    pub(crate) fn is_healthy_example(&self, figure: f64) -> bool {
        !self.finds_slow(figure, 100.0 * ALIKE_WITHIN)
    }
}

fn is_near(figure: f64, other: f64) -> bool {
    (figure - other).abs() <= ALIKE_WITHIN * other
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_majority_does_not_drag_the_reference_down() {
        let reference = Reference::of(&[50.0, 51.0, 49.0, 50.0, 98.0, 100.0, 104.0]).unwrap();
        assert_eq!(reference, Reference { value: 100.0, noise: 2.0 });
        assert!(reference.finds_slow(91.0, 8.0));
        assert!(!reference.finds_slow(92.0, 8.0));
        assert!(!reference.finds_slow(98.5, 1.0), "within the noise");
    }

    #[test]
    fn one_freak_figure_in_ten_does_not_become_the_reference() {
        let mut figures = [100.0; 10];
        figures[0] = 300.0;
        assert_eq!(Reference::of(&figures).unwrap().value, 100.0);
    }

    #[test]
    fn nothing_has_no_reference() {
        assert_eq!(Reference::of(&[]), None);
    }
}
