//! The product of compressed columns with vectors, which is faster than turning them into rows.

use ndarray::ArrayViewMut2;

use super::implicit::hugs;
use super::shares::fill_shares;
use super::spill::Spill;
use super::{FLOPS_PER_CELL, Implicit, Operand, Scaling, Sparse};
use crate::linalg::vectorised;
use crate::{Real, Result, pool};

/// Bytes of the result that stay in the cache while every column adds to them.
const BAND_BYTES: usize = 1 << 18;

/// A matrix, as the compressed rows of its transpose.
pub(crate) struct SparseColumns<'a>(&'a Sparse<'a>);

impl<'a> SparseColumns<'a> {
    /// `None` if a column hugs its mean, and so must be centred first.
    pub fn new(transpose: &'a Sparse<'a>, scaling: &Scaling) -> Option<Self> {
        let rows = transpose.shape().1;
        let is_hugging = |column: usize| {
            let mut votes = 0;
            transpose.for_cells(column, |_, value| {
                votes += usize::from(hugs(scaling, column, value, Implicit::PRODUCT_LOSS));
            });
            2 * votes > rows
        };
        let is_full = |ends: &[usize]| 2 * (ends[1] - ends[0]) > rows;
        let mut lengths = transpose.starts.windows(2).enumerate();
        (!lengths.any(|(column, ends)| is_full(ends) && is_hugging(column)))
            .then_some(Self(transpose))
    }

    /// Writes the product to `out`, which is row-major, and returns whether all of it is finite.
    pub fn product_into<T: Real>(
        &self,
        operand: &Operand<T>,
        out: ArrayViewMut2<T>,
    ) -> Result<bool> {
        let ((rows, count), stored) = (out.dim(), self.0.stored());
        // Every band searches every column.
        let fewest = 16 * rows * self.0.shape().0 / stored.max(1);
        let height =
            pool::share(rows, 1, (BAND_BYTES / (count * size_of::<T>())).min(rows / 4).max(fewest));
        let cost = FLOPS_PER_CELL * (stored + rows) as f64 * (3 + count / T::LINE) as f64;
        fill_shares(out, pool::pieces(0..rows, height), cost, |rows, band| {
            let (top, out) = (rows.start, band.as_slice_mut().expect("row-major"));
            Ok(vectorised(
                #[inline(always)]
                // A constant count unrolls the loops over it.
                || match count {
                    1 => self.fill_band(top, operand, 1, out),
                    2 => self.fill_band(top, operand, 2, out),
                    3 => self.fill_band(top, operand, 3, out),
                    _ => self.fill_band(top, operand, count, out),
                },
            ))
        })
    }

    #[inline(always)]
    fn fill_band<T: Real>(
        &self,
        top: usize,
        operand: &Operand<T>,
        count: usize,
        out: &mut [T],
    ) -> bool {
        let rows = top..top + out.len() / count;
        out.fill(T::zero());
        let mut spill = Spill::new(count);
        for column in self.0.filled_rows(0..self.0.shape().0) {
            let weights = &operand.scaled.row(column)[..count];
            let cells = self.0.cells_within(column, &rows);
            self.0.for_places(
                cells.clone(),
                #[inline(always)]
                |row, value| {
                    add_multiple(&mut out[(row - top) * count..][..count], T::of(value), weights)
                },
            );
            if spill.is_due() {
                self.0.for_places(cells, |row, _| spill.take(out, row - top));
            }
        }
        spill.restore(out);
        for scores in out.chunks_exact_mut(count) {
            let pairs = scores.iter_mut().zip(&operand.shift[..count]);
            pairs.for_each(|(score, shift)| *score = T::of(score.widen() - shift));
        }
        out.iter().fold(true, |finite, score| finite & score.is_finite())
    }
}

#[inline(always)]
fn add_multiple<T: Real>(sums: &mut [T], factor: T, terms: &[T]) {
    let ((fours, sums), (four_terms, terms)) = (sums.as_chunks_mut::<4>(), terms.as_chunks::<4>());
    for (sums, terms) in fours.iter_mut().zip(four_terms) {
        // Keeps the compiler from vectorising across these few chunks.
        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
        *sums = std::array::from_fn(|lane| sums[lane] + factor * terms[lane]);
    }
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * *term);
}
