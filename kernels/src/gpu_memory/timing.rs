//! Timing work by a GPU's own clock, and repeating it over a rank's window.

use std::time::Duration;

use fleetramp_gpu::cuda::{Event, Stream};
use fleetramp_model::measurement::Metric;
use fleetramp_model::outcome::{Fault, RankEnd};
use fleetramp_model::time::Moment;

use crate::clock::now;
use crate::gpu_context::GpuContext;
use crate::link::{Link, Measured};

/// The stream idles for about a quarter of a millisecond before timed work. The host queues the work
/// meanwhile, so its own delays are not timed.
const LEAD_CYCLES: u64 = 400_000;

/// Times one piece of work at a time, on its GPU's stream.
pub(super) struct Timer {
    gpu: GpuContext,
    before: Event,
    after: Event,
}

impl Timer {
    pub(super) fn new(gpu: GpuContext) -> Result<Self, Fault> {
        gpu.context.make_current()?;
        Ok(Self { gpu, before: gpu.context.event()?, after: gpu.context.event()? })
    }

    pub(super) fn queue(&self, work: impl FnOnce(Stream) -> fleetramp_gpu::Result<()>) -> Result<(), Fault> {
        let GpuContext { context, kernels, stream } = self.gpu;
        context.make_current()?;
        kernels.idle(stream, LEAD_CYCLES)?;
        stream.record(self.before)?;
        work(stream)?;
        Ok(stream.record(self.after)?)
    }

    /// Waits for the queued work, and returns how long it took.
    pub(super) fn wait(&self) -> Result<Duration, Fault> {
        self.gpu.context.make_current()?;
        self.after.wait()?;
        Ok(self.after.since(self.before)?)
    }

    pub(super) fn time(
        &self,
        work: impl FnOnce(Stream) -> fleetramp_gpu::Result<()>,
    ) -> Result<Duration, Fault> {
        self.queue(work)?;
        self.wait()
    }
}

/// The bytes a second of some timed work.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Rate {
    bytes: f64,
    seconds: f64,
    fastest: f64,
}

impl Rate {
    pub(super) fn add(&mut self, bytes: usize, time: Duration) {
        self.bytes += bytes as f64;
        self.seconds += time.as_secs_f64();
        self.fastest = self.fastest.max(bytes as f64 / time.as_secs_f64());
    }

    /// Returns all the bytes over all the time, which shows stalls.
    pub(super) fn sustained(self) -> f64 {
        self.bytes / self.seconds
    }

    pub(super) fn fastest(self) -> f64 {
        self.fastest
    }
}

/// The start of a rank's window.
#[derive(Clone, Copy)]
pub(super) struct Start {
    pub at: Moment,
    late_s: f64,
}

impl Start {
    /// Takes one turn, says that the rank is ready, and goes on taking turns until the window starts. A link
    /// that idled meanwhile would drop to a slower state.
    pub(super) fn after_turns(
        link: &Link,
        mut turn: impl FnMut() -> Result<(), Fault>,
    ) -> Result<Self, Fault> {
        turn()?;
        link.announce_ready();
        loop {
            if let Some(&at) = link.start().get().filter(|&&at| now() >= at) {
                return Ok(Self { at, late_s: now().since(at).as_secs_f64() });
            }
            turn()?;
            link.made_progress();
        }
    }

    /// Makes the rank's report.
    pub(super) fn report(self, figures: &[(&Metric, f64)]) -> Measured {
        let metrics = figures.iter().map(|(metric, value)| (metric.name.to_owned(), *value)).collect();
        Measured { end: RankEnd::of_metrics(metrics), late_s: self.late_s }
    }
}

/// Takes turns until `end`, and at least one.
pub(super) fn repeat_until(
    end: Moment,
    link: &Link,
    mut turn: impl FnMut() -> Result<(), Fault>,
) -> Result<(), Fault> {
    loop {
        turn()?;
        link.made_progress();
        if now() >= end {
            return Ok(());
        }
    }
}
