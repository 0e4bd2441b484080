//! A sweep's reports and files.

mod estimates;
pub mod files;
mod snippet;
mod text;
mod verdict;
mod view;

pub(crate) use estimates::Estimates;
pub(crate) use view::{View, short_name, signed, with_margin};
