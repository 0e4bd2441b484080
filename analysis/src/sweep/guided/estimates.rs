//! What the models say of each knob, and of the trade between two metrics.

use fleetramp_model::estimates::{Cliff, CurvePoint, Front, FrontPoint, KnobCurve};
use fleetramp_model::sweep::Axis;

use super::history::History;
use super::models::Models;
use super::space::{Dimension, Point, with_level};
use crate::judge::change::ARM_MARGIN_PCT;
use crate::sweep::finals::percent_of;

const POINTS_ON_A_CURVE: usize = 21;
const DEVIATIONS_AT_95_PCT: f64 = 1.96;
/// A curve's ends are chosen for being far apart, so they have to differ by this many deviations.
const DEVIATIONS_TO_MATTER: f64 = 3.0;
/// A smaller jump is not called a cliff.
const LEAST_CLIFF_PCT: f64 = 10.0;
/// A cliff is at least this many times as steep as the whole line is on average.
const LEAST_STEEPNESS: f64 = 2.5;
/// Cliffs are looked for at this many values of a knob.
const LEVELS_LOOKED_AT: usize = 101;

struct FoundCliff {
    good_level: usize,
    bad_level: usize,
    /// This is absent where arms fail.
    loss_pct: Option<f64>,
}

/// The points that differ from one arm in one knob only.
pub(super) struct Line<'a> {
    pub models: &'a Models,
    pub through: &'a Point,
    /// This is the number of the dimension.
    pub along: usize,
    pub dimension: &'a Dimension,
    pub axis: &'a Axis,
}

