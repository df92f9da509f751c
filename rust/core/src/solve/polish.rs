//! Recovers the small values that an eigensolver rounded, from one more product with their vectors.
//!
//! The vectors are nearly right, and a Rayleigh quotient's error is the square of theirs.

use ndarray::{Array2, ArrayView2, s};

use super::goal::GRAM_NOISE;
use super::{Goal, Spectrum};
use crate::Result;
use crate::linalg::eigenpairs;

/// Pairs to find beyond the wanted ones, in the hope of a gap among them.
pub(super) const SPARE: usize = 3;

/// Refines the first `count` values if that can make them accurate, and says whether it did.
///
/// Those too small for the first pass must span no more than one pass resolves. `within` gives the
/// Gram matrix on the span of some vectors, whose values are about those given.
pub(super) fn polish(
    spectrum: &mut Spectrum,
    count: usize,
    within: impl FnOnce(ArrayView2<f64>, &[f64]) -> Result<Array2<f64>>,
    goal: &Goal,
) -> Result<bool> {
    let values = &spectrum.values;
    if values.len() < count {
        return Ok(false);
    }
    let share = |index: usize| (values[index] / values[0]).powi(2);
    let smallest = share(count - 1);
    // The directions left out must lie far enough below not to have mixed with the wanted ones.
    let least_gap = GRAM_NOISE.powi(2) / (goal.value_tol * smallest);
    let is_clear = |&end: &usize| match end < values.len() {
        true => smallest - share(end) >= least_gap,
        false => end == spectrum.vectors.nrows(),
    };
    let Some(end) = (count..=values.len()).find(is_clear) else { return Ok(false) };
    let start = (0..count).find(|&index| share(index) < goal.resolvable()).unwrap_or(0);

    let small = spectrum.vectors.slice(s![.., start..end]);
    let pairs = eigenpairs(within(small, &values[start..end])?)?;
    spectrum.refine(start, Spectrum::from_squares(&pairs.values, pairs.vectors))?;
    Ok(true)
}
