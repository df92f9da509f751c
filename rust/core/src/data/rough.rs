//! The Gram matrix of cells rounded to 16 bits, which multiply three times faster than `f64`.
//!
//! Each column has a step of its own, which grows when a tile needs that. A cell is rounded up or
//! down at random, with no bias, so the errors are independent whatever the data.

use std::ops::Range;

use bytemuck::cast;
use ndarray::{Array2, Axis, s};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::{Reader, Slab};
use crate::linalg::{
    Ahead, Cells, ColumnSums, Filled, Pair, RUN, Strip, Tile, accumulate_scatter, copy,
    mirror_upper, rescale, scatter_share, strip_ranges, vectorised,
};
use crate::{Real, Result, Term, pool};

/// Rows whose products the kernel sums in 32 bits.
const RUN_ROWS: usize = Pair::CELLS * RUN;
/// In steps: the norm of a run whose square fits 31 bits, and the cell that fits 15, once rounded.
const LARGEST_NORM: f32 = 46_300.0;
const LARGEST_CELL: f32 = 32_760.0;
/// Keeps a column of zeros from having a step of zero. The largest column has a norm near 1.
const MOST_GAIN: f32 = 1e18;
/// A gain that must fall goes this much further, so that it seldom falls again.
const HEADROOM: f32 = 0.88;

/// `(A + N)ᵀ·(A + N)`, where the cells of `N` are independent and have mean zero.
pub(crate) struct RoughGram {
    pub gram: Array2<f64>,
    /// For each column, a bound on the standard deviation of its cells in `N`.
    pub noise: Vec<f64>,
    /// The rows of `A`.
    pub rows: usize,
}

impl<T: Real> Reader<'_, T> {
    /// Needs [`Pair`] to be available.
    pub fn rough_gram(&self, seed: u64) -> Result<RoughGram> {
        let (rows, width) = self.shape();
        let part = |rows: Range<usize>| {
            let mut random = Pcg64Mcg::seed_from_u64(seed ^ rows.start as u64);
            let mut strips: Vec<_> = strip_ranges(width)
                .map(|columns| Rounder::new(*self, columns, &mut random))
                .collect();
            let mut gram =
                accumulate_scatter::<Pair, _>(rows, width, &mut strips, |rows, work| {
                    self.ahead(rows, 0..width, work)
                })?;
            let gains = strips.iter().flat_map(|strip| &strip.gains);
            let steps: Vec<f64> = gains.map(|gain| f64::from(*gain).recip()).collect();
            rescale(gram.view_mut(), &steps);
            Ok((gram, steps))
        };
        let (mut gram, steps) = pool::parallel(self.cost(width / 8), || {
            pool::reduce_shares(rows, scatter_share::<Pair>(rows, width), part, |sum, part| {
                (sum.0 + part.0, sum.1.iter().zip(part.1).map(|(a, b)| a.max(b)).collect())
            })
        })?;
        mirror_upper(gram.view_mut());
        Ok(RoughGram { gram, noise: steps.iter().map(|step| step / 2.0).collect(), rows })
    }
}

/// Rounds a strip of columns.
struct Rounder<'a, T> {
    reader: Reader<'a, T>,
    columns: Range<usize>,
    /// The steps in a unit of each column.
    gains: Vec<f32>,
    changes: Vec<(usize, f64)>,
    has_products: bool,
    /// A xorshift generator for each column (Marsaglia, 2003).
    states: Vec<u32>,
}

impl<'a, T: Real> Rounder<'a, T> {
    fn new(reader: Reader<'a, T>, columns: Range<usize>, random: &mut Pcg64Mcg) -> Self {
        let width = columns.len();
        let states = (0..width).map(|_| random.random::<u32>() | 1).collect();
        Self {
            reader,
            columns,
            gains: vec![MOST_GAIN; width],
            changes: Vec::new(),
            has_products: false,
            states,
        }
    }

