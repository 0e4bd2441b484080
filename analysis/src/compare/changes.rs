//! What a comparison has found so far.

use fleetramp_model::comparison::{Change, Scope, StatusChange};
use fleetramp_model::sweep::Goal;

use crate::judge::change::trend;

/// One figure in two runs.
#[derive(Debug, Clone, Copy)]
pub(super) struct BeforeAndAfter {
    pub before: f64,
    pub after: f64,
    pub goal: Goal,
}

impl BeforeAndAfter {
    pub(super) fn of_speed(before: f64, after: f64) -> Self {
        Self { before, after, goal: Goal::Max }
    }

    /// Returns how many times as fast the later run was, so that under 1 is a loss whatever the goal.
    pub(crate) fn speed_ratio(self) -> f64 {
        match self.goal {
            Goal::Max => self.after / self.before,
            Goal::Min => self.before / self.after,
        }
    }
}

#[derive(Default)]
pub(super) struct Changes {
    pub figures: Vec<Change>,
    pub statuses: Vec<StatusChange>,
    /// Each of these says what the earlier run measured and the later one gives no way to judge.
    pub gaps: Vec<String>,
}

impl Changes {
    /// Lists a figure, as better, worse or the same. A figure that was zero has no change in percent, and is
    /// left out.
    pub(super) fn add(
        &mut self,
        scope: Scope,
        name: &str,
        metric: &str,
        figure: BeforeAndAfter,
        least_change_pct: f64,
    ) {
        let BeforeAndAfter { before, after, goal } = figure;
        let change_pct = 100.0 * (after - before) / before.abs();
        if change_pct.is_finite() {
            let trend = trend(change_pct, least_change_pct, goal);
            self.figures.push(Change {
                scope,
                name: name.into(),
                metric: metric.into(),
                before,
                after,
                change_pct,
                noise_pct: least_change_pct,
                trend,
            });
        }
    }
}
