//! Fitting a kernel's length scales, signal and noise to the observations.
//!
//! They climb the logarithm of their posterior probability by Rprop (Riedmiller and Braun, 1993), which needs
//! only the sign of each derivative. Each block takes a few steps from where the last one ended.

use super::edges;
use super::observations::Observations;
use super::process::{Kernel, Process};
use super::space::Space;

const FIRST_STEPS: usize = 12;
const LATER_STEPS: usize = 3;
/// A step changes the logarithm of a parameter by an amount in this range.
const STEP_SIZES: [f64; 2] = [0.04, 0.4];
const LENGTH_SCALE_OF_ONE_KNOB: f64 = 0.3;
const LENGTH_SCALES: [f64; 2] = [0.05, 50.0];
/// The figures are logarithms, so this is 0.2%. It keeps an exact script from making the covariance singular.
const LEAST_DEVIATION: f64 = 0.002;
/// The priors are normal in the logarithm of each parameter, with this standard deviation.
const PRIOR_WIDTH: f64 = 1.2;

/// The size and the direction of a parameter's last step.
#[derive(Debug, Clone, Copy)]
struct Step {
    size: f64,
    direction: f64,
}

#[derive(Debug, Clone)]
pub(super) struct Tuner {
    kernel: Kernel,
    /// There is one for each length scale, then one for the signal and one for the noise.
    steps: Vec<Step>,
    is_new: bool,
}

/// Returns what is expected of a kernel before it is fitted. More dimensions put points further apart.
fn expected_kernel(space: &Space, observed: &Observations) -> Kernel {
    let signal = observed.deviation().max(LEAST_DEVIATION);
    Kernel {
        space: space.clone(),
        length_scales: vec![
            LENGTH_SCALE_OF_ONE_KNOB * (space.varied_count().max(1) as f64).sqrt();
            space.dimensions.len()
        ],
        signal,
        noise: (0.4 * signal).max(LEAST_DEVIATION),
        edges: Vec::new(),
    }
}

fn parameters(kernel: &mut Kernel) -> impl Iterator<Item = &mut f64> {
    kernel.length_scales.iter_mut().chain([&mut kernel.signal, &mut kernel.noise])
}

impl Tuner {
    pub(super) fn new(space: &Space, observed: &Observations) -> Self {
        let step = Step { size: STEP_SIZES[1], direction: 0.0 };
        Self {
            kernel: expected_kernel(space, observed),
            steps: vec![step; space.dimensions.len() + 2],
            is_new: true,
        }
    }

    /// Finds the edges, takes some steps, and returns the process that the kernel then gives.
    pub(super) fn fit(&mut self, observed: &Observations) -> Option<Process> {
        let mut process = edges::fit(self.kernel.clone(), observed)?;
        self.kernel = process.kernel.clone();
        let mut expected = expected_kernel(&self.kernel.space, observed);
        for _ in 0..if self.is_new { FIRST_STEPS } else { LATER_STEPS } {
            let slopes = likelihood_slopes(&process, observed).into_iter().zip(parameters(&mut expected));
            for ((value, step), (slope, usual)) in
                parameters(&mut self.kernel).zip(&mut self.steps).zip(slopes)
            {
                let direction = (slope - libm::log(*value / *usual) / (PRIOR_WIDTH * PRIOR_WIDTH)).signum();
                let growth = if direction == -step.direction { 0.5 } else { 1.3 };
                *step = Step { size: (step.size * growth).clamp(STEP_SIZES[0], STEP_SIZES[1]), direction };
                *value *= libm::exp(direction * step.size);
            }
            for length in &mut self.kernel.length_scales {
                *length = length.clamp(LENGTH_SCALES[0], LENGTH_SCALES[1]);
            }
            self.kernel.signal = self.kernel.signal.max(LEAST_DEVIATION);
            self.kernel.noise = self.kernel.noise.max(LEAST_DEVIATION);
            process = Process::new(self.kernel.clone(), observed)?;
        }
        self.is_new = false;
        Some(process)
    }
}

/// Returns the derivative of the likelihood's logarithm by the logarithm of each parameter.
fn likelihood_slopes(process: &Process, observed: &Observations) -> Vec<f64> {
    let (kernel, points, precision) = (&process.kernel, &observed.points, process.precision());
    let noise_variance = kernel.noise * kernel.noise;
    let (squares, freedom) = observed.repeats;
    let (mut by_length, mut by_signal) = (vec![0.0; kernel.length_scales.len()], 0.0);
    let mut by_noise = squares / noise_variance - freedom;
    for column in 0..points.len() {
        for row in column..points.len() {
            // An entry below the diagonal stands for its mirror image too.
            let share = if row == column { 0.5 } else { 1.0 };
            let misfit = share * (process.weights[row] * process.weights[column] - precision[(row, column)]);
            let (covariance, slope) = kernel.covariance_and_slope(&points[row], &points[column]);
            by_signal += misfit * 2.0 * covariance;
            by_noise += misfit * 2.0 * noise_variance * observed.errors[(row, column)];
            for (sum, distance) in
                by_length.iter_mut().zip(kernel.squared_distances(&points[row], &points[column]))
            {
                *sum += misfit * slope * distance;
            }
        }
    }
    by_length.into_iter().chain([by_signal, by_noise]).collect()
}

#[cfg(test)]
mod tests {
    use fleetramp_model::sweep::Axis;

    use super::super::observations::Series;
    use super::*;

    #[test]
    fn the_slopes_are_those_that_small_changes_show() {
        let values = (0..20).map(|value| value.to_string()).collect();
        let space = Space::new(&vec![Axis { knob: "env:A".parse().unwrap(), values }; 2]);
        let mut rng = fastrand::Rng::with_seed(1);
        let points = space.scattered_points(12, &mut rng);
        let series = points
            .into_iter()
            .map(|point| Series { point: Some(point), samples: vec![(rng.f64(), rng.f64())] });
        let observed = Observations::of(&series.collect::<Vec<_>>()).unwrap();
        let process = Process::new(expected_kernel(&space, &observed), &observed).unwrap();
        for (at, slope) in likelihood_slopes(&process, &observed).into_iter().enumerate() {
            let mut kernel = process.kernel.clone();
            *parameters(&mut kernel).nth(at).unwrap() *= 1e-6_f64.exp();
            let seen = (Process::new(kernel, &observed).unwrap().likelihood - process.likelihood) / 1e-6;
            assert!((seen - slope).abs() < 1e-3, "parameter {at}: {seen} and {slope}");
        }
    }
}
