//! Dense factorisations, through ndarray-linalg wherever it has them.

use ndarray::{Array1, Array2, ArrayView2, Axis, ShapeBuilder, Zip};
use ndarray_linalg::{CholeskyInto, Diag, JobSvd, QRInto, SVDDCInto, SolveTriangular, UPLO};

use super::{Ahead, Update, copy, multiply, to_standard};
use crate::{Result, pool};

/// A thin singular value decomposition, `left · diag(values) · rightᵀ`.
pub struct Svd {
    /// The left singular vectors, in columns.
    pub left: Array2<f64>,
    /// The singular values, in descending order.
    pub values: Vec<f64>,
    /// The right singular vectors, in columns.
    pub right: Array2<f64>,
}

/// The thin SVD of a finite matrix.
pub fn svd(matrix: ArrayView2<f64>) -> Result<Svd> {
    let (rows, columns) = matrix.dim();
    if matrix.is_empty() {
        return Ok(Svd {
            left: Array2::zeros((rows, 0)),
            values: vec![],
            right: Array2::zeros((columns, 0)),
        });
    }
    let _turn = pool::lapack_turn(rows.min(columns));
    let (left, values, right) = to_standard(matrix).svddc_into(JobSvd::Some)?;
    let right = to_standard(right.expect("asked for").t());
    Ok(Svd { left: left.expect("asked for"), values: values.to_vec(), right })
}

/// The thin Householder QR of a tall matrix with at least one column.
pub fn qr(matrix: ArrayView2<f64>) -> Result<(Array2<f64>, Array2<f64>)> {
    let _turn = pool::lapack_turn(matrix.ncols());
    Ok(column_major(matrix).qr_into()?)
}

/// The lower triangle `L` with `L·Lᵀ = matrix`. Fails unless that is positive definite.
pub fn cholesky(matrix: ArrayView2<f64>) -> Result<Array2<f64>> {
    if matrix.is_empty() {
        return Ok(matrix.to_owned());
    }
    let _turn = pool::lapack_turn(matrix.nrows());
    Ok(column_major(matrix).cholesky_into(UPLO::Lower)?)
}

/// `lower⁻¹ · right`, for a lower triangle.
pub fn solve_lower(lower: ArrayView2<f64>, right: ArrayView2<f64>) -> Result<Array2<f64>> {
    if right.is_empty() {
        return Ok(right.to_owned());
    }
    let _turn = pool::lapack_turn(lower.nrows());
    Ok(column_major(lower).solve_triangular(UPLO::Lower, Diag::NonUnit, &column_major(right))?)
}

/// At most `most` rows `R`, such that `RᵀR` lacks no more than `negligible` of the trace of `gram`,
/// besides a share `noise` of each diagonal entry.
///
/// They are the start of its pivoted Cholesky factor. LAPACK's cannot be told to give up.
pub fn short_root(
    gram: ArrayView2<f64>,
    (noise, negligible): (f64, f64),
    most: usize,
) -> Option<Array2<f64>> {
    let (mut root, mut left) = (Array2::zeros((0, gram.ncols())), gram.diag().to_owned());
    let mut is_open = Array1::<f64>::ones(gram.ncols());
    while left.sum() > negligible {
        if root.nrows() == most {
            return None;
        }
        let pivot = (0..left.len()).max_by(|&a, &b| left[a].total_cmp(&left[b]))?;
        let mut row = gram.row(pivot).to_owned();
        let (column, out) =
            (root.column(pivot).insert_axis(Axis(0)), row.view_mut().insert_axis(Axis(0)));
        multiply(column, root.view(), out, Update::Add(-1.0), &mut Ahead::default());
        row = row * &is_open / left[pivot].sqrt();
        (row[pivot], is_open[pivot], left[pivot]) = (left[pivot].sqrt(), 0.0, 0.0);
        Zip::from(&mut left).and(&row).and(gram.diag()).for_each(|left, entry, whole| {
            *left = Some(*left - entry * entry).filter(|left| *left > noise * whole).unwrap_or(0.0);
        });
        root.push_row(row.view()).expect("equal lengths");
    }
    Some(root)
}

fn column_major(matrix: ArrayView2<f64>) -> Array2<f64> {
    let mut out = Array2::zeros(matrix.dim().f());
    copy(matrix, out.view_mut());
    out
}
