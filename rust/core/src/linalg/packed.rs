//! Small integers, packed so that one 32-bit lane multiplies and adds several at once, exactly.

use std::ops::RangeInclusive;

use bytemuck::{Pod, Zeroable, cast};
use pulp::{Simd, WithSimd};

use crate::real::Term;

/// The cells of several rows in one column, less `ORIGIN`. The first row is in the lowest bits.
pub trait Packed: Term {
    /// The cells that it can hold. Their products overflow no sum in the kernel.
    const RANGE: RangeInclusive<f64>;
    /// What is taken from each cell.
    const ORIGIN: f64;
    /// What a product adds to the cells of its left operand.
    const LEFT_BIAS: f64;

    /// Whether this processor has the instructions.
    fn is_available() -> bool;
}

/// Two 16-bit integers.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Pair(i32);

/// Four 8-bit integers.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Quad(i32);

impl Packed for Pair {
    const RANGE: RangeInclusive<f64> = -2047.0..=2047.0;
    const ORIGIN: f64 = 0.0;
    const LEFT_BIAS: f64 = 0.0;

    fn is_available() -> bool {
        instructions::has_pairs()
    }
}

impl Packed for Quad {
    const RANGE: RangeInclusive<f64> = 0.0..=255.0;
    const ORIGIN: f64 = 128.0;
    const LEFT_BIAS: f64 = 128.0;

    fn is_available() -> bool {
        instructions::has_quads()
    }
}

impl Term for Pair {
    const CELLS: usize = 2;
    type Vector<S: Simd> = S::i32s;

    #[inline(always)]
    fn widen(self) -> f64 {
        self.0.into()
    }

    #[inline(always)]
    fn splat<S: Simd>(simd: S, value: Self) -> S::i32s {
        simd.splat_i32s(value.0)
    }

    #[inline(always)]
    fn fused<S: Simd>(simd: S, a: S::i32s, b: S::i32s, c: S::i32s) -> S::i32s {
        instructions::add_pairs(simd, a, b, c)
    }

    fn dispatch(kernel: impl WithSimd<Output = ()>) {
        instructions::dispatch(kernel);
    }
}

impl Term for Quad {
    const CELLS: usize = 4;
    type Vector<S: Simd> = S::i32s;

    #[inline(always)]
    fn widen(self) -> f64 {
        self.0.into()
    }

    /// The instruction takes one operand as unsigned, which is where the bias comes from.
    #[inline(always)]
    fn splat<S: Simd>(simd: S, value: Self) -> S::i32s {
        simd.xor_i32s(simd.splat_i32s(value.0), simd.splat_i32s(cast([0x80u8; 4])))
    }

    #[inline(always)]
    fn fused<S: Simd>(_: S, a: S::i32s, b: S::i32s, c: S::i32s) -> S::i32s {
        // SAFETY: the type is private to the crate, whose kernels all start from `dispatch`.
        unsafe { instructions::add_quads::<S>(a, b, c) }
    }

    fn dispatch(kernel: impl WithSimd<Output = ()>) {
        assert!(Self::is_available());
        instructions::dispatch(kernel);
    }
}

#[cfg(target_arch = "x86_64")]
mod instructions {
    use std::any::Any;
    use std::arch::x86_64::_mm512_dpbusd_epi32;

    use bytemuck::cast;
    use pulp::x86::{V3, V4};
    use pulp::{Simd, WithSimd};

    pub fn has_pairs() -> bool {
        V3::is_available()
    }

    pub fn has_quads() -> bool {
        V4::is_available() && is_x86_feature_detected!("avx512vnni")
    }

    /// With VNNI, the compiler makes one instruction of the two.
    #[inline(always)]
    pub fn add_pairs<S: Simd>(simd: S, a: S::i32s, b: S::i32s, c: S::i32s) -> S::i32s {
        let token: &dyn Any = &simd;
        if let Some(V4 { avx512f, avx512bw, .. }) = token.downcast_ref() {
            cast(avx512f._mm512_add_epi32(avx512bw._mm512_madd_epi16(cast(a), cast(b)), cast(c)))
        } else {
            let V3 { avx2, .. } = token.downcast_ref().expect("pairs are available");
            cast(avx2._mm256_add_epi32(avx2._mm256_madd_epi16(cast(a), cast(b)), cast(c)))
        }
    }

    /// # Safety
    /// The processor has quads.
    #[inline(always)]
    pub unsafe fn add_quads<S: Simd>(a: S::i32s, b: S::i32s, c: S::i32s) -> S::i32s {
        // SAFETY: the caller vouches for the instruction.
        cast(unsafe { _mm512_dpbusd_epi32(cast(c), cast(a), cast(b)) })
    }

    pub fn dispatch(kernel: impl WithSimd<Output = ()>) {
        #[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl,avx512vnni")]
        #[target_feature(enable = "bmi1,bmi2,lzcnt,popcnt")]
        fn run(simd: V4, kernel: impl WithSimd<Output = ()>) {
            kernel.with_simd(simd);
        }
        match V4::try_new().filter(|_| has_quads()) {
            // SAFETY: the line above has checked the features.
            Some(simd) => unsafe { run(simd, kernel) },
            None => pulp::Arch::new().dispatch(kernel),
        }
    }
}

/// Other processors have neither kind, so nothing is packed on them.
#[cfg(not(target_arch = "x86_64"))]
mod instructions {
    use pulp::{Simd, WithSimd};

    pub fn has_pairs() -> bool {
        false
    }

    pub fn has_quads() -> bool {
        false
    }

    pub fn add_pairs<S: Simd>(_: S, _: S::i32s, _: S::i32s, _: S::i32s) -> S::i32s {
        unreachable!("pairs are not available")
    }

    /// # Safety
    /// The processor has quads.
    pub unsafe fn add_quads<S: Simd>(_: S::i32s, _: S::i32s, _: S::i32s) -> S::i32s {
        unreachable!("quads are not available")
    }

    pub fn dispatch(kernel: impl WithSimd<Output = ()>) {
        pulp::Arch::new().dispatch(kernel);
    }
}
