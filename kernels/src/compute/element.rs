//! What the matrix product needs of a floating-point type.

use bytemuck::Pod;
use pulp::Simd;

pub(crate) trait Element: Pod + Into<f64> + Send + Sync {
    type Vector<S: Simd>: Pod;
    const EPSILON: f64;

    /// Uniform in [-1, 1), with a random mantissa: regular data draws less power and runs faster.
    fn random(rng: &mut fastrand::Rng) -> Self;
    fn splat<S: Simd>(simd: S, value: Self) -> Self::Vector<S>;
    /// a × b + c, fused where the CPU can.
    fn mul_add<S: Simd>(
        simd: S,
        a: Self::Vector<S>,
        b: Self::Vector<S>,
        c: Self::Vector<S>,
    ) -> Self::Vector<S>;
}

macro_rules! element {
    ($float:ident, $vector:ident, $splat:ident, $mul_add:ident) => {
        impl Element for $float {
            type Vector<S: Simd> = S::$vector;
            const EPSILON: f64 = $float::EPSILON as f64;

            fn random(rng: &mut fastrand::Rng) -> Self {
                (rng.i64(..) as f64 / -(i64::MIN as f64)) as $float
            }

            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: Self) -> S::$vector {
                simd.$splat(value)
            }

            #[inline(always)]
            fn mul_add<S: Simd>(simd: S, a: S::$vector, b: S::$vector, c: S::$vector) -> S::$vector {
                simd.$mul_add(a, b, c)
            }
        }
    };
}

element!(f32, f32s, splat_f32s, mul_add_e_f32s);
element!(f64, f64s, splat_f64s, mul_add_e_f64s);
