//! Centring, scaling and weights, applied around a product with the cells as they are stored.

use std::borrow::Cow;
use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2};

use super::Scaling;
use crate::Real;
use crate::linalg::{Tile, copy, vectorised};

/// The offsets and factors along one axis. An empty list stands for ones.
#[derive(Default)]
pub(super) struct Margin<'a> {
    pub offsets: Cow<'a, [f64]>,
    factors: Cow<'a, [f64]>,
}

/// Stands for the matrix whose cell is `down.factor·(stored − down.offset·across.offset)·across.factor`.
pub(super) struct Margins<'a> {
    pub down: Margin<'a>,
    pub across: Margin<'a>,
}

/// Vectors that are ready to meet the stored rows.
pub(crate) struct Operand<T> {
    pub(super) scaled: Tile<T>,
    /// What the offsets take from the product of a row.
    pub(super) shift: Vec<f64>,
}

impl<T: Real> Operand<T> {
    /// For rows that are not transposed.
    pub fn new(scaling: &Scaling, vectors: ArrayView2<f64>) -> Self {
        Margins::new(scaling, None).operand(vectors)
    }
}

/// The part of `Aᵀ·A·vectors` that comes from some of the rows.
pub(super) struct Sums<T> {
    /// The transposed stored cells times the weighted scores.
    pub stored: Tile<T>,
    /// The offsets times those scores.
    pub offsets: Vec<f64>,
}

impl<T: Real> Sums<T> {
    pub fn plus(mut self, other: Self) -> Self {
        self.stored.add(&other.stored);
        self.offsets.iter_mut().zip(other.offsets).for_each(|(sum, part)| *sum += part);
        self
    }
}

impl Margin<'_> {
    #[inline(always)]
    pub fn offset(&self, at: usize) -> f64 {
        *self.offsets.get(at).unwrap_or(&1.0)
    }

    #[inline(always)]
    pub fn factor(&self, at: usize) -> f64 {
        *self.factors.get(at).unwrap_or(&1.0)
    }

    /// Multiplies each row of `tile` by its factor, and adds it to `sums` times its offset.
    fn weigh<T: Real>(&self, rows: Range<usize>, tile: &mut Tile<T>, sums: &mut [f64]) {
        let stride = tile.stride();
        vectorised(
            #[inline(always)]
            || {
                for (first, sums) in (0..stride).step_by(8).zip(sums.as_chunks_mut::<8>().0) {
                    let mut held = *sums;
                    for (row, at) in tile.values_mut().chunks_exact_mut(stride).zip(rows.clone()) {
                        let (factor, offset) = (self.factor(at), self.offset(at));
                        let line = row[first..].first_chunk_mut::<8>().expect("whole lines");
                        *line = std::array::from_fn(|lane| line[lane] * T::of(factor));
                        held = std::array::from_fn(|lane| held[lane] + offset * line[lane].widen());
                    }
                    *sums = held;
                }
            },
        );
    }

    /// Takes from each row of `tile` its offset times `shift`, and multiplies by its factor.
    fn centre<T: Real>(&self, rows: Range<usize>, tile: &mut Tile<T>, shift: &[f64]) {
        let stride = tile.stride();
        vectorised(
            #[inline(always)]
            || {
                for (row, at) in tile.values_mut().chunks_exact_mut(stride).zip(rows) {
                    let (factor, offset) = (self.factor(at), self.offset(at));
                    let lines = row.as_chunks_mut::<8>().0.iter_mut();
                    for (line, shift) in lines.zip(shift.as_chunks::<8>().0) {
                        *line = std::array::from_fn(|lane| {
                            T::of((line[lane].widen() - offset * shift[lane]) * factor)
                        });
                    }
                }
            },
        );
    }
}

impl<'a> Margins<'a> {
    pub fn new(scaling: &'a Scaling, weights: Option<&[f64]>) -> Self {
        let roots = weights.map(|weights| scaling.roots(weights)).unwrap_or_default();
        Self {
            down: Margin { factors: roots.into(), ..Margin::default() },
            across: Margin { offsets: (&scaling.origin).into(), factors: (&scaling.factor).into() },
        }
    }

    pub fn transposed(self) -> Self {
        Self { down: self.across, across: self.down }
    }

    pub fn operand<T: Real>(&self, vectors: ArrayView2<f64>) -> Operand<T> {
        let mut scaled = Tile::<T>::of(vectors);
        let mut shift = vec![0.0; scaled.stride()];
        self.across.weigh(0..vectors.nrows(), &mut scaled, &mut shift);
        Operand { scaled, shift }
    }

    /// Turns the products of these stored rows with the operand into rows of `A·vectors`.
    pub fn score<T: Real>(&self, rows: Range<usize>, operand: &Operand<T>, scores: &mut Tile<T>) {
        self.down.centre(rows, scores, &operand.shift);
    }

    /// Readies these rows of `A·vectors` to meet the transposed stored cells.
    pub fn weigh<T: Real>(&self, rows: Range<usize>, scores: &mut Tile<T>, offsets: &mut [f64]) {
        self.down.weigh(rows, scores, offsets);
    }

    /// Writes `Aᵀ·A·vectors`, from the sums over all rows.
    pub fn finish<T: Real>(&self, mut sums: Sums<T>, out: ArrayViewMut2<f64>) {
        self.across.centre(0..out.nrows(), &mut sums.stored, &sums.offsets);
        copy(sums.stored.corner(out.nrows(), out.ncols()), out);
    }
}
