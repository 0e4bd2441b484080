//! The speed of each simulated part, and the noise of each trial.

use std::collections::BTreeMap;
use std::f64::consts::TAU;

use fleetramp_model::protocol::AttemptId;

use super::fault::{Effect, Harm, Part, When};
use super::shape::Shape;

const PART_SIGMA: f64 = 0.015;
const TRIAL_SIGMA: f64 = 0.02;

/// One round of one run. It decides the noise, and which of the faults that come and go are there.
#[derive(Debug, Clone, Copy)]
pub(super) struct Occasion {
    pub run_seed: u64,
    pub round: u32,
    /// The round has compute and traffic together.
    pub is_overlapped: bool,
}

/// A part's or a trial's speed, as a share of the nominal one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Pace {
    /// This is the speed between stalls, before any heat.
    pub unstalled: f64,
    /// This is the sustained speed before any heat.
    pub cold: f64,
    pub hot: f64,
}

impl Pace {
    pub(super) fn steady(speed: f64) -> Self {
        Self { unstalled: speed, cold: speed, hot: speed }
    }

    pub(super) fn times(self, factor: f64) -> Self {
        Self { unstalled: self.unstalled * factor, cold: self.cold * factor, hot: self.hot * factor }
    }

    pub(super) fn min(self, other: Self) -> Self {
        Self {
            unstalled: self.unstalled.min(other.unstalled),
            cold: self.cold.min(other.cold),
            hot: self.hot.min(other.hot),
        }
    }
}

#[derive(Debug)]
pub(super) struct Speeds {
    seed: u64,
    /// This has the share of its speed that each faulty part keeps, and when its fault is there.
    slowed: BTreeMap<Part, (f64, When)>,
}

impl Speeds {
    /// Gives each slow part its slowdown. One without a stated slowdown loses from 15% to 50%.
    pub(super) fn new(seed: u64, shape: &Shape, effects: &[Effect]) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut slowed = BTreeMap::new();
        for effect in effects {
            if let Harm::Slow(part, slowdown) = effect.harm {
                let kept = 1.0 - slowdown.unwrap_or_else(|| 0.15 + 0.35 * rng.f64());
                let comes_and_goes = shape.faults_come_and_go && effect.when == When::Always;
                slowed.insert(part, (kept, if comes_and_goes { When::Sometimes(0.5) } else { effect.when }));
            }
        }
        Self { seed, slowed }
    }

    /// Returns the part's pace in this round. Each part has its own healthy speed, which is the same in every
    /// run, and its fault lowers that.
    pub(super) fn of_part(&self, part: Part, occasion: Occasion) -> Pace {
        let healthy = Pace::steady(1.0 + PART_SIGMA * normal(self.rng(&key_of(part))));
        let Some(&(kept, when)) = self.slowed.get(&part) else { return healthy };
        match when {
            When::Always | When::Sometimes(_) | When::Overlapped if self.is_there(part, when, occasion) => {
                healthy.times(kept)
            }
            When::Always | When::Sometimes(_) | When::Overlapped => healthy,
            When::Stalling => Pace { unstalled: healthy.unstalled, ..healthy.times(kept) },
            When::Hot => Pace { hot: healthy.hot * kept, ..healthy },
        }
    }

    /// Says whether a fault of this part is there in this round.
    pub(super) fn is_there(&self, part: Part, when: When, occasion: Occasion) -> bool {
        let [kind, outer, inner, _] = key_of(part);
        match when {
            When::Sometimes(share) => {
                self.rng(&[kind, outer, inner, occasion.run_seed, occasion.round.into()]).f64() < share
            }
            When::Overlapped => occasion.is_overlapped,
            When::Always | When::Stalling | When::Hot => true,
        }
    }

    /// Returns the factor by which noise changes one attempt's figure.
    pub(super) fn noise(&self, shape: &Shape, occasion: Occasion, attempt: &AttemptId) -> f64 {
        self.noise_of_figure(shape, occasion, attempt, 0)
    }

    /// Does the same for an attempt with several figures, whose noises are independent.
    pub(super) fn noise_of_figure(
        &self,
        shape: &Shape,
        occasion: Occasion,
        attempt: &AttemptId,
        figure: u64,
    ) -> f64 {
        let (round, trial, number) = (occasion.round.into(), attempt.trial.into(), attempt.number.into());
        let draw = |draw: u64| {
            normal(self.rng(&[figure << 16 | draw << 8, occasion.run_seed, round, trial, number]))
        };
        // Dividing a normal deviation by the root mean square of three others gives Student's t.
        let divisor = if shape.has_heavy_tails {
            ((1..=3).map(|other| draw(other).powi(2)).sum::<f64>() / 3.0).sqrt()
        } else {
            1.0
        };
        (1.0 + TRIAL_SIGMA * draw(0) / divisor).max(0.01)
    }

    /// Returns the source of one attempt's other random choices.
    pub(super) fn rng_of_attempt(&self, occasion: Occasion, attempt: &AttemptId) -> fastrand::Rng {
        self.rng(&[
            u64::MAX,
            occasion.run_seed,
            occasion.round.into(),
            attempt.trial.into(),
            attempt.number.into(),
        ])
    }

    /// The same seed and key always give the same numbers, so workers agree without talking.
    pub(super) fn rng(&self, key: &[u64]) -> fastrand::Rng {
        let mixed = key.iter().fold(self.seed, |seed, word| fastrand::Rng::with_seed(seed).u64(..) ^ word);
        fastrand::Rng::with_seed(fastrand::Rng::with_seed(mixed).u64(..))
    }
}

