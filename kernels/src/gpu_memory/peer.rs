//! The `peer` workload: copies between two GPUs of a node, each way and both at once.
//!
//! The first rank drives both GPUs, since two processes on one GPU would take turns. The second rank only
//! holds its GPU's place in the trial, so that the worker guards that GPU too.

use std::time::Duration;

use fleetramp_model::measurement::{PEER_BOTH_WAYS, PEER_COPY};
use fleetramp_model::outcome::{Fault, FaultKind, RankEnd};
use fleetramp_model::pipe::{RankGpu, RankSpec};

use super::buffers::{Buffers, LONGEST_COPY_BYTES, fitting_bytes};
use super::timing::{Rate, Start, Timer, repeat_until};
use crate::clock::{now, sleep_until};
use crate::gpu_context::GpuContext;
use crate::link::{Link, Measured};

/// The second rank says this often that it is alive.
const NAP: Duration = Duration::from_millis(20);

/// One GPU of the pair. It pushes its own source to the other's target.
struct End {
    buffers: Buffers,
    timer: Timer,
}

#[derive(Default)]
struct Rates {
    one_way: [Rate; 2],
    both_ways: Rate,
}

pub(crate) fn measure(spec: &RankSpec, gpu: &RankGpu, link: &Link) -> Result<Measured, Fault> {
    if spec.rank > 0 {
        return hold_place(spec.timing.window, link);
    }
    let Some(partner) = &gpu.partner_uuid else {
        return Err(Fault::new(FaultKind::Error, "the peer workload needs two GPUs of one node"));
    };
    let mut ends = connect([gpu, &RankGpu { uuid: partner.clone(), ..gpu.clone() }], spec.seed)?;
    let start = Start::after_turns(link, || turn(&mut ends, &mut Rates::default()))?;
    let mut rates = Rates::default();
    repeat_until(start.at + spec.timing.window, link, || turn(&mut ends, &mut rates))?;
    let slower_way = rates.one_way[0].sustained().min(rates.one_way[1].sustained());
    Ok(start.report(&[(&PEER_COPY, slower_way), (&PEER_BOTH_WAYS, rates.both_ways.sustained())]))
}

/// Stays for the whole window, since the worker can stop a trial only through a rank that has not ended.
fn hold_place(window: Duration, link: &Link) -> Result<Measured, Fault> {
    link.announce_ready();
    let start = *link.start().wait();
    sleep_until(start);
    let late_s = now().since(start).as_secs_f64();
    repeat_until(start + window, link, || {
        std::thread::sleep(NAP);
        Ok(())
    })?;
    Ok(Measured { end: RankEnd::of_metrics(Default::default()), late_s })
}

/// Opens both GPUs, with buffers that fit the smaller. Their seeds differ, so that their data does.
fn connect([first, second]: [&RankGpu; 2], seed: u64) -> Result<[End; 2], Fault> {
    let first = GpuContext::open(first)?;
    let bytes = fitting_bytes(first, LONGEST_COPY_BYTES)?;
    let second = GpuContext::open(second)?;
    let bytes = fitting_bytes(second, bytes)?;
    let end = |own: GpuContext, other: GpuContext, seed| -> Result<End, Fault> {
        own.context.connect_to(other.context)?;
        Ok(End { buffers: Buffers::allocate(own, bytes, seed)?, timer: Timer::new(own)? })
    };
    Ok([end(first, second, seed)?, end(second, first, !seed)?])
}

/// Copies new data each way, and then both ways at once.
fn turn(ends: &mut [End; 2], rates: &mut Rates) -> Result<(), Fault> {
    let bytes = ends[0].buffers.source.bytes();
    let patterns = [ends[0].buffers.renew_source()?, ends[1].buffers.renew_source()?];
    let queue_from = |sender: usize| {
        let (from, to) = (&ends[sender].buffers, &ends[1 - sender].buffers);
        let (from, to) = ((from.checker.gpu.context, from.source), (to.checker.gpu.context, to.target));
        ends[sender].timer.queue(|stream| stream.copy_between(from, to))
    };
    let verify_from =
        |sender: usize| ends[1 - sender].buffers.verify_target(patterns[sender], "a copy between two GPUs");
    for sender in [0, 1] {
        queue_from(sender)?;
        rates.one_way[sender].add(bytes, ends[sender].timer.wait()?);
        verify_from(sender)?;
    }
    queue_from(0)?;
    queue_from(1)?;
    rates.both_ways.add(2 * bytes, ends[0].timer.wait()?.max(ends[1].timer.wait()?));
    verify_from(0)?;
    verify_from(1)
}
