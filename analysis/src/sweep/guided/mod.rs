//! The guided search, which proposes each block's arms from a model of the samples so far.
//!
//! The model only proposes. The finalists that it chooses still meet the control in fresh blocks.
//!
//! A resumed sweep works its proposals out again from the stored rounds, so they must come out the same on any
//! machine. That is why this module takes `exp` and the like from `libm`, and not from the system.

mod budget;
mod choice;
mod edges;
mod estimates;
mod history;
mod metric_model;
mod models;
mod observations;
mod process;
mod space;
mod tuning;

use fleetramp_model::estimates::ModelEstimates;
use fleetramp_model::knob::Knob;
use fleetramp_model::sweep::Axis;

pub use self::budget::least_guided_trials;
pub(super) use self::budget::{Budget, trials_that_fit};
use self::choice::{Chooser, FINALIST_COUNT};
use self::estimates::Line;
use self::history::History;
use self::models::Models;
use self::space::{Point, Space};
use super::arm::Arm;
use super::criteria::Criteria;
use super::schedule::Block;

/// The model's cost grows with the cube of its arms. Beyond this many, the search only repeats arms.
const MOST_ARMS: usize = 400;
/// The first block has this many arms, and some more for each knob.
const FIRST_ARMS: usize = 10;
const FIRST_ARMS_PER_KNOB: usize = 2;
/// A later block has one arm for each so many trials that have run, within these bounds.
const TRIALS_PER_ARM_OF_A_BLOCK: usize = 25;
const BLOCK_SIZES: [usize; 2] = [4, 8];
/// The control runs in one of this many blocks. It shows the drift, and that the fabric still works.
const BLOCKS_PER_CONTROL: usize = 6;
/// The search gives up if this many arms have run and none has given a figure.
const MOST_ARMS_WITHOUT_A_FIGURE: usize = 24;

#[derive(Debug, Clone)]
pub(super) struct GuidedSearch {
    axes: Vec<Axis>,
    space: Space,
    pub budget: Budget,
    trials_done: usize,
    history: History,
    models: Option<Models>,
    rng: fastrand::Rng,
}

impl GuidedSearch {
    pub(super) fn new(axes: &[Axis], budget: Budget, seed: u64) -> Self {
        Self {
            axes: axes.to_vec(),
            space: Space::new(axes),
            budget,
            trials_done: 0,
            history: History::default(),
            models: None,
            rng: fastrand::Rng::with_seed(!seed),
        }
    }

    /// Lists the arms that have been proposed so far.
    pub(super) fn arms(&self) -> Vec<Arm> {
        Arm::first(self.history.points.len())
    }

    /// Returns each knob's value in the arm, in the order of the axes. The control has none.
    pub(super) fn values(&self, arm: Arm) -> Vec<(&Knob, &str)> {
        let levels = self.history.point(arm).into_iter().flatten().zip(&self.space.dimensions);
        let values = levels.zip(&self.axes);
        values
            .map(|((&level, dimension), axis)| (&axis.knob, axis.values[dimension.positions[level]].as_str()))
            .collect()
    }

    pub(super) fn count_trial(&mut self) {
        self.trials_done += 1;
    }

    /// Counts the trials that the search may still use, without those of the finals.
    pub(super) fn trials_left(&self) -> usize {
        self.budget.search_trials().saturating_sub(self.trials_done)
    }

    pub(super) fn finalist_count(&self) -> usize {
        self.space.all_points(FINALIST_COUNT).map_or(FINALIST_COUNT, |points| points.len())
    }

    pub(super) fn wants_the_control(&self) -> bool {
        self.history.blocks.is_multiple_of(BLOCKS_PER_CONTROL)
    }

    pub(super) fn note_failure(&mut self, arm: Arm) {
        self.history.add_failure(arm);
    }

    pub(super) fn add_block(&mut self, block: &Block) {
        self.history.add_block(block);
    }

    /// Fits the models to all the blocks so far.
    pub(super) fn learn(&mut self, criteria: &Criteria) {
        if let Some(models) = Models::fit(self.models.as_ref(), &self.space, &self.history, criteria) {
            self.models = Some(models);
        }
    }

    /// Returns the arms of the next block, or none if the search is over. Until there is a model, they are
    /// scattered over the space.
    pub(super) fn propose(&mut self) -> Vec<Arm> {
        let room = self.trials_left().saturating_sub(usize::from(self.wants_the_control()));
        let mut rng = self.rng.fork();
        let points = match self.chooser() {
            _ if room == 0 => Vec::new(),
            Some(chooser) => {
                let count = (self.trials_done / TRIALS_PER_ARM_OF_A_BLOCK)
                    .clamp(BLOCK_SIZES[0], BLOCK_SIZES[1])
                    .min(room);
                chooser.proposals(count, self.history.points.len() < MOST_ARMS, &mut rng)
            }
            None if self.history.points.len() >= MOST_ARMS_WITHOUT_A_FIGURE => Vec::new(),
            None => {
                let count =
                    (FIRST_ARMS + FIRST_ARMS_PER_KNOB * self.space.varied_count()).min(room.div_ceil(2));
                let (mut points, failed) =
                    (self.space.scattered_points(count, &mut rng), self.history.failed_points());
                points.retain(|point| !failed.contains(point));
                points
            }
        };
        self.arms_at(&points)
    }

    pub(super) fn choose_finalists(&mut self) -> Vec<Arm> {
        let mut rng = self.rng.fork();
        let points = self.chooser().map(|chooser| chooser.finalists(&mut rng)).unwrap_or_default();
        self.arms_at(&points)
    }

    /// Returns how good the model takes the arm to be, where more is better.
    pub(super) fn merit(&self, arm: Arm) -> Option<f64> {
        Some(self.chooser()?.merit(self.history.point(arm)?))
    }

    /// Says what the model has learnt about the space around this arm.
    pub(super) fn estimates(&self, arm: Arm) -> Option<ModelEstimates> {
        let (models, through) = (self.models.as_ref()?, self.history.point(arm)?);
        let mut knobs = Vec::new();
        for (along, (dimension, axis)) in self.space.dimensions.iter().zip(&self.axes).enumerate() {
            if dimension.levels() > 1 {
                knobs.push(Line { models, through, along, dimension, axis }.curve());
            }
        }
        knobs.sort_by(|a, b| b.matters.cmp(&a.matters).then(b.span_pct.total_cmp(&a.span_pct)));
        Some(ModelEstimates { arm: arm.id(), knobs, front: estimates::front(models, &self.history) })
    }

    fn chooser(&self) -> Option<Chooser<'_>> {
        Some(Chooser { space: &self.space, history: &self.history, models: self.models.as_ref()? })
    }

    /// Returns the arms of these points, sorted and each once.
    fn arms_at(&mut self, points: &[Point]) -> Vec<Arm> {
        let mut arms: Vec<_> = points.iter().map(|point| self.history.arm_at(point)).collect();
        arms.sort_unstable();
        arms.dedup();
        arms
    }
}
