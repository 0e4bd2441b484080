//! The known data of a collective: what each rank puts in, and what it must get out.
//!
//! Elements are 32-bit words that look random, so every bit of a link or buffer is exercised, and
//! wrapping sums are exact in any order. Rank r's word i is noise(i) × (2r + 1) + r, which gives a
//! sum over any number of ranks in closed form.

use fleetramp_gpu::cuda::Span;
use fleetramp_gpu::kernels::{Answer, Words, Wrong};
use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::workload::Collective;

use crate::gpu_context::GpuContext;

#[derive(Clone, Copy)]
pub struct Stretch {
    pub words: Words,
    /// The rank that it comes from, unless it is a sum.
    source: Option<usize>,
}

/// One rank's part in a collective of one size.
pub struct Layout {
    pub collective: Collective,
    pub input_words: usize,
    pub output_words: usize,
    pub own: Words,
    /// Equal parts of the output, in order.
    pub expected: Vec<Stretch>,
}

impl Layout {
    pub fn new(collective: Collective, size_bytes: u64, rank: usize, ranks: usize, seed: u64) -> Self {
        let from = |first: usize| (first as u32).wrapping_add(seed as u32);
        let of_rank = |rank: usize, first| Stretch {
            words: Words { first: from(first), factor: 2 * rank as u32 + 1, offset: rank as u32, shift: 0 },
            source: Some(rank),
        };
        // The first n odd numbers sum to n².
        let (factor, offset) = ((ranks * ranks) as u32, (ranks * (ranks - 1) / 2) as u32);
        let sum =
            |first| Stretch { words: Words { first: from(first), factor, offset, shift: 0 }, source: None };
        let each_rank = |first| (0..ranks).map(|source| of_rank(source, first)).collect();

        let words = (size_bytes as usize / size_of::<u32>()).max(1);
        let share = (words / ranks).max(1);
        let (input_words, output_words, expected) = match collective {
            Collective::AllReduce => (words, words, vec![sum(0)]),
            Collective::AllGather => (share, share * ranks, each_rank(0)),
            Collective::ReduceScatter => (share * ranks, share, vec![sum(rank * share)]),
            Collective::Alltoall => (share * ranks, share * ranks, each_rank(rank * share)),
            Collective::Broadcast if rank == 0 => (words, 0, Vec::new()),
            Collective::Broadcast => (0, words, vec![of_rank(0, 0)]),
            Collective::Sendrecv => (words, words, vec![of_rank((rank + ranks - 1) % ranks, 0)]),
        };
        Self { collective, input_words, output_words, own: of_rank(rank, 0).words, expected }
    }

    /// Makes the words of a sum small whole numbers as floats, which add up exactly in any order. A
    /// flip in an input's lowest bits may then be rounded away.
    pub fn into_floats(mut self, rank: usize, ranks: usize) -> Self {
        const EXACT_BITS: u32 = 24;
        let bits = (EXACT_BITS - 1).saturating_sub(ranks.next_power_of_two().ilog2());
        if bits > 3 && matches!(self.collective, Collective::AllReduce | Collective::ReduceScatter) {
            let (shift, offset) = (u32::BITS - bits, |rank: usize| rank as u32 % 8 + 1);
            self.own = Words { factor: 1, offset: offset(rank), shift, ..self.own };
            let sum = &mut self.expected[0].words;
            *sum = Words { factor: ranks as u32, offset: (0..ranks).map(offset).sum(), shift, ..*sum };
        }
        self
    }

    /// The collective's size as nccl-tests counts it.
    pub fn size_bytes(&self) -> u64 {
        (self.input_words.max(self.output_words) * size_of::<u32>()) as u64
    }

    pub fn stretch_words(&self) -> usize {
        self.output_words / self.expected.len().max(1)
    }

    pub(crate) fn fill(&self, input: &mut [u32]) {
        for (j, word) in (0..).zip(input) {
            *word = self.own.word(j);
        }
    }

    /// Checks an output in the host's memory, and leaves every word of it wrong.
    pub(crate) fn verify_and_spoil(&self, output: &mut [u32]) -> Result<(), Fault> {
        let length = self.stretch_words();
        for (part, stretch) in self.expected.iter().enumerate() {
            let (words, known) = (&mut output[part * length..][..length], stretch.words);
            let mut differences = 0;
            pulp::Arch::new().dispatch(|| {
                for (j, word) in words.iter_mut().enumerate() {
                    differences |= *word ^ known.word(j as u32);
                    *word = !*word;
                }
            });
            if differences != 0 {
                let found = words.iter().map(|spoiled| !spoiled).enumerate();
                let mut wrong = found.filter(|&(j, word)| word != known.word(j as u32));
                let (j, word) = wrong.next().unwrap_or_default();
                return Err(self.describe(Wrong {
                    count: 1 + wrong.count() as u64,
                    index: part * length + j,
                    word,
                }));
            }
        }
        Ok(())
    }

    /// Does the same with an output in a GPU's memory.
    pub(crate) fn verify_and_spoil_on_gpu(
        &self,
        gpu: &GpuContext,
        output: Span,
        answer: &Answer,
    ) -> Result<(), Fault> {
        let known: Vec<_> = self.expected.iter().map(|stretch| stretch.words).collect();
        gpu.kernels.check_and_spoil_words(gpu.stream, output, &known, answer)?;
        gpu.stream.wait()?;
        answer.wrong().map_or(Ok(()), |wrong| Err(self.describe(wrong)))
    }

    #[cold]
    pub fn describe(&self, Wrong { count, index, word }: Wrong) -> Fault {
        let length = self.stretch_words().max(1);
        let detail = self.expected.get(index / length).map(|stretch| {
            let origin = stretch.source.map_or("of the sum".into(), |rank| format!("from rank {rank}"));
            let known = stretch.words.word((index % length) as u32);
            format!("word {index} {origin} was {word:#010x}, not {known:#010x}; {count} wrong in all")
        });
        Fault::new(
            FaultKind::Wrong,
            detail.unwrap_or_else(|| "the tally of wrong words is itself wrong".into()),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_add_up_exactly_over_any_number_of_ranks() {
        for ranks in [2, 8, 1000, 80_000] {
            let layout = |rank| Layout::new(Collective::AllReduce, 64, rank, ranks, 9);
            let first = layout(0).into_floats(0, ranks);
            for j in 0..16 {
                let of_rank =
                    |rank: usize| f32::from_bits(Words { offset: rank as u32 % 8 + 1, ..first.own }.word(j));
                assert_eq!((0..ranks).map(of_rank).sum::<f32>().to_bits(), first.expected[0].words.word(j));
            }
        }
    }

    #[test]
    fn sizes_round_down_to_equal_shares() {
        assert_eq!(Layout::new(Collective::AllGather, 1024, 0, 3, 0).size_bytes(), 1020);
        assert_eq!(Layout::new(Collective::AllReduce, 1024, 0, 3, 0).size_bytes(), 1024);
    }
}