fn key_of(part: Part) -> [u64; 4] {
    let [kind, outer, inner] = match part {
        Part::Node(node) => [1, node, 0],
        Part::Device(node, device) => [2, node, device],
        Part::Rail(node, rail) => [3, node, rail],
        Part::Switch(leaf) => [4, leaf, 0],
        Part::Uplink(leaf) => [5, leaf, 0],
        Part::LeafCable(leaf, position) => [6, leaf, position],
        Part::Spine(spine) => [7, spine, 0],
        Part::SpineCable(spine, position) => [8, spine, position],
        Part::Core(core) => [9, core, 0],
        Part::Pod(pod) => [10, pod, 0],
        Part::Nvlink(node) => [11, node, 0],
    };
    [kind as u64, outer as u64, inner as u64, 0]
}

/// Draws a standard normal number, by Box and Muller's transform.
fn normal(mut rng: fastrand::Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos()
}

#[cfg(test)]
mod tests {
    use fleetramp_model::stats::mean;

    use super::*;

    #[test]
    fn healthy_speeds_have_the_stated_spread() {
        let (speeds, occasion) = (
            Speeds::new(1, &Shape::standard(), &[]),
            Occasion { run_seed: 0, round: 0, is_overlapped: false },
        );
        let speeds: Vec<_> =
            (0..8192).map(|i| speeds.of_part(Part::Device(i / 8, i % 8), occasion).cold).collect();
        let variance = speeds.iter().map(|speed| (speed - 1.0).powi(2)).sum::<f64>() / 8192.0;
        assert!((mean(&speeds).unwrap() - 1.0).abs() < 0.001 && (variance.sqrt() / 0.015 - 1.0).abs() < 0.05);
    }

    #[test]
    fn a_fault_that_comes_and_goes_is_there_in_its_share_of_the_rounds() {
        let speeds = Speeds::new(1, &Shape::standard(), &[]);
        let is_there = |&round: &u32| {
            speeds.is_there(
                Part::Node(3),
                When::Sometimes(0.3),
                Occasion { run_seed: 7, round, is_overlapped: false },
            )
        };
        assert!((2850..3150).contains(&(0..10_000).filter(is_there).count()));
    }
}
