//! A matrix product that is checked every time it is computed.
//!
//! The first result is held against a plain f64 product, within the rounding bound of a dot
//! product. Later ones must equal it bit for bit, which catches a flip of even the last bit.
//!
//! The kernel is our own, on pulp's safe SIMD. A BLAS repacks its operands on every call and gives
//! the product back only when it has left the cache; here they are packed once, and each strip of
//! the product is compared while it is still there.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use pulp::{Arch, Simd, WithSimd};

use super::element::Element;

/// C (M × N) = A (M × K) × B (K × N). A stays in L2 and a panel of B in L1, so that the figure
/// is the cores' and not the memory's.
const M: usize = 96;
const N: usize = 768;
const K: usize = 256;
/// The rows of a register tile. With two vectors a row it fills 16 registers, and with four, 32.
const TILE_ROWS: usize = 6;
const UNROLL: usize = 4;

pub(crate) const FLOPS_PER_PRODUCT: f64 = (2 * M * N * K) as f64;

/// Keeps vectors from straddling cache lines.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

fn aligned<T>(elements: usize) -> Vec<CacheLine> {
    vec![CacheLine::zeroed(); elements * size_of::<T>() / size_of::<CacheLine>()]
}

#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
#[error("element ({row}, {column}) of a matrix product was {found:?}, and should be {expected:?}")]
pub(crate) struct WrongProduct {
    row: usize,
    column: usize,
    found: f64,
    expected: f64,
}

/// Operands and their checked product, shared by the threads of a device.
pub(crate) struct Gemm<T> {
    arch: Arch,
    /// The columns of a register tile.
    width: usize,
    /// Panels of `TILE_ROWS` rows, each stored column by column.
    a: Vec<T>,
    /// Panels of `width` columns, each stored row by row. So is `product`.
    b: Vec<CacheLine>,
    product: Vec<CacheLine>,
}

/// One thread's room for a strip of the product.
pub(crate) struct Strip(Vec<CacheLine>);

impl<T: Element> Gemm<T> {
    /// Uses the widest SIMD that this CPU has.
    pub(crate) fn new(seed: u64) -> Result<Self, WrongProduct> {
        Self::with_arch(Arch::new(), seed)
    }

    fn with_arch(arch: Arch, seed: u64) -> Result<Self, WrongProduct> {
        let mut rng = fastrand::Rng::with_seed(seed);
        let a = (0..M * K).map(|_| T::random(&mut rng)).collect();
        let mut b = aligned::<T>(K * N);
        cast_slice_mut(&mut b).fill_with(|| T::random(&mut rng));
        let width = arch.dispatch(TileWidth::<T>(Default::default()));
        let mut gemm = Self { arch, width, a, b, product: Vec::new() };
        let mut strip = gemm.strip();
        for panel in 0..N / width {
            gemm.multiply(panel, &mut strip);
            gemm.product.extend_from_slice(&strip.0);
        }
        gemm.check_reference().map(|()| gemm)
    }

    pub(crate) fn strip(&self) -> Strip {
        Strip(aligned::<T>(M * self.width))
    }

    /// Computes the whole product once more.
    pub(crate) fn multiply_and_verify(&self, strip: &mut Strip) -> Result<(), WrongProduct> {
        for (panel, expected) in self.product.chunks_exact(strip.0.len()).enumerate() {
            self.multiply(panel, strip);
            if cast_slice::<_, u8>(&strip.0) != cast_slice::<_, u8>(expected) {
                return Err(self.first_difference(panel, cast_slice(&strip.0), cast_slice(expected)));
            }
        }
        Ok(())
    }

    fn multiply(&self, panel: usize, strip: &mut Strip) {
        let lines = self.b.len() / (N / self.width);
        self.arch.dispatch(StripProduct {
            a: &self.a,
            b: &self.b[panel * lines..][..lines],
            c: &mut strip.0,
        });
    }

    #[cold]
    fn first_difference(&self, panel: usize, found: &[T], expected: &[T]) -> WrongProduct {
        let differs = |(a, b): (&T, &T)| bytemuck::bytes_of(a) != bytemuck::bytes_of(b);
        let at = found.iter().zip(expected).position(differs).unwrap_or_default();
        WrongProduct {
            row: at / self.width,
            column: panel * self.width + at % self.width,
            found: found[at].into(),
            expected: expected[at].into(),
        }
    }

