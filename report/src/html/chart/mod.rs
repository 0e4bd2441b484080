//! Charts as SVG. Each series has a shape and a dash of its own, so that none is told by colour alone.

mod axis;
mod frame;
mod look;
mod plot;
mod rows;

pub use axis::Axis;
pub use frame::grid;
pub use look::{Look, MOST_SERIES};
pub use plot::{Plot, Point};
pub use rows::{Row, rows};
