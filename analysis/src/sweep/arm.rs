//! An arm is one combination of settings that a sweep tries.

use fleetramp_model::ranking::{CONTROL, arm_id};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Arm {
    /// This arm leaves every setting as it was found.
    Control,
    /// The number is the arm's position in the grid, or among those that a guided search has proposed.
    Numbered(usize),
}

impl Arm {
    /// Lists the arms with the lowest numbers.
    pub(super) fn first(arm_count: usize) -> Vec<Self> {
        (0..arm_count).map(Self::Numbered).collect()
    }

    /// Returns the name that results know it by, such as `arm3`.
    pub(super) fn id(self) -> String {
        match self {
            Self::Control => CONTROL.into(),
            Self::Numbered(position) => arm_id(position),
        }
    }
}
