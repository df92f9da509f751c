//! LAPACK's blocked reduction to tridiagonal form.

use std::ffi::c_int;

use ndarray::Array2;

use super::{MAX_ORDER, Tridiagonal};
use crate::linalg::to_standard;
use crate::pool;

/// The row-major entries, whose upper triangle is LAPACK's lower one.
pub fn entries(matrix: Array2<f64>) -> (usize, Vec<f64>) {
    let order = matrix.nrows();
    assert!(matrix.is_square() && order <= MAX_ORDER);
    let matrix = if matrix.is_standard_layout() { matrix } else { to_standard(matrix.view()) };
    let (mut entries, offset) = matrix.into_raw_vec_and_offset();
    entries.drain(..offset.unwrap_or(0));
    entries.truncate(order * order);
    (order, entries)
}

/// As [`reduction::reduce`](super::reduction::reduce).
pub fn reduce(rows: &mut [f64], order: usize) -> Tridiagonal {
    assert_eq!(rows.len(), order * order);
    let [mut diagonal, mut beside, mut factors] = [(); 3].map(|()| vec![0.0; order]);
    let (mut work, n, mut info) = (vec![0.0; 64 * order], order as c_int, 0);
    let turn = pool::lapack_turn(order);
    // SAFETY: every buffer has at least the length that LAPACK documents for this order.
    unsafe {
        lapack_sys::dsytrd_(
            c"L".as_ptr(),
            &n,
            rows.as_mut_ptr(),
            &n,
            diagonal.as_mut_ptr(),
            beside.as_mut_ptr(),
            factors.as_mut_ptr(),
            work.as_mut_ptr(),
            &(64 * n),
            &mut info,
        );
    }
    drop(turn);
    assert_eq!(info, 0, "only a bad argument fails");
    // LAPACK's reflector is `I − factor·v·vᵀ`, where `v` starts with a 1 that is not stored.
    for (index, (row, factor)) in rows.chunks_exact_mut(order).zip(factors).enumerate() {
        let (before, reflector) = row.split_at_mut(index + 1);
        before.fill(0.0);
        reflector.iter_mut().take(1).for_each(|first| *first = 1.0);
        reflector.iter_mut().for_each(|entry| *entry *= factor.sqrt());
    }
    Tridiagonal { diagonal, beside }
}
