//! From flags and a plan file to a plan.

pub mod file;
mod flags;
mod resolve;
pub mod values;

pub use flags::Flags;
pub use resolve::resolve;
