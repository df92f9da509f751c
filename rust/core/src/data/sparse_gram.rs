//! `AᵀA` of a sparse matrix, from the pairs of stored cells in each row.

use std::ops::Range;

use ndarray::{Array2, Axis};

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
        // A band should fit the cache, but every band searches every row.
        let most_bands = (self.sparse.pair_cost() / (2000.0 * rows as f64)).max(1.0);
        let height = ((1 << 16) / width)
            .clamp(1, width.div_ceil(16))
            .max((width as f64 / most_bands) as usize)
            .min((1 << 21) / width + 1);
        let shares = self.sparse.shares((1 << 15).max(8 * height * width));
        let (mut gram, mut crossed) = (Array2::zeros((width, width)), vec![0.0; width]);
        let mut bands: Vec<_> =
            gram.axis_chunks_iter_mut(Axis(0), height).zip(crossed.chunks_mut(height)).collect();
        pool::parallel(self.sparse.pair_cost(), || {
            pool::for_each(&mut bands, |index, (out, crossed)| {
                let band = index * height..index * height + out.nrows();
                let part = |share: usize| Ok(self.band_sums(&band, shares[share].clone()));
                let sums = pool::reduce(shares.len(), part, |mut sums, part| {
                    sums.iter_mut().zip(part).for_each(|(sum, part)| sum.add(part.sum));
                    sums
                })?;
                for (at, sums) in sums.chunks_exact(width + 1).enumerate() {
                    (band.start + at..width).for_each(|j| out[[at, j]] = sums[j].sum);
                    crossed[at] = sums[width].sum;
                }
                Ok(())
            })
        })?;
        self.centre_gram(&mut gram, &crossed);
        Ok(gram)
    }

    /// For each column of the band: its products with itself and the later columns over these
    /// rows, and last that with the rows' offsets.
    fn band_sums(&self, band: &Range<usize>, rows: Range<usize>) -> Vec<Compensated> {
        let (Margins { down, across }, width) = (&self.margins, self.shape().1);
        let mut sums = vec![Compensated::default(); band.len() * (width + 1)];
        let mut cells = Vec::new();
        for row in self.sparse.filled_rows(rows) {
            let leading = self.sparse.cells_within(row, band);
            if leading.is_empty() {
                continue;
            }
            cells.clear();
            self.sparse.for_places(leading.start..self.sparse.starts[row + 1], |column, value| {
                cells.push((column, value * down.factor(row) * across.factor(column)));
            });
            cells.push((width, down.offset(row) * down.factor(row)));
            for (first, &(column, value)) in cells.iter().enumerate().take(leading.len()) {
                let sums = &mut sums[(column - band.start) * (width + 1)..][..=width];
                cells[first..]
                    .iter()
                    .for_each(|&(other, partner)| sums[other].add(value * partner));
            }
        }
        sums
    }

    /// `crossed` is the product of each column with the rows' offsets.
    fn centre_gram(&self, gram: &mut Array2<f64>, crossed: &[f64]) {
        let (Margins { down, across }, (rows, width)) = (&self.margins, self.shape());
        let mut offsets = Compensated::default();
        for rows in pool::pieces(0..rows, 16) {
            offsets.add(rows.map(|row| (down.offset(row) * down.factor(row)).powi(2)).sum());
        }
        let shift: Vec<f64> = (0..width).map(|j| across.offset(j) * across.factor(j)).collect();
        let half: Vec<f64> =
            (0..width).map(|j| crossed[j] - 0.5 * offsets.sum * shift[j]).collect();
        for (i, row) in gram.outer_iter_mut().enumerate() {
            let row = &mut row.into_slice().expect("row-major")[i..];
            for (entry, (other_shift, other_half)) in
                row.iter_mut().zip(shift[i..].iter().zip(&half[i..]))
            {
                *entry -= half[i] * other_shift + shift[i] * other_half;
            }
        }
    }
}
