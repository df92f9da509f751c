//! Products of matrices that are both contiguous along the sum, so that each entry is a dot product.

use bytemuck::Zeroable;
use ndarray::{ArrayView2, ArrayViewMut2};
use pulp::{Simd, WithSimd};

use super::{Ahead, Update, load};
use crate::Real;

/// Rows that share each load of a column.
const ROWS: usize = 4;
/// Vectors summed in each lane before they join the result.
const RUN: usize = 128;
/// Vectors between two turns of fetching.
const BURST: usize = 16;

/// Adds `a·b` to `c`. The rows of `a` and the columns of `b` are contiguous, and a cache line long
/// or more. For the upper triangle alone, `b` is the transpose of `a`.
pub fn add_dots<T: Real>(
    a: ArrayView2<T>,
    b: ArrayView2<T>,
    mut c: ArrayViewMut2<T>,
    update: Update,
    ahead: &mut Ahead,
) {
    assert!(a.strides()[1] == 1 && b.strides()[0] == 1 && a.ncols() >= T::LINE);
    assert!(a.nrows() >= c.nrows() && b.ncols() >= c.ncols() && a.ncols() == b.nrows());
    T::dispatch(Dots { a: a.view(), b: b.view(), c: c.view_mut(), update, ahead });
}

struct Dots<'a, 'b, T> {
    a: ArrayView2<'a, T>,
    b: ArrayView2<'a, T>,
    c: ArrayViewMut2<'a, T>,
    update: Update,
    ahead: &'a mut Ahead<'b>,
}

impl<T: Real> WithSimd for Dots<'_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let (lanes, len) = (size_of::<T::Vector<S>>() / size_of::<T>(), self.a.ncols());
        // The last vector overlaps its neighbour, so the terms that they share are cleared.
        let mut mask = [T::zero(); 32];
        mask[16..].fill(T::one());
        let mask = load(&mask[16 - (len.next_multiple_of(lanes) - len)..]);
        let ((rows, columns), mut ahead) = (self.c.dim(), *self.ahead);
        for top in (0..rows).step_by(ROWS) {
            let mut left = 0;
            if matches!(self.update, Update::AddUpper(_)) {
                left = top + self.block::<S, ROWS>(simd, (top, top), mask, &mut ahead);
            }
            while left < columns {
                left += match columns - left {
                    1 => self.block::<S, 1>(simd, (top, left), mask, &mut ahead),
                    2 | 4 => self.block::<S, 2>(simd, (top, left), mask, &mut ahead),
                    _ => self.block::<S, 3>(simd, (top, left), mask, &mut ahead),
                };
            }
        }
        *self.ahead = ahead;
    }
}

#[expect(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]
impl<T: Real> Dots<'_, '_, T> {
    /// Does `N` columns, and returns that number. A square block is a triangle on the diagonal.
    #[inline(always)]
    fn block<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        (top, left): (usize, usize),
        mask: T::Vector<S>,
        ahead: &mut Ahead,
    ) -> usize {
        let (lanes, len) = (size_of::<T::Vector<S>>() / size_of::<T>(), self.a.ncols());
        let (height, first) =
            (ROWS.min(self.c.nrows() - top), |row| if N == ROWS { row } else { 0 });
        let (mut rows, mut columns) = ([self.a.as_ptr(); ROWS], [self.b.as_ptr(); N]);
        for row in 0..ROWS {
            let index = top + row.min(height - 1);
            rows[row] = rows[row].wrapping_offset(index as isize * self.a.strides()[0]);
        }
        for column in 0..N {
            let offset = (left + column) as isize * self.b.strides()[1];
            columns[column] =
                if N == ROWS { rows[column] } else { columns[column].wrapping_offset(offset) };
        }
        let work = lanes * if N == ROWS { N * (N + 1) / 2 } else { ROWS * N };
        let (whole, factor) = ((len - 1) / lanes * lanes, T::of(self.update.factor()));
        for start in (0..len).step_by(RUN * lanes) {
            let mut sums = [[T::Vector::<S>::zeroed(); N]; ROWS];
            let stop = whole.min(start + RUN * lanes);
            for burst in (start..stop).step_by(BURST * lanes) {
                let end = stop.min(burst + BURST * lanes);
                ahead.step((end - burst) / lanes * work);
                for at in (burst..end).step_by(lanes) {
                    // SAFETY: the lines are within `a` and `b`, and `whole` is below their length.
                    unsafe { step::<S, T, N>(simd, (rows, columns), at, None, &mut sums) };
                }
            }
            if len <= start + RUN * lanes {
                // SAFETY: as above, and a line is at least a vector long.
                unsafe {
                    step::<S, T, N>(simd, (rows, columns), len - lanes, Some(mask), &mut sums)
                };
            }
            for row in 0..ROWS {
                for column in first(row)..N {
                    if let Some(out) = self.c.get_mut((top + row, left + column)) {
                        *out += factor * T::total(simd, sums[row][column]);
                    }
                }
            }
        }
        N
    }
}

/// # Safety
/// A whole vector starts at cell `at` of each line.
#[inline(always)]
unsafe fn step<S: Simd, T: Real, const N: usize>(
    simd: S,
    (rows, columns): ([*const T; ROWS], [*const T; N]),
    at: usize,
    mask: Option<T::Vector<S>>,
    sums: &mut [[T::Vector<S>; N]; ROWS],
) {
    // SAFETY: the caller vouches for the vector.
    let read = |line: *const T| unsafe { line.add(at).cast::<T::Vector<S>>().read_unaligned() };
    let mut terms = [T::Vector::<S>::zeroed(); N];
    for column in 0..N {
        terms[column] = read(columns[column]);
        if let Some(mask) = mask {
            terms[column] = T::times(simd, terms[column], mask);
        }
    }
    for row in 0..ROWS {
        let cells = read(rows[row]);
        for column in if N == ROWS { row } else { 0 }..N {
            sums[row][column] = T::fused(simd, cells, terms[column], sums[row][column]);
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, s};

    use super::*;

    fn check<S: Simd, T: Real>(simd: S) {
        for (order, len) in (1..=13).zip([16, 17, 31, 512, 513, 2049, 2048].into_iter().cycle()) {
            let cell = |(i, j)| T::of(((7 * i + 3 * j * j) % 11) as f64 - 5.0);
            let a = Array2::from_shape_fn((order, len), cell);
            let (exact, ahead) = (a.dot(&a.t()) * T::of(2.0), &mut Ahead::default());
            for (count, update) in
                [(order, Update::AddUpper(2.0)), (order.div_ceil(2), Update::Add(2.0))]
            {
                let (b, mut c) = (a.t().slice_move(s![.., ..count]), Array2::ones((order, count)));
                simd.vectorize(Dots { a: a.view(), b, c: c.view_mut(), update, ahead });
                for ((i, j), entry) in c.indexed_iter() {
                    let is_unspecified = i > j && update == Update::AddUpper(2.0);
                    assert!(is_unspecified || *entry == exact[[i, j]] + T::one(), "{order}, {len}");
                }
            }
        }
    }

    #[test]
    fn every_vector_width_gives_the_exact_product() {
        crate::linalg::at_every_width!(check);
    }
}