    /// These rows in `f32`, and a row of zeros if their number is odd.
    fn staged(&self, rows: Range<usize>, ahead: &mut Ahead) -> Tile<f32> {
        let (height, width) = (rows.len(), self.columns.len());
        let mut staged = Tile::new(height.next_multiple_of(2), width);
        // Whole runs of the source are read, a few at a time.
        let by_columns = self.reader.by_columns();
        let band = if by_columns { (height, 8) } else { (16, width) };
        let mut slab = Slab::<T>::new(band.0, band.1, by_columns);
        for down in pool::pieces(0..height, band.0) {
            for across in pool::pieces(0..width, band.1) {
                let mut cells = slab.view_mut().slice_move(s![..down.len(), ..across.len()]);
                let (top, left) = (rows.start + down.start, self.columns.start + across.start);
                self.reader.read(
                    top..top + down.len(),
                    left..left + across.len(),
                    cells.view_mut(),
                );
                copy(cells.view(), staged.view_mut().slice_move(s![down.clone(), across]));
                ahead.step(cells.len() * <Self as Strip<Pair>>::WORK);
            }
        }
        staged
    }

    /// Lowers the gains that would make these cells overflow a sum.
    fn fit_gains(&mut self, staged: &Tile<f32>) {
        let (mut sums, zeros) = (ColumnSums::new(staged.stride()), vec![0.0; staged.stride()]);
        self.changes.clear();
        for run in staged.padded().axis_chunks_iter(Axis(0), RUN_ROWS) {
            sums.pass(Cells::Summed(run), &zeros, None, &mut Ahead::default());
            let [_, squares, peaks] = sums.totals();
            for (column, gain) in self.gains.iter_mut().enumerate() {
                let most =
                    (LARGEST_NORM / squares[column].sqrt()).min(LARGEST_CELL / peaks[column]);
                if most < *gain {
                    let before = std::mem::replace(gain, HEADROOM * most);
                    let change = (column, f64::from(*gain) / f64::from(before));
                    self.changes.extend(self.has_products.then_some(change));
                }
            }
        }
        self.has_products = true;
    }
}

impl<T: Real> Strip<Pair> for Rounder<'_, T> {
    const WORK: usize = 12;

    fn fill(
        &mut self,
        rows: Range<usize>,
        tile: &mut Tile<Pair>,
        ahead: &mut Ahead,
    ) -> Result<Filled> {
        let (pairs, staged) = (rows.len().div_ceil(2), self.staged(rows, ahead));
        self.fit_gains(&staged);
        vectorised(
            #[inline(always)]
            || {
                for pair in 0..pairs {
                    let cells = staged.row(2 * pair).iter().zip(staged.row(2 * pair + 1));
                    let columns = self.gains.iter().zip(&mut self.states).zip(tile.row_mut(pair));
                    for ((low, high), ((gain, state), out)) in cells.zip(columns) {
                        *state ^= *state << 13;
                        *state ^= *state >> 17;
                        *state ^= *state << 5;
                        let low = round(low * gain, *state & 0xffff) & 0xffff;
                        *out = cast(low | round(high * gain, *state >> 16) << 16);
                    }
                }
            },
        );
        Ok(Filled { rows: pairs, weight: 1.0 })
    }

    fn changes_of_unit(&self) -> &[(usize, f64)] {
        &self.changes
    }
}

/// One of the two nearest whole numbers, in the low 16 bits, chosen by 16 random bits.
#[inline(always)]
fn round(value: f32, random: u32) -> u32 {
    let between_one_and_two = f32::from_bits(1f32.to_bits() | random << 7 | 1 << 6);
    (value + (between_one_and_two - 1.5) + 1.5 / f32::EPSILON).to_bits()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_picks_a_neighbour_and_has_no_bias() {
        for value in [0.0, 0.3, -0.5, 17.0, -1234.75, LARGEST_CELL - 0.25, -LARGEST_CELL] {
            let errors = (0..1 << 16).map(|bits| f32::from(round(value, bits) as i16) - value);
            assert!(errors.clone().all(|error| error.abs() <= 1.0));
            let bias = errors.map(f64::from).sum::<f64>() / 65536.0;
            assert!(bias.abs() <= 2e-5 + 1e-7 * f64::from(value.abs()), "{value}: {bias}");
        }
    }
}
