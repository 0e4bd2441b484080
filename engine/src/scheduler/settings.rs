//! The scheduler's time-outs.

use std::time::Duration;

#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// How long a worker keeps its load and knobs without hearing from us.
    pub lease: Duration,
    pub ping_every: Duration,
    /// A connection that stays silent for this long is closed.
    pub silence: Duration,
    /// How long a disconnected worker has to come back.
    pub grace: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self { lease: seconds(30), ping_every: seconds(2), silence: seconds(12), grace: seconds(10) }
    }
}
