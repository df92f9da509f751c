//! Products with dense cells that need no conversion, and so no copy: half the time of a sweep.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, s};

use super::margins::{Margins, Operand, Sums};
use super::reader::summing_share;
use super::shares::fill_shares;
use super::{Batch, Scaling, Slab};
use crate::linalg::{
    Ahead, Tile, Update, copy, lanes, multiply, multiply_streams, multiply_thin, pads_much,
    suits_dots,
};
use crate::{Real, Result, pool};

/// The most contiguous rows in a slab.
const TALLEST: usize = 192;

/// The matrix `A`, or its transpose, from cells of the kernel's own type along a contiguous axis.
pub(crate) struct Direct<'a, T> {
    cells: ArrayView2<'a, T>,
    margins: Margins<'a>,
}

impl<'a, T: Real> Direct<'a, T> {
    /// `None` unless the cells and the scaling allow it.
    pub fn new(batch: &'a Batch, scaling: &'a Scaling, transposed: bool) -> Option<Self> {
        let is_whole = || !batch.has_absent(0..batch.shape().0);
        let is_sound = || scaling.is_near && scaling.suits(T::PRECISION) && is_whole();
        let cells = batch.view::<T>().filter(|_| is_sound())?;
        let margins = Margins::new(scaling, batch.weights());
        Some(match transposed {
            true => Self { cells: cells.reversed_axes(), margins: margins.transposed() },
            false => Self { cells, margins },
        })
    }

    fn by_columns(&self) -> bool {
        self.cells.strides()[1] != 1
    }

    /// Whether the processor is left to fetch a slab that meets so many vectors. Very long rows,
    /// fetched a slab ahead, would leave the cache before their turn.
    fn is_streamed(&self, vectors: usize) -> bool {
        self.by_columns() || (self.cells.ncols() * size_of::<T>() > 16 << 10 && vectors <= T::LINE)
    }

    /// Rows that meet so many vectors together: enough to repay a pass over the sums. Contiguous
    /// columns need long runs, as far as their scores fit the cache and leave work to share.
    fn step(&self, vectors: usize) -> usize {
        let (rows, width) = self.cells.dim();
        if !self.by_columns() {
            return ((8 << 10) / (width * size_of::<T>()) * 8).clamp(36, TALLEST);
        }
        let lines = (2560 / vectors.max(8)).min(rows / (8 * T::LINE) + 1).max(39);
        rows.div_ceil(rows.div_ceil(lines * T::LINE).next_power_of_two()).next_multiple_of(24)
    }

    fn cost(&self, vectors: usize) -> f64 {
        (self.cells.len() * size_of::<T>()) as f64 * (vectors as f64 / 4.0 + pool::FLOPS_PER_BYTE)
    }

    /// Visits `share` slab by slab, with the scores of each. The next slab is fetched during so
    /// many products of the same size as that one.
    fn sweep(
        &self,
        share: Range<usize>,
        operand: &Operand<T>,
        (count, products): (usize, usize),
        mut visit: impl FnMut(Range<usize>, &mut Tile<T>, &mut Ahead),
    ) -> Result<()> {
        let (step, width) = (self.step(count), self.cells.ncols());
        let (mut scores, is_streamed) = (Tile::<T>::new(step, count), self.is_streamed(count));
        let columns = operand.scaled.corner(width, count).reversed_axes();
        let columns = (!self.by_columns() && suits_dots((width, count)))
            .then(|| columns.as_standard_layout());
        let mut turned = Slab::<T>::new(step, count, true);
        let padded = count.next_multiple_of(lanes::<T>());
        for (index, rows) in pool::pieces(share.clone(), step).enumerate() {
            if index % 64 == 63 || self.by_columns() {
                pool::checkpoint()?;
            }
            let slab = self.cells.slice(s![rows.clone(), ..]);
            // The thread that has a share mostly takes the next one too.
            let next = self.cells.slice(s![rows.end..self.cells.nrows().min(rows.end + step), ..]);
            // Fetching ends early, so that its last lines arrive in time.
            let work = products * slab.len() * count * 7 / 8;
            let ahead = &mut if is_streamed { Ahead::default() } else { Ahead::over(next, work) };
            let vectors = operand.scaled.padded();
            if let Some(columns) = &columns {
                let out = scores.corner_mut(rows.len(), count);
                multiply_thin(slab, columns.t(), out, Update::Assign, ahead);
            } else if self.by_columns() && pads_much::<T>(count) {
                turned.rows = rows.len();
                multiply_streams(slab, vectors, turned.view_mut(), Update::Assign);
                copy(turned.view(), scores.corner_mut(rows.len(), count));
            } else if is_streamed {
                multiply_streams(
                    slab,
                    vectors,
                    scores.corner_mut(rows.len(), padded),
                    Update::Assign,
                );
            } else {
                multiply(
                    slab,
                    vectors,
                    scores.corner_mut(rows.len(), padded),
                    Update::Assign,
                    ahead,
                );
            }
            self.margins.score(rows.clone(), operand, &mut scores);
            visit(rows, &mut scores, ahead);
        }
        Ok(())
    }

    /// Writes `A·vectors` to `out`, and returns whether all of it is finite.
    pub fn product_into<C: Real>(
        &self,
        operand: &Operand<T>,
        out: ArrayViewMut2<C>,
    ) -> Result<bool> {
        let count = out.ncols();
        let share = pool::share(out.nrows(), self.step(count), 100_000 / self.cells.ncols());
        let shares = pool::pieces(0..out.nrows(), share);
        fill_shares(out, shares, self.cost(count), |share, part| {
            let (first, mut is_finite) = (share.start, true);
            self.sweep(share, operand, (count, 1), |rows, scores, _| {
                is_finite &= scores.is_finite();
                let out = part.slice_mut(s![rows.start - first..rows.end - first, ..]);
                copy(scores.corner(rows.len(), count), out);
            })?;
            Ok(is_finite)
        })
    }

    /// `A·vectors`.
    pub fn product(&self, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        let mut product = Array2::zeros((self.cells.nrows(), vectors.ncols()));
        self.product_into(&self.margins.operand(vectors), product.view_mut())?;
        Ok(product)
    }

    /// `Aᵀ·A·vectors`, in one sweep.
    pub fn normal_product(&self, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        let (operand, (width, count)) = (self.margins.operand(vectors), vectors.dim());
        let padded = count.next_multiple_of(lanes::<T>());
        let part = |share: Range<usize>| {
            let mut sum = Tile::<T>::new(width, padded);
            let mut offsets = vec![0.0; operand.scaled.stride()];
            self.sweep(share, &operand, (count, 2), |rows, scores, ahead| {
                self.margins.weigh(rows.clone(), scores, &mut offsets);
                let slab = self.cells.slice(s![rows.clone(), ..]);
                let (scores, sum) = (scores.top(rows.len()), sum.view_mut());
                match self.by_columns() {
                    true => multiply_streams(slab.t(), scores, sum, Update::Add(1.0)),
                    false => multiply(slab.t(), scores, sum, Update::Add(1.0), ahead),
                }
            })?;
            Ok(Sums { stored: sum, offsets })
        };
        let rows = self.cells.nrows();
        let sums = pool::parallel(self.cost(2 * count), || {
            pool::reduce_shares(rows, summing_share(rows, self.step(count)), part, Sums::plus)
        })?;
        let mut product = Array2::zeros((width, count));
        self.margins.finish(sums, product.view_mut());
        Ok(product)
    }
}
