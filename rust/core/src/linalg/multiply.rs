//! The matrix product behind every dense sweep, on one thread.
//!
//! It reads tiles where they lie and prefetches the next one as it goes. A BLAS would pack both
//! operands first, which costs as much as a skinny product itself.

use std::mem::MaybeUninit;
use std::sync::atomic::{Ordering, compiler_fence};

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use ndarray::{ArrayView2, ArrayViewMut2, s};
use pulp::{Simd, WithSimd};

use super::ahead::Hints;
use super::{Ahead, Tile};
use crate::{Real, Term};

/// Terms that are summed in the operands' precision before they join the result. More would let the
/// rounding of equal terms pile up, and crowd the first-level cache.
pub const RUN: usize = 128;
/// Rows of `a` that stay in the second-level cache together.
const BAND: usize = 192;
const MOST_SUMS: usize = 24;

/// What becomes of a product.
#[derive(Clone, Copy, PartialEq)]
pub enum Update {
    /// `c = a·b`.
    Assign,
    /// `c += factor·a·b`.
    Add(f64),
    /// As `Add`, for a symmetric product: entries below the diagonal are left unspecified.
    AddUpper(f64),
}

impl Update {
    pub(super) fn factor(self) -> f64 {
        match self {
            Self::Assign => 1.0,
            Self::Add(factor) | Self::AddUpper(factor) => factor,
        }
    }
}

/// Updates `c`, which has contiguous rows or columns, with `a·b`.
///
/// `a` may have more rows than `c`, and `b` more columns. Such padding spares a copy.
pub fn multiply<T: Term, C: Real>(
    a: ArrayView2<T>,
    b: ArrayView2<T>,
    mut c: ArrayViewMut2<C>,
    update: Update,
    ahead: &mut Ahead,
) {
    assert!(a.nrows() >= c.nrows() && b.ncols() >= c.ncols() && a.ncols() == b.nrows());
    if c.is_empty() || a.ncols() == 0 {
        if update == Update::Assign {
            c.fill(C::zero());
        }
        return;
    }
    let (a, b, c) = (a.view(), b.view(), c.view_mut());
    let product = if c.ncols() == 1 || c.strides()[1] == 1 {
        Product { a, b, c, update, ahead }
    } else {
        assert!((c.nrows() == 1 || c.strides()[0] == 1) && !matches!(update, Update::AddUpper(_)));
        Product { a: b.reversed_axes(), b: a.reversed_axes(), c: c.reversed_axes(), update, ahead }
    };
    T::dispatch(product);
}

struct Product<'a, 'b, T, C> {
    a: ArrayView2<'a, T>,
    b: ArrayView2<'a, T>,
    /// Its rows are contiguous.
    c: ArrayViewMut2<'a, C>,
    update: Update,
    ahead: &'a mut Ahead<'b>,
}

impl<T: Term, C: Real> WithSimd for Product<'_, '_, T, C> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { a, b, mut c, update, ahead } = self;
        let lanes = size_of::<T::Vector<S>>() / size_of::<T>();
        let (rows, columns) = c.dim();
        // Unless these are hidden, the compiler finds each row of `a` by adding to the one before,
        // and that chain of additions takes longer than the products.
        let rows_of_a = std::hint::black_box([1, 2, 3, 4].map(|rows| rows * a.strides()[0]));
        let upper = matches!(update, Update::AddUpper(_));
        // Distant rows of `b` can share cache sets, unless they are an odd number of lines apart.
        let apart = b.strides()[0].unsigned_abs();
        let may_collide = apart > 32 * T::LINE && apart % (2 * T::LINE) != T::LINE;
        let (mut packed, mut cursor) = (None, *ahead);
        for first_term in (0..a.ncols()).step_by(RUN) {
            let depth = RUN.min(a.ncols() - first_term);
            let adds = update != Update::Assign || first_term > 0;
            let factor = adds.then(|| C::of(update.factor()));
            for band in (0..rows).step_by(BAND) {
                let mut column = 0;
                while column < columns {
                    let vectors = match (columns - column).div_ceil(lanes) {
                        4.. if rows == 1 => 4,
                        4 => 2,
                        3 => 3,
                        // With 16 registers, three vectors leave room for few rows.
                        left => left.min(if S::REGISTER_COUNT >= 32 { 3 } else { 2 }),
                    };
                    let width = (vectors * lanes).min(columns - column);
                    let end = rows.min(band + BAND).min(if upper { column + width } else { rows });
                    let scattered = end >= band + BAND / 2 && may_collide;
                    let in_place =
                        b.strides()[1] == 1 && column + vectors * lanes <= b.ncols() && !scattered;
                    let panel = if in_place {
                        Operand::at(&b, first_term, column)
                    } else {
                        let tile = packed.get_or_insert_with(|| {
                            Tile::new(RUN.min(a.ncols()), columns.min(4 * T::LINE))
                        });
                        let source =
                            b.slice(s![first_term..first_term + depth, column..column + width]);
                        T::copy(source, tile.corner_mut(depth, width));
                        Operand::at(&tile.padded(), 0, 0)
                    };
                    let mut row = band;
                    while row < end {
                        // Below the diagonal, whole vectors of a symmetric product are skipped.
                        let skip = if upper { row.saturating_sub(column) / lanes } else { 0 };
                        let stop = match upper {
                            true if row < column => end.min(column),
                            true => {
                                end.min(column + (row - column + 1).next_multiple_of(lanes.max(8)))
                            }
                            false => end,
                        };
                        let block = Block {
                            is_diagonal: upper && row == column,
                            a: Operand::at(&a, row, first_term),
                            rows_of_a,
                            b: Operand { start: panel.start.wrapping_add(skip * lanes), ..panel },
                            c: c.as_mut_ptr()
                                .wrapping_offset(row as isize * c.strides()[0])
                                .wrapping_add(column + skip * lanes),
                            c_stride: c.strides()[0],
                            width: width - skip * lanes,
                            depth,
                            factor,
                        };
                        // SAFETY: the block lies within `a` and `c`, whose shapes `multiply` has
                        // checked, and each row of the panel has `vectors` whole vectors.
                        row += unsafe {
                            block.run_tallest(simd, stop - row, vectors - skip, &mut cursor)
                        };
                    }
                    column += width;
                }
            }
        }
        *ahead = cursor;
    }
}

