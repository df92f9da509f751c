//! Products with a sparse matrix whose centring, scaling and weights stay implicit.

use std::borrow::Cow;
use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::margins::{Margins, Operand, Sums};
use super::shares::fill_shares;
use super::sparse::with_values;
use super::spill::Spill;
use super::{Scaling, Sparse};
use crate::linalg::{Tile, copy, gather, scatter_add};
use crate::real::two_sum;
use crate::{Real, Result, pool};

/// Operations that take as long as one stored cell meeting one line of vectors.
pub(crate) const FLOPS_PER_CELL: f64 = 50.0;
/// Rows whose products are held at once.
const STEP: usize = 64;

/// Sparse rows, with what is still to be done to them.
pub(crate) struct Implicit<'a> {
    pub(super) sparse: Cow<'a, Sparse<'a>>,
    pub(super) margins: Margins<'a>,
}

impl<'a> Implicit<'a> {
    /// The cancellation that a product can afford, and a Gram matrix, which squares it.
    pub const PRODUCT_LOSS: f64 = 32.0;
    pub const GRAM_LOSS: f64 = 2.0;

    /// Subtracting a column's mean after a product cancels digits if its cells hug that mean. Columns
    /// that stay within `1 / max_loss` of theirs, which are nearly full, are centred in a copy instead.
    pub fn new(
        sparse: &'a Sparse<'a>,
        scaling: &'a Scaling,
        weights: Option<&[f64]>,
        max_loss: f64,
    ) -> Result<Self> {
        let mut margins = Margins::new(scaling, weights);
        let hugging = hugging_columns(sparse, scaling, weights, max_loss);
        if hugging.is_empty() {
            return Ok(Self { sparse: Cow::Borrowed(sparse), margins });
        }
        hugging.iter().for_each(|&column| margins.across.offsets.to_mut()[column as usize] = 0.0);
        let centred = sparse.rebuilt(hugging.len() * sparse.shape().0, |row, cells| {
            sparse.for_cells(row, |column, value| cells.push((column as u32, value)));
            for &column in &hugging {
                let place = cells.partition_point(|cell| cell.0 < column);
                if cells.get(place).is_none_or(|cell| cell.0 != column) {
                    cells.insert(place, (column, 0.0));
                }
                cells[place].1 =
                    cells[place].1 - scaling.origin[column as usize] - scaling.low[column as usize];
            }
        })?;
        Ok(Self { sparse: Cow::Owned(centred), margins })
    }

    pub fn transposed(self) -> Result<Self> {
        Ok(Self {
            sparse: Cow::Owned(self.sparse.transposed()?),
            margins: self.margins.transposed(),
        })
    }

    pub fn shape(&self) -> (usize, usize) {
        self.sparse.shape()
    }

    fn cost(&self) -> f64 {
        FLOPS_PER_CELL * (self.sparse.stored() + 4 * self.shape().0) as f64
    }

    /// Writes the products of these rows to the top of `scores`.
    fn score<T: Real>(&self, rows: Range<usize>, operand: &Operand<T>, scores: &mut Tile<T>) {
        let Sparse { starts, indices, values, .. } = &*self.sparse;
        with_values!(values, values => gather(&starts[rows.start..=rows.end], indices, values, &operand.scaled, scores));
        self.margins.score(rows, operand, scores);
    }

    /// Whether some columns were centred in a copy. An operand made for the scaling then does not suit.
    pub fn is_altered(&self) -> bool {
        matches!(self.sparse, Cow::Owned(_))
    }

    pub fn operand<T: Real>(&self, vectors: ArrayView2<f64>) -> Operand<T> {
        self.margins.operand(vectors)
    }

    /// Writes `A·vectors` to `out`, and returns whether all of it is finite.
    pub fn product_into<T: Real, C: Real>(
        &self,
        operand: &Operand<T>,
        out: ArrayViewMut2<C>,
    ) -> Result<bool> {
        let (count, lines) = (out.ncols(), out.ncols().div_ceil(T::LINE).max(1));
        let shares = self.sparse.shares((1 << 14) / lines + 1);
        fill_shares(out, shares, 3.0 * self.cost() * lines as f64, |share, part| {
            let (mut scores, mut is_finite) = (Tile::new(STEP.min(share.len()), count), true);
            let outs = part.axis_chunks_iter_mut(Axis(0), STEP);
            for (rows, out) in pool::pieces(share, STEP).zip(outs) {
                self.score(rows, operand, &mut scores);
                is_finite &= scores.is_finite();
                copy(scores.corner(out.nrows(), count), out);
            }
            Ok(is_finite)
        })
    }

