//! Made-up responses to some knobs. Each has a best arm that a seed places, and the control gives 0.7.

use std::f64::consts::TAU;

use fleetramp_model::sweep::Axis;

pub(crate) const CONTROL: f64 = 0.7;

/// A knob has this many values, which are numbers from 0 or else unrelated choices.
#[derive(Clone, Copy)]
pub(crate) enum Knob {
    Numbers(usize),
    Choices(usize),
}

/// This gives the true figure from each knob's value, scaled to run from 0 to 1.
type Response = Box<dyn Fn(&[f64]) -> f64>;

pub(crate) struct Surface {
    pub knobs: Vec<Knob>,
    pub best: f64,
    response: Response,
}

impl Knob {
    pub(crate) fn count(self) -> usize {
        match self {
            Self::Numbers(count) | Self::Choices(count) => count,
        }
    }
}

/// Returns the factor by which normal noise of 5% changes a sample.
pub(crate) fn noise(rng: &mut fastrand::Rng) -> f64 {
    1.0 + 0.05 * (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos()
}

fn bell(distances: &[f64]) -> f64 {
    (-distances.iter().map(|distance| distance * distance).sum::<f64>()).exp()
}

/// Returns where the best arm is on knobs of 101 values, away from their ends.
fn summit<const KNOBS: usize>(seed: u64) -> [f64; KNOBS] {
    let mut rng = fastrand::Rng::with_seed(seed + (1 << 32));
    std::array::from_fn(|_| f64::from(rng.u8(15..=85)) / 100.0)
}

impl Surface {
    pub(crate) fn axes(&self) -> Vec<Axis> {
        let axis = |(number, knob): (usize, &Knob)| {
            let prefix = if matches!(knob, Knob::Choices(_)) { "choice" } else { "" };
            let values = (0..knob.count()).map(|level| format!("{prefix}{level}")).collect();
            Axis { knob: fleetramp_model::knob::Knob::Variable(format!("K{number:02}")), values }
        };
        self.knobs.iter().enumerate().map(axis).collect()
    }

    /// Returns the true figure of an arm, by the number of each knob's value.
    pub(crate) fn truth(&self, levels: &[usize]) -> f64 {
        let scaled =
            levels.iter().zip(&self.knobs).map(|(&level, knob)| level as f64 / (knob.count() - 1) as f64);
        (self.response)(&scaled.collect::<Vec<_>>())
    }

    /// Makes a surface over the 58 × 4 arms of OpenSM's fine grid.
    pub(crate) fn on_the_fine_grid(response: impl Fn(f64, f64) -> f64 + 'static) -> Self {
        let knobs = vec![Knob::Numbers(58), Knob::Numbers(4)];
        let surface = Self { knobs, best: 0.0, response: Box::new(move |at| response(at[0], at[1])) };
        Self { best: (0..232).map(|arm| surface.truth(&[arm / 4, arm % 4])).fold(0.0, f64::max), ..surface }
    }

    pub(crate) fn peak(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed + (1 << 32));
        let (x0, y0) = (rng.f64(), rng.f64());
        Self::on_the_fine_grid(move |x, y| 0.7 + 0.3 * bell(&[(x - x0) / 0.25, (y - y0) / 0.6]))
    }

    pub(crate) fn cliff(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed + (1 << 32));
        let (edge, y0) = (0.3 + 0.6 * rng.f64(), rng.f64());
        Self::on_the_fine_grid(
            move |x, y| if x > edge { 0.6 } else { 0.7 + 0.3 * x / edge * bell(&[(y - y0) / 0.9]) },
        )
    }

    /// Two knobs make a narrow, bent ridge, and the third does nothing.
    pub(crate) fn ridge(seed: u64) -> Self {
        let [x0, y0] = summit(seed);
        let response = move |at: &[f64]| {
            let (x, y) = (at[0] - x0, at[1] - y0);
            0.7 + 0.3 * bell(&[(y - x + x * x) / 0.15, x / 0.6])
        };
        Self { knobs: vec![Knob::Numbers(101); 3], best: 1.0, response: Box::new(response) }
    }

    /// One knob rises to a cliff, two have a peak, a choice moves that peak and scales it, and two do nothing.
    pub(crate) fn mixed(seed: u64) -> Self {
        let [edge, y0, z0] = summit(seed);
        let (edge, best_choice) = (edge.max(0.3), (seed % 4) as usize);
        let response = move |at: &[f64]| {
            let rank = ((at[3] * 3.0).round() as usize + 4 - best_choice) % 4;
            let peak = bell(&[(at[1] - y0 - 0.1 * rank as f64) / 0.4, (at[2] - z0) / 0.6]);
            let height = 0.3 * [1.0, 0.8, 0.6, 0.5][rank] * (0.5 + 0.5 * at[0] / edge);
            if at[0] > edge { 0.6 } else { 0.7 + height * peak }
        };
        let mut knobs = vec![Knob::Numbers(101); 6];
        knobs[3] = Knob::Choices(4);
        Self { knobs, best: 1.0, response: Box::new(response) }
    }

    /// Four knobs make two straight ridges, one has a peak, and five do nothing.
    pub(crate) fn wide(seed: u64) -> Self {
        let top: [f64; 5] = summit(seed);
        let response = move |at: &[f64]| {
            let [a, b, c, d, e] = std::array::from_fn(|knob| at[2 * knob] - top[knob]);
            0.6 + 0.4 * bell(&[(a - b) / 0.4, (a + b) / 1.2, (c + d) / 0.5, (c - d) / 1.2, e / 0.6])
        };
        Self { knobs: vec![Knob::Numbers(101); 10], best: 1.0, response: Box::new(response) }
    }

    /// The cliff depends on a weighted sum of two knobs. Two more do nothing.
    pub(crate) fn slanted_cliff(seed: u64) -> Self {
        let [x0, y0, weight] = summit(seed);
        let response = move |at: &[f64]| {
            let weighted = |x: f64, y: f64| weight * x + (1.0 - weight) * y;
            let (sum, across) = (weighted(at[0], at[1]) / weighted(x0, y0), at[0] - x0 - at[1] + y0);
            if sum > 1.0 + 1e-9 { 0.6 } else { 0.7 + 0.3 * sum * bell(&[across / 0.7]) }
        };
        Self { knobs: vec![Knob::Numbers(101); 4], best: 1.0, response: Box::new(response) }
    }
}