impl Line<'_> {
    fn point(&self, level: usize) -> Point {
        with_level(self.through, self.along, level)
    }

    fn value(&self, level: usize) -> String {
        self.axis.values[self.dimension.positions[level]].clone()
    }

    fn figure(&self, level: usize) -> f64 {
        let model = &self.models.objective;
        model.scale.figure(model.process.mean(&self.point(level)))
    }

    /// Returns the objective along the line. Values at which arms are expected to fail are left out.
    pub(super) fn curve(&self) -> KnobCurve {
        let (model, own_level) = (&self.models.objective, self.through[self.along]);
        let mut levels = self.dimension.spread(POINTS_ON_A_CURVE);
        let cliffs = self.cliffs();
        levels.extend(cliffs.iter().flat_map(|cliff| [cliff.good_level, cliff.bad_level]));
        let fails = |&level: &usize| level != own_level && self.models.expects_a_failure(&self.point(level));
        let failing = levels.iter().filter(|level| !self.dimension.is_ordered && fails(level));
        let failing_values: Vec<_> = failing.map(|&level| self.value(level)).collect();
        levels.retain(|level| !fails(level));
        levels.push(own_level);
        levels.sort_unstable();
        levels.dedup();
        let points: Vec<_> = levels.iter().map(|&level| self.point(level)).collect();
        let forecast = model.process.forecast(&points);

        let by_score = |a: &usize, b: &usize| forecast.means[*a].total_cmp(&forecast.means[*b]);
        let best = (0..levels.len()).max_by(by_score).unwrap_or(0);
        let worst = (0..levels.len()).min_by(by_score).unwrap_or(0);
        let [at_best, at_worst] = [best, worst].map(|at| model.scale.figure(forecast.means[at]));
        let span_pct =
            percent_of((at_best - at_worst).abs(), at_best.abs().max(at_worst.abs())).unwrap_or(0.0);
        let is_surely_worse = |at: usize| {
            let loss = forecast.means[best] - forecast.means[at];
            loss > DEVIATIONS_TO_MATTER * forecast.deviation_of_difference(best, at)
                && loss >= ARM_MARGIN_PCT / 100.0
        };
        let curve_point = |(at, &level): (usize, &usize)| {
            let margin = DEVIATIONS_AT_95_PCT * forecast.deviation(at);
            let [one, mean, other] =
                [-margin, 0.0, margin].map(|shift| model.scale.figure(forecast.means[at] + shift));
            CurvePoint { value: self.value(level), mean, ci_low: one.min(other), ci_high: one.max(other) }
        };
        let nearest = cliffs.into_iter().min_by_key(|cliff| cliff.good_level.abs_diff(own_level));
        let cliff = nearest.map(|FoundCliff { good_level, bad_level, loss_pct }| Cliff {
            last_good: self.value(good_level),
            first_bad: self.value(bad_level),
            loss_pct,
            distance_pct: 100.0 * self.dimension.distance(own_level, good_level),
        });
        KnobCurve {
            knob: self.axis.knob.clone(),
            span_pct,
            matters: cliff.is_some() || !failing_values.is_empty() || (0..levels.len()).any(is_surely_worse),
            is_ordered: self.dimension.is_ordered,
            points: levels.iter().enumerate().map(curve_point).collect(),
            cliff,
            failing_values,
        }
    }

    /// Returns the least and the greatest figure along the line.
    fn extremes(&self) -> (f64, f64) {
        let figures = self.dimension.spread(LEVELS_LOOKED_AT).into_iter().map(|level| self.figure(level));
        figures.fold((f64::INFINITY, f64::NEG_INFINITY), |(least, greatest), own| {
            (least.min(own), greatest.max(own))
        })
    }

    /// Returns the first cliff on each side of the arm.
    fn cliffs(&self) -> Vec<FoundCliff> {
        let own = self.through[self.along];
        let mut levels =
            if self.dimension.is_ordered { self.dimension.spread(LEVELS_LOOKED_AT) } else { Vec::new() };
        levels.retain(|&level| level != own && !self.models.is_in_a_gap(&self.point(level)));
        let (below, above) = levels.split_at(levels.partition_point(|&level| level < own));
        [self.first_cliff(below.iter().rev()), self.first_cliff(above.iter())].into_iter().flatten().collect()
    }

    /// Walks from the arm over these levels, until arms fail or an edge costs much of the objective.
    fn first_cliff<'a>(&self, outwards: impl Iterator<Item = &'a usize>) -> Option<FoundCliff> {
        let (model, mut good_level) = (&self.models.objective, self.through[self.along]);
        for &bad_level in outwards {
            let [good, bad] = [good_level, bad_level].map(|level| self.point(level));
            if self.models.expects_a_failure(&bad) {
                return Some(FoundCliff { good_level, bad_level, loss_pct: None });
            }
            if model.process.kernel.edges.iter().any(|edge| edge.separates(&good, &bad)) {
                let loss = (self.figure(good_level) - self.figure(bad_level)) * model.scale.goal.sign();
                let (least, greatest) = self.extremes();
                let loss_pct = percent_of(loss, least.abs().max(greatest.abs()));
                let usual_loss = (greatest - least) * self.dimension.distance(good_level, bad_level);
                if loss_pct >= Some(LEAST_CLIFF_PCT) && loss >= LEAST_STEEPNESS * usual_loss {
                    return Some(FoundCliff { good_level, bad_level, loss_pct });
                }
            }
            good_level = bad_level;
        }
        None
    }
}

/// Returns the arms that no other beats on both the objective and the traded metric. It goes by the models'
/// estimates, since the luckiest single samples would otherwise make up the front.
pub(super) fn front(models: &Models, history: &History) -> Option<Front> {
    let metric = models.traded.clone()?;
    let (objective, traded) = (&models.objective, models.others.get(&metric)?);
    let mut arms: Vec<_> = history
        .sound_arms()
        .map(|(arm, point)| (arm, objective.process.mean(point), traded.process.mean(point)))
        .collect();
    arms.sort_by(|a, b| b.1.total_cmp(&a.1).then(b.2.total_cmp(&a.2)));
    let (mut points, mut best_traded) = (Vec::new(), f64::NEG_INFINITY);
    for (arm, of_objective, of_traded) in arms {
        // An arm has to gain something that counts for what it gives up.
        if of_traded >= best_traded + ARM_MARGIN_PCT / 100.0 {
            best_traded = of_traded;
            points.push(FrontPoint {
                arm: arm.id(),
                objective: objective.scale.figure(of_objective),
                metric: traded.scale.figure(of_traded),
            });
        }
    }
    Some(Front { metric, goal: traded.scale.goal, points })
}
