//! The normal product of long, contiguous rows with one Lanczos block.

use std::ops::Range;

use ndarray::{Array2, ArrayView2};

use super::margins::{Margins, Sums};
use super::reader::summing_share;
use super::{Batch, Scaling};
use crate::cell::{Cell, Kind};
use crate::linalg::Tile;
use crate::linalg::relay::{self, Centre, ROWS, Relay, VECTORS, interleaved, places};
use crate::{Precision, Real, Result, pool};

/// Shorter rows do not repay the work between the two products.
const SHORTEST: usize = 256;
/// The rows in one sum, whose rounding piles up if they are equal.
const LONGEST_SHARE: usize = 1020;

/// The matrix `A` or its transpose, from cells of type `C`.
pub(crate) struct LongRows<'a, C: Cell> {
    rows: Vec<&'a [C]>,
    /// Each mean, rounded. The margins have the rest.
    centre: Vec<C::Wide>,
    margins: Margins<'a>,
    transposed: bool,
}

/// Whether the batch or its transpose has such rows, and this processor the kernel.
pub(crate) fn has_long_rows(batch: &Batch, transposed: bool) -> bool {
    let (rows, columns) = batch.shape();
    (if transposed { rows } else { columns }) >= SHORTEST
        && relay::is_available()
        && batch.kind_of_lines(transposed).is_some()
        // Only a whole contiguous row can be skipped.
        && !(transposed && batch.has_absent(0..rows))
}

/// Whether it has them, and they allow products in this precision.
pub(super) fn suits_long_rows(
    batch: &Batch,
    scaling: &Scaling,
    transposed: bool,
    precision: Precision,
) -> bool {
    // A difference in `f32` would round what `f64` products keep.
    let is_precise = batch.precision() == Precision::Double || precision == Precision::Single;
    // Larger integers can all be nearer to their mean than any double is.
    let holds_centre = || {
        !matches!(batch.kind_of_lines(transposed), Some(Kind::I64 | Kind::U64))
            || scaling.origin.iter().all(|origin| origin.abs() < 2f64.powi(53))
    };
    is_precise && has_long_rows(batch, transposed) && scaling.suits(precision) && holds_centre()
}

impl<'a, C: Cell> LongRows<'a, C> {
    /// `None` unless the cells and the scaling allow products in this precision.
    pub fn new(
        batch: &'a Batch,
        scaling: &'a Scaling,
        transposed: bool,
        precision: Precision,
    ) -> Option<Self> {
        let is_sound = suits_long_rows(batch, scaling, transposed, precision);
        let rows = is_sound.then(|| batch.lines(transposed))??;
        let (centre, rest) = scaling.rounded_centre();
        let mut margins = Margins::new(scaling, batch.weights());
        margins.across.offsets = rest.into();
        let margins = if transposed { margins.transposed() } else { margins };
        Some(Self { rows, centre, margins, transposed })
    }

    /// `Aᵀ·A·vectors`, for at most [`VECTORS`] of them.
    pub fn normal_product<T: Real>(&self, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        let (rows, (width, count)) = (self.rows.len(), vectors.dim());
        let (operand, mut laid) = (self.margins.operand::<f64>(vectors), interleaved::<T>(width));
        let values = laid.values_mut();
        for (entry, line) in operand.scaled.values().as_chunks::<VECTORS>().0.iter().enumerate() {
            for (at, value) in places::<T>(width, entry).into_iter().zip(line) {
                values[at] = T::of(*value);
            }
        }
        let share = summing_share(rows, ROWS).min(LONGEST_SHARE);
        let cost = (rows * width * size_of::<T>()) as f64 * (4.0 + pool::FLOPS_PER_BYTE);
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
        let (down, width) = (&self.margins.down, self.rows[0].len());
        let (mut relay, mut offsets) = (Relay::new(width), vec![0.0; VECTORS]);
        // It stands in for a missing row with a factor of zero, so it must be finite.
        let filler = &vec![C::zeroed(); width][..];
        // Rows from distant parts of the share make a few unbroken streams.
        let apart = share.len().div_ceil(ROWS);
        for first in share.start..share.start + apart {
            let (mut rows, mut means, mut margins) =
                ([filler; ROWS], [C::Wide::of(0.0); ROWS], [(0.0, 0.0); ROWS]);
            let present = (first..share.end).step_by(apart).filter(|&row| down.factor(row) > 0.0);
            for (at, row) in present.enumerate() {
                (rows[at], margins[at]) =
                    (self.rows[row], (down.offset(row), down.factor(row).powi(2)));
                if self.transposed {
                    means[at] = self.centre[row];
                }
            }
            let centre =
                if self.transposed { Centre::Rows(means) } else { Centre::Columns(&self.centre) };
            relay.take(rows, centre, vectors, |at, scores| {
                let (offset, weight) = margins[at];
                let factors = std::array::from_fn(|vector| {
                    (scores[vector] - offset * shift[vector]) * weight
                });
                offsets
                    .iter_mut()
                    .zip(factors)
                    .for_each(|(sum, factor): (_, f64)| *sum += offset * factor);
                factors
            });
        }
        Sums { stored: relay.finish(filler), offsets }
    }
}
