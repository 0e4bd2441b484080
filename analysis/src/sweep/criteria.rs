//! What makes one arm better than another.

use fleetramp_model::metric::{self, BUSBW, GOODPUT, LATENCY, Metrics};
use fleetramp_model::sweep::{Constraint, Goal, Pattern, SweepPlan};

/// Under a further pattern, an arm must not be worse than the control in that pattern's usual objective.
#[derive(Debug, Clone)]
pub(super) struct Held {
    pub pattern: Pattern,
    pub metric: String,
    pub goal: Goal,
}

/// These are empty until the first sample, since only that shows which metrics a script gives.
#[derive(Debug, Clone, Default)]
pub(super) struct Criteria {
    pub objective: Option<String>,
    pub goal: Option<Goal>,
    pub constraints: Vec<Constraint>,
    pub held: Vec<Held>,
}

impl Criteria {
    /// Matches the plan's objective and constraints to the sample's metrics, whose names may add a unit. If
    /// the sample lacks one of them, nothing changes, and the error says which.
    pub(super) fn resolve(&mut self, plan: &SweepPlan, sample: &Metrics) -> Result<(), String> {
        let find = |given: &str| {
            let names = || sample.keys().map(String::as_str);
            let lacking = || format!("it gave no {given}, only {}", names().collect::<Vec<_>>().join(", "));
            metric::resolve(given, names()).map(str::to_owned).ok_or_else(lacking)
        };
        let objective = find(
            self.objective
                .as_deref()
                .or(plan.objective.as_deref())
                .unwrap_or(default_objective(plan, sample)),
        )?;
        let mut constraints = Vec::new();
        for constraint in &plan.constraints {
            constraints.push(Constraint { metric: find(&constraint.metric)?, ..constraint.clone() });
        }
        let mut held = Vec::new();
        for &pattern in &plan.further_patterns {
            let usual = metric::of_pattern(pattern)[0];
            let metric = find(&plan.metric_name(pattern, usual))?;
            // A user who has set a limit on the metric has said how much of it may be given up.
            if constraints.iter().all(|rule| rule.metric != metric) {
                held.push(Held { pattern, metric, goal: metric::usual_goal(usual) });
            }
        }
        let goal = plan.goal.unwrap_or(metric::usual_goal(&objective));
        *self = Self { objective: Some(objective), goal: Some(goal), constraints, held };
        Ok(())
    }

    /// Returns 1 if more of the objective is better, and -1 if less is.
    pub(super) fn sign(&self) -> f64 {
        self.goal.map_or(1.0, Goal::sign)
    }

    /// Returns the constraints that an arm with these means does not meet. A metric that it lacks counts as a
    /// miss.
    pub(super) fn missed(&self, mean_of: impl Fn(&str) -> Option<f64>) -> impl Iterator<Item = &Constraint> {
        self.constraints.iter().filter(move |rule| {
            mean_of(&rule.metric).is_none_or(|mean| (mean - rule.limit) * rule.goal.sign() < 0.0)
        })
    }
}

/// Returns the objective for a user who named none. That of a script is its first pattern, or else the first
/// of the usual metrics that its sample has.
fn default_objective<'a>(plan: &'a SweepPlan, sample: &Metrics) -> &'a str {
    let Some(script) = &plan.script else { return metric::of_pattern(plan.pattern)[0] };
    let usual = [BUSBW, GOODPUT, LATENCY].into_iter().find(|name| sample.contains_key(*name));
    script.patterns.keys().next().map(String::as_str).or(usual).unwrap_or(GOODPUT)
}
