//! How long a rank may take over each thing.

use std::time::Duration;

use fleetramp_model::round::Timing;
use fleetramp_model::workload::Workload;

/// A collective shows progress only between iterations, so one iteration must fit the deadline
/// even on a link as slow as this.
const SLOWEST_LINK_BYTES_PER_S: f64 = 5e6;
/// The most iterations that a collective insists on, however slow they are, with room to spare.
const ITERATIONS_PAST_THE_WINDOW: u32 = 12;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Deadlines {
    /// From the assignment until all ranks are ready.
    pub setup: Duration,
    /// Without a heartbeat, or without progress on the rank's own work.
    pub hang: Duration,
    /// Without progress while waiting for other ranks. It is longer than `hang`, so that the rank
    /// that they wait for is found first.
    pub wait: Duration,
    /// From the start to the end of a measured trial.
    pub run: Duration,
}

impl Deadlines {
    pub fn new(workload: &Workload, timing: &Timing, delay: Duration, ranks_on_node: usize) -> Self {
        let size = workload.traffic().and_then(|traffic| traffic.sizes_bytes.last()).copied().unwrap_or(0);
        let transfer = Duration::from_secs_f64(size as f64 * ranks_on_node as f64 / SLOWEST_LINK_BYTES_PER_S);
        let wait = timing.progress_timeout * 3 / 2 + transfer;
        Self {
            setup: timing.setup_timeout + delay + timing.warm_up + transfer,
            hang: timing.progress_timeout,
            wait,
            run: timing.window + delay + wait * ITERATIONS_PAST_THE_WINDOW,
        }
    }
}
