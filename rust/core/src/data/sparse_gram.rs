//! `AᵀA` of a sparse matrix, from the pairs of stored cells in each row.

use std::ops::Range;

use ndarray::{Array2, ArrayViewMut2, Axis};

use super::margins::Margins;
use super::{Implicit, Sparse};
use crate::{Result, pool};

/// Operations that take as long as adding the product of one pair.
const FLOPS_PER_PAIR: f64 = 80.0;

/// A sum that carries its own rounding error (Kahan). An entry has as many terms as there are rows.
#[derive(Clone, Copy, Default)]
struct Compensated {
    sum: f64,
    excess: f64,
}

impl Compensated {
    #[inline(always)]
    fn add(&mut self, term: f64) {
        let term = term - self.excess;
        let sum = self.sum + term;
        *self = Self { sum, excess: (sum - self.sum) - term };
    }
}

impl Sparse<'_> {
    /// Operations in `AᵀA` by pairs, to be set against `rows·columns²` for dense tiles.
    pub(crate) fn pair_cost(&self) -> f64 {
        let squares: f64 =
            self.starts.windows(2).map(|ends| ((ends[1] - ends[0]) as f64 + 1.0).powi(2)).sum();
        FLOPS_PER_PAIR * (squares / 2.0 + (self.width as f64).powi(2))
    }
}

impl Implicit<'_> {
    /// The upper triangle of `AᵀA`.
    pub fn gram(&self) -> Result<Array2<f64>> {
        let (rows, width) = self.shape();
        let (mut crossed, mut offsets) =
            (vec![Compensated::default(); width], Compensated::default());
        let Margins { down, across } = &self.margins;
        for rows in pool::pieces(0..rows, 16) {
            offsets.add(rows.map(|row| (down.offset(row) * down.factor(row)).powi(2)).sum());
        }
        for row in self.sparse.filled_rows(0..rows) {
            let (factor, offset) = (down.factor(row), down.offset(row) * down.factor(row));
            self.sparse.for_cells(row, |column, value| {
                crossed[column].add(value * factor * across.factor(column) * offset)
            });
        }
        let shift: Vec<f64> = (0..width).map(|j| across.offset(j) * across.factor(j)).collect();
        // With this, the centring of entry (i, j) is half[i]·shift[j] + shift[i]·half[j].
        let half: Vec<f64> = crossed
            .iter()
            .zip(&shift)
            .map(|(crossed, shift)| crossed.sum - 0.5 * offsets.sum * shift)
            .collect();

        // A band should fit the cache, but every band searches every row.
        let most_bands = (self.sparse.pair_cost() / (2000.0 * rows as f64)).max(1.0);
        let height = ((1 << 16) / width)
            .clamp(1, width.div_ceil(16))
            .max((width as f64 / most_bands) as usize)
            .min((1 << 21) / width + 1);
        let mut gram = Array2::zeros((width, width));
        let mut bands: Vec<_> = gram.axis_chunks_iter_mut(Axis(0), height).collect();
        pool::parallel(self.sparse.pair_cost(), || {
            pool::for_each(&mut bands, |index, band| {
                self.gram_band(index * height..index * height + band.nrows(), &shift, &half, band);
                Ok(())
            })
        })?;
        Ok(gram)
    }

    fn gram_band(
        &self,
        band: Range<usize>,
        shift: &[f64],
        half: &[f64],
        out: &mut ArrayViewMut2<f64>,
    ) {
        let (rows, width) = self.shape();
        let mut sums = vec![Compensated::default(); band.len() * width];
        let mut cells = Vec::new();
        for row in self.sparse.filled_rows(0..rows) {
            let leading = self.sparse.cells_within(row, &band);
            if leading.is_empty() {
                continue;
            }
            cells.clear();
            self.sparse.for_places(leading.start..self.sparse.starts[row + 1], |column, value| {
                cells.push((
                    column,
                    value * self.margins.down.factor(row) * self.margins.across.factor(column),
                ));
            });
            for (first, &(column, value)) in cells.iter().enumerate().take(leading.len()) {
                let sums = &mut sums[(column - band.start) * width..][..width];
                cells[first..]
                    .iter()
                    .for_each(|&(other, partner)| sums[other].add(value * partner));
            }
        }
        for ((i, sums), mut out) in band.zip(sums.chunks_exact(width)).zip(out.rows_mut()) {
            (i..width)
                .for_each(|j| out[j] = sums[j].sum - (half[i] * shift[j] + shift[i] * half[j]));
        }
    }
}