    /// A dot product of K terms errs by at most about K × ε/2 × Σ|a||b| (Higham, Accuracy and
    /// Stability of Numerical Algorithms, §3.1). So does the check's own, hence K × ε.
    fn check_reference(&self) -> Result<(), WrongProduct> {
        let panels = cast_slice::<_, T>(&self.b).chunks_exact(K * self.width);
        let strips = cast_slice::<_, T>(&self.product).chunks_exact(M * self.width);
        for (panel, (b, strip)) in panels.zip(strips).enumerate() {
            for (row, found) in strip.chunks_exact(self.width).enumerate() {
                let (mut sums, mut magnitudes) = (vec![0.0; self.width], vec![0.0; self.width]);
                for (k, b_row) in b.chunks_exact(self.width).enumerate() {
                    let a: f64 = self.a[(row / TILE_ROWS * K + k) * TILE_ROWS + row % TILE_ROWS].into();
                    for ((sum, magnitude), &b) in sums.iter_mut().zip(&mut magnitudes).zip(b_row) {
                        let term = a * b.into();
                        *sum += term;
                        *magnitude += term.abs();
                    }
                }
                for (offset, (&expected, magnitude)) in sums.iter().zip(magnitudes).enumerate() {
                    let found: f64 = found[offset].into();
                    if found.is_nan() || (found - expected).abs() > (K + 1) as f64 * T::EPSILON * magnitude {
                        return Err(WrongProduct {
                            row,
                            column: panel * self.width + offset,
                            found,
                            expected,
                        });
                    }
                }
            }
        }
        Ok(())
    }
}

const fn has_32_registers<S: Simd>() -> bool {
    S::REGISTER_COUNT >= 32
}

struct TileWidth<T>(std::marker::PhantomData<T>);

impl<T: Element> WithSimd for TileWidth<T> {
    type Output = usize;

    fn with_simd<S: Simd>(self, _: S) -> usize {
        size_of::<T::Vector<S>>() / size_of::<T>() * if has_32_registers::<S>() { 4 } else { 2 }
    }
}

/// All of A times one panel of B.
struct StripProduct<'a, T> {
    a: &'a [T],
    b: &'a [CacheLine],
    c: &'a mut [CacheLine],
}

impl<T: Element> WithSimd for StripProduct<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        if has_32_registers::<S>() { self.tiles::<S, 4>(simd) } else { self.tiles::<S, 2>(simd) }
    }
}

impl<T: Element> StripProduct<'_, T> {
    #[inline(always)]
    fn tiles<S: Simd, const VECTORS: usize>(self, simd: S) {
        let b = cast_slice::<_, T::Vector<S>>(self.b).as_chunks::<VECTORS>().0;
        let tiles = cast_slice_mut::<_, T::Vector<S>>(self.c).as_chunks_mut::<VECTORS>().0.as_chunks_mut().0;
        let b = b[..K].as_chunks::<UNROLL>().0;
        for (a, tile) in self.a.as_chunks::<TILE_ROWS>().0.as_chunks::<K>().0.iter().zip(tiles) {
            let mut sums = [[T::Vector::<S>::zeroed(); VECTORS]; TILE_ROWS];
            for (a, b) in a.as_chunks::<UNROLL>().0.iter().zip(b) {
                // Written out, since the compiler leaves a loop of this size rolled.
                add_outer_product(simd, &a[0], &b[0], &mut sums);
                add_outer_product(simd, &a[1], &b[1], &mut sums);
                add_outer_product(simd, &a[2], &b[2], &mut sums);
                add_outer_product(simd, &a[3], &b[3], &mut sums);
            }
            *tile = sums;
        }
    }
}

#[inline(always)]
fn add_outer_product<T: Element, S: Simd, const VECTORS: usize>(
    simd: S,
    column: &[T; TILE_ROWS],
    row: &[T::Vector<S>; VECTORS],
    sums: &mut [[T::Vector<S>; VECTORS]; TILE_ROWS],
) {
    for i in 0..TILE_ROWS {
        let a = T::splat(simd, column[i]);
        for j in 0..VECTORS {
            sums[i][j] = T::mul_add(simd, a, row[j], sums[i][j]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verifies<T: Element>(arch: Arch) {
        let gemm = Gemm::<T>::with_arch(arch, 7).unwrap();
        assert_eq!(gemm.multiply_and_verify(&mut gemm.strip()), Ok(()));
    }

    #[test]
    fn products_match_the_plain_definition_with_and_without_simd() {
        for arch in [Arch::new(), Arch::Scalar] {
            verifies::<f32>(arch);
            verifies::<f64>(arch);
        }
    }

    #[test]
    fn a_difference_in_the_last_bit_is_caught_and_placed() {
        let mut gemm = Gemm::<f32>::new(1).unwrap();
        *cast_slice_mut::<_, u32>(&mut gemm.product).last_mut().unwrap() ^= 1;
        let wrong = gemm.multiply_and_verify(&mut gemm.strip()).unwrap_err();
        assert_eq!((wrong.row, wrong.column), (M - 1, N - 1));
    }

    #[test]
    fn a_corrupted_operand_is_caught() {
        let mut gemm = Gemm::<f64>::new(1).unwrap();
        gemm.a[3] += 1e-12;
        assert_eq!(gemm.multiply_and_verify(&mut gemm.strip()).unwrap_err().row, 3);
    }

    #[test]
    fn a_wrong_reference_is_never_trusted() {
        for error in [0.01, f32::NAN] {
            let mut gemm = Gemm::<f32>::new(1).unwrap();
            cast_slice_mut::<_, f32>(&mut gemm.product)[1] += error;
            assert_eq!(gemm.check_reference().unwrap_err().column, 1);
        }
    }
}
