//! From the results of a screen to suspects, and from the verdicts on those to culprits.
//!
//! This module decides who is suspected, and beside whom each suspect is retested. [`crate::retest`] then
//! counts the retests, and [`blame`] puts its verdicts into words.
//!
//! All rails run at once, all suspects are retested at once, and the nodes that no retest needs load the
//! uplinks meanwhile. So the number of rounds does not grow with the fleet.

pub(crate) mod blame;
mod cross_leaf;
mod free_nodes;
pub(crate) mod gpu_pairs;
pub(crate) mod inside_nodes;
pub(crate) mod pairing;
mod partners;
mod planner;
mod rail_group;
mod rail_screen;
mod search;
mod uplink_suspects;
mod uplinks;

pub(crate) use self::cross_leaf::CrossLeafTest;
pub(crate) use self::planner::RetestPlanner;
pub(crate) use self::rail_group::RailGroup;
pub(crate) use self::rail_screen::RailScreen;
pub(crate) use self::search::FabricSearch;
