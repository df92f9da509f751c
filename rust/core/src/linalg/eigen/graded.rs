//! Small eigenvalues to their own precision, from a matrix whose entries are each accurate beside
//! their row's and column's diagonal entries.
//!
//! An eigensolver resolves a few orders of magnitude below the largest value. The matrix on the span
//! of the other vectors has no such large value, so it is solved in turn, and so on down.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::{Eigenpairs, descending, eigenpairs};
use crate::Result;
use crate::linalg::{Update, inner, product, product_into};

/// The values of a level, relative to its largest.
const LEVEL: f64 = 1e-4;
/// A larger angle than this is the matrix's own rounding, as the eigensolver leaves none.
const LARGEST_ANGLE: f64 = 1e-10;

/// Refines all the eigenpairs of `matrix`, down to values of `floor`.
pub fn deepen(matrix: ArrayView2<f64>, pairs: Eigenpairs, floor: f64) -> Result<Eigenpairs> {
    let Eigenpairs { mut values, mut vectors } = pairs;
    let mut first = 0;
    loop {
        // Rounding can make a value negative, and it must not hide the smaller ones.
        let top = values[first..].iter().fold(0.0, |top, value| value.abs().max(top));
        let sizes: Vec<f64> = values[first..].iter().map(|value| value.abs()).collect();
        let next = first + sizes.iter().filter(|&&size| size >= LEVEL * top).count();
        if next == values.len() || top <= floor || !top.is_finite() {
            break;
        }
        permute(&descending(&sizes), &mut values[first..], vectors.slice_mut(s![.., first..]));
        first = next;
        let level = eigenpairs(beyond(matrix, &values[..first], vectors.view_mut())?)?;
        let turned = product(vectors.slice(s![.., first..]), level.vectors.view())?;
        vectors.slice_mut(s![.., first..]).assign(&turned);
        values[first..].copy_from_slice(&level.values);
    }
    permute(&descending(&values), &mut values, vectors.view_mut());
    Ok(Eigenpairs { values, vectors })
}

fn permute(ranks: &[usize], values: &mut [f64], mut vectors: ArrayViewMut2<f64>) {
    let Some(first) = (0..ranks.len()).find(|&at| ranks[at] != at) else { return };
    let mut moved = Vec::new();
    let rows = vectors.outer_iter_mut().map(|row| row.into_slice().expect("row-major"));
    for row in rows.chain([values]) {
        moved.extend(ranks[first..].iter().map(|&at| row[at]));
        row[first..].copy_from_slice(&moved);
        moved.clear();
    }
}

/// The matrix on the span of the vectors that follow those with the `known` values.
fn beyond(
    matrix: ArrayView2<f64>,
    known: &[f64],
    mut vectors: ArrayViewMut2<f64>,
) -> Result<Array2<f64>> {
    let mut last = f64::INFINITY;
    loop {
        let image = product(matrix, vectors.slice(s![.., known.len()..]))?;
        let within = inner(vectors.slice(s![.., known.len()..]), image.view())?;
        let mut angles = angles(vectors.view(), known, image.view())?;
        angles.mapv_inplace(|angle| if angle.abs() <= LARGEST_ANGLE { angle } else { 0.0 });
        rotate_apart(vectors.view_mut(), angles.view())?;
        // Across a wide gap, what the known directions leave in the others takes several turns to clear.
        let traces = angles.outer_iter().zip(known).map(|(row, value)| row.dot(&row) * value.abs());
        let (trace, top) =
            (traces.sum::<f64>(), within.diag().fold(0.0, |top, x| x.abs().max(top)));
        if !(1e-16 * top < trace && trace < 1e-4 * last) {
            return Ok(within);
        }
        last = trace;
    }
}

/// How far each later vector leans towards each eigenvector with a `known` value, where `image` is the
/// matrix times the later ones. Their own values are taken to be much smaller.
pub fn angles(
    vectors: ArrayView2<f64>,
    known: &[f64],
    image: ArrayView2<f64>,
) -> Result<Array2<f64>> {
    let mut angles = inner(vectors.slice(s![.., ..known.len()]), image)?;
    angles.outer_iter_mut().zip(known).for_each(|(mut row, value)| row /= *value);
    Ok(angles)
}

/// Takes out these [`angles`]. The vectors stay orthonormal as far as their squares are negligible.
pub fn rotate_apart(vectors: ArrayViewMut2<f64>, angles: ArrayView2<f64>) -> Result<()> {
    let (mut known, mut later) = vectors.split_at(Axis(1), angles.nrows());
    // Each update misses only the square of an angle by using the other's result.
    product_into(known.view(), angles, later.view_mut(), Update::Add(-1.0))?;
    product_into(later.view(), angles.t(), known.view_mut(), Update::Add(1.0))
}
