//! From the results of a screen to suspects, and from the rulings on those to culprits.
//!
//! This module decides who is suspected, and beside whom each suspect is retested. [`crate::retest`] counts the
//! retests, and [`blame`] puts its rulings into words.
//!
//! All rails run at once, all suspects are retested at once, and the nodes that no retest needs load the
//! uplinks meanwhile. So the number of rounds does not grow with the fleet.

mod across;
pub(crate) mod blame;
mod cables;
mod doubt;
pub(crate) mod faster;
pub(crate) mod gpu_pairs;
pub(crate) mod inside_nodes;
mod one_against_many;
pub(crate) mod pairing;
mod ports;
mod rail_group;
mod rail_screen;
mod search;
mod tiers;
mod uplinks;

pub(crate) use self::cables::CableSearch;
pub(crate) use self::doubt::Doubt;
pub(crate) use self::rail_group::RailGroup;
pub(crate) use self::rail_screen::RailScreen;
pub(crate) use self::search::{CrossingExample, LinkSearch, Scope, Turn};
pub(crate) use self::tiers::TierSearch;
