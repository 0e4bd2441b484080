//! One thread's three arrays, and the triad a = b + c × 3 over them.
//!
//! The elements are 64-bit words that look random, so every bit is exercised and the wrapping result is exact. Each
//! pass adds its own number, so a write that is lost leaves a wrong word.

use fleetramp_model::outcome::{Fault, FaultKind};
use pulp::Arch;

/// Multiplying by this odd number, which is 2^64 over the golden ratio, spreads consecutive indices over all bits.
const STRIDE: u64 = 0x9e37_79b9_7f4a_7c15;

pub(super) struct Arrays {
    a: Vec<u64>,
    b: Vec<u64>,
    c: Vec<u64>,
    seed: u64,
    passes: u64,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("word {index} was {found:#018x}, not {expected:#018x}")]
pub(super) struct WrongWord {
    index: usize,
    found: u64,
    expected: u64,
}

/// Returns the words of `b` and of `c` in turn. They are never read back from memory to make the expected result.
fn operands(seed: u64) -> impl Iterator<Item = (u64, u64)> {
    (0u64..).map(move |index| seed.wrapping_add(index.wrapping_mul(STRIDE))).map(|b| (b, b.rotate_left(29)))
}

#[inline(always)]
fn triad(b: u64, c: u64, pass: u64) -> u64 {
    b.wrapping_add(c.wrapping_mul(3)).wrapping_add(pass)
}

impl Arrays {
    /// A pass moves this much for each element.
    pub(super) const BYTES_PER_WORD: usize = 3 * size_of::<u64>();

    pub(super) fn new(words: usize, seed: u64) -> Result<Self, Fault> {
        let filled = |word: fn((u64, u64)) -> u64| {
            let mut array = Vec::new();
            let lacking =
                |_| Fault::new(FaultKind::Error, "there is too little memory to test its bandwidth");
            array.try_reserve_exact(words).map_err(lacking)?;
            array.extend(operands(seed).take(words).map(word));
            Ok::<_, Fault>(array)
        };
        Ok(Self { a: filled(|(b, _)| !b)?, b: filled(|(b, _)| b)?, c: filled(|(_, c)| c)?, seed, passes: 0 })
    }

    pub(super) fn triad(&mut self) {
        self.passes += 1;
        let Self { a, b, c, passes, .. } = self;
        let pass = *passes;
        Arch::new().dispatch(
            #[inline(always)]
            || {
                for (a, (&b, &c)) in a.iter_mut().zip(b.iter().zip(c.iter())) {
                    *a = triad(b, c, pass);
                }
            },
        );
    }

    /// Checks the last pass. A wrong word in any of the three arrays shows in the result.
    pub(super) fn verify(&self) -> Result<(), WrongWord> {
        let expected = operands(self.seed).map(|(b, c)| triad(b, c, self.passes));
        match self
            .a
            .iter()
            .copied()
            .zip(expected)
            .enumerate()
            .find(|(_, (found, expected))| found != expected)
        {
            Some((index, (found, expected))) => Err(WrongWord { index, found, expected }),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flipped_bit_in_any_array_and_a_lost_write_are_found() {
        let after = |harm: fn(&mut Arrays)| {
            let mut arrays = Arrays::new(100, 7).unwrap();
            arrays.triad();
            harm(&mut arrays);
            arrays.verify().err().map(|wrong| wrong.index)
        };
        assert_eq!(after(|_| {}), None);
        assert_eq!(after(|arrays| arrays.a[99] ^= 1), Some(99));
        let flip_b = |arrays: &mut Arrays| {
            arrays.b[5] ^= 1 << 63;
            arrays.triad();
        };
        let flip_c = |arrays: &mut Arrays| {
            arrays.c[6] ^= 1 << 63;
            arrays.triad();
        };
        let lose_a_write = |arrays: &mut Arrays| {
            let old = arrays.a[7];
            arrays.triad();
            arrays.a[7] = old;
        };
        assert_eq!([after(flip_b), after(flip_c), after(lose_a_write)], [Some(5), Some(6), Some(7)]);
    }
}
