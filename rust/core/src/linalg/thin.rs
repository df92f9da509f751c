//! Products with an axis so short that vectors are better laid along another, or that reading the
//! other operand is the limit.

use ndarray::{ArrayView2, ArrayViewMut2, Axis};

use super::dots::add_dots;
use super::{Ahead, Update, lanes, multiply, vectorised};
use crate::Real;

/// Fewer cells than this leave most of a vector empty, so kernels work along the other axis.
pub const SHORT: usize = 8;

/// Whether an operand of this shape should be stored with contiguous columns, for dot products.
/// Those need no padding, and long ones repay the sum of their lanes.
pub fn suits_dots((len, count): (usize, usize)) -> bool {
    count < 10 && count != SHORT && len >= count * (3 * count).max(16)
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
    add_dots(a, b, c, update, ahead);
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
