//! How long a rank may take over each thing.

use std::time::Duration;

use fleetramp_model::round::Timing;
use fleetramp_model::workload::Workload;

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
    pub(crate) fn new(workload: &Workload, timing: &Timing, delay: Duration, ranks_on_node: usize) -> Self {
        let transfer =
            workload.traffic().map(|traffic| traffic.longest_iteration(ranks_on_node)).unwrap_or_default();
        let wait = timing.progress_timeout * 3 / 2 + transfer;
        Self {
            setup: timing.setup_timeout + delay + timing.warm_up + transfer,
            hang: timing.progress_timeout,
            wait,
            run: timing.window + delay + wait * ITERATIONS_PAST_THE_WINDOW,
        }
    }
}
