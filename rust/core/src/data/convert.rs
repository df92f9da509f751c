//! Turns runs of stored cells of any type into centred and scaled reals.

use std::sync::atomic::{Ordering, compiler_fence};

use ndarray::ArrayViewMut2;

use super::scaling::AffinePart;
use crate::Real;
use crate::cell::{Cell, Kind, with_cell};
use crate::linalg::{Ahead, vectorised};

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
        // SAFETY: the caller vouches for the runs, and the cell type is theirs.
        with_cell!(self.kind, C => unsafe { self.convert_as::<C, T>(affine, out) })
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
            *value = (cell.less(*affine[0].add(at)) - *affine[1].add(at)) * *affine[2].add(at);
        }
    }
    values
}
