//! Figures that were measured apart, scored as one ramp. They are logs of nccl-tests, or separate runs of our
//! own.

mod blame;
mod cycles;
mod dips;
mod doubts;
mod gaps;
mod joined_runs;
mod log_collective;
mod log_result;
mod log_series;
mod log_size;
mod logs;
mod merge;
mod outliers;
mod published;
mod scoring;
mod series;
mod slow_reference;
mod trees;

pub use self::joined_runs::{Unlike, join};
pub use self::log_collective::Unplaced;
pub use self::logs::Logs;
