//! `--floor`, which `ramp` and `locate` share.

use anyhow::{Result, ensure};
use fleetramp_model::floor::{Floor, MOST_FLOORS};

use super::flags::VERDICT;

#[derive(Debug, clap::Args)]
pub(crate) struct FloorFlag {
    /// Fail what is worse than this, such as H100:bf16=600T, busbw=450GB/s or latency_median=3us
    #[arg(long, help_heading = VERDICT, value_name = "[MODEL:]METRIC=VALUE", value_delimiter = ',')]
    floor: Vec<Floor>,
}

impl FloorFlag {
    pub(crate) fn read(&self) -> Result<Vec<Floor>> {
        ensure!(self.floor.len() <= MOST_FLOORS, "--floor takes at most {MOST_FLOORS} floors");
        Ok(self.floor.clone())
    }
}
