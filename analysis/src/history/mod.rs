//! What is kept of each node from run to run, and what many runs together show.
//!
//! A *record* has a node's headline figures, and goes when its run does. A *sample* has every figure of every part,
//! and outlives its run. A node's samples are thinned out so that they take bounded space.

mod flags;
mod noise;
mod parts;
mod records;
mod routine;
mod sample;
mod thinning;

pub use self::noise::Noise;
pub use self::parts::{NodeParts, Samples};
pub use self::records::{environments, records, scored_size};
pub use self::routine::longest_untested;
pub use self::sample::{NodeSample, samples};
pub use self::thinning::{MOST_SAMPLES, SampleMark, least_telling};
