//! Products in flight. Each that ends is judged and replaced, so the GPU never waits for the host.

use std::collections::VecDeque;
use std::time::Duration;

use fleetramp_gpu::cuda::Event;
use fleetramp_gpu::kernels::Answer;
use fleetramp_model::outcome::Fault;

use super::gemm_bench::GemmBench;
use super::operands::MATRICES;
use crate::gpu_context::GpuContext;

/// This is tens of milliseconds of work, which outlasts a host thread's wait for a core.
const IN_FLIGHT: usize = 12;
/// This many of the first products get one bit flipped, which the checks have to catch.
const PLANTED: usize = 2;

struct Slot {
    number: usize,
    answer: Answer,
    ended: Event,
    is_planted: bool,
}

pub(crate) struct Queue<'a> {
    bench: &'a GemmBench,
    known: &'a [u64],
    in_flight: VecDeque<Slot>,
    /// These slots have been judged and not refilled.
    idle: Vec<Slot>,
    /// This event marks the end of the latest product that was judged.
    previous_end: Event,
    queued: usize,
}

pub(crate) struct Judged {
    /// The time runs from the end of the previous product, and so includes the checking.
    pub time: Duration,
    pub is_right: bool,
    pub is_planted: bool,
}

impl<'a> Queue<'a> {
    pub(crate) fn start(bench: &'a GemmBench, known: &'a [u64]) -> Result<Self, Fault> {
        Self::with_slots(bench, known, IN_FLIGHT)
    }

    /// Starts this many products, which is the most that it will ever have in flight.
    pub(crate) fn with_slots(bench: &'a GemmBench, known: &'a [u64], slots: usize) -> Result<Self, Fault> {
        let GpuContext { context, stream, .. } = bench.gpu_context;
        let slot = |number| -> Result<_, Fault> {
            Ok(Slot {
                number,
                answer: Answer::new(context)?,
                ended: context.event()?,
                is_planted: number < PLANTED,
            })
        };
        let slots: Vec<_> = (0..slots).map(slot).collect::<Result<_, _>>()?;
        let previous_end = context.event()?;
        stream.record(previous_end)?;
        let mut queue =
            Self { bench, known, in_flight: VecDeque::new(), idle: Vec::new(), previous_end, queued: 0 };
        for slot in slots {
            queue.launch(slot)?;
        }
        Ok(queue)
    }

    /// Waits for the oldest product. With `refill`, a new one takes its place; without, the queue
    /// empties, and this then returns `None`.
    pub(crate) fn next(&mut self, refill: bool) -> Result<Option<Judged>, Fault> {
        let Some(mut slot) = self.in_flight.pop_front() else { return Ok(None) };
        slot.ended.wait()?;
        let judged = Judged {
            time: slot.ended.since(self.previous_end)?,
            is_right: slot.answer.checksum() == self.known[slot.number % MATRICES],
            is_planted: slot.is_planted,
        };
        std::mem::swap(&mut slot.ended, &mut self.previous_end);
        // A wrong product is reported before anything else can go wrong.
        if refill && (judged.is_right || judged.is_planted) {
            self.launch(Slot { number: self.queued, is_planted: false, ..slot })?;
        } else {
            self.idle.push(slot);
        }
        Ok(Some(judged))
    }

    /// Starts this many products on a queue that has run empty. The rest in between is not timed.
    pub(crate) fn resume(&mut self, products: usize) -> Result<(), Fault> {
        self.bench.gpu_context.stream.record(self.previous_end)?;
        for slot in self.idle.split_off(self.idle.len().saturating_sub(products)) {
            self.launch(Slot { number: self.queued, is_planted: false, ..slot })?;
        }
        Ok(())
    }

    fn launch(&mut self, slot: Slot) -> Result<(), Fault> {
        let bench = self.bench;
        let GpuContext { kernels, stream, .. } = bench.gpu_context;
        let output = bench.outputs[slot.number % bench.outputs.len()];
        bench.queue(output, slot.number)?;
        if slot.is_planted {
            let word = fastrand::Rng::with_seed(bench.seed ^ slot.number as u64).usize(..output.bytes() / 8);
            kernels.flip(stream, output, word)?;
        }
        kernels.checksum(stream, output, &slot.answer)?;
        stream.record(slot.ended)?;
        self.in_flight.push_back(slot);
        self.queued += 1;
        Ok(())
    }
}
