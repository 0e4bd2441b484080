//! Products in flight. Each that ends is judged and replaced, so the GPU never waits for the host.

use std::collections::VecDeque;
use std::time::Duration;

use fleetramp_gpu::cuda::Event;
use fleetramp_gpu::kernels::Answer;
use fleetramp_model::outcome::Fault;

use super::gemm_bench::{GemmBench, STREAMS};
use super::operands::MATRICES;

/// This is tens of milliseconds of work, which outlasts a host thread's wait for a core.
const IN_FLIGHT: usize = 6 * STREAMS;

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
    /// When each stream's latest judged product ended.
    marks: Vec<Event>,
    queued: usize,
}

pub(crate) struct Judged {
    pub stream: usize,
    /// The time since the stream's previous product ended, which includes the checking.
    pub time: Duration,
    pub is_right: bool,
    pub is_planted: bool,
}

impl<'a> Queue<'a> {
    /// The first product of each stream gets one bit flipped, which the checks have to catch.
    pub(crate) fn start(bench: &'a GemmBench, known: &'a [u64]) -> Result<Self, Fault> {
        let context = bench.gpu_context.context;
        let slot = |number| -> Result<_, Fault> {
            Ok(Slot {
                number,
                answer: Answer::new(context)?,
                ended: context.event()?,
                is_planted: number < STREAMS,
            })
        };
        let slots: Vec<_> = (0..IN_FLIGHT).map(slot).collect::<Result<_, _>>()?;
        let mut queue = Self { bench, known, in_flight: VecDeque::new(), marks: Vec::new(), queued: 0 };
        for lane in bench.lanes {
            let mark = context.event()?;
            lane.stream.record(mark)?;
            queue.marks.push(mark);
        }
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
        let stream = slot.number % STREAMS;
        let judged = Judged {
            stream,
            time: slot.ended.since(self.marks[stream])?,
            is_right: slot.answer.checksum() == self.known[slot.number % MATRICES],
            is_planted: slot.is_planted,
        };
        std::mem::swap(&mut slot.ended, &mut self.marks[stream]);
        // A wrong product is reported before anything else can go wrong.
        if refill && (judged.is_right || judged.is_planted) {
            self.launch(Slot { number: self.queued, is_planted: false, ..slot })?;
        }
        Ok(Some(judged))
    }

    fn launch(&mut self, slot: Slot) -> Result<(), Fault> {
        let (bench, lane) = (self.bench, self.bench.lanes[slot.number % STREAMS]);
        bench.queue(lane, slot.number)?;
        if slot.is_planted {
            let word =
                fastrand::Rng::with_seed(bench.seed ^ slot.number as u64).usize(..lane.output.bytes() / 8);
            bench.gpu_context.kernels.flip(lane.stream, lane.output, word)?;
        }
        bench.gpu_context.kernels.checksum(lane.stream, lane.output, &slot.answer)?;
        lane.stream.record(slot.ended)?;
        self.in_flight.push_back(slot);
        self.queued += 1;
        Ok(())
    }
}
