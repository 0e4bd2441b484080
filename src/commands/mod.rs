//! One file for each command.

mod dry_run;
pub mod internal;
pub mod parse;
pub mod ramp;
pub mod report;
pub mod resume;
