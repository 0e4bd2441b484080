//! The speed of each simulated part, and the noise of each trial. A seed fixes them all.

use std::collections::BTreeMap;
use std::f64::consts::TAU;

use fleetramp_model::protocol::AttemptId;

use super::fault::{Effect, Part};
use super::shape::Shape;

const PART_SIGMA: f64 = 0.015;
const TRIAL_SIGMA: f64 = 0.02;

#[derive(Debug)]
pub(super) struct Speeds {
    seed: u64,
    /// This has the share of its speed that each faulty part keeps.
    slowed: BTreeMap<Part, f64>,
}

impl Speeds {
    /// Gives each slow part its slowdown. One without a stated slowdown loses from 15% to 50%.
    pub(super) fn new(seed: u64, effects: &[Effect]) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut slowed = BTreeMap::new();
        for effect in effects {
            if let Effect::Slow(part, slowdown) = *effect {
                slowed.insert(part, 1.0 - slowdown.unwrap_or_else(|| 0.15 + 0.35 * rng.f64()));
            }
        }
        Self { seed, slowed }
    }

    /// Returns the part's speed in this round, as a share of the nominal one. Each part has its own healthy
    /// speed, which is the same in every round, and its fault lowers that.
    pub(super) fn of_part(&self, shape: &Shape, part: Part, round: usize) -> f64 {
        let [kind, outer, inner] = match part {
            Part::Node(node) => [1, node, 0],
            Part::Device(node, device) => [2, node, device],
            Part::Rail(node, rail) => [3, node, rail],
            Part::Switch(leaf) => [4, leaf, 0],
            Part::Uplink(leaf) => [5, leaf, 0],
        };
        let healthy = self.normal([kind, outer, inner, 0], PART_SIGMA);
        let is_fault_present =
            || !shape.faults_come_and_go || self.normal([kind, outer, inner, round + 1], 1.0) < 1.0;
        match self.slowed.get(&part) {
            Some(kept) if is_fault_present() => healthy * kept,
            Some(_) | None => healthy,
        }
    }

    /// Returns the factor by which noise changes one attempt's figure. It depends on the attempt's place in
    /// its run and not on the run's id, so a seed gives the same ramp every time.
    pub(super) fn noise(&self, shape: &Shape, attempt: &AttemptId) -> f64 {
        let (round, trial, number) =
            (attempt.round.index as usize, attempt.trial as usize, attempt.number as usize);
        let run = attempt
            .round
            .run
            .as_str()
            .bytes()
            .fold(0, |sum: usize, byte| sum.wrapping_mul(257) ^ usize::from(byte));
        let deviation =
            |draw: usize, sigma| self.normal([draw << 8, round, trial, number ^ run], sigma) - 1.0;
        // Dividing a normal deviation by the root mean square of three others gives Student's t.
        let divisor = if shape.has_heavy_tails {
            ((1..=3).map(|draw| deviation(draw, 1.0).powi(2)).sum::<f64>() / 3.0).sqrt()
        } else {
            1.0
        };
        (1.0 + deviation(0, TRIAL_SIGMA) / divisor).max(0.01)
    }

    /// Draws a normal number around 1, by Box and Muller's transform. The same seed and key always give the
    /// same number, so workers in different processes agree without talking.
    fn normal(&self, key: [usize; 4], sigma: f64) -> f64 {
        let mixed =
            key.iter().fold(self.seed, |seed, &word| fastrand::Rng::with_seed(seed).u64(..) ^ word as u64);
        let mut rng = fastrand::Rng::with_seed(fastrand::Rng::with_seed(mixed).u64(..));
        1.0 + sigma * (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos()
    }
}

#[cfg(test)]
mod tests {
    use fleetramp_model::stats::mean;

    use super::*;

    #[test]
    fn healthy_speeds_have_the_stated_spread() {
        let (speeds, shape) = (Speeds::new(1, &[]), Shape::standard());
        let speeds: Vec<_> =
            (0..8192).map(|i| speeds.of_part(&shape, Part::Device(i / 8, i % 8), 0)).collect();
        let variance = speeds.iter().map(|speed| (speed - 1.0).powi(2)).sum::<f64>() / 8192.0;
        assert!((mean(&speeds).unwrap() - 1.0).abs() < 0.001 && (variance.sqrt() / 0.015 - 1.0).abs() < 0.05);
    }
}
