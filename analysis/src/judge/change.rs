//! Whether a figure has changed between two runs by more than its noise.

use fleetramp_model::comparison::Trend;
use fleetramp_model::stats::robust_sigma;
use fleetramp_model::sweep::Goal;

/// A step's change counts from this many standard deviations.
const STEP_SIGMAS: f64 = 3.0;
/// A node's change needs more of them, since thousands of nodes get the chance.
const NODE_SIGMAS: f64 = 4.5;
/// Fewer nodes than this say nothing of their own noise.
const LEAST_NODES_FOR_NOISE: usize = 5;
/// A sum over this many GPUs is steadier than one GPU, so it gets a narrower margin.
const MANY_GPUS: usize = 8;
/// The room's temperature moves all GPUs together by about this much, however many there are.
const MANY_GPUS_MARGIN_PCT: f64 = 3.0;
/// An arm of a sweep has to differ by this much, however narrow its confidence interval is.
pub(crate) const ARM_MARGIN_PCT: f64 = 2.0;

/// How much one node's figure changes by chance from run to run.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct RunToRunNoise {
    sigma_pct: Option<f64>,
}

impl RunToRunNoise {
    /// Estimates the noise from how the nodes' changes differ from each other. Each item is one node's figure
    /// before and after.
    pub(crate) fn of(nodes: impl Iterator<Item = (f64, f64)>) -> Self {
        let ratios_pct: Vec<_> = nodes.map(|(before, after)| 100.0 * after / before).collect();
        Self {
            sigma_pct: if ratios_pct.len() >= LEAST_NODES_FOR_NOISE {
                robust_sigma(&ratios_pct)
            } else {
                None
            },
        }
    }

    /// Returns the least change of one node's figure that counts.
    pub(crate) fn for_a_node_pct(self, margin_pct: f64) -> f64 {
        margin_pct.max(NODE_SIGMAS * self.sigma_pct.unwrap_or(0.0))
    }

    /// Returns the least change of a step's busbw that counts.
    pub(crate) fn for_a_collective_pct(self, margin_pct: f64) -> f64 {
        margin_pct.max(STEP_SIGMAS * self.sigma_pct.unwrap_or(0.0))
    }

    /// Returns the least change of a sum over GPUs that counts. The noise of a sum shrinks with the root of
    /// their number. It is doubled because the noise was estimated from each node's worst GPU, which varies
    /// less.
    pub(crate) fn for_a_sum_over_gpus_pct(self, gpus: usize, margin_pct: f64) -> f64 {
        match self.sigma_pct {
            Some(sigma) if gpus >= MANY_GPUS => {
                MANY_GPUS_MARGIN_PCT.max(STEP_SIGMAS * 2.0 * sigma / (gpus as f64).sqrt())
            }
            Some(_) | None => margin_pct,
        }
    }
}

/// Returns the least change of an arm's mean that counts. Two means differ when their intervals do not
/// overlap.
pub(crate) fn least_for_an_arm_pct(before: f64, half_widths: [f64; 2]) -> f64 {
    ARM_MARGIN_PCT.max(100.0 * (half_widths[0] + half_widths[1]) / before.abs())
}

pub(crate) fn trend(change_pct: f64, least_change_pct: f64, goal: Goal) -> Trend {
    if change_pct.abs() <= least_change_pct {
        Trend::Same
    } else if change_pct * goal.sign() > 0.0 {
        Trend::Better
    } else {
        Trend::Worse
    }
}
