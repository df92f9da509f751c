//! Threaded products of matrices in memory, in any layout.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::{Ahead, Update, multiply, multiply_streams, multiply_thin, to_standard};
use crate::{Result, pool};

/// Operations in a task that is not worth cutting further.
const TASK: f64 = 4e6;
/// The fewest values that are read from a column in one run.
const STREAM: usize = 1500;

/// `a·b`.
pub fn product(a: ArrayView2<f64>, b: ArrayView2<f64>) -> Result<Array2<f64>> {
    let mut c = Array2::zeros((a.nrows(), b.ncols()));
    product_into(a, b, c.view_mut(), Update::Assign)?;
    Ok(c)
}

/// Updates `c`, which has contiguous rows or columns, with `a·b`.
pub fn product_into(
    a: ArrayView2<f64>,
    b: ArrayView2<f64>,
    c: ArrayViewMut2<f64>,
    update: Update,
) -> Result<()> {
    assert!(c.dim() == (a.nrows(), b.ncols()) && !matches!(update, Update::AddUpper(_)));
    pool::parallel(cost(c.nrows(), c.ncols(), a.ncols()), || split(a, b, c, update))
}

/// `aᵀ·b`, for tall matrices: the sum over their rows is what the threads share.
pub fn inner(a: ArrayView2<f64>, b: ArrayView2<f64>) -> Result<Array2<f64>> {
    let least = if is_streamed(a, b) { STREAM } else { 1024 }.max(2 * a.ncols().min(b.ncols()));
    pool::parallel(cost(a.ncols(), b.ncols(), a.nrows()), || {
        pool::reduce_shares(
            a.nrows(),
            pool::share(a.nrows(), 256, least),
            |rows| inner_part(a.slice(s![rows.clone(), ..]), b.slice(s![rows, ..])),
            |sum, part| sum + part,
        )
    })
}

/// With few vectors in `b`, reading `a` takes as long as the product, so it is fetched ahead.
fn inner_part(a: ArrayView2<f64>, b: ArrayView2<f64>) -> Result<Array2<f64>> {
    const BAND: usize = 64;
    if a.ncols().max(b.ncols()) < 4 && a.nrows() > BAND {
        let (a, b) = (to_standard(a.t()), to_standard(b.t()));
        let mut sums = Array2::zeros((a.nrows(), b.nrows()));
        multiply_thin(a.view(), b.t(), sums.view_mut(), Update::Assign, &mut Ahead::default());
        return Ok(sums);
    }
    if is_streamed(a, b) {
        let mut sums = Array2::zeros((a.ncols(), b.ncols()));
        multiply_streams(a.t(), b, sums.view_mut(), Update::Assign);
        return Ok(sums);
    }
    if b.ncols() > 16 || a.ncols() < 32 || a.strides()[1] != 1 {
        return product(a.t(), b);
    }
    let mut sums = Array2::zeros((a.ncols(), b.ncols()));
    for rows in pool::pieces(0..a.nrows(), BAND) {
        let next = a.slice(s![rows.end..a.nrows().min(rows.end + BAND), ..]);
        let (a, b) = (a.slice(s![rows.clone(), ..]), b.slice(s![rows, ..]));
        let ahead = &mut Ahead::over(next, a.len() * b.ncols());
        multiply(a.t(), b, sums.view_mut(), Update::Add(1.0), ahead);
    }
    Ok(sums)
}

/// Whether `a` has long, contiguous columns, and takes as long to read as to multiply with `b`.
fn is_streamed(a: ArrayView2<f64>, b: ArrayView2<f64>) -> bool {
    a.strides()[0] == 1
        && a.nrows() >= STREAM
        && (4..=16).contains(&b.ncols())
        && b.strides()[1] == 1
}

fn cost(rows: usize, columns: usize, depth: usize) -> f64 {
    let (rows, columns, depth) = (rows as f64, columns as f64, depth as f64);
    2.0 * rows * columns * depth + 8.0 * (rows * columns + depth * (rows + columns))
}

/// Halves the longer side of `c`. Each entry is summed in the same order wherever the cuts fall.
fn split(
    a: ArrayView2<f64>,
    b: ArrayView2<f64>,
    c: ArrayViewMut2<f64>,
    update: Update,
) -> Result<()> {
    let (rows, columns) = c.dim();
    if is_streamed(a, b) && rows < 2 * STREAM {
        multiply_streams(a, b, c, update);
        return pool::checkpoint();
    }
    if rows.max(columns) <= 192 || cost(rows, columns, a.ncols()) < TASK {
        pool::checkpoint()?;
        let kernel = if columns < 4 { multiply_thin } else { multiply };
        kernel(a, b, c, update, &mut Ahead::default());
        return Ok(());
    }
    let middle = (rows.max(columns) / 2).next_multiple_of(24);
    let (left, right) = if rows >= columns {
        let (a, c) = (a.split_at(Axis(0), middle), c.split_at(Axis(0), middle));
        pool::join(|| split(a.0, b, c.0, update), || split(a.1, b, c.1, update))
    } else {
        let (b, c) = (b.split_at(Axis(1), middle), c.split_at(Axis(1), middle));
        pool::join(|| split(a, b.0, c.0, update), || split(a, b.1, c.1, update))
    };
    left.and(right)
}

#[cfg(test)]
mod tests {
    use ndarray::ShapeBuilder;

    use super::*;

    #[test]
    fn tall_products_are_exact_in_either_layout() {
        let cell = |(i, j): (usize, usize)| ((7 * i + 3 * j * j) % 11) as f64 - 5.0;
        for (width, count) in [(0, 8), (1, 1), (3, 2), (13, 8), (40, 5), (25, 17)] {
            for (rows, by_columns) in [(70, true), (3 * STREAM + 1, false), (3 * STREAM + 1, true)]
            {
                let a = Array2::from_shape_fn((rows, width).set_f(by_columns), cell);
                let b = Array2::from_shape_fn((rows, count), cell);
                let small = inner(a.view(), b.view()).unwrap();
                assert_eq!(small, a.t().dot(&b));
                let mut c = b.clone();
                product_into(a.view(), small.view(), c.view_mut(), Update::Add(-2.0)).unwrap();
                assert_eq!(c, &b - 2.0 * a.dot(&small));
                product_into(a.view(), small.view(), c.view_mut(), Update::Assign).unwrap();
                assert_eq!(c, a.dot(&small));
            }
        }
    }
}