#[derive(Clone, Copy)]
struct Operand<T> {
    start: *const T,
    down: isize,
    across: isize,
}

impl<T> Operand<T> {
    #[inline(always)]
    fn at(matrix: &ArrayView2<T>, row: usize, column: usize) -> Self {
        let (down, across) = (matrix.strides()[0], matrix.strides()[1]);
        let start = matrix.as_ptr().wrapping_offset(row as isize * down + column as isize * across);
        Self { start, down, across }
    }
}

/// The part of a product whose sums fit in registers.
struct Block<T, C> {
    a: Operand<T>,
    /// The offsets of rows 1 to 4.
    rows_of_a: [isize; 4],
    b: Operand<T>,
    c: *mut C,
    c_stride: isize,
    width: usize,
    depth: usize,
    /// `None` assigns.
    factor: Option<C>,
    /// Whether it starts on the diagonal of a symmetric product.
    is_diagonal: bool,
}

impl<T: Term, C: Real> Block<T, C> {
    /// Does some of `rows` rows, in blocks of the tallest shape that fits, and returns their number.
    ///
    /// # Safety
    /// `a` is readable over `rows × depth`, `b` over `depth` rows of `vectors` vectors, and `c` is
    /// writable over `rows × width`, where `width` is at most `vectors` vectors.
    #[inline(always)]
    unsafe fn run_tallest<S: Simd>(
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
        let (mut rows_of_a, mut c) = (self.a.start, self.c);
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
            let (mut a, mut b) = ([rows_of_a, rows_of_a.wrapping_offset(four)], self.b.start);
            rows_of_a = rows_of_a.wrapping_offset(ROWS as isize * one);
            let later = rows_of_a.wrapping_offset((ROWS as isize - 1) * one);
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
            let factor = C::splat(simd, self.factor.unwrap_or(C::one()));
            for row in 0..ROWS {
                for vector in first(row)..VECTORS {
                    let cells: &[T] = cast_slice(std::slice::from_ref(&sums[row][vector]));
                    let wide = size_of::<C::Vector<S>>() / size_of::<C>();
                    for part in 0..lanes / wide {
                        let mut sum = C::Vector::<S>::zeroed();
                        let widened: &mut [C] = cast_slice_mut(std::slice::from_mut(&mut sum));
                        (0..wide)
                            .for_each(|at| widened[at] = C::of(cells[part * wide + at].widen()));
                        // SAFETY: as `run_tallest` requires, and the rows of `c` are whole vectors.
                        unsafe {
                            let out = c.add(vector * lanes + part * wide).cast::<C::Vector<S>>();
                            if self.factor.is_some() {
                                sum = C::plus(
                                    simd,
                                    out.read_unaligned(),
                                    C::times(simd, factor, sum),
                                );
                            }
                            out.write_unaligned(sum);
                        }
                    }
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

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;

    /// Whole numbers, whose products are exact in any order.
    fn cells<T: Real>(shape: (usize, usize)) -> Array2<T> {
        Array2::from_shape_fn(shape, |(i, j)| T::of(((7 * i + 3 * j * j) % 11) as f64 - 5.0))
    }

    fn check<S: Simd, T: Real, C: Real>(simd: S) {
        for (rows, depth, columns) in [(1, 5, 70), (7, 300, 9), (13, 1, 33), (200, 17, 50)] {
            let (a, b) = (cells::<T>((depth, rows)), cells::<T>((depth, columns)));
            let exact = a.t().dot(&b).mapv(|entry| C::of(entry.widen()));
            for (update, kept) in [(Update::Assign, 0.0), (Update::Add(-2.0), 1.0)] {
                let mut c = cells::<C>((rows, columns));
                let expected = &c * C::of(kept) + &exact * C::of(update.factor());
                let ahead = &mut Ahead::over(a.view(), 100);
                simd.vectorize(Product { a: a.t(), b: b.view(), c: c.view_mut(), update, ahead });
                assert_eq!(c, expected);
            }
        }
    }

    fn check_precisions(simd: impl Simd) {
        check::<_, f64, f64>(simd);
        check::<_, f32, f32>(simd);
        check::<_, f32, f64>(simd);
    }

    #[test]
    fn every_instruction_set_gives_the_exact_product() {
        check_precisions(pulp::Scalar::new());
        #[cfg(target_arch = "x86_64")]
        {
            pulp::x86::V3::try_new().into_iter().for_each(check_precisions);
            pulp::x86::V4::try_new().into_iter().for_each(check_precisions);
        }
    }
}
