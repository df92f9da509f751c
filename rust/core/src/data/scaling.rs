//! The shift and factor that each column gets as it is read.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::linalg::{Tile, vectorised};
use crate::{Precision, Real};

/// Maps cell `x` of column `j` to `(x − origin[j] − low[j])·factor[j]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scaling {
    /// The leading part of the centre.
    pub origin: Vec<f64>,
    /// What a single `f64` cannot hold of the centre.
    pub low: Vec<f64>,
    /// The factor.
    pub factor: Vec<f64>,
    /// Row weights are divided by this, which keeps their roots near 1.
    pub typical_weight: f64,
    /// Whether the centre is small enough beside the spread to be subtracted after a product.
    pub is_near: bool,
}

impl Scaling {
    /// Leaves cells as they are.
    pub fn identity(width: usize) -> Self {
        Self::about(vec![0.0; width], vec![0.0; width])
    }

    /// Only centres.
    pub fn about(origin: Vec<f64>, low: Vec<f64>) -> Self {
        Self { factor: vec![1.0; origin.len()], origin, low, typical_weight: 1.0, is_near: false }
    }

    /// Whether products with the cells as they are stay far from the limits of this precision.
    pub(crate) fn suits(&self, precision: Precision) -> bool {
        let limit = if precision == Precision::Single { 1e18f64 } else { 1e100 };
        let suits = |(&factor, origin): (&f64, &f64)| {
            ((factor == 0.0) | (factor >= limit.recip()))
                & (factor < limit)
                & (origin.abs() < limit)
        };
        let columns = self.factor.iter().zip(&self.origin);
        vectorised(
            #[inline(always)]
            || columns.fold(true, |all, column| all & suits(column)),
        )
    }

    /// The centre rounded to `T`, and what that lacks.
    pub(crate) fn rounded_centre<T: Real>(&self) -> (Vec<T>, Vec<f64>) {
        let parts = self.origin.iter().zip(&self.low);
        parts.map(|(&origin, low)| (T::of(origin), origin - T::of(origin).widen() + low)).unzip()
    }

    /// The factor on each row that has these weights.
    pub(crate) fn roots(&self, weights: &[f64]) -> Vec<f64> {
        weights.iter().map(|weight| (weight / self.typical_weight).sqrt()).collect()
    }
}

/// Subtracting the centre after a product may multiply its rounding error by this much.
pub(crate) const NEAR: f64 = 4.0;

/// A [`Scaling`] in the precision of a kernel.
#[derive(Clone)]
pub(crate) struct Affine<T> {
    /// Its rows are the origins, the low parts and the factors.
    parts: Tile<T>,
    width: usize,
}

impl<T: Real> Affine<T> {
    pub fn identity(width: usize) -> Self {
        let mut parts = Tile::new(3, width);
        parts.row_mut(2).fill(T::one());
        Self { parts, width }
    }

    pub fn new(scaling: &Scaling) -> Self {
        let mut affine = Self::identity(scaling.origin.len());
        affine.set_origin(&scaling.origin, &scaling.low);
        affine.set_factor(&scaling.factor);
        affine
    }

    #[inline(always)]
    pub fn set_origin(&mut self, origin: &[f64], low: &[f64]) {
        let stride = self.parts.stride();
        let (origins, lows) = self.parts.values_mut().split_at_mut(stride);
        for ((rounded, rest), (origin, low)) in
            origins.iter_mut().zip(lows).zip(origin.iter().zip(low))
        {
            *rounded = T::of(*origin);
            *rest = T::of(origin - rounded.widen() + low);
        }
    }

    pub fn set_factor(&mut self, factor: &[f64]) {
        let factors = self.parts.row_mut(2).iter_mut();
        factors.zip(factor).for_each(|(rounded, factor)| *rounded = T::of(*factor));
    }

    /// The origins without their low parts, padded to whole cache lines.
    pub fn origin(&self) -> &[T] {
        self.parts.row(0)
    }

    pub fn whole(&self) -> AffinePart<'_, T> {
        let row = |row| &self.parts.row(row)[..self.width];
        AffinePart { origin: row(0), low: row(1), factor: row(2) }
    }
}

/// Some adjacent columns of an [`Affine`]. The three slices have one length.
#[derive(Clone, Copy)]
pub(crate) struct AffinePart<'a, T> {
    origin: &'a [T],
    low: &'a [T],
    factor: &'a [T],
}

impl<T: Real> AffinePart<'_, T> {
    pub fn len(&self) -> usize {
        self.origin.len()
    }

    pub fn part(self, columns: Range<usize>) -> Self {
        let (origin, low) = (&self.origin[columns.clone()], &self.low[columns.clone()]);
        Self { origin, low, factor: &self.factor[columns] }
    }

    #[inline(always)]
    pub fn apply(&self, column: usize, value: T) -> T {
        (value - self.origin[column] - self.low[column]) * self.factor[column]
    }

    #[inline(always)]
    pub(super) fn starts(&self, column: usize) -> [*const T; 3] {
        let at = |part: &[T]| part.as_ptr().wrapping_add(column);
        [at(self.origin), at(self.low), at(self.factor)]
    }
}
