//! The known data of a collective: what each rank puts in, and what it must get out.
//!
//! Elements are 32-bit words that look random, so every bit of a link or buffer is exercised, and
//! wrapping sums are exact in any order. Rank r's word i is noise(i) × (2r + 1) + r, which gives a
//! sum over any number of ranks in closed form.

use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::workload::Collective;

/// A stretch of the output whose word j is noise(first + j) × factor + offset.
#[derive(Clone, Copy)]
struct Stretch {
    first: usize,
    factor: u32,
    offset: u32,
    /// The rank that it comes from, unless it is a sum.
    source: Option<usize>,
}

impl Stretch {
    fn of_rank(rank: usize, first: usize) -> Self {
        Self { first, factor: 2 * rank as u32 + 1, offset: rank as u32, source: Some(rank) }
    }

    /// The first n odd numbers sum to n².
    fn sum(ranks: usize, first: usize) -> Self {
        let n = ranks as u64;
        Self { first, factor: (n * n) as u32, offset: (n * (n - 1) / 2) as u32, source: None }
    }

    #[inline(always)]
    fn word(&self, salt: u32, j: u32) -> u32 {
        let x = (self.first as u32).wrapping_add(j).wrapping_add(salt).wrapping_mul(0x9e37_79b1);
        (x ^ (x >> 15)).wrapping_mul(self.factor).wrapping_add(self.offset)
    }
}

pub struct Buffers {
    pub input: Vec<u32>,
    pub output: Vec<u32>,
    /// The collective's size as nccl-tests counts it.
    pub size_bytes: u64,
    salt: u32,
    /// Equal parts of `output`, in order.
    expected: Vec<Stretch>,
}

impl Buffers {
    pub fn new(
        collective: Collective,
        size_bytes: u64,
        rank: usize,
        ranks: usize,
        seed: u64,
    ) -> Result<Self, Fault> {
        let words = (size_bytes as usize / size_of::<u32>()).max(1);
        let share = (words / ranks).max(1);
        let each_rank = |first| (0..ranks).map(|source| Stretch::of_rank(source, first)).collect();
        let (input, output, expected) = match collective {
            Collective::AllReduce => (words, words, vec![Stretch::sum(ranks, 0)]),
            Collective::AllGather => (share, share * ranks, each_rank(0)),
            Collective::ReduceScatter => (share * ranks, share, vec![Stretch::sum(ranks, rank * share)]),
            Collective::Alltoall => (share * ranks, share * ranks, each_rank(rank * share)),
            Collective::Broadcast if rank == 0 => (words, 0, Vec::new()),
            Collective::Broadcast => (0, words, vec![Stretch::of_rank(0, 0)]),
            Collective::Sendrecv => (words, words, vec![Stretch::of_rank((rank + ranks - 1) % ranks, 0)]),
        };
        let mut buffers = Self {
            size_bytes: (input.max(output) * size_of::<u32>()) as u64,
            input: allocate(input)?,
            output: allocate(output)?,
            salt: seed as u32,
            expected,
        };
        let own = Stretch::of_rank(rank, 0);
        (0..).zip(&mut buffers.input).for_each(|(j, word)| *word = own.word(buffers.salt, j));
        Ok(buffers)
    }

    /// Checks the output, and leaves every word of it wrong, so that a collective that moves
    /// nothing cannot pass on the last one's result.
    pub fn verify_and_spoil(&mut self) -> Result<(), Fault> {
        let (salt, length) = (self.salt, self.output.len() / self.expected.len().max(1));
        for (part, stretch) in self.expected.iter().enumerate() {
            let words = &mut self.output[part * length..][..length];
            let mut differences = 0;
            pulp::Arch::new().dispatch(|| {
                for (j, word) in words.iter_mut().enumerate() {
                    differences |= *word ^ stretch.word(salt, j as u32);
                    *word = !*word;
                }
            });
            if differences != 0 {
                return Err(describe(words, stretch, salt, part * length));
            }
        }
        Ok(())
    }
}

#[cold]
fn describe(spoiled: &[u32], stretch: &Stretch, salt: u32, start: usize) -> Fault {
    let pairs = spoiled.iter().enumerate().map(|(j, word)| (j, !word, stretch.word(salt, j as u32)));
    let mut wrong = pairs.filter(|(_, found, expected)| found != expected);
    let (j, found, expected) = wrong.next().unwrap_or_default();
    let origin = stretch.source.map_or("of the sum".into(), |rank| format!("from rank {rank}"));
    let (at, count) = (start + j, 1 + wrong.count());
    Fault::new(
        FaultKind::Wrong,
        format!("word {at} {origin} was {found:#010x}, not {expected:#010x}; {count} wrong in all"),
    )
}

pub(crate) fn allocate(words: usize) -> Result<Vec<u32>, Fault> {
    let mut buffer = Vec::new();
    let too_large = |_| Fault::new(FaultKind::Error, format!("no memory for {words} words; lower --size"));
    buffer.try_reserve_exact(words).map_err(too_large)?;
    buffer.resize(words, 0);
    Ok(buffer)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each collective by its definition, from the inputs of all ranks.
    fn defined_output(collective: Collective, inputs: &[Vec<u32>], rank: usize) -> Vec<u32> {
        let n = inputs.len();
        let sum = || {
            (0..inputs[0].len()).map(|i| inputs.iter().fold(0u32, |sum, input| sum.wrapping_add(input[i])))
        };
        let share = inputs[0].len() / n;
        match collective {
            Collective::AllReduce => sum().collect(),
            Collective::AllGather => inputs.concat(),
            Collective::ReduceScatter => sum().skip(rank * share).take(share).collect(),
            Collective::Alltoall => {
                inputs.iter().flat_map(|input| &input[rank * share..][..share]).copied().collect()
            }
            Collective::Broadcast if rank == 0 => Vec::new(),
            Collective::Broadcast => inputs[0].clone(),
            Collective::Sendrecv => inputs[(rank + n - 1) % n].clone(),
        }
    }

    #[test]
    fn the_defined_result_passes_once_and_any_flipped_bit_fails() {
        for &collective in Collective::ALL {
            let mut ranks: Vec<_> =
                (0..5).map(|rank| Buffers::new(collective, 1000, rank, 5, 9).unwrap()).collect();
            let inputs: Vec<_> = ranks.iter().map(|buffers| buffers.input.clone()).collect();
            for (rank, buffers) in ranks.iter_mut().enumerate().skip(1) {
                buffers.output = defined_output(collective, &inputs, rank);
                assert_eq!(buffers.verify_and_spoil(), Ok(()), "{collective}");
                assert!(buffers.verify_and_spoil().is_err(), "{collective} passed on a stale result");

                buffers.output = defined_output(collective, &inputs, rank);
                *buffers.output.last_mut().unwrap() ^= 1 << 31;
                let fault = buffers.verify_and_spoil().unwrap_err();
                assert!(
                    fault.detail.starts_with(&format!("word {} ", buffers.output.len() - 1)),
                    "{fault:?}"
                );
            }
        }
    }

    #[test]
    fn sizes_round_down_to_equal_shares() {
        assert_eq!(Buffers::new(Collective::AllGather, 1024, 0, 3, 0).unwrap().size_bytes, 1020);
        assert_eq!(Buffers::new(Collective::AllReduce, 1024, 0, 3, 0).unwrap().size_bytes, 1024);
    }
}
