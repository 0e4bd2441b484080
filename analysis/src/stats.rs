//! What a figure is held against.

pub use fleetramp_model::stats::{cv_pct, mean, median, robust_sigma, spread};

fn sorted(figures: &[f64]) -> Vec<f64> {
    let mut sorted = figures.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

/// What a healthy member of a set of like figures gives.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Reference {
    pub value: f64,
    /// The median absolute deviation of the figures that made it.
    pub noise: f64,
}

impl Reference {
    /// The median of the figures within 10% of the 90th percentile (nearest rank). A plain median
    /// is itself slow when many members are, or when there are few, and then hides them.
    pub fn of(figures: &[f64]) -> Option<Self> {
        let mut near = sorted(figures);
        let p90 = *near.get((near.len() * 9).div_ceil(10).checked_sub(1)?)?;
        near.retain(|figure| (figure - p90).abs() <= 0.1 * p90);
        let value = median(&near)?;
        let deviations: Vec<_> = near.iter().map(|figure| (figure - value).abs()).collect();
        Some(Self { value, noise: median(&deviations)? })
    }

    /// Whether the figure is below by more than the noise and by more than the least effect.
    pub fn finds_slow(&self, figure: f64, least_effect_pct: f64) -> bool {
        self.value - figure > self.noise.max(self.value * least_effect_pct / 100.0)
    }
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
        assert_eq!((Reference::of(&[]), median(&[]), mean(&[])), (None, None, None));
    }
}
