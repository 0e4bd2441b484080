//! Our own algorithms for the collectives, as what one rank sends and receives. TCP and verbs both follow them.
//!
//! All but the alltoall go round a ring. Data moves on before its chunk is complete, so a ring runs at the rate
//! of its slowest link with no pause between steps.

use std::collections::BTreeSet;
use std::ops::Range;

use super::Collective;

/// A buffer that a rank receives into.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Output,
    /// This holds the partial sums that a reduce-scatter passes on. It is as large as the input.
    PartialSums,
}

/// A part of the target that is received next.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Leg {
    pub words: Range<usize>,
    /// The rank adds its own input at the same positions.
    pub add: bool,
    /// The rank then sends it on.
    pub forward: bool,
}

/// Sending to the rank that is `distance` places ahead, while receiving from the one as far behind.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Relay {
    pub distance: usize,
    /// These words of the input are sent before anything is forwarded.
    pub first: Range<usize>,
    pub target: Target,
    /// The legs that are forwarded come first.
    pub legs: Vec<Leg>,
}

/// The share of the output that a rank has already, and copies there after the relays.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum OwnShare {
    None,
    Input { words: Range<usize>, to: usize },
    PartialSums { words: Range<usize> },
}

/// One rank's part in one collective.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Schedule {
    pub relays: Vec<Relay>,
    pub own_share: OwnShare,
}

impl Collective {
    /// Returns a rank's part, where the larger of its input and its output has this many words.
    pub fn schedule(self, rank: usize, ranks: usize, words: usize) -> Schedule {
        // This is the chunk that belongs to the rank `back` places before this one.
        let chunk = |back: usize| {
            let owner = (rank + ranks - back % ranks) % ranks;
            words * owner / ranks..words * (owner + 1) / ranks
        };
        // The last of these chunks stays here, and the first `summed` take in this rank's input.
        let ring = |first, target, back: Range<usize>, summed: usize| {
            let leg = |(position, places)| Leg {
                words: chunk(places),
                add: position < summed,
                forward: places + 1 < back.end,
            };
            vec![Relay { distance: 1, first, target, legs: back.clone().enumerate().map(leg).collect() }]
        };
        let exchange = |distance, first, words, forward| Relay {
            distance,
            first,
            target: Target::Output,
            legs: vec![Leg { words, add: false, forward }],
        };
        let (own, n) = (chunk(0), ranks);
        let (relays, own_share) = match self {
            // It goes once round the ring to sum each chunk, and once more to hand the sums out.
            Self::AllReduce => (ring(own, Target::Output, 1..2 * n - 1, n - 1), OwnShare::None),
            Self::AllGather => (
                ring(0..own.len(), Target::Output, 1..n, 0),
                OwnShare::Input { words: 0..own.len(), to: own.start },
            ),
            Self::ReduceScatter => {
                (ring(chunk(1), Target::PartialSums, 2..n + 1, n - 1), OwnShare::PartialSums { words: own })
            }
            Self::Alltoall => (
                (1..n)
                    .map(|distance| exchange(distance, chunk(n - distance), chunk(distance), false))
                    .collect(),
                OwnShare::Input { to: own.start, words: own },
            ),
            Self::Broadcast if rank == 0 => (vec![exchange(1, 0..words, 0..0, false)], OwnShare::None),
            Self::Broadcast => (vec![exchange(1, 0..0, 0..words, rank + 1 < n)], OwnShare::None),
            Self::Sendrecv => (vec![exchange(1, 0..words, 0..words, false)], OwnShare::None),
        };
        Schedule { relays, own_share }
    }

    /// Says whether its ranks add up what they receive.
    pub fn sums(self) -> bool {
        match self {
            Self::AllReduce | Self::ReduceScatter => true,
            Self::AllGather | Self::Alltoall | Self::Broadcast | Self::Sendrecv => false,
        }
    }

    /// Returns the distances around the ring that its data is sent over.
    pub fn data_distances(self, ranks: usize) -> Range<usize> {
        if self == Self::Alltoall { 1..ranks } else { 1..2 }
    }

    /// Returns every distance that a rank of one of our own backends sends over, for data or for the barrier.
    pub fn tcp_distances(self, ranks: usize) -> BTreeSet<usize> {
        self.data_distances(ranks)
            .chain(barrier_distances(ranks))
            .filter(|&distance| distance < ranks)
            .collect()
    }
}

/// The ranks agree by dissemination, which takes one message over each power of two.
pub fn barrier_distances(ranks: usize) -> impl Iterator<Item = usize> {
    (0..usize::BITS).map(|power| 1 << power).take_while(move |&distance| distance < ranks)
}

impl OwnShare {
    pub fn copy(&self, input: &[u32], partial_sums: &[u32], output: &mut [u32]) {
        match self {
            Self::None => {}
            Self::Input { words, to } => output[*to..][..words.len()].copy_from_slice(&input[words.clone()]),
            Self::PartialSums { words } => output.copy_from_slice(&partial_sums[words.clone()]),
        }
    }
}
