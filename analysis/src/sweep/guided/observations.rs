//! One metric's samples, reduced to a mean for each arm and freed of the fabric's drift.
//!
//! The drift is taken to be a sum of a few slow waves over the sweep. Arms that ran more than once show how
//! high those are, and so does the control. The doubt that remains is handed on as noise that arms from the
//! same part of the sweep share. That is as exact as modelling each sample, and repeats cost nothing.

use std::f64::consts::PI;

use nalgebra::{DMatrix, DVector, Matrix3, Vector3};

use super::space::Point;

/// Before any sample, each wave's height is expected to be within this many deviations of the noise.
const EXPECTED_DRIFT: f64 = 1.0;

/// The samples of one arm, each with its time as a share of the sweep so far.
pub(super) struct Series {
    /// The control has no place in the space.
    pub point: Option<Point>,
    pub samples: Vec<(f64, f64)>,
}

pub(super) struct Observations {
    pub points: Vec<Point>,
    /// These are the arms' means, less `centre`.
    pub means: DVector<f64>,
    pub centre: f64,
    /// This is the covariance of the means' errors, where one sample has a variance of 1.
    pub errors: DMatrix<f64>,
    /// The repeats differ from their arms' means by this sum of squares, with this many degrees of freedom.
    pub repeats: (f64, f64),
    pub control_mean: Option<f64>,
}

fn waves_at(time: f64) -> Vector3<f64> {
    Vector3::from_fn(|wave, _| libm::cos(PI * (wave + 1) as f64 * time) / (wave + 1) as f64)
}

impl Observations {
    /// Returns `None` if no arm has a sample.
    pub(super) fn of(all: &[Series]) -> Option<Self> {
        let mut precision = Matrix3::identity() / (EXPECTED_DRIFT * EXPECTED_DRIFT);
        let (mut products, mut squares, mut freedom) = (Vector3::zeros(), 0.0, 0.0);
        let (mut arms, mut control) = (Vec::new(), None);
        for Series { point, samples } in all.iter().filter(|series| !series.samples.is_empty()) {
            let count = samples.len() as f64;
            let mean = samples.iter().map(|(_, value)| value).sum::<f64>() / count;
            let mean_waves = samples.iter().map(|&(time, _)| waves_at(time)).sum::<Vector3<f64>>() / count;
            for &(time, value) in samples {
                let waves = waves_at(time) - mean_waves;
                precision += waves * waves.transpose();
                products += waves * (value - mean);
                squares += (value - mean) * (value - mean);
            }
            freedom += count - 1.0;
            match point {
                Some(point) => arms.push((point, mean, mean_waves, count)),
                None => control = Some((mean, mean_waves)),
            }
        }
        arms.first()?;
        let doubt = precision.try_inverse()?;
        let heights = doubt * products;
        let means = DVector::from_iterator(
            arms.len(),
            arms.iter().map(|(_, mean, waves, _)| mean - waves.dot(&heights)),
        );
        let errors = DMatrix::from_fn(arms.len(), arms.len(), |row, column| {
            let ((.., row_waves, count), (.., column_waves, _)) = (&arms[row], &arms[column]);
            row_waves.dot(&(doubt * column_waves)) + if row == column { 1.0 / count } else { 0.0 }
        });
        let centre = means.mean();
        Some(Self {
            points: arms.iter().map(|&(point, ..)| point.clone()).collect(),
            means: means.add_scalar(-centre),
            centre,
            errors,
            repeats: ((squares - heights.dot(&products)).max(0.0), freedom),
            control_mean: control.map(|(mean, waves)| mean - waves.dot(&heights)),
        })
    }

    /// Returns the standard deviation of the arms' means.
    pub(super) fn deviation(&self) -> f64 {
        (self.means.norm_squared() / self.points.len() as f64).sqrt()
    }
}
