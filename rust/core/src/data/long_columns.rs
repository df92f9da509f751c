//! The product of long, contiguous columns of floats with a few vectors. Frames hold cells so.

use ndarray::{ArrayViewMut2, Axis, s};

use super::shares::fill_shares;
use super::{Batch, Operand, Scaling};
use crate::linalg::combine::{Terms, add_combinations};
use crate::linalg::{Tile, copy};
use crate::{Real, Result, pool};

/// Shorter columns do not repay starting on each.
const SHORTEST: usize = 256;
/// The columns in one sum, whose rounding piles up if they are equal.
const WIDEST: usize = 4096;
/// The scores that stay in the cache while every column adds to them.
const SCORE_BYTES: usize = 64 << 10;

/// The matrix `A` of unweighted rows. Its columns need not lie in one block.
pub(crate) struct LongColumns<'a, T> {
    columns: Vec<&'a [T]>,
    scaling: &'a Scaling,
}

impl<'a, T: Real> LongColumns<'a, T> {
    /// `None` unless the cells and the scaling allow it.
    pub fn new(batch: &'a Batch, scaling: &'a Scaling) -> Option<Self> {
        let (rows, width) = batch.shape();
        let columns = (rows >= SHORTEST && width <= WIDEST).then(|| batch.lines(true))??;
        scaling.suits(T::PRECISION).then_some(Self { columns, scaling })
    }

    /// Writes `A·vectors` to `out`, and returns whether all of it is finite.
    pub fn product_into(&self, operand: &Operand<T>, out: ArrayViewMut2<T>) -> Result<bool> {
        let ((rows, count), width) = (out.dim(), self.columns.len());
        let (centre, rests) = self.scaling.rounded_centre::<T>();
        // What the centre lacks of the mean is too small to cancel anything.
        let mut shift = vec![0.0; count];
        for (column, rest) in rests.iter().enumerate() {
            let weights = shift.iter_mut().zip(operand.scaled.row(column));
            weights.for_each(|(shift, weight)| *shift -= rest * weight.widen());
        }
        let tallest = SCORE_BYTES / (size_of::<T>() * count.max(8));
        let height = tallest.min(rows / 4).next_multiple_of(2 * T::LINE);
        let shares = pool::pieces(0..rows, pool::share(rows, height, 100_000 / width));
        let cost = (rows * (width + count) * size_of::<T>()) as f64
            * (count as f64 / 4.0 + pool::FLOPS_PER_BYTE);
        fill_shares(out, shares, cost, |share, part| {
            let (mut scores, mut is_finite) = (Tile::new(count, height), true);
            let outs = part.axis_chunks_iter_mut(Axis(0), height);
            for (piece, out) in pool::pieces(share, height).zip(outs) {
                pool::checkpoint()?;
                // The last rows are made up to whole steps with some of those before them.
                let len = piece.len().next_multiple_of(2 * T::LINE);
                for (row, shift) in shift.iter().enumerate() {
                    scores.row_mut(row)[..len].fill(T::of(*shift));
                }
                let terms =
                    Terms { columns: &self.columns, centre: &centre, weights: &operand.scaled };
                add_combinations(terms, piece.end - len, len, &mut scores);
                is_finite &= scores.is_finite();
                copy(scores.corner(count, len).slice(s![.., len - piece.len()..]).t(), out);
            }
            Ok(is_finite)
        })
    }
}
