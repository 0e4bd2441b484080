//! A node's power sensors behind one interface, and energy from their readings.
//!
//! Each source has a thread of its own, so a BMC that hangs costs only its own readings.

mod meter;
mod pattern;
mod request;
mod sampler;
mod sources;
mod tally;
mod trace;

pub use meter::Value;
pub use pattern::{Pattern, Quantity};
pub use request::{PASSWORD_VARIABLE, Request};
pub use sampler::{Found, NoMatch, Reading, start};
pub use trace::{Trace, Window};
