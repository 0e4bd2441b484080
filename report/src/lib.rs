//! A result as text for people and scripts. No I/O and no async.

pub mod listings;
pub mod markdown;
pub mod summary;
mod tables;
pub mod terminal;
