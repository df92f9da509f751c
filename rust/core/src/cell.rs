//! The types that stored cells can have.

use bytemuck::{Pod, Zeroable};

use crate::{Precision, Real};

/// The type of a stored cell, in the machine's byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    F32,
    F64,
}

impl Kind {
    /// Bytes in a cell.
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// The precision of results for input of this kind.
    pub fn precision(self) -> Precision {
        if matches!(self, Self::F16 | Self::F32) { Precision::Single } else { Precision::Double }
    }
}

/// A type that cells can have.
///
/// # Safety
/// The type is laid out as its `KIND`.
pub unsafe trait Element: Copy {
    /// The type, as a value.
    const KIND: Kind;
}

macro_rules! elements {
    ($($type:ty: $kind:ident),*) => {$(
        // SAFETY: the kind is named after the type.
        unsafe impl Element for $type {
            const KIND: Kind = Kind::$kind;
        }
    )*};
}
elements!(bool: Bool, i8: I8, u8: U8, i16: I16, u16: U16, i32: I32, u32: U32, i64: I64, u64: U64, f32: F32, f64: F64);
elements!(Flag: Bool, Half: F16);

/// A cell for which every bit pattern is valid.
pub trait Cell: Element + Pod + Sync {
    /// The type of results for such input.
    type Wide: Real;

    /// The cell less `origin`, rounded only once it has cancelled.
    fn less<T: Real>(self, origin: T) -> T;
}

macro_rules! exact_cells {
    ($($type:ty: $wide:ty),*) => {$(
        impl Cell for $type {
            type Wide = $wide;

            #[inline(always)]
            fn less<T: Real>(self, origin: T) -> T {
                T::of(self.into()) - origin
            }
        }
    )*};
}
exact_cells!(i8: f64, u8: f64, i16: f64, u16: f64, i32: f64, u32: f64, f32: f32, f64: f64);

macro_rules! wide_cells {
    ($($type:ty),*) => {$(
        impl Cell for $type {
            type Wide = f64;

            /// Past 2⁵³ the low bits do not fit in a double, so they join after the subtraction.
            /// Each half goes through the low bits of a power of two, as AVX2 converts no such cell.
            #[inline(always)]
            fn less<T: Real>(self, origin: T) -> T {
                const UNITS: [f64; 2] = [(1u128 << 84) as f64, (1u64 << 52) as f64];
                let bits = (self ^ <$type>::MIN) as u64;
                let high = f64::from_bits(UNITS[0].to_bits() | bits >> 32) - (UNITS[0] - <$type>::MIN as f64);
                let low = f64::from_bits(UNITS[1].to_bits() | bits & 0xffff_ffff) - UNITS[1];
                let rounded = high + low;
                T::of(rounded) - origin + T::of(high - rounded + low)
            }
        }
    )*};
}
wide_cells!(i64, u64);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Flag(u8);

impl Cell for Flag {
    type Wide = f64;

    #[inline(always)]
    fn less<T: Real>(self, origin: T) -> T {
        self.0.min(1).less(origin)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Half(u16);

impl Cell for Half {
    type Wide = f32;

    /// Moves the fields to their `f32` places and corrects the bias, with no branch.
    #[inline(always)]
    fn less<T: Real>(self, origin: T) -> T {
        const BIAS: f32 = (1u128 << 112) as f32;
        let bits = u32::from(self.0);
        let not_finite = if bits & 0x7c00 == 0x7c00 { 0x7f80_0000 } else { 0 };
        (f32::from_bits((bits & 0x8000) << 16 | (bits & 0x7fff) << 13 | not_finite) * BIAS)
            .less(origin)
    }
}

/// Evaluates `$body` with the type `$cell` bound to the given [`Kind`].
macro_rules! with_cell {
    ($kind:expr, $cell:ident => $body:expr) => {
        with_cell!($kind, $cell => $body; Bool: $crate::cell::Flag, F16: $crate::cell::Half, I8: i8, U8: u8,
            I16: i16, U16: u16, I32: i32, U32: u32, I64: i64, U64: u64, F32: f32, F64: f64)
    };
    ($kind:expr, $cell:ident => $body:expr; $($name:ident: $type:ty),*) => {
        match $kind {$(
            $crate::Kind::$name => {
                type $cell = $type;
                $body
            }
        )*}
    };
}
pub(crate) use with_cell;
