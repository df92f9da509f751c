//! Turns runs of stored cells of any type into centred and scaled reals.

use std::sync::atomic::{Ordering, compiler_fence};

use ndarray::ArrayViewMut2;

use super::scaling::AffinePart;
use crate::linalg::{Ahead, vectorised};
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

/// A cell for which every bit pattern is valid.
trait Cell: Copy {
    fn minus<T: Real>(self, origin: T) -> T;
}

macro_rules! exact_cells {
    ($($type:ty),*) => {$(
        impl Cell for $type {
            #[inline(always)]
            fn minus<T: Real>(self, origin: T) -> T {
                T::of(self.into()) - origin
            }
        }
    )*};
}
exact_cells!(i8, u8, i16, u16, i32, u32, f32, f64);

macro_rules! wide_cells {
    ($($type:ty),*) => {$(
        impl Cell for $type {
            /// Past 2⁵³ the low bits do not fit in a double, so they join after the subtraction.
            /// Each half goes through the low bits of a power of two, as AVX2 converts no such cell.
            #[inline(always)]
            fn minus<T: Real>(self, origin: T) -> T {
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

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Flag(u8);

impl Cell for Flag {
    #[inline(always)]
    fn minus<T: Real>(self, origin: T) -> T {
        self.0.min(1).minus(origin)
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Half(u16);

impl Cell for Half {
    /// Moves the fields to their `f32` places and corrects the bias, with no branch.
    #[inline(always)]
    fn minus<T: Real>(self, origin: T) -> T {
        const BIAS: f32 = (1u128 << 112) as f32;
        let bits = u32::from(self.0);
        let not_finite = if bits & 0x7c00 == 0x7c00 { 0x7f80_0000 } else { 0 };
        (f32::from_bits((bits & 0x8000) << 16 | (bits & 0x7fff) << 13 | not_finite) * BIAS)
            .minus(origin)
    }
}

/// Equally spaced runs of cells, each a part of a row or each a part of a column.
#[derive(Clone, Copy)]
pub(super) struct Runs {
    pub start: *const u8,
    pub kind: Kind,
    /// Bytes between runs.
    pub stride: isize,
    /// Bytes between the cells of a run.
    pub step: isize,
    pub are_columns: bool,
}

impl Runs {
    /// Writes each run to a row of `out`, whose rows are contiguous.
    ///
    /// # Safety
    /// There are as many readable runs and cells as `out` has rows and columns.
    pub unsafe fn convert<T: Real>(self, affine: AffinePart<T>, out: ArrayViewMut2<T>) {
        let convert = match self.kind {
            Kind::Bool => Self::convert_as::<Flag, T>,
            Kind::I8 => Self::convert_as::<i8, T>,
            Kind::U8 => Self::convert_as::<u8, T>,
            Kind::I16 => Self::convert_as::<i16, T>,
            Kind::U16 => Self::convert_as::<u16, T>,
            Kind::I32 => Self::convert_as::<i32, T>,
            Kind::U32 => Self::convert_as::<u32, T>,
            Kind::I64 => Self::convert_as::<i64, T>,
            Kind::U64 => Self::convert_as::<u64, T>,
            Kind::F16 => Self::convert_as::<Half, T>,
            Kind::F32 => Self::convert_as::<f32, T>,
            Kind::F64 => Self::convert_as::<f64, T>,
        };
        // SAFETY: the caller vouches for the runs, and the cell type is theirs.
        unsafe { convert(self, affine, out) }
    }

    unsafe fn convert_as<C: Cell, T: Real>(self, affine: AffinePart<T>, out: ArrayViewMut2<T>) {
        let (runs, len) = out.dim();
        assert!(len == 1 || out.strides()[1] == 1);
        assert!(affine.len() == if self.are_columns { runs } else { len });
        vectorised(
            #[inline(always)]
            // SAFETY: the caller vouches for the runs, and `out` and `affine` are checked above.
            move || unsafe {
                if self.are_columns {
                    self.convert_runs::<C, T, true>(affine, out);
                } else {
                    self.convert_runs::<C, T, false>(affine, out);
                }
            },
        );
    }

    /// With `SHARED`, all the cells of a run have the same shift and factor.
    #[inline(always)]
    unsafe fn convert_runs<C: Cell, T: Real, const SHARED: bool>(
        self,
        affine: AffinePart<T>,
        out: ArrayViewMut2<T>,
    ) {
        // With the step as a constant, a chunk is one load.
        let packed = Self { step: size_of::<C>() as isize, ..self };
        // SAFETY: every arm has runs at least as long as its chunk.
        unsafe {
            match out.ncols() {
                16.. if self.step == packed.step && T::LINE == 16 => {
                    packed.convert_chunks::<C, T, SHARED, 16>(affine, out);
                }
                8.. if self.step == packed.step => {
                    packed.convert_chunks::<C, T, SHARED, 8>(affine, out)
                }
                4.. => self.convert_chunks::<C, T, SHARED, 4>(affine, out),
                _ => self.convert_chunks::<C, T, SHARED, 1>(affine, out),
            }
        }
    }

    /// Chunks of a fixed length compile to single vector operations. The last overlaps its neighbour.
    #[inline(always)]
    unsafe fn convert_chunks<C: Cell, T: Real, const SHARED: bool, const N: usize>(
        self,
        affine: AffinePart<T>,
        mut out: ArrayViewMut2<T>,
    ) {
        let ((runs, len), target) = (out.dim(), out.as_mut_ptr());
        let run_bytes = len * size_of::<C>();
        // The processor foresees long or adjoining runs, but not a jump between short ones.
        let jumps = self.step == size_of::<C>() as isize
            && self.stride.unsigned_abs() > run_bytes + 64
            && run_bytes <= 4096
            && runs > 1;
        let lead = self.stride.wrapping_mul((4096 / run_bytes.max(64)).max(1) as isize);
        for run in 0..runs {
            let from = self.start.wrapping_offset(run as isize * self.stride);
            let to = target.wrapping_offset(run as isize * out.strides()[0]);
            let affine = affine.starts(if SHARED { run } else { 0 });
            let fetch = |cell: usize| {
                if jumps {
                    Ahead::fetch(from.wrapping_offset(lead).wrapping_add(cell * size_of::<C>()));
                }
            };
            fetch(len - N);
            fetch(len - 1);
            // SAFETY: every chunk ends at `len` or before.
            unsafe {
                // The last chunk is read first, since `to` may be `from`.
                let last = read_chunk::<C, T, SHARED, N>(from, self.step, len - N, affine);
                for chunk in 0..(len - 1) / N {
                    // Keeps the compiler from vectorising across chunks, with gathers.
                    compiler_fence(Ordering::SeqCst);
                    let first = chunk * N;
                    fetch(first);
                    if N * size_of::<C>() > 64 {
                        fetch(first + N / 2);
                    }
                    let values = read_chunk::<C, T, SHARED, N>(from, self.step, first, affine);
                    to.add(first).cast::<[T; N]>().write(values);
                }
                to.add(len - N).cast::<[T; N]>().write(last);
            }
        }
    }
}

#[inline(always)]
unsafe fn read_chunk<C: Cell, T: Real, const SHARED: bool, const N: usize>(
    from: *const u8,
    step: isize,
    first: usize,
    affine: [*const T; 3],
) -> [T; N] {
    let mut values = [T::zero(); N];
    for (lane, value) in values.iter_mut().enumerate() {
        let at = if SHARED { 0 } else { first + lane };
        // SAFETY: the caller vouches for the chunk.
        unsafe {
            let cell = from.offset((first + lane) as isize * step).cast::<C>().read_unaligned();
            *value = (cell.minus(*affine[0].add(at)) - *affine[1].add(at)) * *affine[2].add(at);
        }
    }
    values
}
