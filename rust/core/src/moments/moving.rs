//! Moments of a stream that drifts: old rows lose weight, and new ones are held about its mean.

use super::Moments;
use crate::real::two_sum;

impl Moments {
    /// Multiplies every row's weight by `factor`, which is between 0 and 1. Only the diagonal of
    /// the scatter is kept.
    pub(crate) fn faded(mut self, factor: f64) -> Self {
        let root = factor.sqrt();
        self.weight *= factor;
        self.squares.iter_mut().for_each(|square| *square *= factor);
        // The units then follow the data down, once an outlier is forgotten.
        self.peak.iter_mut().for_each(|peak| *peak *= root);
        Self { scatter: None, ..self }
    }

    /// Adds the point `origin + low` to every row.
    pub(crate) fn translated(mut self, (origin, low): (&[f64], &[f64])) -> Self {
        translate((&mut self.mean, &mut self.low), (origin, low), 1.0);
        self
    }
}

/// Adds `sign` times one two-part point to another.
pub(crate) fn translate(point: (&mut [f64], &mut [f64]), by: (&[f64], &[f64]), sign: f64) {
    for ((high, low), (by, by_low)) in point.0.iter_mut().zip(point.1).zip(by.0.iter().zip(by.1)) {
        let (sum, rest) = two_sum(*high, sign * by);
        (*high, *low) = two_sum(sum, rest + *low + sign * by_low);
    }
}
