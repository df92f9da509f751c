//! The innermost loops of a matrix product, whose sums stay in registers.

use std::mem::MaybeUninit;
use std::sync::atomic::{Ordering, compiler_fence};

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use ndarray::ArrayView2;
use pulp::Simd;

use super::ahead::{Ahead, Hints};
use crate::{Real, Term};

const MOST_SUMS: usize = 24;

#[derive(Clone, Copy)]
pub struct Operand<T> {
    pub start: *const T,
    pub down: isize,
    pub across: isize,
}

impl<T> Operand<T> {
    #[inline(always)]
    pub fn at(matrix: &ArrayView2<T>, row: usize, column: usize) -> Self {
        let (down, across) = (matrix.strides()[0], matrix.strides()[1]);
        let start = matrix.as_ptr().wrapping_offset(row as isize * down + column as isize * across);
        Self { start, down, across }
    }
}

/// The part of a product whose sums fit in registers.
pub struct Block<T, C> {
    pub a: Operand<T>,
    /// The offsets of rows 1 to 4.
    pub rows_of_a: [isize; 4],
    pub b: Operand<T>,
    pub c: *mut C,
    pub c_stride: isize,
    pub width: usize,
    pub depth: usize,
    /// `None` assigns.
    pub factor: Option<C>,
    /// Whether it starts on the diagonal of a symmetric product.
    pub is_diagonal: bool,
}

impl<T: Term, C: Real> Block<T, C> {
    /// Does some of `rows` rows, in blocks of the tallest shape that fits, and returns their number.
    ///
    /// # Safety
    /// `a` is readable over `rows × depth`, `b` over `depth` rows of `vectors` vectors, and `c` is
    /// writable over `rows × width`, where `width` is at most `vectors` vectors.
    #[inline(always)]
    pub unsafe fn run_tallest<S: Simd>(
        &self,
        simd: S,
        rows: usize,
        vectors: usize,
        ahead: &mut Ahead,
    ) -> usize {
        let mut sums = [MaybeUninit::<T::Vector<S>>::uninit(); MOST_SUMS];
        let roomy = S::REGISTER_COUNT >= 32;
        let lanes = size_of::<T::Vector<S>>() / size_of::<T>();
        macro_rules! blocks {
            ($rows:literal, $vectors:literal) => {
                blocks!($rows, $vectors, false, rows)
            };
            ($rows:literal, $vectors:literal, $stepped:literal, $most:expr) => {
                self.sum::<S, $rows, $vectors, $stepped>(simd, $most, &mut sums, ahead)
            };
        }
        // SAFETY: no arm takes more rows or vectors than the caller vouches for, and `sum` writes
        // the `rows × vectors` sums that `store` reads.
        unsafe {
            let rows = match (rows, vectors) {
                // The lower half alone would have too few sums to hide their latency.
                (8, 2) if lanes == 4 && self.is_diagonal => blocks!(8, 2, true, 8),
                (8.., 3) if roomy => blocks!(8, 3),
                (8.., 2) if roomy => blocks!(8, 2),
                // Eight rows at the end are better cut in half.
                (6 | 9.., 2) if !roomy => {
                    blocks!(6, 2, false, rows - 4 * usize::from(rows % 6 == 2))
                }
                (3.., 3) if !roomy => blocks!(3, 3),
                (8.., 1) => blocks!(8, 1),
                (4.., 3) if roomy => blocks!(4, 3),
                (4.., 2) => blocks!(4, 2),
                (4.., 1) => blocks!(4, 1),
                (2.., 3) => blocks!(2, 3),
                (2.., 2) => blocks!(2, 2),
                (_, 4) => blocks!(1, 4),
                (_, 3) => blocks!(1, 3),
                (_, 2) => blocks!(1, 2),
                _ => blocks!(1, 1),
            };
            if !self.stores_vectors::<S>(vectors) {
                self.store::<S>(sums.as_ptr().cast(), rows, vectors);
            }
            rows
        }
    }

