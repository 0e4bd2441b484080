//! A standing worker has limits of its own, which no coordinator can extend.

use fleetramp_model::policy::Policy;

use crate::ranks::user::RankUser;

pub struct Confinement {
    pub policy: Policy,
    pub mpi_relay: bool,
    /// Load stops when the whole node draws more.
    pub max_power_w: Option<f64>,
    /// With `None`, ranks run as the worker's own user.
    pub rank_user: Option<RankUser>,
}
