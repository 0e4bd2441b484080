//! A sweep's reports and files.

pub mod files;
mod snippet;
mod text;
mod view;

pub(crate) use view::{View, signed, with_margin};
