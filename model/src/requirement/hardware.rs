//! The parts of an inventory that a spec can ask about.

use crate::gpu::{Card, Unused, UnusedGpu};
use crate::inventory::{Inventory, Rail, RailKind};

/// What a spec is held against.
#[derive(Debug, Clone, Copy)]
pub struct Hardware<'a> {
    pub gpus: &'a [Card],
    pub unused_gpus: &'a [UnusedGpu],
    pub rails: &'a [Rail],
}

impl Inventory {
    pub fn hardware(&self) -> Hardware<'_> {
        Hardware { gpus: &self.gpus, unused_gpus: &self.unused_gpus, rails: &self.rails }
    }
}

impl Hardware<'_> {
    /// Counts the GPUs of which nothing is known but that they are there, such as another job's.
    pub(super) fn unasked_gpus(&self) -> usize {
        let is_described =
            |gpu: &UnusedGpu| self.gpus.iter().any(|card| card.bus_id.is_some() && card.bus_id == gpu.bus_id);
        self.unused_gpus.iter().filter(|gpu| gpu.kind != Unused::Broken && !is_described(gpu)).count()
    }

    /// Counts all GPUs that are not broken, whoever they are given to.
    pub fn gpu_count(&self) -> usize {
        self.gpus.len() + self.unasked_gpus()
    }

    /// Returns the active RDMA ports that the site lets NCCL use, or else the NICs that are up.
    pub fn compute_rails(&self) -> impl Iterator<Item = &Rail> {
        let has_rdma = self.rails.iter().any(|rail| rail.kind == RailKind::Rdma);
        self.rails.iter().filter(move |rail| match rail.kind {
            RailKind::Rdma => !rail.port.is_passed_over,
            RailKind::Physical | RailKind::Virtual => !has_rdma,
            RailKind::Software | RailKind::Loopback => false,
        })
    }
}
