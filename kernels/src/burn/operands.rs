//! The shape of a GPU's products, and the numbers that go into them and come out.

use fleetramp_gpu::kernels::{Format, Noise, Tolerance};
use fleetramp_model::workload::Precision;

/// The pool has this many different matrices. With three, a product never equals the one that it
/// overwrites, so one that writes nothing cannot pass.
pub(crate) const MATRICES: usize = 3;
/// The pool is a multiple of this: two copies of each matrix.
pub(crate) const LEAST_POOL: usize = 2 * MATRICES;
const LEAST_SIDE: usize = 16;

/// C = AᵀB, where A and B are `depth` × `side`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shape {
    pub precision: Precision,
    pub side: usize,
    pub depth: usize,
}

impl Shape {
    /// Returns the largest shape up to `most_side` whose least pool fits in half of the memory.
    ///
    /// Checking a product reads it once, which costs the same whatever the depth. So the fast
    /// precisions get deep operands.
    pub(crate) fn fitting(precision: Precision, most_side: usize, memory_bytes: usize) -> Option<Self> {
        let deeper = match precision {
            Precision::Fp64 | Precision::Fp32 => 1,
            Precision::Tf32 | Precision::Fp16 | Precision::Bf16 => 4,
            Precision::Fp8 | Precision::Int8 => 8,
        };
        let sides =
            std::iter::successors(Some(most_side), |side| Some(side / 2).filter(|&side| side >= LEAST_SIDE));
        sides
            .map(|side| Self { precision, side, depth: side * deeper })
            .find(|shape| LEAST_POOL * shape.operand_bytes() + 2 * shape.output_bytes() <= memory_bytes / 2)
    }

    pub(crate) fn flops(self) -> f64 {
        2.0 * (self.side * self.side * self.depth) as f64
    }

    pub(crate) fn operand_bytes(self) -> usize {
        self.side * self.depth * self.operand_bits() / 8
    }

    pub(crate) fn output_bytes(self) -> usize {
        self.side * self.side * self.output_bits() / 8
    }

    pub(crate) fn format(self) -> Format {
        match self.precision {
            Precision::Fp64 => Format::F64,
            Precision::Fp32 | Precision::Tf32 => Format::F32,
            Precision::Fp16 => Format::F16,
            Precision::Bf16 | Precision::Fp8 => Format::Bf16,
            Precision::Int8 => Format::I32,
        }
    }

    pub(crate) fn output_bits(self) -> usize {
        match self.format() {
            Format::F64 => 64,
            Format::F32 | Format::I32 => 32,
            Format::F16 | Format::Bf16 => 16,
        }
    }

    fn operand_bits(self) -> usize {
        match self.precision {
            Precision::Fp8 | Precision::Int8 => 8,
            _ => self.output_bits(),
        }
    }

    /// Floats have a random sign and mantissa, and a size from 1/8 to 2. Integers are all random.
    pub(crate) fn noise(self, seed: u64, matrix: usize) -> Noise {
        let (keep, set) = match self.precision {
            Precision::Fp64 => (0x803f_ffff_ffff_ffff, 0x3fc0 << 48),
            Precision::Fp32 => (0x81ff_ffff, 0x3e00_0000),
            // Only the bits that tf32 has, so that it does not matter how a card drops the others.
            Precision::Tf32 => (0x81ff_e000, 0x3e00_0000),
            Precision::Fp16 => (0x8fff, 0x3000),
            Precision::Bf16 => (0x81ff, 0x3e00),
            Precision::Fp8 => (0x9f, 0x20),
            Precision::Int8 => (0xff, 0),
        };
        let each_lane = u64::MAX / (u64::MAX >> (64 - self.operand_bits()));
        let seed = fastrand::Rng::with_seed(seed ^ (matrix as u64) << 56).u64(..);
        Noise { seed, keep: keep * each_lane, set: set * each_lane }
    }

    /// Works out one column of an operand on the host.
    pub(crate) fn column(self, noise: Noise, column: usize) -> Vec<f64> {
        let (bits, words) = (self.operand_bits(), self.depth * self.operand_bits() / 64);
        let lanes = (column * words..).take(words).flat_map(|index| {
            let word = noise.word(index as u64);
            (0..64).step_by(bits).map(move |shift| word >> shift)
        });
        let value = |lane: u64| match self.precision {
            Precision::Fp8 => small_float(lane, 4, 3),
            Precision::Int8 => (lane as i8).into(),
            _ => self.output_value(lane),
        };
        lanes.map(value).collect()
    }

    /// Reads the element in the low bits.
    pub(crate) fn output_value(self, bits: u64) -> f64 {
        match self.format() {
            Format::F64 => f64::from_bits(bits),
            Format::F32 => f32::from_bits(bits as u32).into(),
            Format::F16 => small_float(bits, 5, 10),
            Format::Bf16 => f32::from_bits((bits as u32) << 16).into(),
            Format::I32 => (bits as i32).into(),
        }
    }

