//! The kernels that write patterns to a GPU's memory and check them.

use super::{Answer, Kernels, THREADS, pairs};
use crate::cuda::{Span, Stream};
use crate::error::Result;

/// The kernel says where the first wrong word is to within this many bytes.
const BLOCK_BYTES: u64 = 256;

/// A value for each 64-bit word. It runs on from one span to the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pattern {
    step: u64,
    mask: u64,
}

/// The words that differed from a pattern.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WrongWords {
    pub count: u64,
    /// The first of them is in the 256 bytes that start here.
    pub first_byte: u64,
    /// Each of these bits was wrong in at least one of them.
    pub bits: u64,
}

impl Pattern {
    /// Every word is this one.
    pub fn repeating(word: u64) -> Self {
        Self { step: 0, mask: word }
    }

    /// No two words are equal. Both numbers should be random.
    pub fn unique(step: u64, mask: u64) -> Self {
        Self { step: step | 1, mask }
    }

    /// Every bit is the opposite of this pattern's.
    pub fn inverted(self) -> Self {
        Self { mask: !self.mask, ..self }
    }
}

impl Answer {
    /// Reads the answer of [`Kernels::check_and_replace_pattern`].
    pub fn wrong_words(&self) -> Option<WrongWords> {
        let (wrong, bits) = (self.wrong()?, self.on_host.words().nth(2)?);
        Some(WrongWords { count: wrong.count, first_byte: wrong.index as u64 * BLOCK_BYTES, bits })
    }
}

impl Kernels {
    pub fn fill_pattern(&self, stream: Stream, spans: &[Span], pattern: Pattern) -> Result<()> {
        let mut first = 0;
        for span in spans {
            let span = span.hold()?;
            let parameters = [span.address(), pairs(&span), first, pattern.step, pattern.mask];
            // SAFETY: these are the kernel's five parameters, and it writes only the pairs of the held span.
            unsafe { stream.launch(self.fill_pattern, self.blocks, THREADS, &parameters) }?;
            first += pairs(&span);
        }
        Ok(())
    }

    /// Counts the words that differ from `known`, and writes `next` over them all.
    pub fn check_and_replace_pattern(
        &self,
        stream: Stream,
        spans: &[Span],
        [known, next]: [Pattern; 2],
        answer: &Answer,
    ) -> Result<()> {
        answer.gather(stream, |tally| {
            let mut first = 0;
            for span in spans {
                let span = span.hold()?;
                let (address, count, tally) = (span.address(), pairs(&span), tally.address());
                let parameters = [address, count, first, known.step, known.mask, next.step, next.mask, tally];
                // SAFETY: these are the kernel's eight parameters. It touches only the pairs of the held
                // span, and the first three words of the tally.
                unsafe { stream.launch(self.check_and_replace_pattern, self.blocks, THREADS, &parameters) }?;
                first += count;
            }
            Ok(())
        })
    }
}
