//! Symmetric eigenproblems: reduce to a tridiagonal matrix, solve that, and rotate the vectors back.
//!
//! ndarray-linalg offers only `syev`, which is many times slower. LAPACK's own divide and conquer
//! keeps its halves on one thread, and always finds every vector.

mod bisection;
mod divide;
mod graded;
mod jacobi;
mod lapack;
mod reduction;
mod reflectors;
mod secular;
mod values;

use ndarray::Array2;

pub use graded::{angles, deepen, rotate_apart};
use lapack::entries;
pub use values::eigenvalues;

use crate::real::unit_for;
use crate::{Result, pool};

/// The largest order whose workspace LAPACK's 32-bit integers can count.
pub const MAX_ORDER: usize = 23_000;
/// Above this order the triangle outgrows the cache, and LAPACK's blocked reduction moves less of it.
const CACHED: usize = 1800;

/// Eigenvalues in descending order, with their vectors.
pub struct Eigenpairs {
    /// The eigenvalues.
    pub values: Vec<f64>,
    /// One unit vector in each column.
    pub vectors: Array2<f64>,
}

/// A symmetric tridiagonal matrix whose largest entries are near 1.
#[derive(Clone)]
struct Tridiagonal {
    diagonal: Vec<f64>,
    /// Entry `i` joins `i` and `i + 1`. The last is zero.
    beside: Vec<f64>,
}

/// All eigenpairs of a symmetric matrix, of which only the upper triangle is read.
pub fn eigenpairs(matrix: Array2<f64>) -> Result<Eigenpairs> {
    leading_eigenpairs(matrix, usize::MAX)
}

/// At least the `count` largest eigenpairs of a symmetric matrix, from its upper triangle.
///
/// Their errors are small beside the largest eigenvalue.
pub fn leading_eigenpairs(matrix: Array2<f64>, count: usize) -> Result<Eigenpairs> {
    let order = matrix.nrows();
    if order <= jacobi::MOST {
        return Ok(jacobi::eigenpairs(matrix.view()));
    }
    let count = count.clamp(1, order);
    let (_, mut rows) = entries(matrix);
    let unit = normalise(&mut rows, order);
    let tridiagonal = tridiagonalise(&mut rows, order)?;
    let mut pairs = match bisection::leading(&tridiagonal, count)? {
        Some(pairs) => pairs,
        None => divide::leading(tridiagonal, count)?,
    };
    let rows = Array2::from_shape_vec((order, order), rows).expect("a square");
    reflectors::apply(rows.view(), pairs.vectors.view_mut())?;
    pairs.values.iter_mut().for_each(|value| *value /= unit);
    Ok(pairs)
}

/// The places of the values, from the largest down.
fn descending(values: &[f64]) -> Vec<usize> {
    let mut ranks: Vec<usize> = (0..values.len()).collect();
    ranks.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
    ranks
}

fn tridiagonalise(rows: &mut [f64], order: usize) -> Result<Tridiagonal> {
    if order > CACHED {
        return Ok(lapack::reduce(rows, order));
    }
    pool::parallel(3.0 * (order as f64).powi(3), || reduction::reduce(rows, order))
}

/// Scales the upper triangle by the power of two that brings it near 1, and returns that.
fn normalise(rows: &mut [f64], order: usize) -> f64 {
    super::vectorised(
        #[inline(always)]
        || {
            let mut largest = 0;
            for (index, row) in rows.chunks_exact(order).enumerate() {
                largest = row[index..].iter().fold(largest, |top, x| x.abs().to_bits().max(top));
            }
            let unit = unit_for(f64::from_bits(largest));
            for (index, row) in rows.chunks_exact_mut(order).enumerate() {
                row[index..].iter_mut().for_each(|entry| *entry *= unit);
            }
            unit
        },
    )
}

#[cfg(test)]
mod tests {
    use ndarray::Array1;

    use super::*;
    use crate::linalg::complete;

    fn largest(matrix: Array2<f64>) -> f64 {
        matrix.fold(0.0, |top, entry| entry.abs().max(top))
    }

    #[test]
    fn planted_spectra_are_found_by_every_path() {
        let spectra: [fn(usize) -> f64; 4] = [
            |j| 1.0 / (1 + j) as f64,
            |j| 0.1f64.powi(j as i32),
            |j| 1.0 - (j / 5) as f64 / 40.0,
            |j| f64::from(j < 2),
        ];
        for (order, count) in [(1, 1), (8, 8), (9, 3), (61, 20), (61, 61), (370, 17)] {
            let axes = complete(Array2::zeros((order, 0)), order).unwrap();
            for (spectrum, size) in spectra.into_iter().zip([1.0, 1e-200, 1e200, 1.0]) {
                let matrix = (&axes * &Array1::from_shape_fn(order, spectrum)).dot(&axes.t());
                let Eigenpairs { values, vectors } =
                    leading_eigenpairs(&matrix * size, count).unwrap();
                let values = Array1::from(values) / size;
                assert!((0..count).all(|j| (values[j] - spectrum(j)).abs() < 2e-14));
                assert!(largest(matrix.dot(&vectors) - &vectors * &values) < 2e-14);
                assert!(largest(vectors.t().dot(&vectors) - Array2::<f64>::eye(count)) < 5e-14);
            }
        }
    }

    #[test]
    fn both_reductions_give_the_same_reflectors() {
        let order = 45;
        let matrix = Array2::from_shape_fn((order, order), |(i, j)| ((i * j + i + j) as f64).sin());
        let (mut own, mut theirs) = (entries(matrix.clone()).1, entries(matrix).1);
        let reduced = reduction::reduce(&mut own, order).unwrap();
        let expected = lapack::reduce(&mut theirs, order);
        let near = |a: &[f64], b: &[f64]| a.iter().zip(b).all(|(a, b)| (a - b).abs() < 1e-8);
        assert!(near(&reduced.diagonal, &expected.diagonal));
        // A reflector's vector may have either sign. LAPACK skips the last, which only flips one.
        for (own, theirs) in own.chunks(order).zip(theirs.chunks(order)).take(order - 2) {
            let flipped: Vec<f64> = theirs.iter().map(|entry| -entry).collect();
            assert!(near(own, theirs) || near(own, &flipped));
        }
    }
}