    /// How far a sound GPU's element may be from the exact one: a unit in the last place of the
    /// output, and one of the running sum for each term, since tensor cores truncate. A running sum
    /// is taken to reach four standard deviations beyond its end.
    pub(crate) fn tolerance(self) -> Tolerance {
        let depth = self.depth as f64;
        let (output, sum) = match self.precision {
            Precision::Fp64 => (f64::EPSILON, 2.0 * depth * f64::EPSILON),
            Precision::Fp32 | Precision::Tf32 => (0.5f64.powi(23), depth * 0.5f64.powi(23)),
            Precision::Fp16 => (0.5f64.powi(10), depth * 0.5f64.powi(23)),
            Precision::Bf16 => (0.5f64.powi(7), depth * 0.5f64.powi(23)),
            // Runs of terms are added with about 14 bits, before they go into an fp32 sum.
            Precision::Fp8 => (0.5f64.powi(7), 0.5f64.powi(6)),
            Precision::Int8 => (0.0, 0.0),
        };
        Tolerance { relative: output + sum, absolute: sum * 4.0 * depth.sqrt() }
    }
}

fn small_float(bits: u64, exponent_bits: u32, mantissa_bits: u32) -> f64 {
    let field = |shift: u32, width: u32| (bits >> shift & ((1 << width) - 1)) as i32;
    let (exponent, bias) = (field(mantissa_bits, exponent_bits), (1 << (exponent_bits - 1)) - 1);
    let fraction = f64::from(field(0, mantissa_bits)) / f64::from(1 << mantissa_bits);
    let size = (fraction + f64::from(exponent > 0)) * 2f64.powi(exponent.max(1) - bias);
    if field(mantissa_bits + exponent_bits, 1) == 1 { -size } else { size }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operands_are_random_moderate_and_never_zero() {
        for &precision in Precision::ALL.iter().filter(|&&precision| precision != Precision::Int8) {
            let shape = Shape { precision, side: 64, depth: 4096 };
            let column = shape.column(shape.noise(1, 0), 5);
            assert!(column.len() == 4096 && column.iter().all(|value| (0.125..2.0).contains(&value.abs())));
            // E[x²] is 7/3 × 85/256 for a mantissa of many bits, and a little less for few.
            let mean = |power| column.iter().map(|value| value.powi(power)).sum::<f64>() / 4096.0;
            assert!(mean(1).abs() < 0.06 && (0.65..0.85).contains(&mean(2)), "{precision}");
            assert_ne!(column, shape.column(shape.noise(1, 1), 5));
        }
    }

    #[test]
    fn small_floats_read_as_their_formats_define() {
        assert_eq!(
            [0x7bff, 0x0001, 0xbc00].map(|bits| small_float(bits, 5, 10)),
            [65504.0, 0.5f64.powi(24), -1.0]
        );
        assert_eq!([0x7e, 0x01].map(|bits| small_float(bits, 4, 3)), [448.0, 0.5f64.powi(9)]);
    }

    #[test]
    fn the_deepest_integer_sum_fits_its_type() {
        let shape = Shape::fitting(Precision::Int8, 8192, 80 << 30).unwrap();
        assert!(shape.side == 8192 && i32::try_from(shape.depth * 128 * 128).is_ok());
        assert_eq!(Shape::fitting(Precision::Bf16, 8192, 4 << 30).unwrap().side, 4096);
        assert_eq!(Shape::fitting(Precision::Bf16, 8192, 1000), None);
    }

    /// The worst that tensor cores are known to do: every addition truncates towards zero.
    #[test]
    fn a_truncating_sum_of_the_real_depth_is_within_the_tolerance() {
        let truncated = |value: f64, bits: u32| f64::from_bits(value.to_bits() & u64::MAX << (52 - bits));
        for (precision, run_bits, output_bits) in
            [(Precision::Tf32, 23, 23), (Precision::Bf16, 23, 7), (Precision::Fp8, 13, 7)]
        {
            let shape = Shape::fitting(precision, 8192, 80 << 30).unwrap();
            let Tolerance { relative, absolute } = shape.tolerance();
            for column in 0..20 {
                let [a, b] = [0, 1].map(|matrix| shape.column(shape.noise(7, matrix), column));
                let terms: Vec<_> = a.iter().zip(&b).map(|(a, b)| a * b).collect();
                let add = |bits| move |sum: f64, term: f64| truncated(sum + term, bits);
                let runs = terms.chunks(128).map(|run| run.iter().copied().fold(0.0, add(run_bits)));
                let (found, exact) =
                    (truncated(runs.fold(0.0, add(23)), output_bits), terms.iter().sum::<f64>());
                assert!((found - exact).abs() <= relative * exact.abs() + absolute / 4.0, "{precision}");
            }
        }
    }
}
