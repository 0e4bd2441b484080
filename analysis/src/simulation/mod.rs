//! A fleet that exists only as a model. It takes a seed, some faults and a trial, and says how the trial
//! ends.
//!
//! The speeds of healthy parts are normal with σ = 1.5%. A trial gives the speed of the slowest part that it
//! crosses, or its share of a link that others cross too, times normal noise with σ = 2%. The nominal rates
//! are round numbers, and not those of any product.

mod fault;
mod figures;
mod fleet;
mod hardware;
mod paths;
mod response;
mod shape;
mod sharing;
mod speeds;
mod tree;
mod whole_run;

pub use self::fault::{BadFault, Fault};
pub use self::fleet::{BadFleet, Ending, Member, RoundSettings, SimulatedFleet, SimulatedTrial};
pub use self::shape::Shape;
pub use self::tree::Routing;
