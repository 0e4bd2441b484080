//! The workloads that test RDMA ports: `loopback` inside each node, and `latency` between nodes.

mod latency;
mod loopback;
mod loopback_suspects;
mod untested;

use std::time::Duration;

use fleetramp_model::plan::Plan;

pub(crate) use self::latency::LatencyRun;
pub(crate) use self::loopback::LoopbackRun;

/// A node's ports take turns, and a port's figure is steady within milliseconds.
const LONGEST_WINDOW: Duration = Duration::from_secs(1);

fn window(plan: &Plan) -> Duration {
    (plan.phases.solo / 2).min(LONGEST_WINDOW)
}
