//! The tasks of a ramp. Each owns the state that it needs between its rounds and its results.

mod baseline;
mod rail_findings;
mod retests;
mod screen;
mod screen_rounds;
mod soak;
mod step;

pub use self::baseline::BaselineCheck;
pub use self::screen::PairScreen;
pub use self::screen_rounds::Purpose;
pub use self::soak::SoakRun;
pub use self::step::StepRun;
