//! Products with an axis so short that vectors are better laid along another, or that reading the
//! other operand is the limit.

use bytemuck::Zeroable;
use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};

use super::{Ahead, Update, lanes, load, multiply, simd_fn, vectorised};
use crate::Real;

/// Fewer cells than this leave most of a vector empty, so kernels work along the other axis.
pub const SHORT: usize = 8;
/// Rows that share each load of a column.
const GROUP: usize = 4;
/// Vectors summed in each lane before they join the result.
const RUN: usize = 128;

/// Whether an operand of this shape should be stored with contiguous columns.
pub fn suits_dots((len, count): (usize, usize)) -> bool {
    count <= 3 && len >= 16 * count
}

/// Whether so many values would leave a third of their vectors empty.
pub fn pads_much<T>(count: usize) -> bool {
    3 * count <= 2 * count.next_multiple_of(lanes::<T>())
}

/// As [`multiply`], and faster where an axis is too short to fill its registers.
pub fn multiply_thin<T: Real>(
    a: ArrayView2<T>,
    b: ArrayView2<T>,
    mut c: ArrayViewMut2<T>,
    update: Update,
    ahead: &mut Ahead,
) {
    if (1..SHORT).contains(&a.ncols())
        && c.ncols() < SHORT
        && a.strides()[0] == 1
        && c.strides()[0] == 1
    {
        return combine_columns(a, b, c, update, ahead);
    }
    if a.strides()[1] != 1 || b.strides()[0] != 1 || a.ncols() < T::LINE {
        return multiply(a, b, c, update, ahead);
    }
    if update == Update::Assign {
        c.fill(T::zero());
    }
    let mut cursor = *ahead;
    dots(a.slice(s![..c.nrows(), ..]), b.view(), c.view_mut(), update, &mut |work| {
        cursor.step(work)
    });
    *ahead = cursor;
}

/// As [`multiply`], for a `b` of few columns and an `a` whose long, contiguous lines come from
/// memory. They are taken as many at a time as the processor can fetch ahead by itself.
pub fn multiply_streams<T: Real>(
    a: ArrayView2<T>,
    b: ArrayView2<T>,
    mut c: ArrayViewMut2<T>,
    mut update: Update,
) {
    const STREAMS: usize = 12;
    let ahead = &mut Ahead::default();
    if a.strides()[1] == 1 || a.is_empty() {
        let bands = c.axis_chunks_iter_mut(Axis(0), STREAMS);
        for (c, a) in bands.zip(a.axis_chunks_iter(Axis(0), STREAMS)) {
            multiply(a, b, c, update, ahead);
        }
        return;
    }
    for (a, b) in a.axis_chunks_iter(Axis(1), STREAMS).zip(b.axis_chunks_iter(Axis(0), STREAMS)) {
        multiply(a, b, c.view_mut(), update, ahead);
        update = Update::Add(update.factor());
    }
}

/// Adds multiples of the few contiguous columns of `a` to each contiguous column of `c`.
fn combine_columns<T: Real>(
    a: ArrayView2<T>,
    b: ArrayView2<T>,
    mut c: ArrayViewMut2<T>,
    update: Update,
    ahead: &mut Ahead,
) {
    vectorised(
        #[inline(always)]
        || {
            for (out, weights) in c.axis_iter_mut(Axis(1)).zip(b.axis_iter(Axis(1))) {
                let out = out.into_slice().expect("contiguous");
                if update == Update::Assign {
                    out.fill(T::zero());
                }
                for (column, weight) in a.axis_iter(Axis(1)).zip(weights) {
                    ahead.step(out.len());
                    let weight = *weight * T::of(update.factor());
                    let cells = column.to_slice().expect("contiguous");
                    out.iter_mut().zip(cells).for_each(|(out, cell)| *out += weight * *cell);
                }
            }
        },
    );
}

simd_fn! {
    fn dots<T>(
        simd,
        a: ArrayView2<'a, T>,
        b: ArrayView2<'a, T>,
        c: ArrayViewMut2<'a, T>,
        update: Update,
        fetch: &'a mut dyn FnMut(usize),
    ) {
        let (lanes, len, mut c) = (size_of::<T::Vector<S>>() / size_of::<T>(), a.ncols(), c);
        let factor = T::of(update.factor());
        for column in 0..c.ncols() {
            let terms = &b.column(column).to_slice().expect("contiguous")[..len];
            // The last vector overlaps its neighbour, so the terms that they share are cleared.
            let (whole, mut last) = ((len - 1) / lanes * lanes, [T::zero(); 16]);
            last[whole + lanes - len..lanes].copy_from_slice(&terms[whole..]);
            let last: T::Vector<S> = load(&last[..lanes]);
            let end = if matches!(update, Update::AddUpper(_)) { column + 1 } else { a.nrows() };
            for top in (0..end).step_by(GROUP) {
                let mut rows = [terms; GROUP];
                let mut sums = [T::Vector::<S>::zeroed(); GROUP];
                for row in 0..GROUP {
                    rows[row] = &a.row((top + row).min(end - 1)).to_slice().expect("contiguous")[..len];
                    sums[row] = T::times(simd, load(&rows[row][len - lanes..]), last);
                }
                for start in (0..whole).step_by(RUN * lanes) {
                    let stop = whole.min(start + RUN * lanes);
                    fetch(GROUP * (stop - start));
                    let mut parts = [T::Vector::<S>::zeroed(); GROUP];
                    for at in (start..stop).step_by(lanes) {
                        let terms = load(&terms[at..at + lanes]);
                        for row in 0..GROUP {
                            let cells = load(&rows[row][at..at + lanes]);
                            parts[row] = T::fused(simd, cells, terms, parts[row]);
                        }
                    }
                    for row in 0..GROUP {
                        sums[row] = T::plus(simd, sums[row], parts[row]);
                    }
                }
                for row in 0..GROUP {
                    if top + row < end {
                        c[[top + row, column]] += factor * T::total(simd, sums[row]);
                    }
                }
            }
        }
    }
}
