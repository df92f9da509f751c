//! Accumulates `AᵀA` from tiles of `A`, which are made on demand in strips of columns.

use std::ops::Range;

use ndarray::{Array2, ArrayViewMut2, Axis, s};

use super::{Ahead, RUN, Tile, Update, copy, multiply, vectorised};
use crate::{Result, Term, pool};

/// Columns in a strip: a multiple of every register block.
const STRIP: usize = 96;
/// Up to this width one strip holds the whole tile.
const NARROW: usize = 144;
/// Up to this width each share of the rows has a matrix of its own. Above it the threads share
/// one, so that memory does not grow with their number.
pub const PRIVATE: usize = 512;

/// Makes the tiles of one strip of columns, in order.
pub trait Strip<T>: Send + Sync {
    /// Multiply-adds that take as long as making one cell of a tile, once it has been read.
    const WORK: usize;

    /// Writes `rows` to the top of `tile`. It may move `ahead` on by [`Self::WORK`] for each cell.
    fn fill(&mut self, rows: Range<usize>, tile: &mut Tile<T>, ahead: &mut Ahead)
    -> Result<Filled>;

    /// The columns whose unit the last tile has changed, with the factor on their earlier products.
    fn changes_of_unit(&self) -> &[(usize, f64)] {
        &[]
    }
}

/// What a [`Strip`] wrote. All strips of a tile agree on it.
#[derive(Clone, Copy, Default)]
pub struct Filled {
    /// Rows of the tile in use.
    pub rows: usize,
    /// The factor on their product.
    pub weight: f64,
}

/// The columns of each strip of a matrix of this width.
pub fn strip_ranges(width: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    pool::pieces(0..width, if width <= NARROW { NARROW } else { STRIP })
}

/// The rows that one call of [`accumulate_scatter`] should take, out of `rows`.
pub fn scatter_share<T: Term>(rows: usize, width: usize) -> usize {
    if width > PRIVATE {
        rows.max(1)
    } else {
        // Long shares repay their merge, but a job that is worth the pool needs a few.
        let fewest = (rows / 4).max(pool::SMALL_JOB as usize / (width * width));
        let least = 2000.max(64_000 / width).min(fewest).max(rows / 64);
        pool::share(rows, tile_rows::<T>(width), least)
    }
}

/// A private tile stays in the cache beside the rows of the next. Shared tiles and narrow ones are
/// taller, to repay what each tile costs.
fn tile_rows<T: Term>(width: usize) -> usize {
    let runs = match width {
        21..=40 => 2,
        41..=PRIVATE => 1,
        _ => 4 / T::CELLS.min(2),
    };
    T::CELLS * RUN * runs
}

/// The upper triangle of `AᵀA` over `rows`, where `strips` follow [`strip_ranges`].
/// `locate` says where some rows lie, to be fetched over so many multiply-adds.
pub fn accumulate_scatter<'a, T: Term, S: Strip<T>>(
    rows: Range<usize>,
    width: usize,
    strips: &mut [S],
    locate: impl Fn(Range<usize>, usize) -> Ahead<'a>,
) -> Result<Array2<f64>> {
    let step = tile_rows::<T>(width).min(rows.len()).max(1);
    let mut scatter = Array2::zeros((width, width));
    let mut blocks = upper_blocks(scatter.view_mut());
    let mut strips: Vec<_> = (strips.iter_mut().zip(strip_ranges(width)))
        .map(|(strip, columns)| {
            (strip, Tile::<T>::new(step.div_ceil(T::CELLS), columns.len()), Filled::default())
        })
        .collect();
    for tile in pool::pieces(rows.clone(), step) {
        let fill = |(strip, buffer, filled): &mut (&mut S, Tile<T>, Filled), ahead: &mut Ahead| {
            *filled = strip.fill(tile.clone(), buffer, ahead)?;
            Ok(())
        };
        let mut ahead = Ahead::default();
        if width > PRIVATE {
            pool::for_each(&mut strips, |_, strip| fill(strip, &mut Ahead::default()))?;
        } else {
            pool::checkpoint()?;
            let next = tile.end..rows.end.min(tile.end + step);
            let per_cell = S::WORK + (width + T::LINE) / (2 * T::CELLS);
            ahead = locate(next, tile.len() * width * per_cell);
            strips.iter_mut().try_for_each(|strip| fill(strip, &mut ahead))?;
        }
        let add = |block: &mut Block, ahead: &mut Ahead| {
            let ((left, a, _), (right, b, filled)) = (&strips[block.row], &strips[block.column]);
            for (axis, strip) in [left, right].into_iter().enumerate() {
                for &(line, factor) in strip.changes_of_unit() {
                    block.sums.index_axis_mut(Axis(axis), line).mapv_inplace(|sum| sum * factor);
                }
            }
            let update = if block.row == block.column { Update::AddUpper } else { Update::Add };
            let (a, b) = (a.top(filled.rows), b.top(filled.rows));
            multiply(a.t(), b, block.sums.view_mut(), update(filled.weight), ahead);
        };
        if width > PRIVATE {
            pool::for_each(&mut blocks, |_, block| {
                add(block, &mut Ahead::default());
                Ok(())
            })?;
        } else {
            blocks.iter_mut().for_each(|block| add(block, &mut ahead));
        }
        pool::advance(tile.len());
    }
    Ok(scatter)
}

/// The part of the result that belongs to one pair of strips.
struct Block<'a> {
    row: usize,
    column: usize,
    sums: ArrayViewMut2<'a, f64>,
}

/// Multiplies each entry of a square, row-major matrix by the factors of its row and its column.
pub fn rescale(mut matrix: ArrayViewMut2<f64>, factors: &[f64]) {
    vectorised(
        #[inline(always)]
        || {
            for (row, down) in matrix.outer_iter_mut().zip(factors) {
                let entries = row.into_slice().expect("row-major").iter_mut().zip(factors);
                entries.for_each(|(entry, across)| *entry = *entry * down * across);
            }
        },
    );
}

fn upper_blocks(mut scatter: ArrayViewMut2<'_, f64>) -> Vec<Block<'_>> {
    let ranges = strip_ranges(scatter.ncols());
    let mut blocks = Vec::new();
    for (row, rows) in ranges.clone().enumerate() {
        let mut band;
        (band, scatter) = scatter.split_at(Axis(0), rows.len());
        for (column, columns) in ranges.clone().enumerate() {
            let sums;
            (sums, band) = band.split_at(Axis(1), columns.len());
            if column >= row {
                blocks.push(Block { row, column, sums });
            }
        }
    }
    blocks
}

/// Makes a square matrix symmetric from its upper triangle.
pub fn mirror_upper(mut matrix: ArrayViewMut2<f64>) {
    let order = matrix.nrows();
    if order <= 16 {
        for row in 1..order {
            (0..row).for_each(|column| matrix[[row, column]] = matrix[[column, row]]);
        }
        return;
    }
    let half = order / 2;
    let (first, upper, lower, last) = matrix.multi_slice_mut((
        s![..half, ..half],
        s![..half, half..],
        s![half.., ..half],
        s![half.., half..],
    ));
    copy(upper.t(), lower);
    mirror_upper(first);
    mirror_upper(last);
}
