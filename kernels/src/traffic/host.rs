//! Collectives between buffers in the host's memory.

use std::time::Duration;

use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::workload::Collective;

use super::backend::Backend;
use super::data::Layout;
use crate::clock::now;

/// A library's collectives over all the ranks of a trial.
pub trait Communicator {
    /// Sums wrap. The root of a broadcast is rank 0, which has no output, and the others no input.
    /// `sendrecv` sends to the next rank. `input` is left as it was.
    fn run(&mut self, collective: Collective, input: &mut [u32], output: &mut [u32]) -> Result<(), Fault>;

    /// Returns the greatest of all ranks' values, which makes it a barrier too.
    fn greatest(&mut self, value: u64) -> Result<u64, Fault>;
}

pub struct Buffers {
    pub input: Vec<u32>,
    pub output: Vec<u32>,
    layout: Layout,
}

impl<C: Communicator> Backend for C {
    type Buffers = Buffers;

    fn buffers(&mut self, layout: Layout) -> Result<Buffers, Fault> {
        Buffers::new(layout)
    }

    fn time(&mut self, buffers: &mut Buffers) -> Result<Duration, Fault> {
        let began = now();
        self.run(buffers.layout.collective, &mut buffers.input, &mut buffers.output)?;
        Ok(now().since(began))
    }

    fn verify_and_spoil(&mut self, buffers: &mut Buffers) -> Result<(), Fault> {
        buffers.verify_and_spoil()
    }

    fn greatest(&mut self, value: u64) -> Result<u64, Fault> {
        Communicator::greatest(self, value)
    }
}

impl Buffers {
    pub fn new(layout: Layout) -> Result<Self, Fault> {
        let (mut input, output) = (allocate(layout.input_words)?, allocate(layout.output_words)?);
        layout.fill(&mut input);
        Ok(Self { input, output, layout })
    }

    pub fn verify_and_spoil(&mut self) -> Result<(), Fault> {
        self.layout.verify_and_spoil(&mut self.output)
    }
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

    /// Works out a collective by its definition, from the inputs of all ranks.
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
                (0..5).map(|rank| Buffers::new(Layout::new(collective, 1000, rank, 5, 9)).unwrap()).collect();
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
}
