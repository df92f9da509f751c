//! The normal product of long, contiguous rows of floats with one Lanczos block.

use std::ops::Range;

use ndarray::{Array2, ArrayView2};

use super::margins::{Margins, Sums};
use super::reader::summing_share;
use super::{Batch, Scaling};
use crate::linalg::Tile;
use crate::linalg::relay::{self, ROWS, Relay, VECTORS, interleaved, places};
use crate::{Precision, Real, Result, pool, with_real};

/// Shorter rows do not repay the work between the two products.
const SHORTEST: usize = 256;
/// The rows in one sum, whose rounding piles up if they are equal.
const LONGEST_SHARE: usize = 1020;

/// The matrix `A`, from cells of type `C`.
pub(crate) struct LongRows<'a, C> {
    cells: ArrayView2<'a, C>,
    /// What a cell can hold of the centre. The margins have the rest.
    centre: Vec<C>,
    margins: Margins<'a>,
}

/// Whether the batch has such rows, and this processor the kernel.
pub(crate) fn has_long_rows(batch: &Batch) -> bool {
    let across =
        with_real!(batch.precision(), C => batch.view::<C>().map(|cells| cells.strides()[1]));
    across == Some(1) && batch.shape().1 >= SHORTEST && relay::is_available()
}

impl<'a, C: Real> LongRows<'a, C> {
    /// `None` unless the cells and the scaling allow products in this precision.
    pub fn new(batch: &'a Batch, scaling: &'a Scaling, precision: Precision) -> Option<Self> {
        let cells =
            batch.view::<C>().filter(|_| has_long_rows(batch) && scaling.suits(precision))?;
        // A difference in `f32` would round what `f64` products keep.
        if C::PRECISION == Precision::Single && precision == Precision::Double {
            return None;
        }
        let centre: Vec<C> = scaling.origin.iter().map(|&origin| C::of(origin)).collect();
        let mut margins = Margins::new(scaling, batch.weights());
        let parts = centre.iter().zip(&scaling.low);
        for (offset, (held, low)) in margins.across.offsets.to_mut().iter_mut().zip(parts) {
            *offset = *offset - held.widen() + low;
        }
        Some(Self { cells, centre, margins })
    }

    /// `Aᵀ·A·vectors`, for at most [`VECTORS`] of them.
    pub fn normal_product<T: Real>(&self, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        let ((rows, width), count) = (self.cells.dim(), vectors.ncols());
        let (operand, mut laid) = (self.margins.operand::<f64>(vectors), interleaved::<T>(width));
        let values = laid.values_mut();
        for (entry, line) in operand.scaled.values().as_chunks::<VECTORS>().0.iter().enumerate() {
            for (at, value) in places::<T>(width, entry).into_iter().zip(line) {
                values[at] = T::of(*value);
            }
        }
        let share = summing_share(rows, ROWS).min(LONGEST_SHARE);
        let cost = (self.cells.len() * size_of::<T>()) as f64 * (4.0 + pool::FLOPS_PER_BYTE);
        let part = |rows| Ok(self.part(rows, &laid, &operand.shift));
        let sums = pool::parallel(cost, || pool::reduce_shares(rows, share, part, Sums::plus))?;
        let (mut stored, values) = (Tile::<f64>::new(width, VECTORS), sums.stored.values());
        for (entry, line) in stored.values_mut().as_chunks_mut::<VECTORS>().0.iter_mut().enumerate()
        {
            *line = places::<T>(width, entry).map(|at| values[at].widen());
        }
        let mut product = Array2::zeros((width, count));
        self.margins.finish(Sums { stored, offsets: sums.offsets }, product.view_mut());
        Ok(product)
    }

    fn part<T: Real>(&self, share: Range<usize>, vectors: &Tile<T>, shift: &[f64]) -> Sums<T> {
        let (mut relay, mut offsets) = (Relay::new(self.centre.len()), vec![0.0; VECTORS]);
        // Rows from distant parts of the share make a few unbroken streams.
        let apart = share.len().div_ceil(ROWS);
        for first in share.start..share.start + apart {
            let (mut rows, mut weights) = ([&self.centre[..]; ROWS], [0.0; ROWS]);
            for (at, row) in (first..share.end).step_by(apart).enumerate() {
                weights[at] = self.margins.down.factor(row).powi(2);
                // The cells of an absent row may be NaN.
                if weights[at] > 0.0 {
                    rows[at] = self.cells.row(row).to_slice().expect("contiguous");
                }
            }
            relay.take(rows, &self.centre, vectors, |row, scores| {
                let factors: [f64; VECTORS] =
                    std::array::from_fn(|at| (scores[at] - shift[at]) * weights[row]);
                offsets.iter_mut().zip(factors).for_each(|(sum, factor)| *sum += factor);
                factors
            });
        }
        Sums { stored: relay.finish(&self.centre), offsets }
    }
}
