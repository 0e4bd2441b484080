//! Timing and verifying a collective, the same way on every backend.

mod backend;
pub(crate) mod data;
pub(crate) mod host;
mod pace;
pub(crate) mod times;

use std::time::Duration;

use fleetramp_model::outcome::{Fault, FaultKind, RankEnd, SizePoint, TrafficFigures};
use fleetramp_model::pipe::RankSpec;
use fleetramp_model::round::Role;
use fleetramp_model::time::nanos;
use fleetramp_model::workload::Traffic;

pub use self::backend::Backend;
use self::data::Layout;
pub use self::host::Communicator;
use self::pace::{Lap, Pace};
use self::times::Times;
use crate::clock::{now, sleep_until};
use crate::counters::Counters;
use crate::link::{Link, Measured};

/// The fewest iterations that a median is taken of, however slow the link.
const LEAST_ITERATIONS: u64 = 3;

/// Measures the rank's workload on a backend that is connected: the collective alone, or a training step around it.
pub fn measure(
    spec: &RankSpec,
    traffic: &Traffic,
    backend: &mut impl Backend,
    link: &Link,
) -> Result<Measured, Fault> {
    if let Some(training) = spec.workload.training() {
        return crate::training::measure(spec, training, backend, link);
    }
    let layout =
        |size| Layout::new(traffic.collective, size, spec.rank as usize, spec.rank_count as usize, spec.seed);
    let no_size = || Fault::new(FaultKind::Error, "a collective needs a size");
    let (&scored, smaller) = traffic.sizes_bytes.split_last().ok_or_else(no_size)?;
    let mut series = Series { backend, link };

    let mut largest = series.buffers(layout(scored))?;
    std::thread::sleep(spec.delay);
    let warm = now() + spec.timing.warm_up;
    series.time(&mut largest, |_, _| now() >= warm)?;
    let counters = || spec.rail.as_ref().map(Counters::read).unwrap_or_default();
    let before = counters();
    link.announce_ready();
    let start = *link.start().wait();
    sleep_until(start);
    let late_s = now().since(start).as_secs_f64();

    // The scored size comes first, while the round's other trials are sure to be running too.
    let ladder = if smaller.is_empty() {
        Duration::ZERO
    } else {
        spec.timing.window * traffic.smaller_sizes_pct.min(90) / 100
    };
    let end = start + (spec.timing.window - ladder);
    // The iteration that the window ends in counts by its share inside.
    let (mut counted, mut counted_until) = (0.0, start);
    let mut pace = Pace::new(spec.timing.window - ladder, traffic.backend.properties().memory);
    let last = series.time(&mut largest, |done, lap| {
        let (from, to) = (counted_until, now());
        pace.record(lap, to.since(start));
        counted_until = if spec.role == Role::Measured { to.min(end) } else { to };
        counted += f64::from(lap.repeats) * counted_until.since(from).div_duration_f64(to.since(from));
        match spec.role {
            Role::Measured => done >= LEAST_ITERATIONS && to >= end,
            Role::Background => link.told_to_finish(),
        }
    })?;
    let goodput = last.size_bytes as f64 * counted / counted_until.since(start).as_secs_f64();
    drop(largest);

    let mut points = Vec::new();
    for &size in smaller {
        let mut buffers = series.buffers(layout(size))?;
        let end = now() + ladder / smaller.len() as u32;
        points.push(series.time(&mut buffers, |done, _| done >= LEAST_ITERATIONS && now() >= end)?);
    }
    points.push(last);
    let mut figures = TrafficFigures {
        points,
        goodput_bytes_per_s: Some(goodput).filter(|rate| rate.is_finite()),
        counters: counters().since(&before),
        ..pace.own_figures()
    };
    // The ranks keep in step, so the first speaks for them all.
    if spec.rank == 0 {
        figures.slowest = pace.slowest();
        if spec.series_slices > 0 {
            figures.slices_bytes_per_s = pace.series(last.size_bytes);
        }
    }
    Ok(Measured { end: RankEnd::Exchanged(figures), late_s })
}

/// What a rank asks for after an iteration. The greatest request wins.
const GO_ON: u64 = 0;
const ENOUGH: u64 = 1;
const SAW_WRONG_DATA: u64 = 2;

struct Series<'a, B> {
    backend: &'a mut B,
    link: &'a Link,
}

impl<B: Backend> Series<'_, B> {
    /// Returns the collective's size in bytes, and its buffers.
    fn buffers(&mut self, layout: Layout) -> Result<(u64, B::Buffers), Fault> {
        Ok((layout.size_bytes(), self.backend.buffers(layout)?))
    }

    /// Iterates until any rank has had `enough`, which is told the iterations done and the last one's times.
    fn time(
        &mut self,
        (size_bytes, buffers): &mut (u64, B::Buffers),
        mut enough: impl FnMut(u64, Lap) -> bool,
    ) -> Result<SizePoint, Fault> {
        let mut times = Times::default();
        self.greatest(GO_ON)?;
        // A lap runs from one check of the data to the next, so it starts with a barrier.
        let mut lap_began = now();
        let mut waited_before = Duration::ZERO;
        loop {
            let elapsed = self.link.waiting_for_peers(|| self.backend.time(buffers))?;
            let arrived = now();
            // Being a barrier, this also keeps verification out of every rank's timed part.
            let slowest_ns = self.greatest(nanos(elapsed))?;
            let released = now();
            times.record(slowest_ns);
            let verified = self.backend.verify_and_spoil(buffers);
            let lap = Lap {
                repeats: self.backend.last_repeats(),
                timed: Duration::from_nanos(slowest_ns) * self.backend.last_repeats(),
                waited: waited_before + released.since(arrived),
                whole: released.since(lap_began),
            };
            lap_began = now();
            let request = match &verified {
                Err(fault) if fault.kind != FaultKind::Wrong => return Err(fault.clone()),
                Err(fault) => {
                    self.link.announce_fault(fault.clone());
                    SAW_WRONG_DATA
                }
                Ok(()) if enough(times.count, lap) => ENOUGH,
                Ok(()) => GO_ON,
            };
            let agreed = self.greatest(request);
            waited_before = now().since(lap_began);
            verified?;
            match agreed? {
                GO_ON => {}
                ENOUGH => return Ok(times.into_point(*size_bytes)),
                _ => return Err(Fault::new(FaultKind::Wrong, "another rank received wrong data")),
            }
        }
    }

    fn greatest(&mut self, value: u64) -> Result<u64, Fault> {
        self.link.waiting_for_peers(|| self.backend.greatest(value))
    }
}
