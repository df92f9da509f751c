//! Some eigenpairs of a tridiagonal matrix, one in each vector lane.
//!
//! Values come from Sturm bisection, and vectors from twisted factorisations (Parlett and Dhillon,
//! 1997). That cannot tell the members of a tight cluster apart, so the result is checked.

use ndarray::{Array2, ArrayViewMut2, Axis};

use super::{Eigenpairs, Tridiagonal};
use crate::linalg::{orthonormalise, vectorised};
use crate::{Result, pool};

const LANES: usize = 16;
/// Halvings that leave an interval narrower than the rounding of the matrix.
const HALVINGS: usize = 55;
/// Stands in for a pivot of zero.
const LEAST_PIVOT: f64 = 1e-100;
/// Minors between two rescalings, and the least squared coupling, which keeps them from underflow.
const SPAN: usize = 8;
const LEAST_COUPLING: f64 = 1e-36;
/// The residual accepted, relative to the norm of the matrix.
const RESIDUAL: f64 = 4e-15;

type Lanes = [f64; LANES];

/// The `count` largest eigenpairs, or `None` where divide and conquer is faster or more accurate.
pub fn leading(matrix: &Tridiagonal, count: usize) -> Result<Option<Eigenpairs>> {
    let order = matrix.diagonal.len();
    if 3 * count > order + 60 {
        return Ok(None);
    }
    let (mut values, mut vectors) = (vec![0.0; count], Array2::zeros((order, count)));
    let mut groups: Vec<_> =
        values.chunks_mut(LANES).zip(vectors.axis_chunks_iter_mut(Axis(1), LANES)).collect();
    pool::parallel(2e3 * (order * count) as f64, || {
        pool::for_each(&mut groups, |group, (values, vectors)| {
            vectorised(
                #[inline(always)]
                || {
                    let found = matrix.eigenvalues(group * LANES);
                    values.copy_from_slice(&found[..values.len()]);
                    matrix.eigenvectors(&found, vectors.view_mut());
                },
            );
            Ok(())
        })
    })?;
    let pairs = Eigenpairs { values, vectors: orthonormalise(vectors)? };
    Ok(matrix.is_solved_by(&pairs).then_some(pairs))
}

impl Tridiagonal {
    /// Gershgorin's bound on the magnitude of an eigenvalue.
    fn radius(&self) -> f64 {
        let (mut radius, mut above) = (0f64, 0f64);
        for (entry, below) in self.diagonal.iter().zip(&self.beside) {
            (radius, above) = (radius.max(above + entry.abs() + below.abs()), below.abs());
        }
        radius
    }

    /// The eigenvalues that follow the `skipped` largest.
    #[inline(always)]
    fn eigenvalues(&self, skipped: usize) -> Lanes {
        let mut step = self.radius();
        let mut shifts = [0.0; LANES];
        for _ in 0..HALVINGS {
            // The leading minors change sign once for each eigenvalue below the shift.
            let (mut minors, mut earlier) = ([1.0; LANES], [0.0; LANES]);
            let (mut below, mut square) = ([0; LANES], 0.0);
            for (entries, besides) in self.diagonal.chunks(SPAN).zip(self.beside.chunks(SPAN)) {
                for (entry, beside) in entries.iter().zip(besides) {
                    for lane in 0..LANES {
                        let next = (entry - shifts[lane]) * minors[lane] - square * earlier[lane];
                        below[lane] += (next.to_bits() ^ f64::to_bits(minors[lane])) >> 63;
                        (earlier[lane], minors[lane]) = (minors[lane], next);
                    }
                    square = beside * beside + LEAST_COUPLING;
                }
                for lane in 0..LANES {
                    let factor = (minors[lane].abs() + earlier[lane].abs()).recip();
                    (earlier[lane], minors[lane]) = (factor * earlier[lane], factor * minors[lane]);
                }
            }
            step /= 2.0;
            for lane in 0..LANES {
                let is_above = below[lane] as usize + skipped + lane < self.diagonal.len();
                shifts[lane] += if is_above { step } else { -step };
            }
        }
        shifts
    }