    /// `Aᵀ·A·vectors`, in one sweep for each line of vectors.
    pub fn normal_product<T: Real>(&self, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        let (width, stored) = (self.shape().1, self.sparse.stored());
        // Each share clears and merges a whole block, so it needs many cells for each column.
        let shares = self.sparse.shares((stored / 4).clamp(4 * width, 128 * width).max(1 << 16));
        let mut product = Array2::zeros(vectors.dim());
        for columns in pool::pieces(0..vectors.ncols(), T::LINE) {
            let operand = self.margins.operand::<T>(vectors.slice(s![.., columns.clone()]));
            let part = |share: usize| Ok(self.normal_part(shares[share].clone(), &operand));
            let sums =
                pool::parallel(2.0 * self.cost(), || pool::reduce(shares.len(), part, Sums::plus))?;
            self.margins.finish(sums, product.slice_mut(s![.., columns]));
        }
        Ok(product)
    }

    fn normal_part<T: Real>(&self, share: Range<usize>, operand: &Operand<T>) -> Sums<T> {
        let Sparse { starts, indices, values, width, .. } = &*self.sparse;
        let mut sums = Sums { stored: Tile::new(*width, T::LINE), offsets: vec![0.0; T::LINE] };
        let (mut scores, mut spill) = (Tile::<T>::new(STEP, T::LINE), Spill::new(T::LINE));
        for rows in pool::pieces(share, STEP) {
            self.score(rows.clone(), operand, &mut scores);
            self.margins.weigh(rows.clone(), &mut scores, &mut sums.offsets);
            let starts = &starts[rows.start..=rows.end];
            with_values!(values, values => {
                scatter_add(starts, indices, values, &scores, &mut sums.stored)
            });
            for row in rows {
                if spill.is_due() {
                    let sums = sums.stored.values_mut();
                    self.sparse.for_cells(row, |column, _| spill.take(sums, column));
                }
            }
        }
        spill.restore(sums.stored.values_mut());
        sums
    }

    /// The sum of squares of a row, and the sum of the terms' sizes, which bounds its rounding error.
    /// `empty` is the sum of squares of a row with no stored cell. The matrix is not transposed.
    pub fn row_square(&self, row: usize, empty: f64) -> (f64, f64) {
        let (mut whole, mut size) = ((empty, 0.0), empty);
        self.sparse.for_cells(row, |column, value| {
            let (offset, factor) =
                (self.margins.across.offset(column), self.margins.across.factor(column));
            let square = ((value - offset) * factor).powi(2);
            whole = compensated(whole, square - (offset * factor).powi(2));
            size += square;
        });
        (whole.0 + whole.1, size)
    }

    /// The sum of squares of a row with no stored cell.
    pub fn empty_row_square(&self) -> f64 {
        let across = &self.margins.across;
        let squares = (0..self.shape().1).map(|j| (across.offset(j) * across.factor(j)).powi(2));
        let (sum, lost) = squares.fold((0.0, 0.0), compensated);
        sum + lost
    }
}

/// Adds to a sum and to what it has lost. Counts give equal terms, whose rounding would pile up.
fn compensated((sum, lost): (f64, f64), term: f64) -> (f64, f64) {
    let (sum, rest) = two_sum(sum, term);
    (sum, lost + rest)
}

pub(super) fn hugs(scaling: &Scaling, column: usize, value: f64, max_loss: f64) -> bool {
    let origin = scaling.origin[column];
    (value - origin).abs() * max_loss < origin.abs() && scaling.factor[column] != 0.0
}

/// Judged on a sample of the rows: a column that hugs its mean does so in most of any sample.
fn hugging_columns(
    sparse: &Sparse,
    scaling: &Scaling,
    weights: Option<&[f64]>,
    max_loss: f64,
) -> Vec<u32> {
    let (mut votes, sample) = (Vec::new(), sample(sparse.shape().0, weights));
    for &row in &sample {
        sparse.for_cells(row, |column, value| {
            if hugs(scaling, column, value, max_loss) {
                votes.push(column as u32);
            }
        });
    }
    votes.sort_unstable();
    let elected = votes.chunk_by(|a, b| a == b).filter(|votes| 2 * votes.len() > sample.len());
    elected.map(|votes| votes[0]).collect()
}

/// Rows at even steps of their total weight.
fn sample(rows: usize, weights: Option<&[f64]>) -> Vec<usize> {
    const SIZE: usize = 63;
    let Some(weights) = weights else {
        let size = SIZE.min(rows);
        return (0..size).map(|at| (2 * at + 1) * rows / (2 * size)).collect();
    };
    let step = weights.iter().sum::<f64>() / SIZE as f64;
    let (mut drawn, mut reached) = (Vec::new(), 0.0);
    for (row, weight) in weights.iter().enumerate() {
        reached += weight;
        while drawn.len() < SIZE && reached > step * (drawn.len() as f64 + 0.5) {
            drawn.push(row);
        }
    }
    drawn
}
