//! A Gaussian process, which estimates a metric at any point from the arms near it, and knows its own doubt.
//!
//! The formulas are those of Rasmussen and Williams, "Gaussian Processes for Machine Learning", chapters 2
//! and 5. The kernel is Matérn's of order 5/2, and points on different sides of an edge are unrelated.

use nalgebra::{Cholesky, DMatrix, DVector, Dyn};

use super::edges::Edge;
use super::observations::Observations;
use super::space::{Point, Space};

/// The level on each side of an edge may differ from the others' by about this many signals.
pub(super) const LEVEL_DEVIATION: f64 = 1.5;
/// Each arm may be off the smooth surface by this share of the signal, however often it runs.
const ROUGHNESS: f64 = 0.02;

/// How a metric varies.
#[derive(Debug, Clone)]
pub(super) struct Kernel {
    pub space: Space,
    /// Points this far apart in a dimension have little in common.
    pub length_scales: Vec<f64>,
    /// This is the standard deviation of the true metric over the space.
    pub signal: f64,
    /// This is the standard deviation of one sample.
    pub noise: f64,
    pub edges: Vec<Edge>,
}

impl Kernel {
    /// Returns the square of each dimension's distance, in length scales.
    pub(super) fn squared_distances<'a>(
        &'a self,
        a: &'a Point,
        b: &'a Point,
    ) -> impl Iterator<Item = f64> + 'a {
        self.space.dimensions.iter().zip(&self.length_scales).enumerate().map(|(at, (dimension, length))| {
            let distance = dimension.distance(a[at], b[at]) / length;
            distance * distance
        })
    }

    /// Returns the covariance of two points. It also returns the factor that turns a dimension's squared
    /// distance into the covariance's derivative by the logarithm of that length scale.
    pub(super) fn covariance_and_slope(&self, a: &Point, b: &Point) -> (f64, f64) {
        if self.edges.iter().any(|edge| edge.separates(a, b)) {
            return (0.0, 0.0);
        }
        let distance = (5.0 * self.squared_distances(a, b).sum::<f64>()).sqrt();
        let (variance, decay) = (self.signal * self.signal, libm::exp(-distance));
        let smooth = (1.0 + distance + distance * distance / 3.0) * decay;
        let rough = if distance == 0.0 { ROUGHNESS * ROUGHNESS } else { 0.0 };
        (
            variance * (smooth + rough + LEVEL_DEVIATION * LEVEL_DEVIATION),
            variance * 5.0 / 3.0 * (1.0 + distance) * decay,
        )
    }

    fn covariance(&self, a: &Point, b: &Point) -> f64 {
        self.covariance_and_slope(a, b).0
    }
}

/// A kernel together with what has been observed.
#[derive(Debug, Clone)]
pub(super) struct Process {
    pub kernel: Kernel,
    points: Vec<Point>,
    centre: f64,
    factor: Cholesky<f64, Dyn>,
    /// These are the observed means times the inverse of their covariance.
    pub weights: DVector<f64>,
    /// This is the logarithm of the observed means' likelihood, but for a constant.
    pub likelihood: f64,
}

impl Process {
    /// Returns `None` if rounding has spoilt the covariance.
    pub(super) fn new(kernel: Kernel, observed: &Observations) -> Option<Self> {
        let points = &observed.points;
        let mut covariance = &observed.errors * (kernel.noise * kernel.noise);
        // The factorisation reads only the lower triangle.
        for column in 0..points.len() {
            for row in column..points.len() {
                covariance[(row, column)] += kernel.covariance(&points[row], &points[column]);
            }
        }
        let factor = covariance.cholesky()?;
        let weights = factor.solve(&observed.means);
        let half_log_determinant: f64 =
            (0..points.len()).map(|at| libm::log(factor.l_dirty()[(at, at)])).sum();
        let likelihood = -0.5 * weights.dot(&observed.means) - half_log_determinant;
        Some(Self { kernel, points: points.clone(), centre: observed.centre, factor, weights, likelihood })
    }

    /// Returns the inverse of the observed means' covariance.
    pub(super) fn precision(&self) -> DMatrix<f64> {
        self.factor.inverse()
    }

    pub(super) fn mean(&self, point: &Point) -> f64 {
        let terms = self.points.iter().zip(&self.weights);
        self.centre + terms.map(|(other, weight)| weight * self.kernel.covariance(point, other)).sum::<f64>()
    }

    pub(super) fn forecast<'a>(&'a self, points: &'a [Point]) -> Forecast<'a> {
        let mut explained = DMatrix::from_fn(self.points.len(), points.len(), |row, column| {
            self.kernel.covariance(&self.points[row], &points[column])
        });
        let means = explained.column_iter().map(|column| self.centre + column.dot(&self.weights)).collect();
        self.factor.l_dirty().solve_lower_triangular_unchecked_mut(&mut explained);
        let variances = points.iter().zip(explained.column_iter());
        let variances = variances
            .map(|(point, column)| self.kernel.covariance(point, point) - column.norm_squared())
            .collect();
        Forecast { kernel: &self.kernel, points, means, variances, explained, planned: Vec::new() }
    }
}

/// What a process expects at some points, which are known by their positions.
pub(super) struct Forecast<'a> {
    kernel: &'a Kernel,
    points: &'a [Point],
    pub means: Vec<f64>,
    variances: Vec<f64>,
    /// The product of two columns is the covariance of their points that the observations explain.
    explained: DMatrix<f64>,
    /// Each of these is a further row of `explained`, for a sample that has yet to be taken.
    planned: Vec<Vec<f64>>,
}

impl Forecast<'_> {
    pub(super) fn deviation(&self, at: usize) -> f64 {
        self.variances[at].max(f64::MIN_POSITIVE).sqrt()
    }

    pub(super) fn deviation_of_difference(&self, a: usize, b: usize) -> f64 {
        (self.variances[a] + self.variances[b] - 2.0 * self.covariance(a, b)).max(0.0).sqrt()
    }

    fn covariance(&self, a: usize, b: usize) -> f64 {
        self.kernel.covariance(&self.points[a], &self.points[b])
            - self.explained.column(a).dot(&self.explained.column(b))
            - self.planned.iter().map(|row| row[a] * row[b]).sum::<f64>()
    }

    /// Lowers the doubt as a sample of this point will, so that the next proposal of a block looks elsewhere.
    pub(super) fn plan_a_sample(&mut self, at: usize) {
        let deviation = (self.variances[at].max(0.0) + self.kernel.noise * self.kernel.noise).sqrt();
        let row: Vec<_> =
            (0..self.points.len()).map(|other| self.covariance(at, other) / deviation).collect();
        for (variance, explained) in self.variances.iter_mut().zip(&row) {
            *variance -= explained * explained;
        }
        self.planned.push(row);
    }
}
