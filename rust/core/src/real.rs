//! The two precisions that kernels run in.

use bytemuck::{Pod, cast};
use ndarray::{ArrayView2, ArrayViewMut2, NdFloat};
use pulp::{Simd, WithSimd};
use serde::{Deserialize, Serialize};

use crate::cell::Cell;

/// A precision, as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Precision {
    /// `f32`.
    Single,
    /// `f64`.
    Double,
}

/// Evaluates `$body` with the type `$real` bound to the given [`Precision`].
#[macro_export]
macro_rules! with_real {
    ($precision:expr, $real:ident => $body:expr) => {
        match $precision {
            $crate::Precision::Single => {
                type $real = f32;
                $body
            }
            $crate::Precision::Double => {
                type $real = f64;
                $body
            }
        }
    };
}

/// What the product kernel multiplies, with its vector instructions.
#[allow(missing_docs)]
pub trait Term: Pod + Send + Sync {
    /// Values in a cache line, which is also the widest vector.
    const LINE: usize = 64 / size_of::<Self>();
    /// Cells of a matrix that one value stands for.
    const CELLS: usize = 1;
    type Vector<S: Simd>: Pod;

    fn widen(self) -> f64;
    fn splat<S: Simd>(simd: S, value: Self) -> Self::Vector<S>;
    /// `a·b + c`.
    fn fused<S: Simd>(
        simd: S,
        a: Self::Vector<S>,
        b: Self::Vector<S>,
        c: Self::Vector<S>,
    ) -> Self::Vector<S>;

    /// Runs a kernel with the best instructions for this type.
    #[inline(always)]
    fn dispatch(kernel: impl WithSimd<Output = ()>) {
        pulp::Arch::new().dispatch(kernel);
    }

    /// Copies between layouts.
    fn copy(from: ArrayView2<Self>, mut to: ArrayViewMut2<Self>) {
        to.assign(&from);
    }
}

/// `f32` or `f64`.
#[allow(missing_docs)]
pub trait Real: Term + NdFloat + Cell {
    const PRECISION: Precision;

    /// The nearest value.
    fn of(value: f64) -> Self;

    fn plus<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn minus<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn times<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    /// `max(peak, |a|)`.
    fn peak<S: Simd>(simd: S, peak: Self::Vector<S>, a: Self::Vector<S>) -> Self::Vector<S>;
    /// The sum of the lanes.
    fn total<S: Simd>(simd: S, a: Self::Vector<S>) -> Self;
    /// The largest lane.
    fn largest<S: Simd>(simd: S, a: Self::Vector<S>) -> Self;
}

macro_rules! real {
    ($real:ty, $precision:ident, $vector:ident, $splat:ident, $add:ident, $mul:ident, $fma:ident,
     $max:ident, $sub:ident, $sum:ident, $largest:ident) => {
        impl Term for $real {
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn widen(self) -> f64 {
                self.into()
            }
            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: Self) -> S::$vector {
                simd.$splat(value)
            }
            #[inline(always)]
            fn fused<S: Simd>(simd: S, a: S::$vector, b: S::$vector, c: S::$vector) -> S::$vector {
                simd.$fma(a, b, c)
            }
            fn copy(from: ArrayView2<Self>, to: ArrayViewMut2<Self>) {
                crate::linalg::copy(from, to);
            }
        }

        impl Real for $real {
            const PRECISION: Precision = Precision::$precision;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as $real
            }
            #[inline(always)]
            fn plus<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$add(a, b)
            }
            #[inline(always)]
            fn minus<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$sub(a, b)
            }
            #[inline(always)]
            fn times<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$mul(a, b)
            }
            #[inline(always)]
            fn peak<S: Simd>(simd: S, peak: S::$vector, a: S::$vector) -> S::$vector {
                // pulp does not inline its `abs` for AVX-512.
                let all_but_sign = simd.not_u32s(cast(simd.$splat(-0.0)));
                simd.$max(peak, cast(simd.and_u32s(cast(a), all_but_sign)))
            }
            #[inline(always)]
            fn total<S: Simd>(simd: S, a: S::$vector) -> Self {
                simd.$sum(a)
            }
            #[inline(always)]
            fn largest<S: Simd>(simd: S, a: S::$vector) -> Self {
                simd.$largest(a)
            }
        }
    };
}

real!(
    f32,
    Single,
    f32s,
    splat_f32s,
    add_f32s,
    mul_f32s,
    mul_add_e_f32s,
    max_f32s,
    sub_f32s,
    reduce_sum_f32s,
    reduce_max_f32s
);
real!(
    f64,
    Double,
    f64s,
    splat_f64s,
    add_f64s,
    mul_f64s,
    mul_add_e_f64s,
    max_f64s,
    sub_f64s,
    reduce_sum_f64s,
    reduce_max_f64s
);

/// The power of two that brings `magnitude` to between 1 and 2, or 1 for zero.
pub(crate) fn unit_for(magnitude: f64) -> f64 {
    if magnitude == 0.0 {
        return 1.0;
    }
    let exponent = ((magnitude.to_bits() >> 52) & 0x7ff).clamp(23, 2023);
    f64::from_bits((2046 - exponent) << 52)
}

/// The Euclidean norm, without overflow or underflow.
pub(crate) fn norm(values: impl Iterator<Item = f64> + Clone) -> f64 {
    // Four sums take turns, so that no addition waits for the last.
    let squares = |unit: f64| {
        let add = |[a, b, c, d]: [f64; 4], value: f64| [b, c, d, a + (value * unit).powi(2)];
        values.clone().fold([0.0; 4], add).iter().sum::<f64>()
    };
    let plain = squares(1.0);
    if (1e-200..1e200).contains(&plain) {
        return plain.sqrt();
    }
    let unit = unit_for(values.clone().fold(0.0, |peak, value| value.abs().max(peak)));
    squares(unit).sqrt() / unit
}

/// `a + b` as its rounded value and the exact rest (Knuth).
#[inline(always)]
pub(crate) fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}