    /// Writes the unit vector of each value to a column of `out`.
    #[inline(always)]
    fn eigenvectors(&self, values: &Lanes, mut out: ArrayViewMut2<f64>) {
        let order = self.diagonal.len();
        let guarded = |pivot: f64| if pivot.abs() < LEAST_PIVOT { LEAST_PIVOT } else { pivot };
        // An entry of a vector over the one below it, and over the one above it.
        let (mut up, mut down) = (vec![[0.0; LANES]; order], vec![[0.0; LANES]; order]);
        let mut vectors = vec![[0.0; LANES]; order];
        let mut carried = [0.0; LANES];
        for row in 0..order {
            let (entry, beside, mut pivots) = (self.diagonal[row], self.beside[row], [0.0; LANES]);
            let mut ratios = [0.0; LANES];
            for lane in 0..LANES {
                pivots[lane] = entry - values[lane] + carried[lane];
                ratios[lane] = -beside / guarded(pivots[lane]);
                carried[lane] = beside * ratios[lane];
            }
            (vectors[row], up[row]) = (pivots, ratios);
        }
        // The twist, where the two factorisations agree best, is about the vector's largest entry.
        let (mut least, mut twists) = ([f64::INFINITY; LANES], [0; LANES]);
        carried = [0.0; LANES];
        for row in (0..order).rev() {
            let (entry, beside) = (self.diagonal[row], self.beside[(row + order - 1) % order]);
            let (pivots, mut ratios) = (vectors[row], [0.0; LANES]);
            for lane in 0..LANES {
                let mismatch = (pivots[lane] + carried[lane]).abs();
                twists[lane] = if mismatch < least[lane] { row } else { twists[lane] };
                least[lane] = if mismatch < least[lane] { mismatch } else { least[lane] };
                ratios[lane] = -beside / guarded(entry - values[lane] + carried[lane]);
                carried[lane] = beside * ratios[lane];
            }
            down[row] = ratios;
        }
        // Entries fall off steeply, and subnormal ones would slow every later product.
        let flushed = |entry: f64| if entry.abs() < LEAST_PIVOT { 0.0 } else { entry };
        let (mut entries, mut squares) = ([0.0; LANES], [0.0; LANES]);
        for row in (0..order).rev() {
            let ratios = up[row];
            for lane in 0..LANES {
                let entry = flushed(ratios[lane] * entries[lane]);
                entries[lane] = if row == twists[lane] { 1.0 } else { entry };
            }
            vectors[row] = entries;
        }
        for row in 0..order {
            let (ratios, above) = (down[row], vectors[row]);
            for lane in 0..LANES {
                let entry = flushed(ratios[lane] * entries[lane]);
                entries[lane] = if row > twists[lane] { entry } else { above[lane] };
                squares[lane] += entries[lane] * entries[lane];
            }
            vectors[row] = entries;
        }
        let factors = squares.map(|square| square.sqrt().recip());
        for (out, entries) in out.outer_iter_mut().zip(&vectors) {
            let out = out.into_slice().expect("row-major").iter_mut();
            out.zip(entries.iter().zip(&factors)).for_each(|(out, (x, factor))| *out = x * factor);
        }
    }

    fn is_solved_by(&self, Eigenpairs { values, vectors }: &Eigenpairs) -> bool {
        let (order, count) = vectors.dim();
        let (vectors, mut squares) = (vectors.as_standard_layout(), vec![0.0; count]);
        let entries = vectors.as_slice().expect("row-major");
        let row = |index: usize| &entries[index % order * count..][..count];
        vectorised(
            #[inline(always)]
            || {
                for index in 0..order {
                    let (above, own, below) = (row(index + order - 1), row(index), row(index + 1));
                    let (left, right) =
                        (self.beside[(index + order - 1) % order], self.beside[index]);
                    let (entry, values) = (self.diagonal[index], &values[..count]);
                    for (j, square) in squares[..count].iter_mut().enumerate() {
                        let image = left * above[j] + (entry - values[j]) * own[j];
                        *square += (image + right * below[j]).powi(2);
                    }
                }
            },
        );
        let allowed = (RESIDUAL * self.radius()).powi(2);
        squares.iter().all(|square| *square <= allowed)
    }
}