    /// Does whole blocks within the `most` first rows, or a single one whose sums are left in `out`.
    /// `STEPPED` skips the vectors below the diagonal.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]
    unsafe fn sum<S: Simd, const ROWS: usize, const VECTORS: usize, const STEPPED: bool>(
        &self,
        simd: S,
        most: usize,
        out: &mut [MaybeUninit<T::Vector<S>>; MOST_SUMS],
        ahead: &mut Ahead,
    ) -> usize {
        let lanes = size_of::<T::Vector<S>>() / size_of::<T>();
        let [one, two, three, four] = self.rows_of_a;
        let first = |row: usize| if STEPPED { row / lanes } else { 0 };
        let blocks = if self.stores_vectors::<S>(VECTORS) { most / ROWS } else { 1 };
        let work = (ROWS * VECTORS - first(ROWS - 1) * lanes) * lanes;
        let (mut top, mut c) = (self.a.start, self.c);
        for _ in 0..blocks {
            if self.factor.is_some() {
                // The result is often larger than the operands, and so not in the cache.
                for row in 0..ROWS {
                    let start = c.wrapping_offset(row as isize * self.c_stride);
                    for line in 0..=VECTORS * lanes / C::LINE {
                        Ahead::fetch(start.wrapping_add(line * C::LINE).cast());
                    }
                }
            }
            let mut sums = [[T::Vector::<S>::zeroed(); VECTORS]; ROWS];
            let (mut a, mut b) = ([top, top.wrapping_offset(four)], self.b.start);
            top = top.wrapping_offset(ROWS as isize * one);
            // With no tile to fetch, the next block is fetched instead.
            let later = top.wrapping_offset((ROWS as isize - 1) * one);
            let mut hints = Hints::along(later, self.a.across);
            // Packed terms take two instructions each, and a single row is all loads.
            let has_room = T::CELLS == 1 && ROWS > 1;
            if has_room {
                hints = ahead.spread(self.depth, work).unwrap_or(hints);
            } else {
                ahead.step(self.depth * work);
            }
            for _ in 0..self.depth {
                if has_room {
                    hints.step();
                }
                // SAFETY: as `run_tallest` requires.
                let terms = unsafe { b.cast::<[T::Vector<S>; VECTORS]>().read_unaligned() };
                for row in 0..ROWS {
                    // SAFETY: as `run_tallest` requires.
                    let weight = T::splat(simd, unsafe {
                        *a[row / 4].offset([0, one, two, three][row % 4])
                    });
                    for vector in first(row)..VECTORS {
                        sums[row][vector] =
                            T::fused(simd, weight, terms[vector], sums[row][vector]);
                    }
                }
                a = [a[0].wrapping_offset(self.a.across), a[1].wrapping_offset(self.a.across)];
                b = b.wrapping_offset(self.b.down);
            }
            if !self.stores_vectors::<S>(VECTORS) {
                for row in 0..ROWS {
                    for vector in 0..VECTORS {
                        out[row * VECTORS + vector].write(sums[row][vector]);
                    }
                }
                break;
            }
            for row in 0..ROWS {
                for vector in first(row)..VECTORS {
                    // SAFETY: as `run_tallest` requires, and the rows of `c` are whole vectors.
                    unsafe { self.store_vector(simd, sums[row][vector], c.add(vector * lanes)) };
                }
                c = c.wrapping_offset(self.c_stride);
            }
        }
        blocks * ROWS
    }

    /// Whether the sums can go from their registers straight to `c`.
    #[inline(always)]
    fn stores_vectors<S: Simd>(&self, vectors: usize) -> bool {
        size_of::<T>() <= size_of::<C>()
            && self.width * size_of::<T>() == vectors * size_of::<T::Vector<S>>()
    }

    /// # Safety
    /// As many values are writable at `out` as there are sums.
    #[inline(always)]
    unsafe fn store_vector<S: Simd>(&self, simd: S, sums: T::Vector<S>, out: *mut C) {
        let sums: &[T] = cast_slice(std::slice::from_ref(&sums));
        let lanes = size_of::<C::Vector<S>>() / size_of::<C>();
        for part in 0..sums.len() / lanes {
            let mut sum = C::Vector::<S>::zeroed();
            let widened: &mut [C] = cast_slice_mut(std::slice::from_mut(&mut sum));
            (0..lanes).for_each(|at| widened[at] = C::of(sums[part * lanes + at].widen()));
            // SAFETY: the caller vouches for the values.
            unsafe {
                let out = out.add(part * lanes).cast::<C::Vector<S>>();
                if let Some(factor) = self.factor {
                    sum = C::fused(simd, C::splat(simd, factor), sum, out.read_unaligned());
                }
                out.write_unaligned(sum);
            }
        }
    }

    #[inline(always)]
    unsafe fn store<S: Simd>(&self, sums: *const T, rows: usize, vectors: usize) {
        let lanes = size_of::<T::Vector<S>>() / size_of::<T>();
        for row in 0..rows {
            // SAFETY: as `run_tallest` requires.
            let (sums, out) = unsafe {
                (
                    std::slice::from_raw_parts(sums.add(row * vectors * lanes), self.width),
                    std::slice::from_raw_parts_mut(
                        self.c.offset(row as isize * self.c_stride),
                        self.width,
                    ),
                )
            };
            let ((fours, sums), (out_fours, out)) = (sums.as_chunks::<4>(), out.as_chunks_mut());
            for at in 0..fours.len() {
                // Keeps the compiler from vectorising across these few chunks.
                compiler_fence(Ordering::SeqCst);
                join(&mut out_fours[at], fours[at], self.factor);
            }
            for at in 0..sums.len() {
                join(std::array::from_mut(&mut out[at]), [sums[at]], self.factor);
            }
        }
    }
}

#[inline(always)]
fn join<T: Term, C: Real, const N: usize>(out: &mut [C; N], sums: [T; N], factor: Option<C>) {
    let mut joined = [C::zero(); N];
    (0..N).for_each(|at| joined[at] = C::of(sums[at].widen()));
    if let Some(factor) = factor {
        (0..N).for_each(|at| joined[at] = out[at] + factor * joined[at]);
    }
    *out = joined;
}
