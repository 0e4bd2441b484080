//! Summary statistics, and the reference that a part is compared with.

pub use fleetramp_model::stats::{cv_pct, mean, median, robust_sigma, spread};

pub use crate::judge::Reference;
