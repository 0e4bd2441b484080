//! From flags and a plan file to a plan.

mod flags;
mod resolve;

pub use flags::Flags;
pub use resolve::{chosen_nodes, resolve, this_host};
