//! What ends a run or a worker early: a signal, or the deadline.

use std::future::pending;
use std::time::Duration;

use anyhow::{Context, Result};
use fleetramp_coordinator::run::load_time;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{Instant, sleep_until};

pub(crate) struct Stop {
    interrupt: Signal,
    terminate: Signal,
    hangup: Option<Signal>,
    at: Option<Instant>,
    reason: Option<&'static str>,
}

impl Stop {
    /// From here on, these signals no longer end the process by themselves.
    pub(crate) fn listen(deadline: Option<Duration>) -> Result<Self> {
        let listen = |kind| signal(kind).context("cannot listen for signals");
        Ok(Self {
            interrupt: listen(SignalKind::interrupt())?,
            terminate: listen(SignalKind::terminate())?,
            hangup: (!is_under_nohup()).then(|| listen(SignalKind::hangup())).transpose()?,
            at: deadline.map(|deadline| Instant::now() + load_time(deadline)),
            reason: None,
        })
    }

    pub(crate) fn time_left(&self) -> Option<Duration> {
        self.at.map(|at| at.saturating_duration_since(Instant::now()))
    }

    pub(crate) fn has_come(&self) -> bool {
        self.reason.is_some()
    }

    /// Waits for a reason to stop. Once there is one, it is given again at once.
    pub(crate) async fn reason(&mut self) -> String {
        let reason = match self.reason {
            Some(reason) => reason,
            None => tokio::select! {
                _ = self.interrupt.recv() => "it was interrupted (SIGINT)",
                _ = self.terminate.recv() => "it was terminated (SIGTERM)",
                _ = or_never(self.hangup.as_mut().map(Signal::recv)) => "its terminal hung up (SIGHUP)",
                () = or_never(self.at.map(sleep_until)) => "the deadline came",
            },
        };
        self.reason.insert(reason).to_string()
    }
}

async fn or_never<F: Future>(future: Option<F>) -> F::Output {
    match future {
        Some(future) => future.await,
        None => pending().await,
    }
}

/// Says whether SIGHUP, the lowest bit of the mask, was ignored when we started.
fn is_under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask & 1 == 1)
}
