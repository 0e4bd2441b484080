//! The models of everything that decides whether a point is a good arm.

use std::collections::BTreeMap;
use std::f64::consts::SQRT_2;

use fleetramp_model::metric::{GOODPUT, VICTIM};
use fleetramp_model::sweep::Goal;

use super::history::History;
use super::metric_model::MetricModel;
use super::space::{Point, Space};
use crate::sweep::criteria::Criteria;

/// Failures are modelled as a metric that has the first of these figures where an arm runs, and else the second.
const OUTCOME_FIGURES: [f64; 2] = [2.0, 1.0];
const BETWEEN_OUTCOMES: f64 = SQRT_2;
/// Under a further pattern, the search allows this much less than the control's score, which is noisy itself.
const SLACK_AGAINST_THE_CONTROL: f64 = 0.02;

#[derive(Debug, Clone)]
pub(super) struct Models {
    pub objective: MetricModel,
    /// This has the other metrics that matter, by name.
    pub others: BTreeMap<String, MetricModel>,
    /// This estimates where arms fail or hang. There is none until one has.
    outcomes: Option<MetricModel>,
    /// Each of these metrics has to reach its score, or with `Goal::Min` to stay under it.
    limits: Vec<(String, Goal, f64)>,
    /// The front trades the objective against this metric.
    pub traded: Option<String>,
}

impl Models {
    /// Fits each model, going on from the `earlier` ones. It returns `None` until an arm has given the objective.
    pub(super) fn fit(
        earlier: Option<&Self>,
        space: &Space,
        history: &History,
        criteria: &Criteria,
    ) -> Option<Self> {
        let (name, goal) = (criteria.objective.as_deref()?, criteria.goal?);
        let objective =
            MetricModel::fit(earlier.map(|own| &own.objective), space, goal, history.series_of(name))?;

        let constrained = criteria.constraints.iter().map(|rule| (rule.metric.as_str(), rule.goal));
        let held = criteria.held.iter().map(|rule| (rule.metric.as_str(), rule.goal));
        let has_victim = history.has_metric(VICTIM[1]);
        let usual = if name == VICTIM[1] { (GOODPUT, Goal::Max) } else { (VICTIM[1], Goal::Min) };
        let wanted: Vec<_> = has_victim.then_some(usual).into_iter().chain(constrained).chain(held).collect();
        let mut others = BTreeMap::new();
        for &(metric, goal) in &wanted {
            if !others.contains_key(metric) {
                let earlier = earlier.and_then(|own| own.others.get(metric));
                let model = MetricModel::fit(earlier, space, goal, history.series_of(metric));
                others.extend(model.map(|model| (metric.to_owned(), model)));
            }
        }

        let mut limits = Vec::new();
        for rule in &criteria.constraints {
            let Some(model) = others.get(&rule.metric) else { continue };
            // A metric may be limited from both sides, and its model has only one goal.
            let side = if rule.goal == model.scale.goal { Goal::Max } else { Goal::Min };
            limits.push((rule.metric.clone(), side, model.scale.score(rule.limit)));
        }
        for rule in &criteria.held {
            let Some(control) = others.get(&rule.metric).and_then(|model| model.control_score) else {
                continue;
            };
            limits.push((rule.metric.clone(), Goal::Max, control - SLACK_AGAINST_THE_CONTROL));
        }
        let outcomes = history.series_of_outcomes(OUTCOME_FIGURES);
        Some(Self {
            objective,
            others,
            outcomes: MetricModel::fit(
                earlier.and_then(|own| own.outcomes.as_ref()),
                space,
                Goal::Max,
                outcomes,
            ),
            limits,
            traded: wanted
                .iter()
                .map(|&(metric, _)| metric)
                .find(|metric| *metric != name)
                .map(str::to_owned),
        })
    }

    /// Returns, for each point, the chance that its arm runs and keeps every limit.
    pub(super) fn chances(&self, points: &[Point]) -> Vec<f64> {
        let limits = self.limits.iter().map(|(metric, side, score)| (&self.others[metric], *side, *score));
        let outcomes =
            self.outcomes.iter().map(|model| (model, Goal::Max, model.scale.score(BETWEEN_OUTCOMES)));
        let mut chances = vec![1.0; points.len()];
        for (model, side, limit) in limits.chain(outcomes) {
            let forecast = model.process.forecast(points);
            for (at, chance) in chances.iter_mut().enumerate() {
                let margin = side.sign() * (forecast.means[at] - limit) / forecast.deviation(at);
                *chance *= 0.5 * libm::erfc(-margin / SQRT_2);
            }
        }
        chances
    }

    pub(super) fn expects_a_failure(&self, point: &Point) -> bool {
        self.outcomes
            .as_ref()
            .is_some_and(|model| model.process.mean(point) < model.scale.score(BETWEEN_OUTCOMES))
    }

    /// Says whether the point lies where some model knows of an edge, and not yet on which side.
    pub(super) fn is_in_a_gap(&self, point: &Point) -> bool {
        let all = [&self.objective].into_iter().chain(self.others.values()).chain(&self.outcomes);
        all.flat_map(|model| &model.process.kernel.edges).any(|edge| edge.has_in_its_gap(point))
    }
}
