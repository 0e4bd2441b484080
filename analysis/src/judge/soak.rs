//! Whether a part kept its speed through a soak.

use fleetramp_model::finding::Status;
use fleetramp_model::measurement::Bottleneck;
use fleetramp_model::stats::robust_sigma;

use super::Judge;
use super::confirmation::Consequence;

/// A fall has to be this many standard deviations of a stretch's noise, since a large soak has 100,000
/// stretches, and the figure that it falls from is as noisy.
const NOISE_SIGMAS: f64 = 7.0;
/// Noise widens a margin to at most this many times its size. Beyond that, the noise is the fault.
const MOST_WIDENING: f64 = 2.0;

/// What a stretch of a soak is held against.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Against {
    /// This is the part's own start, less whatever its peers have lost since then.
    OwnStart,
    /// This is the start of all devices together. Healthy ones lose a little as they heat through.
    CommonStart,
    /// This is a figure from another trial or by another statistic, which differs by itself.
    OtherConditions,
}

impl Judge {
    /// Says whether a stretch that kept this share of its reference has fallen. `noise_pct` is the standard
    /// deviation of a healthy stretch.
    pub(crate) fn has_fallen(
        self,
        kept_pct: f64,
        noise_pct: f64,
        against: Against,
        bottleneck: Bottleneck,
    ) -> bool {
        let margins = match (Consequence::of(bottleneck), against) {
            // The margin of a figure that a CPU limits is wide already.
            (Consequence::FailIfSevere | Consequence::Warn, _) | (Consequence::Fail, Against::OwnStart) => {
                1.0
            }
            (Consequence::Fail, Against::CommonStart) => 1.5,
            (Consequence::Fail, Against::OtherConditions) => 2.0,
        };
        let margin_pct = self.margin_pct(bottleneck);
        let for_noise_pct = (NOISE_SIGMAS * noise_pct).min(MOST_WIDENING * margin_pct);
        100.0 - kept_pct > for_noise_pct.max(margins * margin_pct)
    }

    /// Returns the status that a fall of all devices together gives the run. No search can explain one, and
    /// one that is no sag may be only the room's temperature.
    pub(crate) fn status_of_a_common_fall(self, kept_pct: f64, bottleneck: Bottleneck) -> Status {
        if self.has_sagged(kept_pct) { status_if_unexplained(bottleneck) } else { Status::Warn }
    }
}

/// Returns the status that a fall gives the run if no search explains it. Another user of the cores may be
/// the cause of a fall that a CPU limits.
pub(crate) fn status_if_unexplained(bottleneck: Bottleneck) -> Status {
    match Consequence::of(bottleneck) {
        Consequence::Fail => Status::Inconclusive,
        Consequence::FailIfSevere | Consequence::Warn => Status::Warn,
    }
}

/// Estimates the noise of one slice from the steps between neighbours, which a lasting fall does not widen.
pub(crate) fn slice_noise(slices: &[f64]) -> f64 {
    let steps: Vec<_> = slices.windows(2).map(|pair| pair[1] - pair[0]).collect();
    robust_sigma(&steps).unwrap_or(0.0) / std::f64::consts::SQRT_2
}

#[cfg(test)]
mod tests {
    use fleetramp_model::plan::{Plan, Profile};

    use super::*;

    /// Returns the greatest whole share that counts as a fall.
    fn falls_from(noise_pct: f64, against: Against, bottleneck: Bottleneck) -> u32 {
        let judge = Judge::of(&Plan::new(Profile::Quick, Vec::new(), 1));
        (0..100).rfind(|&kept| judge.has_fallen(f64::from(kept), noise_pct, against, bottleneck)).unwrap()
    }

    #[test]
    fn a_fall_is_over_8_12_or_16_percent_and_over_25_on_a_cpu() {
        let all = [Against::OwnStart, Against::CommonStart, Against::OtherConditions];
        assert_eq!(all.map(|against| falls_from(0.0, against, Bottleneck::Dedicated)), [91, 87, 83]);
        assert_eq!(all.map(|against| falls_from(0.0, against, Bottleneck::Cpu)), [74; 3]);
    }

    #[test]
    fn noise_at_most_doubles_the_margin() {
        assert_eq!(
            [2.0, 50.0].map(|noise| falls_from(noise, Against::OwnStart, Bottleneck::Dedicated)),
            [85, 83]
        );
    }
}
