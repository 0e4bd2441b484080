//! The `memory` workload: the bandwidth of a GPU's memory, and then patterns over nearly all of it.
//!
//! Each pass reads what the pass before it wrote. The whole memory goes by in between, so no cache can answer.

use fleetramp_gpu::cuda::{Attribute, Span};
use fleetramp_gpu::kernels::Pattern;
use fleetramp_model::measurement::{MEMORY_COPY, MEMORY_PATTERNS};
use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::pipe::{RankGpu, RankSpec};
use fleetramp_model::units::show_size;

use super::buffers::{Buffers, LONGEST_COPY_BYTES};
use super::timing::{Rate, Start, Timer, repeat_until};
use crate::clock::now;
use crate::gpu_context::GpuContext;
use crate::link::{Link, Measured};

/// The driver is left one part in this many of the free memory, up to `MOST_SPARED_BYTES`.
const SPARED_ONE_IN: usize = 64;
const MOST_SPARED_BYTES: usize = 256 << 20;
/// An integrated GPU's memory is the host's, so only one part in this many is taken.
const TAKEN_FROM_HOST_ONE_IN: usize = 4;
/// The last piece of memory is a multiple of this.
const GRAIN_BYTES: usize = 256;
/// The copies get one part in this many of the window.
const COPYING_ONE_IN: u32 = 4;
const CHECKERBOARD: u64 = 0x5555_5555_5555_5555;

pub(crate) fn measure(spec: &RankSpec, gpu: &RankGpu, link: &Link) -> Result<Measured, Fault> {
    let gpu = GpuContext::open(gpu)?;
    std::thread::sleep(spec.delay);
    let (mut buffers, timer) = (Buffers::allocate(gpu, LONGEST_COPY_BYTES, spec.seed)?, Timer::new(gpu)?);
    let mut memory = vec![buffers.source, buffers.target];
    memory.extend(take_the_rest(gpu, buffers.source.bytes())?);
    buffers.checker.prove_on(&memory)?;
    let start = Start::after_turns(link, || copy(&mut buffers, &timer, &mut Rate::default()))?;

    let (mut copies, mut passes) = (Rate::default(), Rate::default());
    repeat_until(start.at + spec.timing.window / COPYING_ONE_IN, link, || {
        copy(&mut buffers, &timer, &mut copies)
    })?;

    let bytes: usize = memory.iter().map(|span| span.bytes()).sum();
    let what = format!("a pattern over {} of the GPU's memory", show_size(bytes as u64));
    let checker = &mut buffers.checker;
    let (mut known, mut cycles) = (checker.fresh_pattern(), 0);
    checker.fill(&memory, known)?;
    repeat_until(start.at + spec.timing.window, link, || {
        // The next cycle's first pass checks the last pattern of this one.
        for next in cycle(cycles, checker.fresh_pattern()) {
            passes.add(2 * bytes, timer.time(|_| checker.queue(&memory, [known, next]))?);
            checker.verify(&what)?;
            link.made_progress();
            known = next;
        }
        cycles += 1;
        Ok(())
    })?;
    checker.queue(&memory, [known, known])?;
    checker.verify(&what)?;
    // The nodes of a large round stop one after another, as they started.
    repeat_until(now() + spec.delay, link, || copy(&mut buffers, &timer, &mut Rate::default()))?;
    Ok(start.report(&[(&MEMORY_COPY, copies.sustained()), (&MEMORY_PATTERNS, passes.sustained())]))
}

/// Times and verifies one copy. Its bytes count twice, as read and as written.
pub(super) fn copy(buffers: &mut Buffers, timer: &Timer, rate: &mut Rate) -> Result<(), Fault> {
    let pattern = buffers.renew_source()?;
    rate.add(2 * buffers.source.bytes(), timer.time(|stream| stream.copy(buffers.source, buffers.target))?);
    buffers.verify_target(pattern, "a copy inside the GPU's memory")
}

/// Returns the patterns of one cycle. Each is followed by its inverse, so every bit is written both ways. The
/// single bit moves on with each cycle.
fn cycle(number: u32, unique: Pattern) -> impl Iterator<Item = Pattern> {
    let repeating = [0, CHECKERBOARD, 1 << (number % u64::BITS)].map(Pattern::repeating);
    repeating.into_iter().chain([unique]).flat_map(|pattern| [pattern, pattern.inverted()])
}

/// Allocates nearly all of the free memory, in pieces. The driver may not give all that it calls free, so a
/// refusal is an error only if it comes before most of the memory is taken.
fn take_the_rest(gpu: GpuContext, piece_bytes: usize) -> Result<Vec<Span>, Fault> {
    let (context, free) = (gpu.context, gpu.context.memory()?.0);
    let wanted = if context.device.attribute(Attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED)? == 0 {
        free - MOST_SPARED_BYTES.min(free / SPARED_ONE_IN)
    } else {
        free / TAKEN_FROM_HOST_ONE_IN
    };
    let (mut pieces, mut left) = (Vec::new(), wanted / GRAIN_BYTES * GRAIN_BYTES);
    while left > 0 {
        match context.allocate(left.min(piece_bytes)) {
            Ok(piece) => {
                left -= piece.bytes();
                pieces.push(piece);
            }
            Err(error) if error.kind == FaultKind::Error && left <= piece_bytes.max(wanted / 10) => break,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(pieces)
}
