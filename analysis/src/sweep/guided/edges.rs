//! Finding where a metric jumps, along one knob or across two.
//!
//! A smooth model spreads a jump over its neighbourhood, and so shuns the good side of a cliff, where the
//! best arm often is. Once an edge is known, each side gets a surface of its own.

use std::f64::consts::PI;

use super::observations::Observations;
use super::process::{Kernel, LEVEL_DEVIATION, Process};
use super::space::Point;

/// Each edge halves the arms that a part of the space is estimated from.
const MOST_EDGES: usize = 3;
/// An edge has to raise the logarithm of the likelihood by this much, since it is the best of many tries.
const LEAST_GAIN: f64 = 4.0;

/// A slanted edge is one of many more tries, so it has to gain this much more.
const COST_OF_A_SLANT: f64 = 4.0;
/// Slanted edges are looked for between this many of the dimensions that matter most.
const DIMENSIONS_FOR_SLANTS: usize = 4;
/// They are tried at this many angles over half a turn.
const ANGLES: usize = 36;

/// A direction in the space, as a weight for the levels of each of two dimensions.
#[derive(Debug, Clone, Copy)]
struct Direction([(usize, f64); 2]);

impl Direction {
    fn along(dimension: usize) -> Self {
        Self([(dimension, 1.0), (dimension, 0.0)])
    }

    fn place_of(self, point: &Point) -> f64 {
        self.0.iter().map(|&(dimension, weight)| weight * point[dimension] as f64).sum()
    }
}

/// A jump between two places along a direction. No arm has been between them.
#[derive(Debug, Clone, Copy)]
pub(super) struct Edge {
    direction: Direction,
    good_place: f64,
    bad_place: f64,
}

impl Edge {
    /// Returns 0 at the good end of the gap, and 1 at its bad end.
    fn share_of_the_gap(&self, point: &Point) -> f64 {
        (self.direction.place_of(point) - self.good_place) / (self.bad_place - self.good_place)
    }

    /// The good side is taken to reach to the middle of the gap. The search then tries the middle, and so bisects.
    fn is_on_good_side(&self, point: &Point) -> bool {
        self.share_of_the_gap(point) <= 0.5
    }

    pub(super) fn separates(&self, a: &Point, b: &Point) -> bool {
        self.is_on_good_side(a) != self.is_on_good_side(b)
    }

    /// Says whether nobody knows yet which side the point is on.
    pub(super) fn has_in_its_gap(&self, point: &Point) -> bool {
        let share = self.share_of_the_gap(point);
        0.0 < share && share < 1.0
    }
}

/// Returns the process with the edges that the observations call for, in place of those that the kernel had.
pub(super) fn fit(kernel: Kernel, observed: &Observations) -> Option<Process> {
    let mut process = Process::new(Kernel { edges: Vec::new(), ..kernel }, observed)?;
    while process.kernel.edges.len() < MOST_EDGES {
        let Some(edge) = likeliest_edge(&process, &observed.points) else { break };
        let mut kernel = process.kernel.clone();
        kernel.edges.push(edge);
        match Process::new(kernel, observed) {
            Some(split) if split.likelihood > process.likelihood + LEAST_GAIN => process = split,
            Some(_) | None => break,
        }
    }
    Some(process)
}

/// Lists the directions in which to look for an edge, each with the gain that it has to make up for.
fn directions(kernel: &Kernel) -> Vec<(Direction, f64)> {
    let dimensions = &kernel.space.dimensions;
    let mut ordered: Vec<_> = (0..dimensions.len()).filter(|&at| dimensions[at].is_ordered).collect();
    let mut directions: Vec<_> = ordered.iter().map(|&at| (Direction::along(at), 0.0)).collect();
    ordered.sort_by(|&a, &b| kernel.length_scales[a].total_cmp(&kernel.length_scales[b]));
    ordered.truncate(DIMENSIONS_FOR_SLANTS);
    for (count, &a) in ordered.iter().enumerate() {
        for &b in &ordered[..count] {
            for turn in (1..ANGLES).filter(|turn| 2 * turn != ANGLES) {
                let (sine, cosine) = libm::sincos(PI * turn as f64 / ANGLES as f64);
                let weights =
                    [(a, cosine), (b, sine)].map(|(at, weight)| (at, weight * dimensions[at].distance(0, 1)));
                directions.push((Direction(weights), COST_OF_A_SLANT));
            }
        }
    }
    directions
}

/// Tries a step between each two arms in each direction. A step adds a matrix of rank one to the covariance,
/// so its gain in likelihood follows from two running sums.
fn likeliest_edge(process: &Process, points: &[Point]) -> Option<Edge> {
    let (kernel, precision) = (&process.kernel, process.precision());
    let step_variance = 2.0 * (LEVEL_DEVIATION * kernel.signal) * (LEVEL_DEVIATION * kernel.signal);
    let (mut best, mut best_gain) = (None, LEAST_GAIN);
    let columns: Vec<_> = precision.as_slice().chunks(points.len()).collect();
    for (direction, cost) in directions(kernel) {
        let mut order: Vec<_> = points.iter().map(|point| direction.place_of(point)).zip(0..).collect();
        order.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut weight_below, mut precision_below) = (0.0, 0.0);
        for (count, pair) in order.windows(2).enumerate() {
            let ((below, arm), (above, _)): ((f64, usize), _) = (pair[0], pair[1]);
            weight_below += process.weights[arm];
            let with_earlier: f64 = order[..count].iter().map(|&(_, earlier)| columns[arm][earlier]).sum();
            precision_below += columns[arm][arm] + 2.0 * with_earlier;
            let gain = 0.5 * weight_below * weight_below / (precision_below + 1.0 / step_variance)
                - 0.5 * libm::log(1.0 + step_variance * precision_below)
                - cost;
            if above - below > 1e-9 && gain > best_gain {
                let (good_place, bad_place) =
                    if weight_below > 0.0 { (below, above) } else { (above, below) };
                (best, best_gain) = (Some(Edge { direction, good_place, bad_place }), gain);
            }
        }
    }
    best
}
