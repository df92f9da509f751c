//! How much of the spectrum is wanted, and how accurately.

use ndarray::{ArrayView2, Axis};

use super::Frame;
use crate::{Options, Precision, Rank};

/// The error of an eigenvalue of a Gram matrix in `f64`, relative to the entries it is made of.
pub(super) const GRAM_NOISE: f64 = 4e-15;
/// A singular value this far below what it is made of is the rounding error of `f64`.
pub(super) const NULL: f64 = 2e-14;

/// The smallest `λ / λ₁` that `f32` products leave accurate enough.
pub(super) const RESOLVABLE_IN_SINGLE: f64 = 2e-4;

/// The target of a solver, in the units of the frame.
#[derive(Clone, Copy)]
pub(crate) struct Goal {
    /// The number of values wanted, or the most if `energy` is given.
    pub most: usize,
    /// Stop once the squared values add up to this.
    pub energy: Option<f64>,
    /// The error allowed on a singular value, and the residual on an eigenpair, each relative.
    pub value_tol: f64,
    pub residual_tol: f64,
    /// The precision of the input.
    pub precision: Precision,
    pub seed: u64,
}

impl Goal {
    pub fn new(options: &Options, frame: &Frame, precision: Precision) -> Self {
        let (value_tol, residual_tol) =
            if precision == Precision::Single { (1e-4, 1e-4) } else { (1e-10, 1e-8) };
        let (most, energy) = match options.rank {
            Rank::Count(k) => (k.min(frame.max_rank), None),
            // The slack keeps rounding from adding a component when the share is met exactly.
            Rank::Fraction(share) if share < 1.0 => {
                (frame.max_rank, Some(share * (1.0 - 1e-13) * frame.total.powi(2)))
            }
            _ => (frame.max_rank, None),
        };
        let value_tol = options.tol.map_or(value_tol, |tol| tol.max(value_tol));
        Self {
            most,
            energy,
            value_tol,
            residual_tol: options.tol.unwrap_or(residual_tol),
            precision,
            seed: options.seed,
        }
    }

    /// How many values are wanted, given the leading eigenvalues. `None` if those fall short of the energy.
    pub fn count(&self, squares: impl Iterator<Item = f64>) -> Option<usize> {
        let Some(energy) = self.energy else { return Some(self.most) };
        let mut sum = 0.0;
        for (index, square) in squares.enumerate() {
            sum += square;
            if sum >= energy || index + 1 >= self.most {
                return Some(index + 1);
            }
        }
        None
    }

    /// How many of these singular values are wanted, if no others are non-zero.
    pub fn count_among(&self, values: &[f64]) -> usize {
        self.count(values.iter().map(|value| value * value))
            .unwrap_or(values.len())
            .min(values.len())
    }

    /// The smallest `λ / λ₁` that squaring the matrix in `f64` leaves accurate enough.
    pub fn resolvable(&self) -> f64 {
        (GRAM_NOISE / (2.0 * self.value_tol)).max(1e-11)
    }

    /// The residual that every pair may have besides, relative to `λ₁`.
    pub fn residual_floor(&self) -> f64 {
        if self.precision == Precision::Single { 2e-5 } else { 1e-13 }
    }

    /// A singular value this far below the columns it is made of is the input's own rounding.
    pub fn null(&self) -> f64 {
        if self.precision == Precision::Single { 1.2e-7 } else { NULL }
    }
}

/// For each vector, the root of the squared column norms weighted by its squared entries: what its
/// singular value would be if the columns did not cancel. Rounding errors scale with this.
pub(crate) fn ingredients(vectors: ArrayView2<f64>, norms: &[f64]) -> Vec<f64> {
    let mut sums = vec![0.0; vectors.ncols()];
    for (band, norms) in vectors.axis_chunks_iter(Axis(0), 32).zip(norms.chunks(32)) {
        for (sum, entries) in sums.iter_mut().zip(band.columns()) {
            *sum += (0..norms.len()).map(|row| (entries[row] * norms[row]).powi(2)).sum::<f64>();
        }
    }
    sums.into_iter().map(f64::sqrt).collect()
}
