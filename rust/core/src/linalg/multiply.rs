//! The matrix product behind every dense sweep, on one thread.
//!
//! It reads tiles where they lie and prefetches the next one as it goes. A BLAS would pack both
//! operands first, which costs as much as a skinny product itself.

use ndarray::{ArrayView2, ArrayViewMut2, s};
use pulp::{Simd, WithSimd};

use super::block::{Block, Operand};
use super::{Ahead, Tile};
use crate::{Real, Term};

/// Terms that are summed in the operands' precision before they join the result. More would let the
/// rounding of equal terms pile up, and crowd the first-level cache.
pub const RUN: usize = 128;
/// Rows of `a` that stay in the second-level cache together.
const BAND: usize = 192;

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

    fn check_upper<S: Simd, T: Real>(simd: S) {
        for order in (1..=50).chain([100, 2 * BAND + 9]) {
            let (a, mut c) = (cells::<T>((RUN + 3, order)), cells::<f64>((order, order)));
            let expected = &c + a.t().dot(&a).mapv(|entry| 3.0 * entry.widen());
            let (update, ahead) = (Update::AddUpper(3.0), &mut Ahead::default());
            simd.vectorize(Product { a: a.t(), b: a.view(), c: c.view_mut(), update, ahead });
            assert!(c.indexed_iter().all(|((i, j), entry)| i > j || *entry == expected[[i, j]]));
        }
    }

    fn check_precisions(simd: impl Simd) {
        check::<_, f64, f64>(simd);
        check::<_, f32, f32>(simd);
        check::<_, f32, f64>(simd);
        check_upper::<_, f64>(simd);
        check_upper::<_, f32>(simd);
    }

    #[test]
    fn every_instruction_set_gives_the_exact_product() {
        check_precisions(pulp::Scalar::new());
        check_precisions(pulp::Scalar128b);
        check_precisions(pulp::Scalar512b);
        #[cfg(target_arch = "x86_64")]
        {
            pulp::x86::V3::try_new().into_iter().for_each(check_precisions);
            pulp::x86::V4::try_new().into_iter().for_each(check_precisions);
        }
    }
}
