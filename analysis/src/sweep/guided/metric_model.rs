//! The model of one metric. It works in scores, which are logarithms of the figures with more being better.

use fleetramp_model::stats::median;
use fleetramp_model::sweep::Goal;

use super::observations::{Observations, Series};
use super::process::Process;
use super::space::Space;
use super::tuning::Tuner;

/// Below about this share of a typical figure, the scale is linear, so that zero and less have scores too.
const LINEAR_BELOW: f64 = 0.05;

/// Noise is a share of the figure, and counters span decades. On a logarithmic scale both are even.
#[derive(Debug, Clone, Copy)]
pub(super) struct Scale {
    unit: f64,
    pub goal: Goal,
}

impl Scale {
    pub(super) fn score(self, figure: f64) -> f64 {
        self.goal.sign() * libm::asinh(figure / self.unit)
    }

    pub(super) fn figure(self, score: f64) -> f64 {
        self.unit * libm::sinh(self.goal.sign() * score)
    }
}

#[derive(Debug, Clone)]
pub(super) struct MetricModel {
    pub scale: Scale,
    pub process: Process,
    pub control_score: Option<f64>,
    tuner: Tuner,
}

impl MetricModel {
    /// Fits a model to the figures, going on from `earlier` if there is one. It needs one arm with a figure.
    pub(super) fn fit(
        earlier: Option<&Self>,
        space: &Space,
        goal: Goal,
        mut all: Vec<Series>,
    ) -> Option<Self> {
        let sizes = all.iter().flat_map(|series| &series.samples).map(|(_, figure)| figure.abs());
        let typical = median(&sizes.filter(|size| size.is_normal()).collect::<Vec<_>>());
        let scale = Scale { unit: LINEAR_BELOW * typical.unwrap_or(1.0), goal };
        for series in &mut all {
            for (_, figure) in &mut series.samples {
                *figure = scale.score(*figure);
            }
            series.samples.retain(|(_, score)| score.is_finite());
        }
        let observed = Observations::of(&all)?;
        let mut tuner = earlier.map_or_else(|| Tuner::new(space, &observed), |model| model.tuner.clone());
        let process = tuner.fit(&observed)?;
        Some(Self { scale, process, control_score: observed.control_mean, tuner })
    }
}
