//! The kinds of run, and what each is like.

use crate::word::word_enum;

word_enum! {
    RunKind {
        Ramp = "ramp",
        Sweep = "sweep",
        Locate = "locate",
        Check = "check",
    }
}

impl RunKind {
    /// Says whether the run goes through numbered steps, whose figures are scored.
    pub fn scores_steps(self) -> bool {
        match self {
            Self::Ramp | Self::Check => true,
            Self::Sweep | Self::Locate => false,
        }
    }

    /// Says whether the run decides if a job may start on one node. It then has no other node to compare
    /// with, little time, and perhaps only some of the node's devices.
    pub fn gates_a_job(self) -> bool {
        match self {
            Self::Check => true,
            Self::Ramp | Self::Sweep | Self::Locate => false,
        }
    }
}
