//! The space that a guided sweep searches. Each knob is one dimension of it.

use fleetramp_model::sweep::{Axis, number};

/// Fewer numbers than this are taken as unrelated choices, as 0, 1 and 2 of a mode are.
const LEAST_ORDERED_VALUES: usize = 4;

/// A point has a level for each dimension. Along an ordered one, a higher level is a greater number.
pub(super) type Point = Vec<usize>;

#[derive(Debug, Clone)]
pub(super) struct Dimension {
    /// This gives each level's position among the values of the axis.
    pub positions: Vec<usize>,
    pub is_ordered: bool,
}

impl Dimension {
    fn of(axis: &Axis) -> Self {
        let mut positions: Vec<_> = (0..axis.values.len()).collect();
        let numbers: Option<Vec<_>> = axis.values.iter().map(|value| number(value)).collect();
        let numbers = numbers.filter(|numbers| numbers.len() >= LEAST_ORDERED_VALUES);
        if let Some(numbers) = &numbers {
            positions.sort_by(|&a, &b| numbers[a].total_cmp(&numbers[b]));
        }
        Self { positions, is_ordered: numbers.is_some() }
    }

    pub(super) fn levels(&self) -> usize {
        self.positions.len()
    }

    pub(super) fn middle(&self) -> usize {
        self.levels() / 2
    }

    /// Returns how far apart two levels are, from 0 to 1. Any two choices are equally far apart.
    pub(super) fn distance(&self, a: usize, b: usize) -> f64 {
        if self.is_ordered { a.abs_diff(b) as f64 / (self.levels() - 1) as f64 } else { f64::from(a != b) }
    }

    /// Moves a level of an ordered dimension by this share of the range, and at least by one. It stops at the ends.
    pub(super) fn moved(&self, level: usize, share: f64) -> usize {
        let steps = ((share.abs() * (self.levels() - 1) as f64).round() as usize).max(1);
        if share < 0.0 { level.saturating_sub(steps) } else { (level + steps).min(self.levels() - 1) }
    }

    /// Returns up to this many levels, evenly spread and with both ends.
    pub(super) fn spread(&self, most: usize) -> Vec<usize> {
        let count = self.levels().min(most);
        (0..count).map(|step| step * (self.levels() - 1) / (count - 1).max(1)).collect()
    }
}

#[derive(Debug, Clone)]
pub(super) struct Space {
    pub dimensions: Vec<Dimension>,
}

impl Space {
    pub(super) fn new(axes: &[Axis]) -> Self {
        Self { dimensions: axes.iter().map(Dimension::of).collect() }
    }

    /// Counts the dimensions that have more than one level.
    pub(super) fn varied_count(&self) -> usize {
        self.dimensions.iter().filter(|dimension| dimension.levels() > 1).count()
    }

    /// Lists every point, unless there are more than this many.
    pub(super) fn all_points(&self, most: usize) -> Option<Vec<Point>> {
        let mut points = vec![Point::new()];
        for dimension in &self.dimensions {
            if points.len() * dimension.levels() > most {
                return None;
            }
            let extended = |point: &Point, level| [&point[..], &[level]].concat();
            points = points
                .iter()
                .flat_map(|point| (0..dimension.levels()).map(move |level| extended(point, level)))
                .collect();
        }
        Some(points)
    }

    /// Returns a Latin hypercube: points that cover each dimension evenly, and are otherwise random.
    pub(super) fn scattered_points(&self, count: usize, rng: &mut fastrand::Rng) -> Vec<Point> {
        let mut points = vec![Point::new(); count];
        for dimension in &self.dimensions {
            let mut slices: Vec<_> = (0..count).collect();
            rng.shuffle(&mut slices);
            for (point, slice) in points.iter_mut().zip(slices) {
                let share = (slice as f64 + rng.f64()) / count as f64;
                point.push(((share * dimension.levels() as f64) as usize).min(dimension.levels() - 1));
            }
        }
        points
    }

    /// Returns a point that differs from this one in some dimensions, by up to `reach` of their ranges.
    pub(super) fn point_near(&self, point: &Point, reach: f64, rng: &mut fastrand::Rng) -> Point {
        let share_moved = rng.f64().max(1.5 / self.dimensions.len() as f64);
        let mut near = point.clone();
        for (level, dimension) in near.iter_mut().zip(&self.dimensions) {
            if rng.f64() >= share_moved {
                continue;
            }
            if dimension.is_ordered {
                *level = dimension.moved(*level, reach * (2.0 * rng.f64() - 1.0));
            } else if rng.f64() < 2.0 * reach {
                *level = rng.usize(..dimension.levels());
            }
        }
        near
    }
}

/// Returns the point with one dimension at another level.
pub(super) fn with_level(point: &Point, dimension: usize, level: usize) -> Point {
    let mut changed = point.clone();
    changed[dimension] = level;
    changed
}
