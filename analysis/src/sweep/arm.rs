//! An arm is one combination of settings that a sweep tries.

use fleetramp_model::ranking::{CONTROL, arm_id};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Arm {
    /// This arm leaves every setting as it was found.
    Control,
    /// This is an arm of the user's grid, by its position in that.
    Grid(usize),
}

impl Arm {
    pub(super) fn whole_grid(arm_count: usize) -> Vec<Self> {
        (0..arm_count).map(Self::Grid).collect()
    }

    /// Returns the name that results know it by, such as `arm3`.
    pub(super) fn id(self) -> String {
        match self {
            Self::Control => CONTROL.into(),
            Self::Grid(position) => arm_id(position),
        }
    }
}
