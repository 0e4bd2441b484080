//! Choosing points by the models: those to try next, and those for the finals.

use std::collections::BTreeSet;

use super::history::History;
use super::models::Models;
use super::space::{Point, Space, with_level};
use crate::judge::change::ARM_MARGIN_PCT;

/// A space of up to this many points is looked at whole. Of a larger one, about this many are.
const CANDIDATES: usize = 600;
const RANDOM_CANDIDATES: usize = 100;
/// The other candidates lie around this many of the best arms.
const LEADERS: usize = 8;
const REACHES: [f64; 4] = [0.05, 0.1, 0.25, 0.6];
const LEVELS_ON_A_LINE: usize = 26;
/// A point is worth trying for what it would give if the model had erred by this many deviations. That is
/// far more than usual. Only the final pick counts here, and samples on a summit's flanks place it best.
const OPTIMISM: f64 = 6.0;
/// The neighbours of a point are this share of a knob's range away from it.
const NEIGHBOURHOOD: f64 = 0.05;
/// A point's score is lowered by this share of what its worst neighbour loses.
const WEIGHT_OF_NEIGHBOURS: f64 = 0.05;
/// A plateau is worth no more than this, which is half of the least gain that counts.
const MOST_FOR_A_PLATEAU: f64 = ARM_MARGIN_PCT / 200.0;

/// A knob that does nothing would end up at an end of its range, where the search looks most. The middle is
/// less likely to do harm that the sweep did not measure, so an end counts as this much worse.
const PENALTY_FOR_AN_END: f64 = 0.001;
const CHANCE_KEPT_WHEN_CENTRED: f64 = 0.97;

/// How a finalist is chosen.
struct Attitude {
    /// The point's score counts as this many deviations higher.
    optimism: f64,
    /// Its gain is weighed by this power of its chance to run and to keep the limits.
    caution: f64,
    /// It should have run already, since the model may have an edge in the wrong place.
    wants_a_tried_point: bool,
}

/// The finals get the likeliest best point, a safe one, and a hopeful one.
const FINALISTS: [Attitude; 3] = [
    Attitude { optimism: 0.0, caution: 2.0, wants_a_tried_point: false },
    Attitude { optimism: -1.5, caution: 8.0, wants_a_tried_point: true },
    Attitude { optimism: 1.0, caution: 0.5, wants_a_tried_point: false },
];
pub(super) const FINALIST_COUNT: usize = FINALISTS.len();

pub(super) struct Chooser<'a> {
    pub space: &'a Space,
    pub history: &'a History,
    pub models: &'a Models,
}

/// Returns the position with the greatest key, and the first of those that are equal.
fn best_by<K: PartialOrd>(positions: impl Iterator<Item = usize>, key: impl Fn(usize) -> K) -> Option<usize> {
    positions
        .map(|at| (at, key(at)))
        .reduce(|best, next| if next.1 > best.1 { next } else { best })
        .map(|(at, _)| at)
}

