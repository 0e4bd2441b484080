//! Checking a pattern in a GPU's memory, and proving that the check works.

use fleetramp_gpu::cuda::Span;
use fleetramp_gpu::kernels::{Answer, Pattern, WrongWords};
use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::text::count;
use fleetramp_model::units::show_size;

use crate::gpu_context::GpuContext;

pub(super) struct Checker {
    pub gpu: GpuContext,
    answer: Answer,
    rng: fastrand::Rng,
}

impl Checker {
    pub(super) fn new(gpu: GpuContext, seed: u64) -> Result<Self, Fault> {
        gpu.context.make_current()?;
        Ok(Self { gpu, answer: Answer::new(gpu.context)?, rng: fastrand::Rng::with_seed(seed) })
    }

    /// Returns a pattern that no memory holds yet, so that a copy which moves nothing cannot pass.
    pub(super) fn fresh_pattern(&mut self) -> Pattern {
        Pattern::unique(self.rng.u64(..), self.rng.u64(..))
    }

    /// Writes the pattern, and waits until it is there.
    pub(super) fn fill(&self, spans: &[Span], pattern: Pattern) -> Result<(), Fault> {
        let GpuContext { context, kernels, stream } = self.gpu;
        context.make_current()?;
        kernels.fill_pattern(stream, spans, pattern)?;
        Ok(stream.wait()?)
    }

    /// Queues a check of the first pattern, which leaves the second in its place.
    pub(super) fn queue(&self, spans: &[Span], patterns: [Pattern; 2]) -> fleetramp_gpu::Result<()> {
        self.gpu.context.make_current()?;
        self.gpu.kernels.check_and_replace_pattern(self.gpu.stream, spans, patterns, &self.answer)
    }

    /// Waits for the queued check. `what` names the data, as in "a copy from the host".
    pub(super) fn verify(&self, what: &str) -> Result<(), Fault> {
        self.gpu.stream.wait()?;
        self.answer.wrong_words().map_or(Ok(()), |wrong| Err(wrong_data(what, wrong)))
    }

    /// Flips one bit of a pattern in the last span, and sees that the check finds that one alone.
    pub(super) fn prove_on(&mut self, spans: &[Span]) -> Result<(), Fault> {
        let (pattern, last) = (self.fresh_pattern(), spans[spans.len() - 1]);
        self.fill(spans, pattern)?;
        let word = self.rng.usize(..last.bytes() / size_of::<u64>());
        self.gpu.kernels.flip(self.gpu.stream, last, word)?;
        self.queue(spans, [pattern, pattern])?;
        self.gpu.stream.wait()?;
        match self.answer.wrong_words() {
            Some(WrongWords { count: 1, bits: 1, .. }) => Ok(()),
            Some(wrong) => Err(wrong_data("a pattern with one bit flipped on purpose", wrong)),
            None => {
                Err(Fault::new(FaultKind::Error, "verification missed a bit that was flipped on purpose"))
            }
        }
    }
}

fn wrong_data(what: &str, WrongWords { count: wrong, first_byte, bits }: WrongWords) -> Fault {
    let (words, place) = (count(wrong as usize, "wrong word"), show_size(first_byte));
    Fault::new(FaultKind::Wrong, format!("{what} had {words}, in the bits {bits:#x}, the first at {place}"))
}