impl Chooser<'_> {
    /// Chooses different points to try next, by their upper confidence bounds. Each is weighed by its chance
    /// to run and to keep the limits.
    pub(super) fn proposals(&self, count: usize, may_be_new: bool, rng: &mut fastrand::Rng) -> Vec<Point> {
        let points = if may_be_new { self.candidates(rng) } else { self.tried_points() };
        let (mut forecast, chances) =
            (self.models.objective.process.forecast(&points), self.models.chances(&points));
        let likely = (0..points.len()).filter(|&at| chances[at] >= 0.5);
        let leader = best_by(likely, |at| forecast.means[at]);
        let mut chosen = Vec::new();
        for _ in 0..count {
            let promise = |at: usize| {
                let Some(leader) = leader else { return chances[at] };
                let floor = forecast.means[leader] - forecast.deviation(leader);
                let hope = forecast.means[at] + OPTIMISM * forecast.deviation(at) - floor;
                if hope > 0.0 { hope * chances[at] } else { hope }
            };
            let Some(best) = best_by((0..points.len()).filter(|at| !chosen.contains(at)), promise) else {
                break;
            };
            forecast.plan_a_sample(best);
            chosen.push(best);
        }
        chosen.into_iter().map(|at| points[at].clone()).collect()
    }

    pub(super) fn finalists(&self, rng: &mut fastrand::Rng) -> Vec<Point> {
        let (mut points, tried) = (self.candidates(rng), BTreeSet::from_iter(self.tried_points()));
        points.retain(|point| !self.models.is_in_a_gap(point));
        let (forecast, chances) =
            (self.models.objective.process.forecast(&points), self.models.chances(&points));
        let mut chosen: Vec<Point> = Vec::new();
        // A gain counts from the control, unless keeping the limits means being worse than that.
        let can_gain =
            |from: &f64| (0..points.len()).any(|at| chances[at] >= 0.5 && forecast.means[at] > *from);
        let worst = forecast.means.iter().copied().fold(f64::INFINITY, f64::min);
        let base = self.models.objective.control_score.filter(can_gain).unwrap_or(worst - MOST_FOR_A_PLATEAU);
        for Attitude { optimism, caution, wants_a_tried_point } in FINALISTS {
            let worth = |at: usize, penalty: f64| {
                let gain = forecast.means[at] + optimism * forecast.deviation(at) - penalty - base;
                if gain > 0.0 { gain * libm::pow(chances[at], caution) } else { gain }
            };
            let is_open =
                |point: &Point| !chosen.contains(point) && (!wants_a_tried_point || tried.contains(point));
            let open = || (0..points.len()).filter(|&at| is_open(&points[at]));
            // Only these can come out best once their neighbours count, which are costly to look at.
            let assured = open().map(|at| worth(at, MOST_FOR_A_PLATEAU)).fold(f64::NEG_INFINITY, f64::max);
            let close = open().filter(|&at| worth(at, 0.0) >= assured);
            let Some(best) = best_by(close, |at| worth(at, self.penalty_for_slopes(&points[at]))) else {
                continue;
            };
            let centred = self.centred(&points[best], CHANCE_KEPT_WHEN_CENTRED * chances[best]);
            chosen.push(if is_open(&centred) { centred } else { points[best].clone() });
        }
        chosen
    }

    /// Moves each knob to the middle of its range, if the point's merit rises and it keeps this chance.
    fn centred(&self, point: &Point, least_chance: f64) -> Point {
        let mut centred = point.clone();
        for (at, dimension) in self.space.dimensions.iter().enumerate().filter(|(_, own)| own.is_ordered) {
            let moved = with_level(&centred, at, dimension.middle());
            let is_safe = || {
                self.models.chances(std::slice::from_ref(&moved))[0] >= least_chance
                    && !self.models.is_in_a_gap(&moved)
                    && !self.history.failed_points().contains(&moved)
            };
            if self.merit(&moved) > self.merit(&centred) && is_safe() {
                centred = moved;
            }
        }
        centred
    }

    /// Returns the point's estimated score, lowered if it is not on a plateau or has extreme values.
    pub(super) fn merit(&self, point: &Point) -> f64 {
        let ordered = self.space.dimensions.iter().zip(point).filter(|(dimension, _)| dimension.is_ordered);
        let ends: f64 =
            ordered.map(|(dimension, &level)| 2.0 * dimension.distance(level, dimension.middle())).sum();
        self.models.objective.process.mean(point) - self.penalty_for_slopes(point) - PENALTY_FOR_AN_END * ends
    }

    fn penalty_for_slopes(&self, point: &Point) -> f64 {
        let process = &self.models.objective.process;
        let (own, mut greatest_loss) = (process.mean(point), 0.0_f64);
        for (at, dimension) in self.space.dimensions.iter().enumerate().filter(|(_, own)| own.is_ordered) {
            for share in [-NEIGHBOURHOOD, NEIGHBOURHOOD] {
                let neighbour = with_level(point, at, dimension.moved(point[at], share));
                if self.models.expects_a_failure(&neighbour) {
                    return MOST_FOR_A_PLATEAU;
                }
                greatest_loss = greatest_loss.max(own - process.mean(&neighbour));
            }
        }
        (WEIGHT_OF_NEIGHBOURS * greatest_loss).min(MOST_FOR_A_PLATEAU)
    }

    fn tried_points(&self) -> Vec<Point> {
        self.history.sound_arms().map(|(_, point)| point.clone()).collect()
    }

    /// Lists the points that are worth a look, without those that have failed.
    fn candidates(&self, rng: &mut fastrand::Rng) -> Vec<Point> {
        let points = self.space.all_points(CANDIDATES).unwrap_or_else(|| self.sample_of_the_space(rng));
        let (failed, distinct) = (self.history.failed_points(), BTreeSet::from_iter(points));
        let mut points: Vec<_> = distinct.into_iter().filter(|point| !failed.contains(point)).collect();
        // The first of equal points is chosen, which should not always be the one with the lowest levels.
        rng.shuffle(&mut points);
        points
    }

    fn sample_of_the_space(&self, rng: &mut fastrand::Rng) -> Vec<Point> {
        let mut points = self.space.scattered_points(RANDOM_CANDIDATES, rng);
        let leaders = self.leaders();
        let Some(best) = leaders.first() else { return points };
        let summit = self.climb(best);
        for at in 0..self.space.dimensions.len() {
            points.extend(self.line(&summit, at, LEVELS_ON_A_LINE / 3));
        }
        for turn in 0..CANDIDATES - RANDOM_CANDIDATES {
            let centre = if rng.bool() { &summit } else { &leaders[rng.usize(..leaders.len())] };
            points.push(self.space.point_near(centre, REACHES[turn % REACHES.len()], rng));
        }
        points.into_iter().chain(leaders).chain([summit]).collect()
    }

    /// Returns the best arms so far, with those that are likely to keep the limits first.
    fn leaders(&self) -> Vec<Point> {
        let points = self.tried_points();
        let chances = self.models.chances(&points).into_iter().map(|chance| chance.min(0.5));
        let mut ranked: Vec<_> = chances
            .zip(points)
            .map(|(chance, point)| (chance, self.models.objective.process.mean(&point), point))
            .collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.total_cmp(&a.1)));
        ranked.into_iter().take(LEADERS).map(|(.., point)| point).collect()
    }

    /// Returns points that differ from this one in one dimension only. They include its next neighbours.
    fn line(&self, point: &Point, at: usize, count: usize) -> Vec<Point> {
        let dimension = &self.space.dimensions[at];
        let mut levels = dimension.spread(count);
        if dimension.is_ordered {
            levels.extend([-0.02, -1e-9, 1e-9, 0.02].map(|share| dimension.moved(point[at], share)));
        }
        levels.into_iter().map(|level| with_level(point, at, level)).collect()
    }

    /// Moves one knob at a time to where the estimated objective is best, within the limits.
    fn climb(&self, start: &Point) -> Point {
        let (mut summit, count) = (start.clone(), self.space.dimensions.len());
        for at in (0..count).chain(0..count) {
            let mut line = self.line(&summit, at, LEVELS_ON_A_LINE);
            line.insert(0, summit.clone());
            let chances = self.models.chances(&line);
            let key = |at: usize| (chances[at].min(0.85), self.models.objective.process.mean(&line[at]));
            summit = line.swap_remove(best_by(0..line.len(), key).unwrap_or(0));
        }
        summit
    }
}
